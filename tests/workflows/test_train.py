import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise import InputError
from bandwise.execution import threads as execution


def test_replicates_are_found_so_random_labels_score_at_chance(make_table):
    table = make_table(classes=("a", "b"), samples=20, scans=3, contrast=0).drop(columns="sample")
    table = table.sample(frac=1, random_state=0)
    grouped = bandwise.train(table, model="svm", preprocess="snv")
    leaky = bandwise.train(table, model="svm", preprocess="snv", group="none")
    assert grouped.grouping.count <= 40 and leaky.grouping.count == 120
    assert grouped.scores.balanced_accuracy < 0.7 < 0.9 < leaky.scores.balanced_accuracy


def test_no_fit_for_a_fold_or_its_threshold_sees_that_fold(make_table, fits):
    bandwise.train(make_table(scans=2), model="lda", group="sample", folds=3, positive="b", sensitivity=0.9)
    samples = [(set(train // 2), set(test // 2)) for _, train, test in fits]
    assert len(samples) == 3 * 5
    for start in range(0, 15, 5):
        *inner, (outer, tested) = samples[start : start + 5]
        assert len(outer) == 20 and not outer & tested
        assert all(train | test == outer and not train & test for train, test in inner)


def test_the_threshold_is_stored_and_catches_new_positives(make_table):
    def table(seed):
        return make_table(classes=("0", "250", "500"), samples=150, contrast=0.001, seed=seed)

    result = bandwise.train(table(0), model="lda", merge="250,500=bad", positive="BAD", sensitivity=0.98)
    assert result.model.classes == ["0", "bad"]
    assert result.scores.catch.sensitivity >= 0.96 > result.scores.catch.plain_sensitivity
    assert result.scores.catch.false_rejects > result.scores.catch.plain_false_rejects
    verdicts = result.model.predict(table(1))
    assert ((verdicts["p_bad"] >= result.summary()["threshold"]) == (verdicts["best_class"] == "bad")).all()
    assert bandwise.evaluate(result.model, table(1)).scores.catch.sensitivity >= 0.95


def test_a_class_of_one_sample_is_named_and_not_scored(make_table):
    table = make_table(scans=2)
    table.loc[table["sample"] == "s0", "label"] = "rare"
    result = bandwise.train(table, model="lda", group="sample")
    assert any("Too few samples to validate 'rare'" in note for note in result.notes)
    assert "rare" in result.model.classes and result.scores.per_class["spectra"]["rare"] == 0
    assert "Not tested, and in none of these figures: &#39;rare&#39;" in result.report()


def test_spellings_of_one_label_are_one_class_unless_told(make_table):
    table = make_table(classes=("Aa", "b"))
    table.loc[:3, "label"] = "aa "
    assert bandwise.train(table, model="lda", folds=0).model.classes == ["Aa", "b"]
    assert bandwise.train(table, model="lda", folds=0, exact_labels=True).model.classes == ["Aa", "aa", "b"]


def test_a_cropped_model_needs_only_its_range_even_in_training(make_table):
    table = make_table()
    table["1000nm"] = np.nan
    model = bandwise.train(table, model="lda", preprocess="crop:1020-1180,snv", folds=0).model
    assert (model.axis.values[0], model.axis.values[-1]) == (1020, 1180)
    assert list(model.predict(table)["best_class"]) == list(table["label"])


def test_a_cameras_own_filters_give_the_same_verdicts_from_either_file(make_table):
    table = make_table()
    model = bandwise.train(table, model="lda", wavelengths=[1030, 1100, 1165], filter_width=10, folds=0).model
    camera = pd.DataFrame(
        {
            f"{at}nm": table[[f"{at + step}nm" for step in (-5, 0, 5)]].mean(axis=1)
            for at in (1030, 1100, 1165)
        }
    )
    np.testing.assert_allclose(model.predict(camera)["p_a"], model.predict(table)["p_a"], atol=1e-4)


def test_the_same_seed_gives_the_same_result(make_table):
    first, second = (bandwise.train(make_table(contrast=0.001), folds=2) for _ in range(2))
    assert first.summary() == second.summary()
    new = make_table(contrast=0.001, seed=1)
    pd.testing.assert_frame_equal(first.model.predict(new), second.model.predict(new), atol=1e-6)


def test_evaluation_counts_foreign_labels_as_errors_and_spots_training_data(make_table):
    table = make_table()
    model = bandwise.train(table, model="lda", folds=0).model
    assert "trained on" in bandwise.evaluate(model, table[:3:-1]).notes[0]
    table.loc[:2, "label"] = "new"
    assert bandwise.evaluate(model, table).scores.accuracy == pytest.approx(27 / 30)


def test_evaluation_matches_labels_to_the_models_spellings(make_table):
    table = make_table(classes=("Aa", "AA", "250"))
    model = bandwise.train(table, model="lda", folds=0, exact_labels=True).model
    assert bandwise.evaluate(model, table.replace({"250": "250.0"})).scores.accuracy == 1


def test_a_model_knows_its_own_noisy_training_spectra():
    rng, label = np.random.default_rng(0), np.arange(30) % 2
    values = np.sin(np.linspace(0, 3, 40)) + 0.05 * label[:, None] + rng.normal(0, 0.01, (30, 40))
    spectra = bandwise.Spectra(values, bandwise.Axis.numbered(40), pd.DataFrame({"label": label}))
    assert not bandwise.train(spectra, model="lda", folds=0).model.predict(spectra)["is_unknown"].any()


def test_replicates_stay_together_in_a_class_of_one_sample(make_table):
    table = make_table(classes=("x",), samples=12, scans=3).drop(columns="sample")
    table["label"] = np.repeat(list("aabbccddefgh"), 3)
    assert bandwise.train(table, model="lda").grouping.count == 12


@pytest.mark.parametrize(
    "call",
    [
        lambda table: bandwise.train(np.ones((4, 4))),
        lambda table: bandwise.train(table, "label"),
        lambda table: bandwise.train(bandwise.read(table), signal="absorbance"),
        lambda table: bandwise.predict(None, table),
        lambda table: bandwise.Spectra(np.ones((4, 4)), np.arange(4)),
        lambda table: bandwise.read(None),
    ],
)
def test_a_mistaken_call_gets_an_input_error(make_table, call):
    with pytest.raises(bandwise.InputError):
        call(make_table())


@pytest.mark.parametrize("options", [{}, {"bands": 3}])
def test_folds_side_by_side_give_the_serial_result(make_table, monkeypatch, options):
    def held_out(threads):
        monkeypatch.setattr(execution, "fit_threads", lambda: threads)
        return bandwise.train(make_table(contrast=0.002), folds=3, **options).held_out.outputs

    np.testing.assert_allclose(held_out(3), held_out(1), atol=1e-4)


@pytest.mark.parametrize("bands", [4, 40])
def test_verdicts_keep_the_index_of_a_frame(make_table, bands):
    table = make_table(bands=bands, contrast=1)
    model = bandwise.train(table, label="label", model="lda", folds=0).model
    table["expected"] = model.predict(table)["best_class"]
    shuffled = table.sample(frac=0.8, random_state=0)
    for frame in (shuffled, shuffled.set_index("sample"), shuffled.reindex([-1, *shuffled.index])):
        for verdicts in (model.predict(frame), bandwise.predict(model, frame).table):
            joined = frame.assign(best=verdicts["best_class"]).dropna()
            assert joined["best"].tolist() == shuffled["expected"].tolist()


@pytest.mark.parametrize("merge", ["Italy, south,Greece=far", {"Italy, south": "far", "Greece": "far"}])
def test_labels_with_commas_can_be_merged(make_table, merge):
    table = make_table(("Italy, south", "Greece", "Spain"))
    assert bandwise.train(table, label="label", model="lda", folds=0, merge=merge).model.classes == [
        "far",
        "Spain",
    ]


def test_wrong_python_arguments_get_short_messages(make_table):
    table = make_table()
    with pytest.raises(InputError, match=r"^label='\(a Series\)': it should be a valid string.$"):
        bandwise.train(table, label=table["label"])
    model = bandwise.train(
        table, label="label", model="lda", folds=0, bands=2, search_range=(1000, 1050)
    ).model
    assert model.axis.values.max() <= 1050
    with pytest.raises(InputError, match=r"runs on \(n, 2\) values, not \(2,\)"):
        model.run(np.ones(2))


def test_a_column_of_folds_is_not_taken_for_the_labels(make_table):
    table = make_table().drop(columns="label").assign(Fold=lambda rows: np.arange(len(rows)) % 3)
    with pytest.raises(InputError, match="name the column of class labels"):
        bandwise.train(table, model="lda", folds=0)
    assert bandwise.train(table, label="Fold", model="lda", folds=0).model.classes == ["0", "1", "2"]
    assert bandwise.train(table, genuine="honey", folds=0).model.classes == ["honey"]
