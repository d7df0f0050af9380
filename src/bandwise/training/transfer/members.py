"""Corrected models, and their blend. Each gives scores, on the link's scale, for the new instrument's inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandwise.data import Floats
from bandwise.runtime.graph import Affine, Graph, Tensor
from bandwise.standardisation.maps import LinearMap
from bandwise.training.fit import Fit
from bandwise.training.transfer.material import Material

OldModel = Callable[[Tensor], Tensor]  # adds the old model to a graph, behind rows on its own bands


@dataclass(frozen=True, eq=False)
class Mapped:
    """The old model behind a map."""

    map: LinearMap

    def scores(self, material: Material, inputs: Floats) -> Floats:
        return material.scores(self.map(inputs))

    def weights(self, material: Material) -> Floats:
        """Of its scores on its inputs, where the old model is linear."""
        assert material.linear is not None
        return self.map.before(material.linear.weights.astype(np.float64))

    def add_to_graph(self, material: Material, graph: Graph, x: Tensor, old_model: OldModel) -> Tensor:
        return material.link.scores_in_graph(graph, old_model(self.map.add_to_graph(graph, x)))


@dataclass(frozen=True, eq=False)
class Adjusted:
    """slopes × the scores of `base`, plus a bias, plus a linear function of the inputs if it has one."""

    base: Mapped
    slopes: Floats
    bias: Floats
    update: Floats | None  # on the inputs less the centre of the base's map

    def scores(self, material: Material, inputs: Floats) -> Floats:
        scores = self.base.scores(material, inputs) * self.slopes + self.bias
        return scores if self.update is None else scores + (inputs - self.base.map.centre) @ self.update

    def weights(self, material: Material) -> Floats:
        return self.base.weights(material) * self.slopes + (0 if self.update is None else self.update)

    def add_to_graph(self, material: Material, graph: Graph, x: Tensor, old_model: OldModel) -> Tensor:
        scores = graph.affine(
            self.base.add_to_graph(material, graph, x, old_model), self.slopes, offset=self.bias
        )
        if self.update is None:
            return scores
        return graph.op("Add", scores, graph.affine(x, self.update, centre=self.base.map.centre))


@dataclass(frozen=True, eq=False)
class Refitted:
    """A new model. In place of a linear one, it is linear too."""

    fit: Fit

    def scores(self, material: Material, inputs: Floats) -> Floats:
        if material.linear:
            step = self._affine()
            return (inputs - step.centre) @ step.dense() + step.offset
        dataset = self.fit.dataset
        return material.link.scores(dataset.task.outputs(self.fit.estimator, inputs, dataset.target))

    def weights(self, material: Material) -> Floats:
        return self._affine().dense()

    def add_to_graph(self, material: Material, graph: Graph, x: Tensor, old_model: OldModel) -> Tensor:
        return material.link.scores_in_graph(graph, self.fit.estimator.add_to_graph(graph, x))

    def _affine(self) -> Affine:
        graph = Graph()
        x = graph.input("spectra", ["n", len(self.fit.dataset.axis)])
        return graph.linear_scores(self.fit.estimator.add_to_graph(graph, x))


Member = Mapped | Adjusted | Refitted


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of scores."""

    material: Material
    members: dict[Member, float]

    @classmethod
    def of(cls, material: Material, members: list[Member], shares: Floats) -> Blend:
        """The maps are averaged into one, so that the old model runs once for them all."""
        given = {member: float(share) for member, share in zip(members, shares, strict=True) if share}
        maps = {member.map: share for member, share in given.items() if isinstance(member, Mapped)}
        kept: dict[Member, float] = {
            one: share for one, share in given.items() if not isinstance(one, Mapped)
        }
        if total := sum(maps.values()):
            kept[Mapped(LinearMap.mean_of(list(maps), np.array(list(maps.values())) / total))] = total
        return cls(material, kept)

    @property
    def standardisation(self) -> LinearMap | None:
        return next((one.map for one in self.members if isinstance(one, Mapped)), None)

    def scores(self, inputs: Floats) -> Floats:
        return np.sum(
            [share * one.scores(self.material, inputs) for one, share in self.members.items()], axis=0
        )

    def add_to_graph(self, graph: Graph, x: Tensor, old_model: OldModel) -> Tensor:
        """From the inputs to the outputs."""
        material, (first, *others) = self.material, self.members
        if material.linear:
            centre = material.inputs(material.standards.new).mean(axis=0, keepdims=True)
            weights = np.sum([share * one.weights(material) for one, share in self.members.items()], axis=0)
            scores = graph.affine(x, weights, centre=centre[0], offset=self.scores(centre)[0])
        elif isinstance(first, Mapped) and not others:
            return old_model(first.map.add_to_graph(graph, x))
        else:
            terms = (
                graph.op("Mul", one.add_to_graph(material, graph, x, old_model), share)
                for one, share in self.members.items()
            )
            scores = graph.op("Sum", *terms)
        return material.link.outputs_in_graph(graph, scores)
