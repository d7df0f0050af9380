"""From experiments and data to splits and the list of runs. Equal runs have one key, and are done once."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np

from bandwise.data import Indices, InputError, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.execution.journal import digest
from bandwise.imaging.sampling import buffer_for, keep_apart
from bandwise.preprocess import recipe_steps
from bandwise.studies.design import NONE, Experiment, SplitKind, Variant
from bandwise.studies.material import Material
from bandwise.studies.runs import Run, Tuning
from bandwise.training.registry import TORCH_SELECTORS
from bandwise.tuning.search import SEARCH_FOLDS, TRIALS
from bandwise.tuning.spaces import described, usual_space
from bandwise.validation.splits import Split, grouped_folds


@dataclass(frozen=True, eq=False)
class Cell:
    """A run's place in an experiment."""

    variant: Variant
    split: SplitKind
    repeat: int
    fold: int
    run: Run


@dataclass(frozen=True, eq=False)
class Planned:
    experiment: Experiment
    variants: list[Variant]
    cells: list[Cell]
    watched: list[Cell]  # further runs that are tested after every epoch, which would spoil their times


def plan_experiment(experiment: Experiment, variants: list[Variant], material: Material) -> Planned | None:
    """None where the data has nothing to transfer to."""
    dataset, seed = material.subject(experiment.transfer), material.seed
    rows, experiment = dataset.all_rows, experiment.for_target(dataset.target)
    source = rows
    left_out = (
        f"'{experiment.title}' is left out: give data with other classes as {option('transfer', 'DATA')}."
    )
    if experiment.transfer:
        if not (parts := material.transfer_rows()):
            note(left_out)
            return None
        source, rows = parts
    if experiment.needs_maps and not material.can_map:
        note(
            "Detections and grades are left out: they need several captures with masks, and "
            f"{option('positive', 'CLASS')}."
        )
    for count in experiment.spectra:
        if count != "all" and count >= len(rows):
            note(f"The data has only {len(rows):,} spectra, so the rows for {count:,} spectra use them all.")
    if any(one.spec.bands and one.spec.preprocess not in (None, NONE) for one in variants):
        note("Recipes are computed from the chosen bands alone: a camera has no others.")
    if experiment.focus and not any(one.matches(experiment.focus) for one in variants):
        note(f"'{experiment.title}': no variant matches focus, so the details are those of the best.")
    tunings = {variant: _checked_tuning(variant, material, experiment) for variant in variants}
    identities = {variant: variant.spec.identity() | {"seed": None} for variant in variants}
    window = max(variant.spec.window for variant in variants)

    @cache
    def splits(kind: SplitKind, spectra: int | None, turn: int) -> list[tuple[Split, str]]:
        chosen = subsample(dataset, rows, spectra, seed + turn)
        made = make_splits(dataset, chosen, kind, experiment, window, seed + turn)
        _check_tested(made, chosen, material, experiment)
        return [(split, digest(*split)) for split in made]

    def cell(variant: Variant, kind: SplitKind, repeat: int, fold: int, *more: str) -> Cell:
        turn = 0 if experiment.same_split else repeat
        (train, test), split_digest = splits(kind, variant.spectra, turn)[fold]
        spec = replace(variant.spec, seed=(seed + repeat) % 2**31)
        extras = sorted([*_extras(experiment, variant, repeat, fold), *more])
        run = Run("", spec, train, test, tuple(extras), experiment.transfer, variant.recipe_first)
        identity = [
            material.digests[experiment.transfer],
            split_digest,
            identities[variant],
            spec.seed,
            extras,
            run.recipe_first,
        ]
        if tuning := tunings[variant]:
            run = replace(run, tuning=tuning)
            identity += [described(tuning.space), tuning.trials, tuning.folds]
        if variant.frozen:
            # Where one data set is both source and target, the features must not see the test samples.
            shared = material.target is material.dataset and kind.startswith("grouped")
            run = replace(run, source=clear_of(dataset, source, test, window) if shared else source)
            identity += [material.digests[0], digest(run.source)]
        if experiment.needs_maps and material.can_map and not experiment.transfer and not more:
            # A random split has no capture to itself, so it is mapped on the grouped split's captures.
            honest = splits(kind.replace("random", "grouped"), variant.spectra, turn)
            run = replace(run, captures=_captures(material, honest[fold % len(honest)][0][1]))
            identity += [run.captures, material.maps_digest]
        return Cell(variant, kind, repeat, fold, replace(run, key=digest(*identity)))

    cells = [
        cell(variant, kind, repeat, fold)
        for variant in variants
        for kind in experiment.splits
        for repeat in range(experiment.repeats)
        for fold in range(len(splits(kind, variant.spectra, 0 if experiment.same_split else repeat)))
    ]
    sources = [one.run.source for one in cells if one.run.source is not None]
    if any(len(np.unique(material.dataset.target.values[one])) < 2 for one in sources):
        note(left_out)
        return None
    watched = [
        cell(variant, experiment.splits[0], 0, 0, "watch")
        for variant in variants
        if "accuracy-by-epoch" in experiment.details and variant.spec.kind.windows and not variant.frozen
    ]
    return Planned(experiment, variants, cells, watched)


def runs_in_order(plans: list[Planned]) -> list[Run]:
    """Repeat by repeat. Keys are hashes, so slow and quick runs are mixed, and the time left is estimated fairly."""
    cells = [cell for planned in plans for cell in (*planned.cells, *planned.watched)]
    return [cell.run for cell in sorted(cells, key=lambda cell: (cell.repeat, cell.run.key))]


