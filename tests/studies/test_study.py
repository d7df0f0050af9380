import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from bandwise.cli.app import run
from bandwise.data import InputError
from bandwise.studies import runs
from bandwise.workflows.study import study

GRID = 'models = ["lda", "pls-da"]\nsplits = ["grouped", "random"]\nrepeats = 2\n'


@pytest.fixture(scope="module")
def table(make_table):
    return make_table(classes=("=a", "<b>$x^$", "c"), scans=3, contrast=0.012)


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "grid.toml").write_text(text, encoding=encoding)
        return tmp_path / "grid.toml"

    return write


def test_the_command_writes_everything_and_does_nothing_twice(table, write, tmp_path, capsys):
    table.to_csv(tmp_path / "data.csv", index=False)
    text = (
        GRID
        + 'title = "<i>Öl"\ndetails = ["confusion", "per-class"]\n[data]\npath = "data.csv"\ngroup = "sample"\n'
    )
    folder = tmp_path / "out"
    command = ["study", str(write(text, "utf-16")), "-o", str(folder), "--json"]
    assert run(command) == 0
    printed = capsys.readouterr()
    first = json.loads(printed.out)
    assert "has 12 runs" in printed.err and first["runs"] == first["new_runs"] == 12

    every, summary = pd.read_csv(folder / "runs.csv"), pd.read_csv(folder / "summary.csv")
    assert len(every) == 12 and set(every["model"]) == {"auto", "lda", "pls-da"}
    expected = every.groupby(["split", "variant"])["accuracy"].agg(["mean", "std"])
    given = summary[summary["measure"] == "accuracy"].set_index(["split", "variant"]).sort_index()
    np.testing.assert_allclose(given[["mean", "sd"]], expected, atol=1e-6)
    leading = summary.query("measure == 'balanced_accuracy' and split == 'grouped'").set_index("variant")
    assert leading["difference"]["lda"] == pytest.approx(
        leading["mean"]["lda"] - leading["mean"]["auto"], abs=1e-6
    )

    page, record = (
        (folder / "report.html").read_text(encoding="utf-8"),
        json.loads((folder / "record.json").read_bytes()),
    )
    assert "&lt;i&gt;Öl" in page and "<b>$x" not in page and "quick look" not in page
    assert page.index("grouped split</th>") < page.index("random split</th>")
    assert record["seeds"] == [0, 1] and len(record["data_sha256"]) == 64 and "numpy" in record["versions"]
    assert len(record["figures"]) == 3
    assert all(
        ElementTree.parse(folder / "figures" / name).getroot().tag.endswith("svg")
        for name in record["figures"]
    )

    assert run(command) == 0
    assert json.loads(capsys.readouterr().out) == first | {"new_runs": 0}

    (folder / "figures" / "mine.svg").touch()
    write('models = "lda"\nbaseline = "none"\n[data]\npath = "data.csv"\ngroup = "sample"\n')
    assert run([*command, "--quick"]) == 0
    assert json.loads(capsys.readouterr().out)["new_runs"] == 0
    assert "quick look" in (folder / "report.html").read_text(encoding="utf-8")
    assert [path.name for path in (folder / "figures").iterdir()] == ["mine.svg"]


def test_changed_data_or_settings_never_get_old_results(table, write, tmp_path, monkeypatch):
    monkeypatch.setattr("bandwise.workflows.study.StudyResult.save", lambda *_: None)
    grid, folder = write('models = ["lda", "pls-da"]\nrepeats = 1\nbaseline = "none"\n'), tmp_path / "out"

    def new_runs(data, **options):
        return study(grid, data, folder, **{"group": "sample", **options}).new_runs

    assert [new_runs(table), new_runs(table.copy()), new_runs(table, repeats=2)] == [2, 0, 2]
    assert new_runs(table, settings={"shrinkage": 0.5}) == 1
    for column, value in [(4, 0.5), (0, "c"), (1, "s1")]:  # a band, a label and a sample
        changed = table.copy()
        changed.iloc[0, column] = value
        assert new_runs(changed) == 2
    for options in [
        {"seed": 7},
        {"group": "none"},
        {"crop": "1020-1150"},
        {"merge": "=a,c=d"},
        {"protocol": "paper"},
    ]:
        assert new_runs(table, **options) == 2


def test_an_interrupted_study_resumes(table, write, tmp_path, after_steps, interrupt):
    grid = write(GRID + 'baseline = "none"')
    with after_steps("Runs", 3, interrupt), pytest.raises(KeyboardInterrupt):
        study(grid, table, tmp_path / "out")
    resumed = study(grid, table, tmp_path / "out")
    assert resumed.new_runs == 5
    pd.testing.assert_frame_equal(resumed.table, study(grid, table).table)


