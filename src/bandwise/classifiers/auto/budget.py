"""Keeping an ensemble within a number of multiply-adds per spectrum."""

from bandwise.classifiers.auto.kernels import Similarities
from bandwise.classifiers.auto.members import Member
from bandwise.classifiers.auto.parts import Part


def cost_of(parts: list[Part]) -> int:
    """Multiply-adds per spectrum. Kernels on one view share its components."""
    projections = {part.features.projection for part in parts}
    return sum(projection.own_cost for projection in projections) + sum(part.cost for part in parts)


def affordable(members: list[Member], most_cost: int) -> list[Member]:
    """The first members that fit the budget, or the cheapest one if none does."""
    kept: list[Member] = []
    for member in members:
        if cost_of([one.part for one in (*kept, member)]) <= most_cost:
            kept.append(member)
    return kept or [min(members, key=lambda member: cost_of([member.part]))]


def affordable_landmarks(kernel: Part, most_cost: int) -> int:
    """With how many landmarks a kernel model alone would fit the budget."""
    features = kernel.features
    assert isinstance(features, Similarities)
    fixed = features.projection.own_cost + features.whitening.size
    return (most_cost - fixed) // (features.landmark_cost + len(kernel.bias))
