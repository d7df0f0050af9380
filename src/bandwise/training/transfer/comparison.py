"""Comparing the methods by leaving standards out, and blending them."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.execution.threads import run_jobs
from bandwise.training.transfer.material import Material
from bandwise.training.transfer.members import Blend, Member
from bandwise.training.transfer.methods import AUTO, METHODS, Fitting
from bandwise.validation.splits import Split, grouped_folds

FOLDS = 5
# Shares fall as a power of the held-out loss: gently where a few standards rank the members by chance.
POWER_PER_STANDARD, MOST_POWER = 0.2, 3.0
LEAST_SHARE = 0.1  # of the largest


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out outputs have a row for each standard, which had no say in the fits or in their shares."""

    blend: Blend
    held_out: Floats
    shares: dict[str, float]  # of each method in the blend
    by_method: dict[str, Floats]  # the held-out outputs of each method alone
    as_old: Floats  # the held-out standards, standardised to the old model's inputs


def standard_folds(material: Material) -> list[Split]:
    standards = material.standards
    return grouped_folds(np.zeros(len(standards), np.intp), standards.groups, FOLDS, material.seed)


def compare(material: Material, methods: list[str], asked: str) -> Comparison:
    everything, splits = np.arange(len(material.standards)), standard_folds(material)
    folds = _fitted(material, methods, [train for train, _ in splits], "Comparing methods")
    names = np.array([name for name, _ in folds[0]])
    inputs = material.inputs(material.standards.new)
    alone = np.empty((len(names), *material.reference.shape))
    for members, (_, test) in zip(folds, splits, strict=True):
        alone[:, test] = [material.link.outputs(one.scores(material, inputs[test])) for _, one in members]

    def shares_among(allowed: Array, rows: Indices) -> Floats:
        shares = np.zeros(len(names))
        shares[allowed] = _shares(material, alone[allowed], rows)
        return shares

    def blend(members: list[tuple[str, Member]], shares: Floats) -> Blend:
        return Blend.of(material, [member for _, member in members], shares)

    def fold_blends(allowed: Array) -> list[Blend]:
        pairs = zip(folds, splits, strict=True)
        return [blend(members, shares_among(allowed, train)) for members, (train, _) in pairs]

    def held_out(blends: list[Blend]) -> Floats:
        outputs = np.empty(material.reference.shape)
        for own, (_, test) in zip(blends, splits, strict=True):
            outputs[test] = material.link.outputs(own.scores(inputs[test]))
        return outputs

    allowed = (names == methods[-1]) | (asked == AUTO)
    shares = shares_among(allowed, everything)
    used = [name for name in methods if shares[names == name].any()]
    [final] = _fitted(material, used, [everything], "Fitting")
    as_old = np.empty((len(inputs), len(material.model.axis)))
    blends = fold_blends(allowed)
    for own, (train, test) in zip(blends, splits, strict=True):
        standardisation = own.standardisation if material.has_outputs else None
        as_old[test] = (standardisation or Fitting(material, train).base.map)(inputs[test])
    return Comparison(
        blend(final, shares[np.isin(names, used)]),
        held_out(blends),
        {name: float(shares[names == name].sum()) for name in methods},
        {name: held_out(fold_blends(names == name)) for name in methods},
        as_old,
    )


def _fitted(
    material: Material, methods: list[str], parts: list[Indices], description: str
) -> list[list[tuple[str, Member]]]:
    """For each part of the standards, the members of these methods, each with its method's name."""

    def members(fitting: Fitting, name: str) -> list[tuple[str, Member]]:
        return [(name, member) for member in METHODS[name].members(fitting)]

    fittings = [Fitting(material, rows) for rows in parts]
    jobs = [partial(members, fitting, name) for fitting in fittings for name in methods]
    done = list(run_jobs(jobs, description, material.model.info.level != "pixel"))
    return [list(chain(*done[first : first + len(methods)])) for first in range(0, len(done), len(methods))]


def _shares(material: Material, held_out: Floats, rows: Indices) -> Floats:
    """By how well each member agrees, on these standards, with their answers and with the old instrument."""
    references = [(material.standards.expected, True)] * bool(material.standards.answered[rows].any())
    references += [] if material.old_outputs is None else [(material.old_outputs, False)]
    losses = [
        [material.link.loss(outputs[rows], reference[rows], is_answer) for reference, is_answer in references]
        for outputs in held_out
    ]
    logarithms = np.nan_to_num(np.log(losses).mean(axis=1), nan=1e3, posinf=1e3)
    power = min(POWER_PER_STANDARD * material.standards.samples, MOST_POWER)
    shares = np.exp(-power * (logarithms - logarithms.min()))
    shares[shares < LEAST_SHARE] = 0
    return shares / shares.sum()
