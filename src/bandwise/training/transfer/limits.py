"""The limit for `unknown` on the new instrument."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from bandwise.classifiers.novelty import Novelty
from bandwise.classifiers.novelty.estimator import SCREEN_WIDENING
from bandwise.classifiers.novelty.screen import spectra_like
from bandwise.data import Floats, Indices, InputError
from bandwise.runtime.graph import Graph, Tensor
from bandwise.standardisation import Direct, Offset, Piecewise, SpectralSpace, Standardisation
from bandwise.standardisation.maps import LinearMap, resampling
from bandwise.training.spec import ModelSpec
from bandwise.training.transfer.comparison import standard_folds
from bandwise.training.transfer.material import Material, run
from bandwise.training.transfer.members import OldModel
from bandwise.training.transfer.methods import simulated, simulated_training

SYNTHETIC_SPECTRA = 400
LEAST_KNOWN = 3  # standards that the old model knows, to scale its novelty by


@dataclass(frozen=True, eq=False)
class Limit:
    """A novelty score on the new instrument's own bands, and without training data the old one's too."""

    own: Novelty
    description: str
    to_old: LinearMap | None = None
    factor: float = 1.0  # that the old model's novelty is divided by
    either: bool = False  # whether it is enough that one of the two knows a spectrum

    def add_to_graph(self, graph: Graph, measured: Tensor, new: Tensor, old_novelty: OldModel) -> Tensor:
        own = self.own.add_to_graph(graph, measured)
        if self.to_old is None:
            return own
        old = graph.op("Div", old_novelty(self.to_old.add_to_graph(graph, new)), self.factor)
        if self.either:
            return graph.op("Where", graph.op("Less", old, own), old, own)
        return graph.op("Where", graph.op("Greater", own, 1.0), graph.op("Max", own, old), old)


def new_limit(material: Material) -> Limit:
    standards, info = material.standards, material.model.info
    everything, known = np.arange(len(standards)), _known_standards(material)
    paired = standards.old is not None
    if material.training is not None:
        rows = material.training_rows(everything)
        values, donors = simulated_training(material, everything, rows, True)
        # A held-out group then brings a difference between the instruments that the others have not shown.
        groups = standards.groups[donors] if paired else len(standards) + material.training.groups[rows]
        classes = material.training.target[rows].classes
        if classes is not None:
            classes = np.append(classes, material.link.answers(material.reference[known]))
        own = refitted_novelty(
            material,
            np.vstack([values, standards.new[known]]),
            classes,
            np.append(groups, standards.groups[known]),
        )
        return Limit(
            own, "It was learned anew, from the training spectra as the new instrument would give them."
        )

    if not paired and info.level != "pixel":
        own = refitted_novelty(material, standards.new, None, standards.groups)
        text = "A spectrum is known if it is like the new samples, or if the old model knows it."
        return Limit(own, text, material.interpolation(), either=True)

    alike = spectra_like(material.model.constants("novelty."), SYNTHETIC_SPECTRA, material.seed)
    if paired:
        values, donors = simulated(material, everything, alike, np.arange(len(alike)), True)
    else:
        values = alike @ resampling(material.model.axis.values, standards.positions.values)
        donors = np.arange(len(alike)) % len(standards)
    screen = Novelty(_alarms(material), cheap=True, random_state=material.seed).fit(
        standards.as_measured(np.vstack([values, standards.new[known]])),
        groups=standards.groups[np.append(donors, known)],
    )
    if info.level == "pixel":
        return Limit(screen, "It was learned anew, from spectra that span the old limit.")
    screen.screen_ = replace(screen.screen_, shape_limits=SCREEN_WIDENING * screen.screen_.shape_limits)
    to_old, factor = _old_limit(material, known)
    widened = f", {factor:.2g} times as wide so that held-out standards pass" if factor > 1.05 else ""
    return Limit(screen, f"It is the old model's, on standardised spectra{widened}.", to_old, factor)


def refitted_novelty(material: Material, new: Floats, classes: Indices | None, groups: Indices) -> Novelty:
    """Of spectra in the model's signal. A model that is a novelty score alone keeps its kind and recipe."""
    info, axis = material.model.info, material.standards.axis
    spec = ModelSpec(info.task, seed=material.seed, false_alarms=info.false_alarms)
    if not material.has_outputs:
        spec = replace(
            spec, model=info.model, preprocess=None if material.standards.conversion else info.recipe
        )
    try:
        novelty = spec.novelty(info.level, axis)
    except InputError:  # the recipe does not suit the new bands
        novelty = replace(spec, preprocess=None).novelty(info.level, axis)
    return novelty.fit(material.standards.as_measured(new), classes, groups)


def _alarms(material: Material) -> float:
    info = material.model.info
    return ModelSpec(info.task, false_alarms=info.false_alarms).alarms(info.level)


def _known_standards(material: Material) -> Indices:
    """Those that are the product. A standard may also be a tile, or a sample that must stay unknown."""
    standards = material.standards
    if standards.old is None:
        return np.arange(len(standards))
    known = run(material.model, standards.old)[1] <= 1
    if standards.answers is not None:
        known &= standards.answered | (standards.answers == "").all(axis=1).to_numpy()
    return np.flatnonzero(known)


def _old_limit(material: Material, known: Indices) -> tuple[LinearMap, float]:
    """The standardisation that leaves held-out standards least novel, and the novelty that new samples may reach.

    Each of these passes on what the standards do not span, so that foreign spectra stay foreign.
    """
    standards = material.standards
    assert standards.old is not None
    new, old = standards.new, standards.old

    def held_out(estimator: Standardisation) -> Floats:
        mapped = np.empty(old.shape)
        for train, test in standard_folds(material):
            mapped[test] = estimator.fit(new[train], old[train]).transform(new[test])
        return np.log(run(material.model, mapped)[1] + 1e-3)

    estimators = [
        one.set_params(new_axis=standards.positions, old_axis=material.model.axis)
        for one in (Offset(), Piecewise(), SpectralSpace(), Direct(1e-3, keep_rest=True))
    ]
    logarithms = {estimator: held_out(estimator) for estimator in estimators}
    best = min(estimators, key=lambda estimator: logarithms[estimator].mean())
    if (samples := len(np.unique(standards.groups[known]))) < LEAST_KNOWN:
        reach = np.median(logarithms[best] - np.log(run(material.model, old)[1] + 1e-3))
    else:
        own = logarithms[best][known]
        reach = (
            own.mean()
            + stdtrit(samples - 1, 1 - _alarms(material)) * own.std(ddof=1) * (1 + 1 / samples) ** 0.5
        )
    return best.fit(new, old).map_, float(np.exp(max(reach, 0)))