@pytest.mark.parametrize("failing", [{"lda"}, {"auto", "lda", "pls-da"}])
def test_failed_runs_are_shown_and_tried_again_and_the_rest_go_on(table, write, tmp_path, capsys, failing):
    def fit(learner, options, *more, fit=runs.fit, **named):
        if options.model in failing:
            raise MemoryError("no room")
        return fit(learner, options, *more, **named)

    table.to_csv(tmp_path / "data.csv", index=False)
    command = ["study", str(write(GRID)), str(tmp_path / "data.csv"), "-o", str(tmp_path / "out"), "--quick"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "fit", fit)
        assert run(command) == 1
    assert "lda (2 runs): MemoryError: no room" in capsys.readouterr().err
    assert "MemoryError: no room" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    every = pd.read_csv(tmp_path / "out" / "runs.csv")
    assert list(every["failure"].notna()) == list(every["model"].isin(failing))
    assert run([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["new_runs"] == 2 * len(failing)


def test_a_random_split_flatters_labels_that_mean_nothing(make_table, write):
    table = make_table(classes=("a", "b"), samples=25, scans=4, contrast=0)
    grid = write(
        'models = "forest"\nrecipes = "snv"\nsplits = ["grouped-folds", "random-folds"]\n'
        'baseline = "none"\nrepeats = 1\nfolds = 3'
    )
    means = study(grid, table, group="sample", settings={"trees": 20}).table.query("measure == 'accuracy'")[
        "mean"
    ]
    assert means.iloc[0] < 0.65 and means.iloc[1] > means.iloc[0] + 0.15


def test_without_replicates_the_two_splits_are_run_once(make_table, write):
    result = study(write(GRID), make_table(), group="sample", quick=True)
    assert (
        len(result.runs) == 6 and result.new_runs == 3 and result.findings.experiments[0].copies == ["random"]
    )


def test_a_subsample_or_focus_that_cannot_be_had_is_said(table, write):
    text = 'models = "lda"\nbaseline = "none"\nrepeats = 1\nspectra = 5000\nfocus = { model = "svm" }'
    notes = " ".join(study(write(text), table).findings.notes)
    assert f"only {len(table)} spectra" in notes and "no variant matches focus" in notes


def test_quick_tables_and_options_override_the_file(table, write):
    text = """
        models = ["lda", "pls-da"]
        baseline = "none"
        [[experiments]]
        title = "One"
        settings = { components = [1, 2, 3], shrinkage = 0.1 }
        quick = { settings = { components = [2, 3] } }
        [quick]
        repeats = 2
        settings = { components = 9, shrinkage = 0.2 }
    """
    every = study(write(text), table, quick=True).runs
    assert list(every["variant"].unique()) == ["lda", "pls-da, components 2", "pls-da, components 3"]
    assert len(every) == 6 and every["shrinkage"][0] == "0.2"
    every = study(write(text), table, repeats=1, settings={"components": 4}).runs
    assert list(every["components"].fillna(every["shrinkage"])) == ["0.1", "4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'models' is missing"),
        ("models = [lda]", "not valid TOML.*line 1"),
        ('modles = ["lda"]', "Did you mean 'models'"),
        ('models = ["ldaa"]', "Did you mean 'lda'"),
        ('models = "lda"\nformat = 2', "format = 2"),
        ('models = "lda"\nrepeats = 0', "repeats = 0"),
        ('models = "lda"\nrecipes = "svn"', "no preprocessing step 'svn'"),
        ('models = "lda"\nselectors = "anva"', "Did you mean 'anova'"),
        ('models = "lda"\nselectors = "anova"\nbands = 400', "400 bands"),
        ('models = "lda"\nbands = [4, 10]', "bands needs a selector"),
        ('models = "lda"\nrecipes = [["snv", "dd1"]]', "grid.toml, .* recipe snv,dd1"),
        ('[experiments]\nmodels = "lda"', "Double the brackets"),
        ('[data]\nlabel = "label"\nmodels = "lda"', "'models' does not belong"),
        ('models = "lda"\nspectra = "half"', "spectra = 'half': it should be a valid integer, or 'all'"),
        (
            'models = "lda"\nsettings = { shrinkage = { low = 0 } }',
            "settings.shrinkage = .* or a valid number",
        ),
        ('models = "lda"\nsplits = "random"', "must start with 'grouped'"),
        ('models = "lda"\nmeasures = "parameters"', "measures must start"),
        ('models = "lda"\nsettings = { shrinkage = [0.1, 7] }', "shrinkage=7"),
        ('models = "lda"\nsettings = { trees = 5 }', "no setting 'trees'"),
        ('models = "lda"\nsettings = 5', "must be tables"),
        ('models = "lda"\nfocus = { modl = "lda" }', "Did you mean 'model'"),
        ('models = "lda"\n[quick]\nmodels = "nope"', "no model 'nope'"),
        ('models = "lda"\n[data]\nlable = "x"', r"\[data\]: There is no option 'lable'"),
        ('models = "lda"\n[data]\nrepeats = 3', "does not belong"),
        ('models = "lda"\n[[experiments]]\nrepeats = 1\n[[experiments]]\nrepeats = 2', "same title"),
        ('models = "resnet3d"', "holds single spectra"),
        ('models = "resnet3d"\nsettings = { window = 6 }', "odd"),
        ('models = "lda"\ntransfer = true', "Give transfer="),
        (
            f'models = "pls-da"\nrepeats = 1000\nsettings = {{ components = {list(range(1, 99))} }}',
            "past the limit",
        ),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(table, write, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        study(write(text), table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "option",
    [
        {"spacing": 5},
        {"transfer_group": "sample"},
        {"grade_limits": "0.1,0.2,0.3"},
        {"transfer": "b.csv"},
        {"sample": "5x5"},
        {"model": "svm"},
    ],
)
def test_an_option_that_would_do_nothing_is_refused(table, write, option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}=|no option 'model'"):
        study(write(GRID), table, **option)


def test_files_that_are_not_a_studys_are_never_replaced(table, write, tmp_path):
    table.to_csv(tmp_path / "runs.csv", index=False)
    with pytest.raises(InputError, match="is an input"):
        study(write(GRID), tmp_path / "runs.csv", tmp_path)
    with pytest.raises(InputError, match="would be replaced"):
        study(write(GRID), table, tmp_path)
    with pytest.raises(InputError, match="is a file"):
        study(write(GRID), table, tmp_path / "runs.csv")
