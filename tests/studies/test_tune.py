import json
import shlex
from html import unescape

import numpy as np
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from sklearn.metrics import balanced_accuracy_score, brier_score_loss
from sklearn.utils.class_weight import compute_sample_weight

import bandwise
from bandwise.cli.app import run
from bandwise.data import InputError, Target
from bandwise.runtime.model import load
from bandwise.simulate import write_captures
from bandwise.tasks.classes.task import Classes
from bandwise.training.registry import MODELS
from bandwise.training.spec import ModelSpec
from bandwise.tuning.search import Search, SearchPlan, Trial
from bandwise.tuning.spaces import extremes, usual_space
from bandwise.workflows import tune as workflow
from bandwise.workflows.tune import tune

LDA = {"model": "lda", "group": "sample"}


@pytest.fixture(scope="module")
def table(make_table):
    return make_table(samples=15, scans=2, contrast=0.012)


def course(result):
    return result.trials().drop(columns="seconds")


def test_the_command_saves_a_model_that_train_repeats(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    assert run(["tune", "data.csv", "--model", "svm", "--trials", "12", "-o", "m.onnx", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["trials"] == 12 and summary["pruned"] > 0 and summary["balanced_accuracy"] > 0.6
    assert summary["importance"].keys() == {"cost", "gamma", "preprocess"}
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "The search" in page and "Settings that mattered" in page
    values = table.iloc[:, 2:].to_numpy()
    tuned = load("m.onnx").run(values)[0]
    assert run([*shlex.split(unescape(page.split("<pre>")[1].split("</pre>")[0]))[1:], "--folds", "0"]) == 0
    np.testing.assert_array_equal(load("m.onnx").run(values)[0], tuned)


def test_the_score_comes_from_samples_that_no_trial_saw(table, fits):
    result = tune(table, trials=6, **LDA)
    sample = table["sample"].to_numpy()
    seen = {name for _, train, test in fits[:-1] for name in sample[np.r_[train, test]]}
    scored = set(sample[result.held_out.rows])
    assert len(scored) == 9 and not seen & scored and len(seen | scored) == 45
    assert not any(set(sample[train]) & set(sample[test]) for _, train, test in fits)


def test_nested_scores_every_fold_by_a_search_without_it(table, fits, monkeypatch):
    searches, run_searches = [], workflow.run_searches
    monkeypatch.setattr(
        workflow, "run_searches", lambda *given: searches.extend(given[2]) or run_searches(*given)
    )
    result = tune(table, trials=3, nested=True, folds=3, **LDA)
    assert sorted(result.held_out.rows) == list(range(len(table)))
    assert len(searches[0].rows) == len(table)
    for search, (spec, _, test) in zip(searches[1:], fits[-3:], strict=True):
        assert not np.isin(np.concatenate(sum(search.splits, ())), test).any()
        assert spec.identity() == ModelSpec(model="lda").with_settings(search.best.settings).identity()


def test_an_interrupted_search_resumes_and_a_changed_one_starts_afresh(
    table, tmp_path, fits, after_steps, interrupt
):
    whole = tune(table, trials=14, **LDA)
    needed = len(fits)
    assert needed < 14 * 3  # pruning saved some
    fits.clear()
    with after_steps("Trying settings", 10, interrupt), pytest.raises(KeyboardInterrupt):
        tune(table, tmp_path / "m.onnx", trials=11, **LDA)
    assert not (tmp_path / "m.onnx").exists()
    pd.testing.assert_frame_equal(course(tune(table, tmp_path / "m.onnx", trials=14, **LDA)), course(whole))
    assert len(fits) == needed
    changed = table.copy()
    changed.iloc[0, 5] += 0.001
    for data, options in [(changed, {}), (table, {"seed": 1}), (table, {"preprocess": "snv"})]:
        fits.clear()
        with after_steps("Trying settings", 1, interrupt), pytest.raises(KeyboardInterrupt):
            tune(data, tmp_path / "m.onnx", **LDA, **options)
        assert len(fits) == 3


def test_only_the_winners_recipe_gets_a_note(table, caplog):
    result = tune(table, model="lda", bands=3, method="anova", trials=4, folds=0)
    noted = {text.split()[0] for text in caplog.messages if "chosen bands alone" in text}
    assert noted == {result.settings.get("preprocess", "none")} - {"none"}


def test_a_time_budget_ends_the_search(table):
    assert len(tune(table, minutes=1e-6, **LDA).trials()) == 1
    assert len(tune(table, minutes=5, trials=5, no_pruning=True, **LDA).trials()) == 5


def test_tpe_beats_as_many_random_trials_over_several_seeds(make_table):
    table = make_table(samples=20, contrast=0.012, bands=24)
    space = {
        "shrinkage": {"low": 1e-9, "high": 1, "log": True},
        "preprocess": ["none", "snv", "d1", "snv,d1", "d2", "snv,d2", "minmax", "detrend"],
    }

    def losses(sampler):
        options = {"space": space, "trials": 24, "sampler": sampler, "folds": 0, "search_folds": 2}
        return np.array(
            [tune(table, seed=seed, **options, **LDA).search.best.losses[-1] for seed in range(5)]
        )

    guided, chance = losses("tpe"), losses("random")
    assert guided.mean() < chance.mean() and np.sum(guided < chance) > np.sum(guided > chance)


@pytest.mark.parametrize("planted", ["recipe", "cost"])
def test_the_setting_that_decides_the_loss_is_found_to_matter_most(planted):
    space = {
        "recipe": CategoricalDistribution(range(8)),
        "cost": FloatDistribution(0.1, 7, log=True),
        "idle": FloatDistribution(0, 1),
    }
    search, rng = Search(None, [], space), np.random.default_rng(0)
    for start in range(0, 28, 4):
        for number, tried in search.proposals(range(start, start + 4), SearchPlan(None)).items():
            loss = abs(tried.get(planted, 9) - 2) + 0.05 * rng.random()
            search.trials.append(Trial(number, tried, "complete", [loss]))
    assert search.importance()[planted] > 0.6


def test_a_small_space_of_ones_own_is_tried_once_through(table, tmp_path):
    path = tmp_path / "space.toml"
    path.write_text('components = {low = 2, high = 4}\npreprocess = ["snv", "d1"]\n', encoding="utf-8-sig")
    tried = tune(table, model="pls-da", space=path).trials()[1:]
    assert sorted(zip(tried["components"], tried["preprocess"], strict=True)) == [
        (count, recipe) for count in (2, 3, 4) for recipe in ("d1", "snv")
    ]


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({}, {}, "names no setting"),
        ({"shrinkge": [0.1]}, {}, "Did you mean 'shrinkage'"),
        ({"shrinkage": 0.1}, {}, "a list of choices, or a range"),
        ({"shrinkage": {"low": 0.5, "high": 0.1}}, {}, "low must be less"),
        ({"shrinkage": {"low": 0, "high": 1, "log": True}}, {}, "above 0"),
        ({"shrinkage": {"low": 0.1, "hi": 1}}, {}, "Did you mean 'high'"),
        ({"shrinkage": {"low": 0.1, "high": 2}}, {}, "The space: shrinkage=2"),
        ({"preprocess": ["snv", "svn"]}, {}, "no preprocessing step 'svn'"),
        ({"shrinkage": [0.1]}, {"settings": {"shrinkage": 0.2}}, "which an option fixes"),
        (None, {"settings": {"shrinkage": 0.2}, "preprocess": "snv"}, "nothing of lda to tune"),
        (None, {"positive": "z"}, "no class 'z'"),
    ],
)
def test_bad_input_is_refused_before_any_trial(table, fits, space, options, message):
    with pytest.raises(InputError, match=message):
        tune(table, space=space, **options, **LDA)
    assert not fits


@pytest.mark.parametrize("protocol", ["default", "paper"])
def test_every_model_accepts_the_whole_of_its_usual_space(table, protocol):
    pytest.importorskip("torch")
    axis = bandwise.read(table).axis
    for model in (name for name, kind in MODELS.items() if "classes" in kind.builders):
        spec = ModelSpec(model=model, protocol=protocol)
        space = usual_space(axis, spec)
        assert len(space) >= 2
        for tried in extremes(space):
            spec.with_settings(tried).check(axis)
        if protocol == "paper" and model == "resnet3d":
            assert space.keys() == {
                "width",
                "first_kernel",
                "kernel",
                "dropout",
                "l2",
                "learning_rate",
                "optimiser",
                "initialisation",
            }
            assert set(space["optimiser"].choices) == {"sgd", "rmsprop", "adam"}


def test_the_papers_protocol_has_100_epochs_and_5_folds_and_a_diverged_trial_is_shown(table, fits):
    pytest.importorskip("torch")
    options = {"model": "ann", "protocol": "paper", "settings": {"optimiser": "sgd", "width": 0.1}}
    result = tune(table[::2], space={"learning_rate": [1e6]}, **options)
    assert [made.settings["epochs"] for made, _, _ in fits] == [100] * (5 + 1)
    assert list(result.trials()["state"]) == ["complete", "failed"] and result.settings == {}
    assert "diverged" in result.trials()["failure"][1]


def test_windows_of_a_single_image_never_meet_across_a_split(tmp_path, fits):
    pytest.importorskip("torch")
    captures = write_captures(tmp_path, count=1, lines=128, samples=96, bands=8, mixed=True, pitch=16)
    settings = {"max_steps": 5, "width": 0.1}
    result = tune(captures.sheet, model="resnet2d", space={"window": [9]}, settings=settings, search_folds=2)
    places = result.fit.dataset.rows[["line", "column"]].to_numpy()
    assert {options.settings.get("window") for options, _, _ in fits} == {None, 9}
    for _, train, test in fits[:-1]:
        for one, other in [(train, test), (np.r_[train, test], result.held_out.rows)]:
            assert np.abs(places[one][::3, None] - places[other]).max(axis=2).min() >= 9


def test_the_loss_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, probabilities = rng.choice(3, 50, p=[0.6, 0.3, 0.1]), rng.dirichlet([1, 1, 1], 50)
    accuracy = balanced_accuracy_score(truth, probabilities.argmax(axis=1))
    brier = brier_score_loss(truth, probabilities, sample_weight=compute_sample_weight("balanced", truth))
    loss = Classes().loss(Target(truth, truth, list("abc"), balanced=True), probabilities)
    assert loss == pytest.approx((accuracy, 1 - accuracy + brier / 2))
