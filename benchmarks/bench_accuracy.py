"""Held-out balanced accuracy of `train` on the public tables' fixed folds, beside peers that are run here.

`classes` or `bands` runs one half. For four bands, neighbours are first averaged down to a line camera's number.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import DATA, as_camera, show
from peers import balanced_accuracy, lda_search, stepwise_search, svm_search

import bandwise

JOBS = {
    "classes": ({}, {"shrinkage LDA": lda_search, "the SVM search": svm_search}, 0.75),
    "bands": ({"bands": 4}, {"stepwise selection": stepwise_search}, 0.72),
}


def one_table(path, options, peers):
    table = pd.read_csv(path, dtype={"label": str})
    spectra = as_camera(table.iloc[:, 3:]) if options else table.iloc[:, 3:]
    X, y, groups, fold = spectra.to_numpy(), *(table[name].to_numpy() for name in ("label", "sample", "fold"))
    named = table[["label", "sample"]].join(spectra)
    predicted, claims, unknown = {name: y.copy() for name in ("bandwise", *peers)}, [], []
    for test in (fold == number for number in np.unique(fold[fold >= 0])):
        result = bandwise.train(named[~test], label="label", group="sample", **options)
        verdicts = bandwise.predict(result.model, spectra[test]).table
        predicted["bandwise"][test] = verdicts["best_class"]
        claims.append(result.scores.balanced_accuracy)
        unknown.extend(verdicts["class"] == "unknown")
        for name, search in peers.items():
            predicted[name][test] = search(X[~test], y[~test], groups[~test])(X[test])
    scores = {name: balanced_accuracy(y[fold >= 0], row[fold >= 0]) for name, row in predicted.items()}
    show(f"  {path.stem}", ", ".join(f"{name} {score:.3f}" for name, score in scores.items()))
    return scores | {"gap": 100 * abs(np.mean(claims) - scores["bandwise"]), "unknown": np.mean(unknown)}


def main(job):
    options, peers, target = JOBS[job]
    results = pd.DataFrame(
        one_table(path, options, peers) for path in sorted((DATA / "tables").glob("*.csv"))
    )
    errors = 1 - results[["bandwise", *peers]].mean()
    best = errors[list(peers)].idxmin()
    ratio = errors["bandwise"] / errors[best]
    show(f"Error, {job}", f"{errors['bandwise']:.3f}, {ratio:.2f} of {best}", target, ratio <= target)
    gaps = results["gap"]
    show("  size of the gap to the claimed score", f"{gaps.mean():.1f} points, at most {gaps.max():.1f}")
    show("  called unknown", f"{results['unknown'].mean():.1%}")


if __name__ == "__main__" and (DATA / "tables").is_dir():
    warnings.filterwarnings(
        "ignore", module="sklearn"
    )  # a small class is absent from some of the peers' folds
    for name in sys.argv[1:] or JOBS:
        main(name)
