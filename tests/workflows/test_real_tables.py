import numpy as np
import pandas as pd
import pytest

import bandwise

TABLES = ["cantaloupe", "chickpea", "coffee", "ethanol", "grapes", "mango", "olive-oil", "strawberry", "wine"]


@pytest.mark.parametrize("name", TABLES)
def test_the_saved_model_gives_the_estimators_probabilities(real_data, name):
    spectra = bandwise.read(real_data / "tables" / f"{name}.csv")
    result = bandwise.train(spectra, label="label", group="sample", folds=0)
    expected = result.fit.predict(np.arange(len(spectra))).outputs
    np.testing.assert_allclose(result.model.run(spectra.measured())[0], expected, atol=1e-3)


def test_noise_a_flat_line_and_another_food_are_unknown(real_data):
    wine = bandwise.read(real_data / "tables" / "wine.csv")
    model = bandwise.train(wine, label="label", group="sample", folds=0).model
    noise = np.random.default_rng(0).normal(wine.values.mean(), wine.values.std(), (50, len(wine.axis)))
    for foreign in (noise, np.full(len(wine.axis), 0.5), real_data / "tables" / "strawberry.csv"):
        assert model.predict(foreign)["is_unknown"].all()


def test_anonymous_replicates_with_random_labels_score_near_chance(real_data):
    wine = pd.read_csv(real_data / "tables" / "wine.csv")
    bottle, claims = pd.factorize(wine["sample"])[0], []
    for seed in range(3):
        dealt = np.random.default_rng(seed).permutation(np.arange(37) % 2)[bottle]
        table = wine.drop(columns=["sample", "fold"]).assign(label=np.array(["x", "y"])[dealt])
        claims.append(bandwise.train(table.sample(frac=1, random_state=seed)).scores.balanced_accuracy)
    assert np.mean(claims) < 0.65
