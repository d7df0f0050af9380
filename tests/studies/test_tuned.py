"""A study's tuned models, and the range that a study file crops to."""

import numpy as np
import pytest

from bandwise import InputError
from bandwise.data import Axis
from bandwise.simulate import spectra_table
from bandwise.studies import runs
from bandwise.training.spec import ModelSpec
from bandwise.tuning import search
from bandwise.tuning.spaces import usual_space
from bandwise.workflows.study import study

PLAIN = 'models = "lda"\nrecipes = "none"\nbaseline = "none"\nrepeats = 1\nsplits = ["grouped", "random"]\n'
TUNED = PLAIN + 'tuned = "lda"\ntrials = 4\nsearch_folds = 2\n'


@pytest.fixture
def grid(tmp_path):
    def write(text):
        (tmp_path / "s.toml").write_text(text, encoding="utf-8")
        return tmp_path / "s.toml"

    return write


def test_a_search_sees_only_its_runs_training_rows_and_its_winner_is_tested(make_table, grid, monkeypatch):
    fits, real = [], runs.fit

    def spy(stage):
        def fit(dataset, spec, rows, *args, **options):
            fits.append((stage, set(rows), spec.settings))
            return real(dataset, spec, rows, *args, **options)

        return fit

    def scoring(learn, splits):
        fits.extend(("trial", set(test), None) for _, test in splits)
        return runs.cross_validate(learn, splits)

    monkeypatch.setattr(search, "fit", spy("trial"))
    monkeypatch.setattr(search, "cross_validate", scoring)
    monkeypatch.setattr(runs, "fit", spy("final"))
    result = study(grid(TUNED), make_table(scans=2, contrast=0.01), group="sample")
    seen, winners = set(), []
    for stage, rows, settings in fits:
        if stage == "trial":
            seen |= rows
        elif seen:
            assert seen == rows and len(rows) == 48
            winners.append(f"shrinkage={settings['shrinkage']}" if settings else "the defaults")
            seen = set()
    tuned = result.runs.query("variant == 'lda, tuned'")
    assert len(winners) == 2 and sorted(tuned["chosen_settings"]) == sorted(winners)
    assert set(winners) != {"the defaults"}


def test_tuning_adds_only_its_own_runs_and_a_search_resumes(
    make_table, grid, tmp_path, after_steps, interrupt, monkeypatch
):
    table, folder = make_table(), tmp_path / "out"
    assert study(grid(PLAIN), table, folder).new_runs == 1
    with after_steps("Trying settings", 3, interrupt), pytest.raises(KeyboardInterrupt):
        study(grid(TUNED), table, folder)
    tried, real = [], search.try_settings
    monkeypatch.setattr(
        search, "try_settings", lambda shared, one: tried.append(one.number) or real(shared, one)
    )
    assert study(grid(TUNED), table, folder).new_runs == 1 and tried == [3]
    assert not (folder / "checkpoints").exists()
    assert study(grid(TUNED), table, folder).new_runs == 0
    assert study(grid(TUNED), table, folder, trials=5).new_runs == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN + 'tuned = "svm"', {}, "not among the models"),
        (TUNED + "transfer = true", {}, "not for a transfer"),
        (TUNED, {"settings": {"shrinkage": 0.1}}, "nothing of lda to tune"),
        (PLAIN, {"trials": 3}, "a study with a tuned model"),
    ],
)
def test_a_search_that_cannot_run_is_refused(make_table, grid, text, options, message):
    with pytest.raises(InputError, match=message):
        study(grid(text), make_table(), **options)


def test_only_the_papers_spatial_search_varies_the_initialisation():
    def space(model, protocol):
        return usual_space(Axis.numbered(40), ModelSpec(model=model, protocol=protocol, preprocess="none"))

    assert space("resnet3d", "paper")["initialisation"].choices == ("msra", "xavier", "uniform")
    # A change to these would start users' journalled searches afresh.
    assert "initialisation" not in space("resnet3d", "default") | space("cnn", "paper")


@pytest.mark.parametrize(
    ("first", "last", "crop", "used"),
    [
        (400, 990, None, "55 bands, 450 to 990 nm"),
        (400, 1200, None, "56 bands, 450 to 1000 nm"),
        (400, 1200, "none", "81 bands, 400 to 1200 nm"),
        (400, 1200, "1100-", "11 bands, 1100 to 1200 nm"),
        (900, 1700, None, "81 bands, 900 to 1700 nm"),
    ],
)
def test_the_usual_crop_is_for_data_that_covers_it(grid, first, last, crop, used):
    table = spectra_table(24, np.arange(first, last + 1.0, 10))
    found = study(grid(PLAIN + "usual_crop = [450, 1000]"), table, crop=crop).findings
    assert found.data.endswith(used)
    assert any("only 450 to 1000 nm" in text for text in found.notes) == ("450 to" in used)
