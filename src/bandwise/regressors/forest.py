"""A random forest (Breiman, 2001) of regression trees."""

from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.classifiers.forest import MOST_ROWS, MOST_ROWS_PER_TREE, Trees
from bandwise.data import Indices
from bandwise.regressors.base import Column, ColumnRegressor

MOST_VALIDATED_ROWS = 4000
VALIDATION_SHARE = 4  # each fold grows this many times fewer trees


class Forest(ColumnRegressor):
    """The trees split on slopes and bends as well as bands. They never predict past the training range.

    Example:
        >>> Forest(trees=300).fit(spectra, protein, groups=samples).predict(new_spectra)
    """

    def __init__(
        self,
        trees: Annotated[int, Field(ge=1, le=5000, description="Number of trees")] = 100,
        random_state: int | None = 0,
    ) -> None:
        self.trees = trees
        self.random_state = random_state

    def _fit_column(self, column: Column) -> Trees:
        from sklearn.ensemble import RandomForestRegressor  # slow to load, and other models do without it

        def grow(rows: Indices, trees: int) -> Trees:
            drawn = min(len(rows), MOST_ROWS_PER_TREE)
            forest = RandomForestRegressor(
                trees, max_features="sqrt", max_samples=drawn, random_state=self.random_state
            )
            return Trees(forest, column.X[rows], column.y[rows])

        # Out-of-bag predictions would see a sample's other scans.
        rows = column.sample(MOST_VALIDATED_ROWS)
        held_out = np.empty(len(rows))
        for train, test in column.folds(rows):
            held_out[test] = grow(rows[train], max(self.trees // VALIDATION_SHARE, 1))(column.X[rows[test]])[
                :, 0
            ]
        column.choose(rows, {"forest": held_out})
        return grow(column.sample(MOST_ROWS), self.trees)
