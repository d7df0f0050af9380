"""TPE beside as many random trials, and what pruning saves, on public tables."""

import logging

import numpy as np
from harness import DATA, show

import bandwise

SEEDS = range(8)
TRIALS = 30
logging.getLogger("bandwise").setLevel(logging.ERROR)


def searches(spectra, model, **options):
    """For each seed: the best loss in the search, the held-out score, and the folds that were fitted."""
    results = [
        bandwise.tune(spectra, model=model, group="sample", trials=TRIALS, seed=seed, **options)
        for seed in SEEDS
    ]
    return np.array(
        [
            (
                one.search.best.losses[-1],
                one.scores.balanced_accuracy,
                sum(len(t.losses) for t in one.search.trials),
            )
            for one in results
        ]
    ).T


for name, model in [("strawberry", "lda"), ("olive-oil", "svm")]:
    spectra = bandwise.read(DATA / "tables" / f"{name}.csv")
    guided, chance = searches(spectra, model), searches(spectra, model, sampler="random")
    figure = (
        f"mean best loss {guided[0].mean():.4f} against {chance[0].mean():.4f}, lower for "
        f"{np.sum(guided[0] < chance[0])} of {len(SEEDS)} seeds; held-out balanced accuracy "
        f"{guided[1].mean():.3f} against {chance[1].mean():.3f}"
    )
    show(
        f"TPE against random, {TRIALS} trials of {model} on {name}",
        figure,
        "lower",
        guided[0].mean() < chance[0].mean(),
    )
    show(f"Fits saved by pruning, {model} on {name}", f"{1 - guided[2].mean() / (3 * TRIALS):.0%}")