def _extras(experiment: Experiment, variant: Variant, repeat: int, fold: int) -> list[str]:
    """What the run must record beyond its verdicts and times."""
    spec, first = variant.spec, repeat == fold == 0 and not variant.frozen
    wanted = {
        "training": bool({"training_accuracy", "training_positive_f1"} & set(experiment.measures)),
        "kernels": first and "kernel-weights" in experiment.details and spec.kind.torch,
        "elimination": first and "elimination" in experiment.details and spec.method in TORCH_SELECTORS,
    }
    return [name for name in wanted if wanted[name]]


def _checked_tuning(variant: Variant, material: Material, experiment: Experiment) -> Tuning | None:
    """Refuse a variant that the data's bands do not allow, and give its search if it has one."""
    axis = material.subject(experiment.transfer and not variant.frozen).axis
    try:
        recipe_steps(variant.recipe_first or "", axis)
        variant.spec.check(axis)
        if not variant.tuned:
            return None
        return Tuning(
            usual_space(axis, variant.spec),
            experiment.trials or TRIALS[experiment.protocol],
            experiment.search_folds or SEARCH_FOLDS[experiment.protocol],
        )
    except InputError as error:
        row = ", ".join(f"{name} {value}" for name, value in variant.factors.items() if value != "all")
        raise InputError(f"'{experiment.title}', {row}: {error.marked}") from None


def _check_tested(splits: list[Split], rows: Indices, material: Material, experiment: Experiment) -> None:
    dataset = material.subject(experiment.transfer)
    strata, are_classes = dataset.target.strata, dataset.target.classes is not None
    tested = {label for _, test in splits for label in np.unique(strata[test])}
    if len(tested) < 1 + are_classes:
        raise InputError(
            f"'{experiment.title}': {dataset.name} has too few separate samples to test{' two classes' * are_classes}. "
            f"{dataset.grouping.reason} Add samples, or raise test_share."
        )
    if are_classes and set(np.unique(strata[rows])) - tested:
        note(
            "Some classes have too few separate samples to be in every test set. "
            "A score covers the classes that its test set has."
        )


def _captures(material: Material, test: Indices) -> tuple[str, ...]:
    """Those that the rows lie in; none unless there is something in them to detect."""
    dataset = material.dataset
    if dataset.target.names.index(material.positive or "") not in dataset.target.values[test]:
        return ()
    return tuple(dataset.rows["capture"].iloc[test].unique())


MOST_PARTS = 20


def make_splits(
    dataset: Dataset, rows: Indices, kind: SplitKind, experiment: Experiment, window: int, seed: int
) -> list[Split]:
    """One (train, test) pair of `rows`, or one for each fold.

    Where every spectrum is its own sample the two kinds agree, so their runs are done once.
    """
    y, groups = dataset.target.strata[rows], dataset.groups[rows]
    grouped = kind.startswith("grouped")
    members = groups if grouped and len(np.unique(groups)) < len(rows) else None
    if kind.endswith("folds"):
        splits = grouped_folds(y, members, experiment.folds, seed, dataset.target.balanced)
    else:
        splits = [held_out_share(y, members, experiment.test_share, seed)]
    splits = [(rows[train], rows[test]) for train, test in splits]
    splits = [dataset.kept_apart(split, window) if grouped else split for split in splits]
    return [split for split in splits if len(split[1])]


def clear_of(dataset: Dataset, rows: Indices, test: Indices, window: int) -> Indices:
    """The rows that share no sample with `test` or, in a single image, no pixel of a window."""
    if not dataset.is_one_image:
        return rows[~np.isin(dataset.groups[rows], dataset.groups[test])]
    places, one_class = dataset.rows[["line", "column"]].to_numpy(), np.zeros_like(dataset.target.strata)
    clear, tested = keep_apart(places, one_class, rows, test, buffer_for(window))
    return clear if len(tested) == len(test) else rows[:0]


def held_out_share(y: Indices, groups: Indices | None, share: float, seed: int) -> Split:
    """Evenly spaced folds out of many, so that each class gives about its share. Every class trains."""
    wanted = Fraction(share).limit_denominator(MOST_PARTS)
    folds = [test for _, test in grouped_folds(y, groups, wanted.denominator, seed)]
    tested = np.zeros(len(y), bool)
    # The largest samples are dealt first, so the first fold must not always be the one that tests.
    start, count = np.random.default_rng(seed).integers(MOST_PARTS**3), max(round(wanted * len(folds)), 1)
    for at in range(count if folds else 0):
        tested[folds[(start + at * len(folds) // count) % len(folds)]] = True
    members = np.arange(len(y)) if groups is None else groups
    for label in np.unique(y):
        if tested[y == label].all():
            tested[members == members[np.argmax(y == label)]] = False
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def subsample(dataset: Dataset, rows: Indices, count: int | None, seed: int) -> Indices:
    """About `count` of the rows, in whole samples, with each class's share of them and at least two."""
    if count is None or count >= len(rows):
        return rows
    y, groups = dataset.target.strata[rows], dataset.groups[rows]
    place = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    kept = np.zeros(len(place), bool)
    for label in np.unique(y):
        places, sizes = np.unique(place[y == label], return_counts=True)
        enough = np.searchsorted(sizes.cumsum(), sizes.sum() * count / len(rows) - 0.5) + 1
        kept |= np.isin(place, places[: max(enough, 2)])
    return rows[kept]
