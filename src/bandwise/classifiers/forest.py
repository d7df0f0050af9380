"""A random forest (Breiman, 2001)."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.base import is_classifier

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Floats, Indices
from bandwise.data.threads import fit_threads
from bandwise.runtime.graph import Graph, Tensor

MOST_ROWS = 50_000
MOST_ROWS_PER_TREE = 4000
LAGS_PER_SPECTRUM = 60


class Trees:
    """A scikit-learn forest of either kind, fitted on the bands and their repeated differences."""

    def __init__(self, forest: Any, X: Floats, y: Array, differences: int = 2) -> None:
        self.bands, self.lag = X.shape[1], max(1, X.shape[1] // LAGS_PER_SPECTRUM)
        self.differences = min(differences, self.bands - 1)
        forest.set_params(n_jobs=fit_threads()).fit(self._features(X), y)
        self.forest = forest.set_params(n_jobs=1)  # threads would add up the votes in a varying order

    def __call__(self, X: Floats) -> Floats:
        predict = self.forest.predict_proba if is_classifier(self.forest) else self.forest.predict
        return predict(self._features(X)).reshape(len(X), -1)

    def _features(self, X: Floats) -> Floats:
        """Plain differences round alike in numpy and in a model file, so both take the same branches."""
        parts = [X]
        for _ in range(self.differences):
            parts.append(parts[-1][:, self.lag :] - parts[-1][:, : -self.lag])
        return np.hstack(parts)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        parts = [x]
        for _ in range(self.differences):
            later = graph.op("Slice", parts[-1], [self.lag], [self.bands], [1])
            parts.append(graph.op("Sub", later, graph.op("Slice", parts[-1], [0], [-self.lag], [1])))
        trees = [_tree_attributes(number, tree.tree_) for number, tree in enumerate(self.forest)]
        # The regressor treats two classes like any other number; the classifier operator does not.
        return graph.op(
            "TreeEnsembleRegressor",
            graph.op("Concat", *parts, axis=1),
            domain="ai.onnx.ml",
            n_targets=self.forest[0].tree_.value.shape[2],
            aggregate_function="AVERAGE",
            **{name: np.concatenate([tree[name] for tree in trees]).tolist() for name in trees[0]},
        )


class Forest(Classifier):
    """By default the trees split on slopes and bends as well as bands, and draw classes equally often.

    With protocol="paper" it is scikit-learn's forest with its defaults, on the bands alone.

    Example:
        >>> Forest(trees=300).fit(spectra, labels).predict(new_spectra)
    """

    def __init__(
        self,
        trees: Annotated[int, Field(ge=1, le=5000, description="Number of trees")] = 100,
        protocol: Literal["default", "paper"] = "default",
        random_state: int | None = 0,
    ) -> None:
        self.trees = trees
        self.protocol = protocol
        self.random_state = random_state

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        from sklearn.ensemble import RandomForestClassifier  # slow to load, and other models do without it

        forest = RandomForestClassifier(self.trees, random_state=self.random_state)
        if self.protocol != "paper":
            rows = balanced_rows(y, MOST_ROWS, self.random_state)
            X, y = X[rows], y[rows]
            forest.set_params(class_weight="balanced", max_samples=min(len(y), MOST_ROWS_PER_TREE))
        self.trees_ = Trees(forest, X, y, differences=0 if self.protocol == "paper" else 2)

    def _probabilities(self, X: Floats) -> Floats:
        return self.trees_(X)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return self.trees_.add_to_graph(graph, x)


def _tree_attributes(number: int, tree: Any) -> dict[str, Any]:
    leaf = tree.children_left < 0
    values = tree.value[:, 0]
    # Zeros are left out, but never all of a leaf.
    nodes, classes = np.nonzero(((values != 0) | (values.shape[1] == 1)) & leaf[:, None])
    # Rounding a threshold down keeps every float32 value on its side.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    return {
        "nodes_treeids": np.full(len(leaf), number),
        "nodes_nodeids": np.arange(len(leaf)),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": tree.feature.clip(0),
        "nodes_values": threshold,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "target_treeids": np.full(len(nodes), number),
        "target_nodeids": nodes,
        "target_ids": classes,
        "target_weights": values[nodes, classes],
    }
