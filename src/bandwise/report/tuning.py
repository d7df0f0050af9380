"""What a search adds to the training report."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bandwise.data.wording import short
from bandwise.report.figures import ACCENT, WIDTH, new_axes
from bandwise.report.page import Block, Code, Picture, Section, Table, Tiles, styled
from bandwise.tuning.search import Search

GREY = "#9aa5b1"
MOST_LISTED = 10
MOST_PANELS = 8
RELATIVE_ERROR = "its RMSE as a share of the values' standard deviation"
# For each headline score: its title, and what the loss beside it is.
MEASURES = {
    "balanced_accuracy": ("balanced accuracy", "its balanced error plus half its Brier score"),
    "rmse": ("RMSE", RELATIVE_ERROR),
    "mean_r2": ("mean R²", f"{RELATIVE_ERROR}, averaged over the quantities"),
}


def search_sections(search: Search, unseen: int, command: str) -> list[Section]:
    """`unseen` counts the spectra kept from the search, and `command` trains with its winner."""
    trials, best, folds = search.table(), search.best.number, len(search.splits)
    counts, winner = trials["state"].value_counts(), trials.set_index("trial").loc[best]
    defaults, (title, loss) = trials.iloc[0], MEASURES[search.measure]
    tiles = [
        (
            f"{len(trials):,}",
            "trials",
            f"{counts.get('pruned', 0):,} pruned, {counts.get('failed', 0):,} failed",
        ),
        (f"{winner['loss']:.3f}", "best loss", f"trial {best}"),
        (
            f"{defaults['loss']:.3f}" if defaults["state"] == "complete" else "–",
            "loss of the defaults",
            "trial 0",
        ),
    ]
    text = (
        f"Each trial was scored on {folds} folds, by {loss}, and stopped "
        "early (pruned) if it did worse than the median. These scores did the choosing, so they flatter: quote "
        "the verdict's."
    )
    if unseen:
        text += f" The search never saw the {unseen:,} spectra that were kept for that score."
    ranked = trials[trials["state"] == "complete"].nsmallest(MOST_LISTED, "loss")
    listed = ranked.drop(columns=["state", "failure"]).rename(columns={search.measure: title})
    listed = listed.round({"seconds": 2}).fillna(dict.fromkeys(search.space, "default"))
    blocks: list[Block] = [
        Tiles(tiles),
        text,
        Picture.of(
            history_figure(trials), "The loss of each trial. A pruned one's covers its first folds only."
        ),
        Table(listed, ["balanced accuracy"]),
        "This command trains with the winning settings. Its own score would flatter them on the same data.",
        Code(command),
    ]
    failed = trials[trials["state"] == "failed"].head(MOST_LISTED)
    if len(failed):
        blocks += ["Failed trials:", [f"Trial {row.trial}: {row.failure}" for row in failed.itertuples()]]
    return [Section("The search", blocks), _importance_section(trials, search.importance())]


def _importance_section(trials: pd.DataFrame, importance: Mapping[str, float]) -> Section:
    if not importance:
        return Section("Settings that mattered", ["There were too few trials to tell."])
    shares = (
        "Each setting's share in deciding how the trials ranked (fANOVA). "
        "With a few dozen trials this is a rough guide."
    )
    effects = effects_figure(trials, list(importance)[:MOST_PANELS])
    return Section(
        "Settings that mattered",
        [
            Picture.of(importance_figure(importance), shares),
            Picture.of(effects, "The loss against each setting. Grey trials were pruned."),
        ],
    )


@styled
def history_figure(trials: pd.DataFrame) -> Figure:
    figure, axes = new_axes(3.2)
    complete, pruned = (trials[trials["state"] == state] for state in ("complete", "pruned"))
    axes.plot(complete["trial"], complete["loss"], "o", color=ACCENT, markersize=4.5, label="Complete")
    if len(pruned):
        axes.plot(pruned["trial"], pruned["loss"], "x", color=GREY, markersize=4.5, label="Pruned")
    so_far = complete["loss"].reindex(trials.index).cummin().ffill()
    axes.step(trials["trial"], so_far, where="post", color="#d55e00", label="Best so far")
    axes.set(xlabel="Trial", ylabel="Loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside right upper")
    return figure


@styled
def importance_figure(importance: Mapping[str, float]) -> Figure:
    figure, axes = new_axes(0.7 + 0.3 * len(importance), 0.7 * WIDTH)
    axes.barh(list(importance), list(importance.values()), color=ACCENT)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


@styled
def effects_figure(trials: pd.DataFrame, names: list[str]) -> Figure:
    tried = trials[(trials["trial"] > 0) & trials["loss"].notna()]
    colours = [ACCENT if state == "complete" else GREY for state in tried["state"]]
    columns = min(len(names), 4)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(WIDTH, 2.5 * rows))
    for at, name in enumerate(names):
        axes, values = figure.add_subplot(rows, columns, at + 1), tried[name].infer_objects()
        if values.dtype.kind in "if":
            axes.scatter(values, tried["loss"], c=colours, s=14)
            if values.min() > 0 and values.max() > 50 * values.min():
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")  # the usual one needs formulas, which are off
        else:
            places, labels = pd.factorize(values.astype(str), sort=True)
            axes.scatter(places, tried["loss"], c=colours, s=14)
            axes.set_xticks(
                range(len(labels)), [short(label, 16) for label in labels], rotation=50, ha="right"
            )
        axes.set(title=name, ylim=(0, None), ylabel="" if at % columns else "Loss")
        axes.tick_params(labelsize=8)
    return figure
