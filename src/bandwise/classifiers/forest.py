"""A random forest (Breiman, 2001)."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.ensemble import RandomForestClassifier

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.data.threads import fit_threads
from bandwise.runtime.graph import Graph, Tensor

MOST_ROWS = 50_000
MOST_ROWS_PER_TREE = 4000
LAGS_PER_SPECTRUM = 60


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
        threads = fit_threads()
        forest = RandomForestClassifier(self.trees, random_state=self.random_state, n_jobs=threads)
        self.lag_, self.differences_ = max(1, X.shape[1] // LAGS_PER_SPECTRUM), 0
        if self.protocol != "paper":
            self.differences_ = min(2, X.shape[1] - 1)
            rows = balanced_rows(y, MOST_ROWS, self.random_state)
            X, y = X[rows], y[rows]
            forest.set_params(class_weight="balanced", max_samples=min(len(y), MOST_ROWS_PER_TREE))
        # Threads would add up the votes in a varying order.
        self.forest_ = forest.fit(self._features(X), y).set_params(n_jobs=1)

    def _features(self, X: Floats) -> Floats:
        """Plain differences round alike in numpy and in a model file, so both take the same branches."""
        parts = [X]
        for _ in range(self.differences_):
            parts.append(parts[-1][:, self.lag_ :] - parts[-1][:, : -self.lag_])
        return np.hstack(parts)

    def _probabilities(self, X: Floats) -> Floats:
        return self.forest_.predict_proba(self._features(X))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        parts, bands = [x], self.n_features_in_
        for _ in range(self.differences_):
            later = graph.op("Slice", parts[-1], [self.lag_], [bands], [1])
            parts.append(graph.op("Sub", later, graph.op("Slice", parts[-1], [0], [-self.lag_], [1])))
        trees = [_tree_attributes(number, tree.tree_) for number, tree in enumerate(self.forest_)]
        # The regressor treats two classes like any other number; the classifier operator does not.
        return graph.op(
            "TreeEnsembleRegressor",
            graph.op("Concat", *parts, axis=1),
            domain="ai.onnx.ml",
            n_targets=len(self.classes_),
            aggregate_function="AVERAGE",
            **{name: np.concatenate([tree[name] for tree in trees]).tolist() for name in trees[0]},
        )


def _tree_attributes(number: int, tree: Any) -> dict[str, Any]:
    leaf = tree.children_left < 0
    nodes, classes = np.nonzero(tree.value[:, 0] * leaf[:, None])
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
        "target_weights": tree.value[nodes, 0, classes],
    }
