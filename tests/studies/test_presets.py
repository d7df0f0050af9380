"""Each preset's grid, and its whole path on simulated data with the least training that runs."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from bandwise.cli.app import run
from bandwise.simulate import DECAYED, write_captures
from bandwise.studies import findings
from bandwise.studies.design import PRESETS, read_design, variants_of
from bandwise.training.spec import ModelSpec
from bandwise.workflows.study import study

pytest.importorskip("torch")

BRIEF = {"quick": True, "repeats": 1}


def figures(folder):
    return " ".join(json.loads((folder / "record.json").read_bytes())["figures"])


@pytest.mark.parametrize(
    ("name", "rows"),
    [("honey", [30]), ("tobacco", [8, 4, 2, 8]), ("blueberry", [6, 4, 2]), ("almond", [34, 4])],
)
def test_a_preset_has_the_papers_grid_beside_auto_and_can_be_printed(name, rows, capsys):
    assert run(["study", name, "--show"]) == 0
    assert tomllib.loads(capsys.readouterr().out) == tomllib.loads(PRESETS[name].read_text(encoding="utf-8"))
    for experiment, count in zip(read_design(PRESETS[name]).experiments(), rows, strict=True):
        variants = variants_of(experiment, ModelSpec())
        assert sum(not variant.is_baseline for variant in variants) == count
        assert variants[0].spec.model == "auto" and experiment.splits[:2] == ["grouped", "random"]


def test_honey_samples_cubes_and_keeps_each_captures_spectra_together(tmp_path):
    sheet = write_captures(tmp_path, count=9, lines=32, samples=32, bands=16, fill=1).sheet
    settings = {"max_steps": 2, "width": 0.02, "trees": 3, "depth": 3}
    result = study("honey", sheet, tmp_path / "out", sample="4x10", settings=settings, **BRIEF)
    (found,) = result.findings.experiments
    assert not result.failures and found.sizes[1] == 4 * found.sizes[2]
    assert list(found.details.kernels["cnn-bn"]) == ["no recipe", "minmax", "snv", "power", "pareto"]
    assert len(found.details.kernels["cnn"]["snv"].table) == 3
    assert "heat-map" in figures(tmp_path / "out") and "kernel-weights-cnn-bn" in figures(tmp_path / "out")


def test_the_silhouette_is_that_of_the_normalised_classes(make_table, tmp_path, monkeypatch):
    table = make_table()
    (tmp_path / "s.toml").write_text(
        'models = "lda"\nrecipes = "snv"\ndetails = "silhouette"', encoding="utf-8"
    )
    values = table.iloc[:, 2:].to_numpy()
    snv = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    (found,) = study(tmp_path / "s.toml", table, quick=True).findings.experiments
    assert found.details.silhouettes == {
        "snv": pytest.approx(silhouette_score(snv, table["label"]), abs=1e-4)
    }
    monkeypatch.setattr(findings, "SILHOUETTE_ROWS", 20)
    study(tmp_path / "s.toml", table, tmp_path / "out", quick=True)
    assert "a random 20 of the 30 spectra" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_tobacco_times_steps_and_subsamples(make_table, tmp_path):
    settings = {"max_steps": 2, "width": 0.05, "generations": 1, "population": 4, "cost": 10, "gamma": 1}
    table = make_table(classes=("a", "b"), samples=255, bands=12)
    result = study("tobacco", table, tmp_path, group="sample", settings=settings, **BRIEF)
    every = result.runs
    assert not result.failures and (every.query("model == 'cnn-msra'")["step_milliseconds"] > 0).all()
    assert set((every["training_spectra"] + every["test_spectra"])[every["spectra"] == "500"]) == {500}
    depth = result.findings.experiments[0].details
    assert len(depth.curves_together) == 8 and "depth-curves-together" in figures(tmp_path)
    assert depth.classes.counts.to_numpy().tolist() == [[255, 255, 204, 51]] * 2
    assert "data-curves" in figures(tmp_path) and "confusion" in figures(tmp_path)
    assert "specificity" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_almond_labels_snv_as_needing_every_band_and_follows_the_elimination(make_table, tmp_path):
    settings = {"select.networks": 2, "select.epochs": 1}
    table = make_table(classes=("0", "250", "500"), samples=8, bands=12)
    result = study("almond", table, tmp_path, merge="250,500=bad", positive="bad", settings=settings, **BRIEF)
    selectors, ablation = result.findings.experiments
    assert not result.failures and selectors.positive == "bad"
    assert set(selectors.factors["recipe"]) == {"", "none", "snv (needs every band)"}
    chosen = result.runs.query("bands == '4'")["chosen_bands"]
    assert set(chosen.str.split().map(len)) == {4} and result.runs["training_positive_f1"].max() == 1
    assert len(ablation.details.elimination) == 4
    assert all((points[0][0], points[-1][0]) == (12, 4) for points in ablation.details.elimination.values())
    details, name = selectors.details, "svm, no recipe, mlpw-sr, 4 bands"
    assert details.selector_rates[name] in (1e-4, 1e-3, 1e-2, 1e-1)
    for matrices, split, measure, size in [
        (details.training_confusions, "grouped", "training_accuracy", selectors.sizes[0]),
        (details.confusions, "grouped", "accuracy", selectors.sizes[1]),
        (details.fold_confusions, "grouped-folds", "accuracy", len(table)),
    ]:
        counts = matrices[name].to_numpy()
        assert counts.sum() == size
        assert np.trace(counts) / size == pytest.approx(selectors.of(split, measure)["mean"][name])
    assert "elimination" in figures(tmp_path) and "confusion" in figures(tmp_path)


def test_blueberry_detects_grades_and_transfers(tmp_path):
    size = {"lines": 32, "samples": 64, "bands": 8, "fill": 1}
    fruit = write_captures(tmp_path / "fruit", 5, classes=["sound"], mixed=True, decayed=0.7, **size)
    other = write_captures(
        tmp_path / "other", 4, classes=["x", "y"], mixed=True, seed=1, **size | {"samples": 160}
    )
    settings = {"max_steps": 10, "width": 0.125}
    folder = tmp_path / "out"
    result = study(
        "blueberry", fruit.sheet, folder, positive=DECAYED, transfer=other.sheet, settings=settings, **BRIEF
    )
    networks, windows, _ = result.findings.experiments
    assert not result.failures and len(networks.details.detections) == 7
    assert networks.of("grouped", "detection_rate")["mean"]["auto"] == 1
    assert networks.of("grouped", "grade_accuracy")["mean"]["auto"] == 1
    assert list(networks.details.searches["resnet3d, tuned"]["trial"]) == [0, 1, 2]
    assert networks.details.probabilities["auto"].min() > 0.8
    assert networks.details.grades["resnet3d"].to_numpy().sum() == 2
    assert [len(history.epochs) for history in windows.details.watched.values()] == [1, 1]
    transfer = result.runs.query("experiment == 'Transfer' and split == 'random'").set_index("variant")
    assert transfer["accuracy"]["resnet3d, frozen"] > 0.7
    np.testing.assert_allclose(transfer["test_spectra"] / transfer["training_spectra"], 7 / 3, rtol=0.01)
    assert all(name in figures(folder) for name in ("detection", "grades", "accuracy-by-epoch"))
    assert pd.read_csv(folder / "runs.csv")["parameters"].max() > 100


def test_a_run_under_the_papers_protocol_resumes_from_its_checkpoint(
    make_table, tmp_path, after_steps, interrupt
):
    grid, folder, table = tmp_path / "s.toml", tmp_path / "out", make_table(contrast=0.01)
    text = 'models = "ann"\nprotocol = "paper"\nbaseline = "none"\nrepeats = 1\nsettings = { epochs = 20 }'
    grid.write_text(text, encoding="utf-8")
    with after_steps("Training the network", 10, interrupt), pytest.raises(KeyboardInterrupt):
        study(grid, table, folder)
    resumed = study(grid, table, folder)
    assert any("Training resumes" in text for text in resumed.findings.notes)
    assert not (folder / "checkpoints").exists()
    pd.testing.assert_frame_equal(resumed.table, study(grid, table).table)
