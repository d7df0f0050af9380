"""The methods of transfer: what each needs, and its members for some of the standards."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Grouping, Indices, InputError, listing, note, option, unknown_name
from bandwise.standardisation import STANDARDISATIONS, Wiener
from bandwise.training.fit import fit
from bandwise.training.spec import ModelSpec
from bandwise.training.transfer.links import LINKS, Link
from bandwise.training.transfer.material import Material, matching_means
from bandwise.training.transfer.members import Adjusted, Mapped, Member, Refitted

AUTO, NOTHING = "auto", "none"
MOST_WIENER_ROWS = 1000
WIENER_SETTINGS: tuple[dict[str, Any], ...] = (
    {"trusted": 0.4, "smooth_noise": 1.0, "white_noise": 0.3},
    {"trusted": 0.4, "smooth_noise": 0.0, "white_noise": 0.03},
    {"trusted": 0.15, "smooth_noise": 1.0, "white_noise": 0.3},
)
UPDATE_PENALTIES = (1e-1, 1e-3, 1e-5)  # as shares of the inputs' variance
SLOPE_PENALTY = 1e-6
CLASS_PENALTY = 0.03  # on every coefficient, or a few separable samples would drive them to infinity
CLASS_ITERATIONS = 300
MOST_POOLED_ROWS = 50  # of the training data, for each standard


class Fitting:
    """Fits members to the standards in `rows`."""

    def __init__(self, material: Material, rows: Indices) -> None:
        self.material, self.rows = material, rows
        self.new = material.inputs(material.standards.new[rows])
        self.axes = {"new_axis": material.standards.positions, "old_axis": material.model.axis}

    @cached_property
    def old(self) -> Floats:
        return self.material.old_inputs(self.material.counterparts(self.rows))

    @cached_property
    def base(self) -> Mapped:
        """The plainest correction that the material allows."""
        material = self.material
        if material.standards.old is not None:
            return self._standardised("offset")
        if material.training is None:
            return Mapped(material.interpolation(self.new.mean(axis=0)))
        positions = material.standards.positions.values, material.model.axis.values
        return Mapped(matching_means(self.new, self.old, positions))

    def nothing(self) -> Iterator[Member]:
        yield Mapped(self.material.interpolation(self.new.mean(axis=0)))

    def offset(self) -> Iterator[Member]:
        yield self.base

    def standardise(self, name: str, settings: list[dict[str, Any]]) -> Iterator[Member]:
        return (self._standardised(name, **own) for own in settings)

    def wiener(self) -> Iterator[Member]:
        material = self.material
        old = material.counterparts(self.rows)
        if material.training is not None:
            rows = material.training_rows(self.rows)
            rows = rows[balanced_rows(material.training.target.strata[rows], MOST_WIENER_ROWS, material.seed)]
            old = np.vstack([old, material.training.values[rows]])
        training = material.old_inputs(old)[len(self.rows) :]
        for shaped in (False, True):
            simulated = material.inputs(material.response(self.rows, shaped=shaped)(old))
            for settings in WIENER_SETTINGS:
                yield Mapped(Wiener(**settings).fit(self.new, self.old, training, simulated).map_)

    def slope_bias(self) -> Iterator[Member]:
        yield self._adjusted(None)

    def update(self) -> Iterator[Member]:
        return (self._adjusted(penalty) for penalty in UPDATE_PENALTIES)

    def refit(self, with_differences: bool) -> Iterator[Member]:
        """On the training spectra as the new instrument would give them, and the standards as it did."""
        material, training = self.material, self.material.training
        assert training is not None
        rows, standards = material.training_rows(self.rows), material.standards
        if not set(training.target.strata) <= set(training.target.strata[rows]):
            rows = training.all_rows  # a class or range that lies in the held-out standards alone
        values, _ = simulated_training(material, self.rows, rows, with_differences)
        target = training.target[
            np.append(rows, [alike[0] for alike in material.alike_in_training(self.rows)])
        ]
        answers = np.concatenate(
            [target.values[: len(rows)], material.link.answers(material.reference[self.rows])]
        )
        twins, own = material.twins[self.rows], training.grouping.count + standards.groups[self.rows]
        dataset = replace(
            training,
            values=material.inputs(np.vstack([values, standards.new[self.rows]])).astype(np.float32),
            axis=standards.axis,
            target=replace(target, values=answers),
            grouping=Grouping(np.append(training.groups[rows], np.where(twins < 0, own, twins)), ""),
        )
        spec = ModelSpec(material.model.info.task, seed=material.seed)
        if material.linear:
            spec = replace(spec, preprocess="none", limits={"linear_only": True})
        yield Refitted(fit(dataset, spec, dataset.all_rows, novelty=False, keep_outliers=True))

    def _standardised(self, name: str, **settings: Any) -> Mapped:
        return Mapped(STANDARDISATIONS[name](**settings, **self.axes).fit(self.new, self.old).map_)

    def _adjusted(self, penalty: float | None) -> Adjusted:
        """A slope and bias for each score; with a `penalty`, a bias and a ridge regression on the inputs."""
        material, link = self.material, self.material.link
        scores, aim = self.base.scores(material, self.new), material.reference[self.rows]
        if material.old_outputs is not None and not link.is_identity:
            # The old instrument's scores say more than labels do.
            link, aim = LINKS["values"], material.scores(self.old)
        count, width = scores.shape
        means, spreads = scores.mean(axis=0), scores.std(axis=0) + 1e-30
        centred = self.new - self.base.map.centre
        if penalty is None:
            columns, penalty, directions = ((scores - means) / spreads).T[..., None], SLOPE_PENALTY, None
        else:
            directions = (
                np.linalg.svd(centred, full_matrices=False)[2].T * count**0.5 / (np.linalg.norm(centred) or 1)
            )
            columns = np.tile(centred @ directions, (width, 1, 1))
        designs = np.concatenate([np.ones((width, count, 1)), columns], axis=2)
        penalties = np.append(1e-9, np.full(columns.shape[2], count * penalty))
        bias, *rest = _regression(link, designs, penalties, scores, aim)
        if directions is None:
            return Adjusted(self.base, 1 + rest[0] / spreads, bias - rest[0] * means / spreads, None)
        return Adjusted(self.base, np.ones(width), bias, directions @ np.array(rest))


def _regression(link: Link, designs: Floats, penalties: Floats, scores: Floats, aim: Floats) -> Floats:
    """Coefficients (terms, outputs) on `designs` (outputs, rows, terms) that bring the outputs near `aim`.

    Each step is a ridge regression (Böhning, 1992). For the identity link, one step is exact.
    """
    designs = designs * np.isfinite(aim).T[..., None]
    penalties = penalties + (0 if link.is_identity else CLASS_PENALTY)
    inverse = np.linalg.inv(link.curvature * designs.mT @ designs + np.diag(penalties))
    coefficients = np.zeros((len(designs), len(penalties), 1))
    for _ in range(1 if link.is_identity else CLASS_ITERATIONS):
        residuals = np.nan_to_num(aim - link.outputs(scores + (designs @ coefficients)[..., 0].T))
        coefficients += inverse @ (designs.mT @ residuals.T[..., None] - penalties[:, None] * coefficients)
    return coefficients[..., 0].T


def simulated_training(
    material: Material, rows: Indices, training_rows: Indices, with_differences: bool
) -> tuple[Floats, Indices]:
    """Training spectra as the new instrument would give them, and for each the standard whose difference it has."""
    assert material.training is not None
    training = material.training
    return simulated(
        material, rows, training.values[training_rows], training.groups[training_rows], with_differences
    )


def simulated(
    material: Material, rows: Indices, old: Floats, groups: Indices, with_differences: bool
) -> tuple[Floats, Indices]:
    """Old spectra in the model's signal on the new bands. All scans of a group get one standard's difference."""
    standards, rng = material.standards, np.random.default_rng(material.seed)
    response, groups = material.response(rows, shaped=False), pd.factorize(groups)[0]
    donors = rows[rng.permutation(max(groups.max() + 1, len(rows))) % len(rows)][groups]
    values = response(old)
    if with_differences and standards.old is not None:
        differences = standards.new - response(standards.old)
        values += differences[donors] * rng.choice([-1, 1], (groups.max() + 1, 1))[groups]
    return values.astype(np.float32), donors


Need = Literal["pairs", "training", "pairs or training", "all classes", "spectra"]
LACKS: dict[Need, str] = {
    "pairs": f"the same samples on the old instrument ({option('old')})",
    "training": f"the training data ({option('training')})",
    "pairs or training": f"{option('old')} or {option('training')}",
    "all classes": f"labelled samples of every class, or {option('old')}",
    "spectra": "a model of single spectra, not a spatial network",
}


@dataclass(frozen=True)
class Method:
    description: str
    members: Callable[[Fitting], Iterator[Member]]
    needs: tuple[Need, ...] = ()


def _standardisation(description: str, name: str, *settings: dict[str, Any]) -> Method:
    return Method(description, partial(Fitting.standardise, name=name, settings=list(settings)), ("pairs",))


METHODS = {
    NOTHING: Method("The old model, unchanged", Fitting.nothing),
    "offset": Method("Removes the mean difference", Fitting.offset, ("pairs or training",)),
    "slope-bias": Method("A slope and bias on each output", Fitting.slope_bias, ("all classes",)),
    "ds": _standardisation("Direct standardisation", "ds", {}, {"keep_rest": True, "penalty": 1e-3}),
    "pds": _standardisation("Piecewise direct standardisation", "pds", {}, {"reach": 7, "penalty": 1e-4}),
    "sst": _standardisation("Spectral space transformation", "sst", {"components": 2}, {"components": 8}),
    "epo": _standardisation(
        "Orthogonal projection of the differences", "epo", {"components": 1}, {"components": 4}
    ),
    "wiener": Method("The most likely old spectrum", Fitting.wiener, ("pairs",)),
    "update": Method("A regression on what the model gets wrong", Fitting.update, ("all classes", "spectra")),
    "refit": Method(
        "A new model that learns to ignore the differences",
        partial(Fitting.refit, with_differences=True),
        ("pairs", "training", "spectra"),
    ),
    "pool": Method(
        "A new model of the training data and the standards",
        partial(Fitting.refit, with_differences=False),
        ("training", "spectra"),
    ),
}


def usable_methods(material: Material, asked: str) -> list[str]:
    """Doing nothing comes first. It is compared even where another method is asked for."""
    paired, trained = material.standards.old is not None, material.training is not None
    absent = [
        name
        for name, column in zip(material.model.head.names, material.standards.expected.T, strict=True)
        if not material.link.is_identity and not paired and not (column == 1).any()
    ]
    has: dict[Need, bool] = {
        "pairs": paired,
        "training": trained,
        "pairs or training": paired or trained,
        "all classes": not absent,
        "spectra": material.model.info.window == 1,
    }
    if not material.has_outputs:
        if asked != AUTO:
            note(f"This model is its limit for unknown alone, so {option('method', asked)} changes nothing.")
        return [NOTHING]
    if absent:
        note(f"No new sample is labelled {listing(absent)}, so nothing shows how the new model does on that.")
    if asked == AUTO:
        usable = [name for name, method in METHODS.items() if all(has[need] for need in method.needs)]
        # A few standards among so many rows teach nothing that their pairs have not taught the maps.
        drowned = paired and len(material.training or ()) > MOST_POOLED_ROWS * len(material.standards)
        return [name for name in usable if not (drowned and name == "pool")]
    if lacking := [LACKS[need] for need in METHODS[asked].needs if not has[need]]:
        raise InputError(
            f"{option('method', asked)} needs {' and '.join(lacking)}. Leave it out to use what there is."
        )
    return list(dict.fromkeys([NOTHING, asked]))


def check_method(name: str) -> None:
    if name != AUTO and name not in METHODS:
        raise unknown_name("method", name, [AUTO, *METHODS])
