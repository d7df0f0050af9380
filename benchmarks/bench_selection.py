"""Band selection beside plain scikit-learn and PyTorch, on 471 simulated spectra of 224 bands.

With --accuracy it gives instead each method's held-out balanced accuracy on the public tables,
which takes about ten minutes.
"""

import sys
import time
from itertools import combinations, pairwise
from math import comb

import numpy as np
import pandas as pd
import torch
from harness import DATA, as_camera, best_time, compare, show
from peers import stepwise_search, wilks_lambda
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from bandwise.selection import MLPWSR, SELECTORS, Exact, FewBand, weighing
from bandwise.selection.base import standardised
from bandwise.selection.fitness import COST
from bandwise.selection.mlpw_sr import KEPT_SHARE
from bandwise.simulate import spectra_table
from bandwise.validation.splits import codes, grouped_folds

TIMED_SUBSETS, WILKS_SUBSETS = 30, 20_000


def plain_fitness(X, y, splits):
    svm = SVC(C=COST, gamma=1 / X.shape[1], class_weight="balanced")
    return cross_val_score(svm, X, y, cv=splits, scoring="balanced_accuracy").mean()


def plain_network(X, y, split, epochs):
    """One of MLPW-SR's networks, with the product's sizes, batches and number of steps."""
    X, y = torch.tensor(X[:, np.random.default_rng().permutation(X.shape[1])]), torch.tensor(y)
    fitting, checking = map(torch.tensor, split)
    selection, layers = torch.nn.Parameter(torch.empty(X.shape[1])), []
    for inputs, outputs in pairwise((X.shape[1], *weighing.HIDDEN, int(y.max()) + 1)):
        layers += [torch.nn.LeakyReLU(), torch.nn.Linear(inputs, outputs)]
    network = torch.nn.Sequential(*layers)
    for weights in (selection, *network.parameters()):
        torch.nn.init.uniform_(weights, -0.5, 0.5)
    optimiser = torch.optim.Adam([selection, *network.parameters()], weight_decay=weighing.L2)
    best = (-1, None)
    for _ in range(epochs):
        for rows in fitting[torch.randint(len(fitting), (weighing.EPOCH_STEPS, weighing.BATCH))]:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(X[rows] * selection), y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            accuracy = (network(X[checking] * selection).argmax(1) == y[checking]).float().mean()
            best = (accuracy, selection.clone()) if accuracy >= best[0] else best
    return best[1]


def plain_round(X, y, splits, selector, kept):
    """The networks, the refinement's SVMs and the history's; ranking the bands takes no time to speak of."""
    for _ in range(selector.networks):
        plain_network(X, y, splits[0], selector.epochs)
    for band in range(kept, X.shape[1]):
        plain_fitness(X[:, [*range(kept), band]], y, splits)
    plain_fitness(X, y, splits)


def speed():
    spectra = spectra_table(471, 224, 2, contrast=0.5)
    X, y, rng = standardised(spectra.values), codes(spectra.column("label")), np.random.default_rng(0)
    splits = grouped_folds(y, None, 5)

    def cross_validate(subsets):
        return best_time(lambda: [plain_fitness(X[:, subset], y, splits) for subset in subsets])

    criterion, some = wilks_lambda(X, y), np.argsort(rng.random((WILKS_SUBSETS, 224)))[:, :4]
    peer = best_time(lambda: criterion(some)) * comb(224, 4) / WILKS_SUBSETS
    ours = best_time(lambda: Exact(4, rerank=False, search_range=(1, 224)).fit(X, y))
    compare(
        f"All {comb(224, 4):,} four-band subsets", ours, peer, "NumPy's determinants, scaled from a sample"
    )
    ours = best_time(lambda: FewBand().fit(Exact(4).fit_transform(X, y), y))
    peer = best_time(lambda: stepwise_search(X, y, np.arange(len(y))))
    compare("Choosing four bands and fitting on them", ours, peer, "stepwise selection and an SVM search", 2)

    MLPWSR(2, epochs=1, search_at=4).fit(X[:, :12], y)  # compiles the SVM, and starts PyTorch
    selector, start = MLPWSR(), time.perf_counter()
    selector.choose(X, y, None, [4, 10])
    ours, history = time.perf_counter() - start, selector.history_

    # Four plain rounds are timed on the bands that the product had then, and the others interpolated.
    rounds = history[-2::-1]
    timed = [rounds[round(place)] for place in np.linspace(0, len(rounds) - 1, 4)]
    seconds = [
        best_time(lambda at=at: plain_round(X[:, at.columns], y, splits, selector, kept_of(at, selector)), 1)
        for at in timed
    ]
    eliminating = np.interp([at.bands for at in rounds], [at.bands for at in timed], seconds).sum()
    last = next(at.columns for at in history if at.bands == selector.search_at)
    subsets = np.array(list(combinations(last, 4)))
    searching = cross_validate(rng.choice(subsets, TIMED_SUBSETS)) * len(subsets) / TIMED_SUBSETS
    compare("MLPW-SR", ours, eliminating + searching, "plain PyTorch and scikit-learn loops", 10)
    show(
        "How the plain time was scaled",
        f"{len(rounds)} rounds, interpolated by band count from 4 timed ones: {eliminating:.0f} s; "
        f"{len(subsets):,} subsets, from {TIMED_SUBSETS} timed ones: {searching:.0f} s",
    )


def kept_of(at, selector):
    floor = selector.search_at if at.bands > selector.search_at else selector.stop_at
    return max(int(KEPT_SHARE * at.bands), floor)


def accuracy():
    """On each table's fixed folds, with neighbouring bands averaged down to a line camera's number."""
    found = {}
    for path in sorted((DATA / "tables").glob("*.csv")):
        table = pd.read_csv(path, dtype={"label": str})
        y, groups, fold = codes(table.pop("label")), codes(table.pop("sample")), table.pop("fold").to_numpy()
        X = as_camera(table).to_numpy()
        for method, selector in SELECTORS.items():
            predicted = {4: y.copy(), 10: y.copy()}
            for test in (fold == number for number in np.unique(fold[fold >= 0])):
                for count, bands in selector().choose(X[~test], y[~test], groups[~test], predicted).items():
                    model = FewBand().fit(X[~test][:, bands], y[~test], groups[~test])
                    predicted[count][test] = model.predict(X[test][:, bands])
            for count, classes in predicted.items():
                score = balanced_accuracy_score(y[fold >= 0], classes[fold >= 0])
                found.setdefault((count, method), {})[path.stem] = score
        print(path.stem, "done", file=sys.stderr)
    scores = pd.DataFrame(found).T.sort_index(level=0, sort_remaining=False)
    print(scores.assign(mean=scores.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    accuracy() if "--accuracy" in sys.argv else speed()
