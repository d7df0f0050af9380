"""A study's scores as sentences and tables."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from bandwise.report.page import Table
from bandwise.studies.design import EVERY_BAND
from bandwise.studies.findings import ExperimentFindings, StudyFindings, merit

QUICK = (
    "This is a quick look, with a smaller grid and short training. It does not settle which method is best."
)
MOST_COLUMNS = 4
SPLITS = {
    "grouped": "grouped split",
    "random": "random split",
    "grouped-folds": "grouped folds",
    "random-folds": "random folds",
}
# A name, then the factor and the format of its values.
MEASURES = {
    "accuracy": ("accuracy (%)", 100, ".1f"),
    "balanced_accuracy": ("balanced accuracy (%)", 100, ".1f"),
    "macro_f1": ("macro F1 (%)", 100, ".1f"),
    "kappa": ("kappa (%)", 100, ".1f"),
    "positive_f1": ("F1 (%)", 100, ".1f"),
    "training_accuracy": ("training accuracy (%)", 100, ".1f"),
    "training_positive_f1": ("training F1 (%)", 100, ".1f"),
    "detection_rate": ("detection rate (%)", 100, ".1f"),
    "grade_accuracy": ("right grades (%)", 100, ".1f"),
    "rmse": ("RMSE", 1, ".3g"),
    "sep": ("SEP", 1, ".3g"),
    "r2": ("R²", 1, ".3f"),
    "rpd": ("RPD", 1, ".2f"),
    "parameters": ("parameters", 1, ",.0f"),
    "training_seconds": ("training (s)", 1, ",.1f"),
    "search_seconds": ("search (s)", 1, ",.1f"),
    "test_seconds": ("test (s)", 1, ",.3f"),
    "step_milliseconds": ("step (ms)", 1, ",.1f"),
}


def measure_name(measure: str) -> str:
    return MEASURES[measure][0].removesuffix(" (%)")


def is_share(measure: str) -> bool:
    return MEASURES[measure][1] == 100


def number_text(value: float, measure: str, sign: str = "") -> str:
    """Shares are in percent, without the sign for it."""
    _, factor, form = MEASURES[measure]
    return "–" if pd.isna(value) else f"{factor * value:{sign}{form}}"


def verdict_lines(findings: StudyFindings) -> list[str]:
    """For each experiment: its best row, the baseline, and what a random split makes of that row."""
    lines = []
    for experiment in findings.experiments:
        split, measure = experiment.splits[0], experiment.measures[0]
        means = experiment.of(split, measure)["mean"]
        rivals = means.drop(experiment.baselines).dropna()
        if rivals.empty:
            lines.append(f"{experiment.title}: no variant has a score.")
            continue
        best = str(merit(rivals, measure).idxmax())
        percent, points = ("%", " points") if is_share(measure) else ("", "")
        line = f"{experiment.title}: {best} has {measure_name(measure)} {number_text(means[best], measure)}{percent}"
        spread, repeats = (experiment.of(split, measure)[column][best] for column in ("sd", "repeats"))
        line += f" ± {number_text(spread, measure)} (sd of {repeats} repeats)" if repeats > 1 else ""
        line += f", the best of {len(rivals)}" if len(rivals) > 1 else ""
        if best in experiment.differences.index:
            difference, low, high = (
                number_text(one, measure, "+") for one in experiment.differences.loc[[best]].to_numpy()[0]
            )
            baseline = experiment.factors["model"][experiment.baselines[0]]
            line += f". That is {difference}{points} on {baseline} (95% interval {low} to {high})"
        leaky = split.replace("grouped", "random")
        if leaky in set(experiment.splits) - set(experiment.copies):
            flattered = experiment.of(leaky, measure)["mean"][best]
            line += (
                f". Split at random, it has {number_text(flattered, measure)}{percent}"
                if pd.notna(flattered)
                else ""
            )
        lines.append(line + ".")
    return lines


def mean_and_sd(experiment: ExperimentFindings, split: str, measure: str) -> "pd.Series[str]":
    def text(mean: float, sd: float, repeats: int) -> str:
        if not repeats:
            return "–"
        spread = f"\u00a0±\u00a0{number_text(sd, measure)}" if repeats > 1 and measure != "parameters" else ""
        some = f" ({repeats} of {experiment.repeats})" if repeats < experiment.repeats else ""
        return f"{number_text(mean, measure)}{spread}{some}"

    rows = experiment.of(split, measure)
    return pd.Series([text(*row) for row in rows.itertuples(index=False)], rows.index)


def leading_tables(experiment: ExperimentFindings) -> list[str | Table]:
    """The first measure on every split. All four splits are too wide for one table, so the folds go apart."""
    splits = experiment.splits
    if len(splits) < len(SPLITS):
        return [_leading_table(experiment, splits)]
    alike = [split for split in splits if split.endswith("folds") == splits[0].endswith("folds")]
    others = [split for split in splits if split not in alike]
    return [_leading_table(experiment, alike), "On the other splits:", _leading_table(experiment, others)]


def _leading_table(experiment: ExperimentFindings, splits: list[str]) -> Table:
    """With what each random split adds to its grouped one."""
    measure, table = experiment.measures[0], _factors(experiment)
    signed = partial(number_text, measure=measure, sign="+")
    for split in splits:
        table[SPLITS[split]] = mean_and_sd(experiment, split, measure)
        honest = split.replace("random", "grouped")
        if honest != split and honest in experiment.splits and split not in experiment.copies:
            gain = experiment.of(split, measure)["mean"] - experiment.of(honest, measure)["mean"]
            table["leak" if split == "random" else "leak in folds"] = gain.map(signed)
    if len(experiment.differences) and experiment.splits[0] in splits:
        texts = {
            name: f"{signed(difference)}\u00a0({signed(low)}\u00a0to\u00a0{signed(high)})"
            for name, difference, low, high in experiment.differences.itertuples()
        }
        table[f"{SPLITS[experiment.splits[0]]}, less the baseline"] = [
            texts.get(name, "") for name in table.index
        ]
    return Table(table)


def further_tables(experiment: ExperimentFindings, splits: list[str]) -> Iterator[str | Table]:
    """The other measures, without those that no run has: in one table, or in one for each split."""
    shown = [name for name in experiment.measures[1:] if experiment.of(splits[0], name)["repeats"].any()]
    together = len(shown) * len(splits) <= MOST_COLUMNS and len(splits) > 1
    for part in ([splits] if together else [[split] for split in splits]) if shown else []:
        columns = {
            MEASURES[name][0] + f", {split}" * together: mean_and_sd(experiment, split, name)
            for name in shown
            for split in part
        }
        yield "Further measures:" if together else f"Further measures, {SPLITS[part[0]]}:"
        yield Table(_factors(experiment).join(pd.DataFrame(columns)))


def _factors(experiment: ExperimentFindings) -> pd.DataFrame:
    table = experiment.factors.rename(columns=lambda name: name.removeprefix("select.").replace("_", " "))
    table.loc[experiment.baselines, "model"] += "\u00a0(baseline)"
    return table.map(lambda level: str(level).replace(EVERY_BAND, "*"))
