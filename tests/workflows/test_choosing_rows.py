"""`where`, `exclude` and several inputs."""

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise import InputError
from bandwise.datasets.table_edits import TableEdits, naming_column
from bandwise.datasets.workspace import Workspace
from bandwise.simulate import write_captures


@pytest.fixture
def table(make_table):
    table = make_table()
    table.insert(2, "brix", [f"{8 + at / 4}".replace(".", ",") for at in range(30)])
    table.insert(2, "day", [f"2024-03-{at + 1:02} 10:00" for at in range(30)])
    return table


def kept(table, tmp_path, **options):
    return [
        int(name[1:]) for name in bandwise.convert(table, tmp_path / "out.csv", **options).column("sample")
    ]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"where": "Label = B"}, range(10, 20)),
        ({"where": {"label": ["a", "c"]}, "exclude": "label!=a"}, range(10)),
        ({"where": ["brix>=10", "brix<10,75"]}, [8, 9, 10]),
        ({"where": "day<=2024-03-03", "exclude": "S1"}, [0, 2]),
        ({"where": "brix=8,25"}, [1]),
        ({"where": "brix<9", "exclude": ["s0,s3", "place=spectrum 2"]}, [2]),
    ],
)
def test_rules_choose_rows(table, tmp_path, options, rows):
    assert kept(table, tmp_path, **options) == list(rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "sample=s77"}, "called 's77'"),
        ({"exclude": "missing.csv"}, "no file or cell"),
        ({"where": "farm=A"}, "no column 'farm'"),
        ({"where": "label>2"}, "'a' is neither a number"),
        ({"where": "brix>99"}, "no row is left"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        kept(table, tmp_path, **options)


def test_a_list_of_exclusions_names_rows_by_the_cells_that_it_fills(table, tmp_path):
    (tmp_path / "bad.csv").write_text(
        "Sample;label;reason\nS2;;lid on\n;b;wet\n;c;\ns99;;\n", encoding="utf-8"
    )
    assert kept(table, tmp_path, exclude=tmp_path / "bad.csv") == [0, 1, *range(3, 10)]
    with pytest.raises(InputError, match="is an input"):
        bandwise.convert(table, tmp_path / "bad.csv", exclude=tmp_path / "bad.csv")


def test_verdicts_keep_the_index_of_the_rows_that_were_chosen(table):
    model = bandwise.train(table, label="label", model="lda", folds=0, exclude="label=c").model
    verdicts = bandwise.predict(model, table.set_axis(range(100, 130)), where="label=b").table
    assert model.classes == ["a", "b"] and list(verdicts.index) == list(range(110, 120))


def test_several_tables_train_as_one_on_the_range_that_they_share(make_table, tmp_path):
    table = make_table()
    table[:12].to_csv(tmp_path / "one.csv", index=False)
    table[12:].iloc[:, :-5].rename(columns={"label": "LABEL"}).to_csv(
        tmp_path / "two.csv", index=False, sep=";"
    )
    result = bandwise.train([tmp_path / "one.csv", tmp_path / "two.csv"], model="lda", folds=0)
    np.testing.assert_allclose(result.fit.dataset.values, table.iloc[:, 2:-5], rtol=1e-6)
    assert result.model.classes == list("abc") and "two.csv" in result.command


def test_captures_are_chosen_and_joined_too(tmp_path):
    first, second = (
        write_captures(tmp_path / name, 3, lines=64, samples=64, bands=8, seed=seed)
        for seed, name in enumerate("xy")
    )
    result = bandwise.train([first.sheet, second.sheet], model="lda", folds=0)
    assert result.grouping.count == 6
    label = pd.read_csv(first.labels)["label"][0]
    meta = bandwise.extract(first.captures, labels=first.labels, exclude=f"label={label}").spectra.meta
    assert meta["capture"].nunique() == 2 and label not in set(meta["label"])


def test_the_apps_edits_follow_their_rows_and_never_hit_others(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    edits, spectra = TableEdits(Workspace(tmp_path), "t.csv"), bandwise.read(tmp_path / "t.csv")
    key = naming_column(spectra)
    edits.exclude(spectra[[0, 1]], key, "=lid on")
    edits.relabel(spectra[[2, 3]], key, "label", "x")
    edits.relabel(spectra[[3]], key, "label", "y")
    edits.relabel(spectra[[2]], key, "brix", "1")
    seen = bandwise.convert(tmp_path / "t.csv", tmp_path / "out.csv", **edits.options())
    assert list(seen.column("label")[:3]) == ["x", "y", "a"] and list(seen.column("brix")[:2]) == [
        "1",
        "8,75",
    ]
    table[::-1].to_csv(tmp_path / "t.csv", index=False)
    assert len(bandwise.convert(tmp_path / "t.csv", tmp_path / "out.csv", **edits.options())) == 30
