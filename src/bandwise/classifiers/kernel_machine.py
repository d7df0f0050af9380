"""Support vector machines on kernels that the caller computes once and shares."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from bandwise.classifiers.tuning import HeldOutScore, balanced_weights, judge
from bandwise.data import Floats, Indices
from bandwise.ridge.gaussian import squared_distances as squared_distances
from bandwise.validation.splits import Split

NO_CONTEST = 1e9  # a class's margin against itself


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """One SVM per pair of classes. A class's score is its worst margin against any other."""

    support: Indices  # training rows, class by class
    own: list[slice]  # each class's part of `support`
    votes: Floats  # (support, classes): a vector's weight for its own class against that one
    intercepts: Floats  # (classes, classes), in favour of the row's class

    @classmethod
    def fit(cls, kernel: Floats, y: Indices, cost: float) -> "KernelMachine":
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svc = SVC(C=cost, kernel="precomputed").fit(kernel, y, len(y) * balanced_weights(y))
        count, owner = len(svc.classes_), y[svc.support_][:, None]
        votes, others = np.zeros((len(owner), count), np.float32), np.arange(count - 1)
        np.put_along_axis(votes, others + (others >= owner), np.abs(svc.dual_coef_.T), axis=1)
        intercepts = np.zeros((count, count), np.float32)
        # scikit-learn turns the sign round for two classes.
        intercepts[np.triu_indices(count, 1)] = svc.intercept_ * (-1 if count == 2 else 1)
        own = [slice(*ends) for ends in pairwise([0, *np.cumsum(svc.n_support_)])]
        return cls(svc.support_, own, votes, intercepts - intercepts.T + NO_CONTEST * np.eye(count))

    def scores(self, kernel: Floats) -> Floats:
        """From the kernel between some spectra and the support vectors."""
        pulls = np.stack([kernel[:, own] @ self.votes[own] for own in self.own], axis=1)
        return (pulls - pulls.transpose(0, 2, 1) + self.intercepts).min(axis=2)


def cross_validate(kernel: Floats, y: Indices, splits: list[Split], cost: float) -> HeldOutScore:
    scores = []
    for train, test in splits:
        machine = KernelMachine.fit(kernel.take(train, axis=0).take(train, axis=1), y[train], cost)
        scores.append(machine.scores(kernel[test].take(train[machine.support], axis=1)))
    return judge(np.concatenate(scores), np.concatenate([y[test] for _, test in splits]))
