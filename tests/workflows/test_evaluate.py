"""The verdicts that a user gets, for scans and for samples, and the record of them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

import bandwise
from bandwise.report.verdict import verdict
from bandwise.runtime.samples import pool_scans


@pytest.fixture(scope="module")
def model(make_table):
    return bandwise.train(make_table(samples=30), model="lda", folds=0).model


def foreign_rows(make_table, count):
    table = make_table(classes=("x",), samples=count, seed=5)
    table.iloc[:, 10:14] += 0.3
    return table


def test_foreign_scans_that_are_caught_are_a_success(model, make_table, tmp_path):
    table = pd.concat([make_table(seed=1), foreign_rows(make_table, 90)], ignore_index=True)
    result = bandwise.evaluate(model, table, tmp_path / "r.html", group="none")
    summary, called = result.summary(), model.predict(table)["class"]
    own, accepted = table["label"] != "x", called != "unknown"
    assert summary["foreign_caught"] == 1 and summary["accepted"] == accepted[own].mean() > 0.8
    assert summary["accepted_accuracy"] == (called == table["label"])[accepted].mean() == 1
    counts = pd.crosstab(table["label"], called).reindex(columns=[*"abc", "unknown"], fill_value=0)
    assert summary["verdicts"] == counts.to_numpy().tolist()
    assert summary["accuracy"] == 30 / 120  # the best class of a foreign spectrum is still an error
    assert "apart very well" in " ".join(verdict(result.scores))
    assert "of the foreign spectra" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_best_guesses_earn_no_praise_where_every_verdict_is_unknown(model, make_table):
    table = make_table(seed=1)
    table.iloc[:, 2::2] += 0.05
    result = bandwise.evaluate(model, table)
    text = " ".join(verdict(result.scores))
    assert result.scores.balanced_accuracy > 0.5 and result.summary()["accepted_accuracy"] is None
    assert "every spectrum unknown" in text and "apart" not in text


def test_data_of_foreign_samples_alone_measures_the_catch(model, make_table):
    result = bandwise.evaluate(model, foreign_rows(make_table, 10), label="label")
    assert (result.summary()["foreign_caught"], result.summary()["accepted"]) == (1, None)
    assert "none is a class of the model" in " ".join(result.notes)


@given(st.integers(0, 200))
def test_a_sample_is_its_accepted_scans_and_passes_only_where_they_are_most(seed):
    rng = np.random.default_rng(seed)
    samples, outputs, novelty = (
        pd.factorize(rng.integers(6, size=20))[0],
        rng.random((20, 2)),
        rng.random(20) * 2,
    )
    means, median = pool_scans(outputs, novelty, samples)
    for sample in range(samples.max() + 1):
        own, accepted = samples == sample, (samples == sample) & (novelty <= 1)
        passes = 2 * accepted.sum() > own.sum()
        assert (novelty[median[sample]] <= 1) == passes
        np.testing.assert_allclose(
            means[sample], outputs[accepted if passes else own].mean(axis=0), rtol=1e-6
        )


def test_one_verdict_for_each_sample(model, make_table):
    table = make_table(samples=2, scans=3, seed=1)
    table.insert(2, "scan", [1, 2, 3] * 6)
    table.iloc[[0, 3, 4], 10:14] += 0.3
    table.loc[2, "sample"] = "S0"
    found = bandwise.predict(model, table, group="sample").table
    assert list(found.columns[:4]) == ["label", "sample", "scans", "unknown_scans"]
    assert list(found["class"]) == ["a", "unknown", "b", "b", "c", "c"]
    assert list(found["unknown_scans"][:2]) == [1, 2] and list(found["reason"][:2] != "") == [False, True]


def test_scores_per_sample_stand_beside_those_per_scan(make_table):
    def noisy(seed):
        table = make_table(samples=20, scans=5, contrast=0.03, seed=seed)
        table.iloc[:, 2:] += np.random.default_rng(seed).normal(0, 0.03, (300, 40))
        return table

    result = bandwise.train(noisy(0), model="lda", group="sample")
    evaluation = bandwise.evaluate(result.model, noisy(1), group="sample")
    for summary in (result.summary(), evaluation.summary()):
        assert summary["per_sample"]["accuracy"] > summary["accuracy"] + 0.05
    by_sample = bandwise.predict(result.model, noisy(1), group="sample").table
    assert evaluation.sample_scores.accuracy == (by_sample["best_class"] == by_sample["label"]).mean()


@pytest.mark.parametrize("trained_on", ["absorbance", "reflectance"])
def test_reflectance_and_absorbance_are_converted(make_table, trained_on):
    reflectance = replace(bandwise.read(make_table()), signal="reflectance")
    forms = {
        "absorbance": replace(reflectance, values=np.log10(1 / reflectance.values), signal="absorbance"),
        "reflectance": replace(reflectance, values=100 * reflectance.values, percent=True),
    }
    model = bandwise.train(forms[trained_on], model="lda", folds=0).model
    own, other = (model.judge(spectra).novelty for spectra in forms.values())
    np.testing.assert_allclose(own, other, rtol=0.01)
    assert bandwise.evaluate(model, forms["absorbance"]).scores.accuracy == 1


def test_pls_das_vip_agrees_with_scikit_learns_components(make_table):
    table = make_table(classes=("a", "b"))
    result = bandwise.train(table, model="pls-da", settings={"components": 3}, folds=0)
    pls = PLSRegression(3, scale=False).fit(table.iloc[:, 2:], table["label"] == "a")
    explained = (pls.x_scores_**2).sum(axis=0) * pls.y_loadings_[0] ** 2
    np.testing.assert_allclose(
        result.fit.estimator.vip_[0] ** 2, 40 * pls.x_weights_**2 @ explained / explained.sum(), atol=1e-3
    )
    assert "Coefficients and VIP" in result.report()


def test_reports_name_the_date_the_hashes_and_every_wrong_sample(make_table, tmp_path):
    table = make_table(samples=40, contrast=0.0)
    result = bandwise.train(table, tmp_path / "m.onnx", model="lda", group="sample")
    new = make_table(samples=40, contrast=0.0, seed=1)
    bandwise.evaluate(result.model, new, tmp_path / "e.html")
    held = result.held_out
    wrong = {
        "m.html": held.rows[held.decided != result.fit.dataset.target.values[held.rows]],
        "e.html": np.flatnonzero(result.model.predict(new)["class"] != new["label"]),
    }
    for name, rows in wrong.items():
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert len(rows) > 30 and all(f"<td>spectrum {row + 1}</td>" in page for row in rows)
        assert "Date: 20" in page and result.model.sha256 in page and "spectra&#39;s values" in page
