import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bandwise
from bandwise.data import InputError
from bandwise.datasets.object_sheets import with_labels
from bandwise.simulate import write_captures

FOUND = pd.DataFrame(
    {"capture": "s", "object": [1, 2, 3], "line": 30.0, "column": [30.0, 120.0, 165.0], "area": 450}
)


def joined(tmp_path, found=FOUND, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "lab.csv", index=False)
    return with_labels(found, tmp_path / "lab.csv")


@pytest.mark.parametrize("titles", [("line", "column"), ("Y", "X")])
@pytest.mark.parametrize("capture", ["s", "S.hdr"])
def test_places_outrank_numbers(titles, capture, tmp_path):
    places = dict(zip(titles, ([31, 30, 27.5, 30], [166, 75, 26, 120]), strict=True))
    table = joined(tmp_path, capture=capture, object=[4, 2, 1, 3], lab=list("dbac"), **places)
    assert table["lab"].tolist() == list("acd") and list(table) == [*FOUND, "lab"]


def test_a_lost_crumb_beside_an_object_does_not_label_it(tmp_path):
    table = joined(tmp_path, capture="s", line=30, column=[30, 40, 150], lab=list("abc"))
    assert table["lab"].tolist() == ["a", "", ""]


def test_places_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="several results for object 1 of s"):
        joined(tmp_path, capture="s", line=30, column=[22, 38], lab=list("ab"))
    with pytest.raises(InputError, match="no place in 'line' and 'column' lies on an object"):
        joined(tmp_path, capture="s", line=[30, 120], column=300, lab=list("ab"))
    # An x and a y may be anything, such as a plot's place in a field.
    assert joined(tmp_path, capture=["s"], x=900, y=4, lab="a")["lab"].tolist() == list("aaa")


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4], [1, 2], [0, 1, 2], [2, 5]])
def test_numbers_that_no_longer_fit_are_refused(numbers, tmp_path):
    with pytest.raises(InputError, match="they now run from 1 to 3"):
        joined(tmp_path, capture="s", object=numbers, lab="a")


def test_numbers_that_fit_may_leave_objects_out(tmp_path):
    assert joined(tmp_path, capture="s", object=[3, 1], lab=list("ca"))["lab"].tolist() == ["a", "", "c"]
    assert joined(tmp_path, object=[1, 2, 3], lab=["a", "b", ""])["lab"].tolist() == ["a", "b", ""]


def test_results_follow_their_objects_when_small_ones_are_dropped(tmp_path, object_model):
    written = write_captures(tmp_path, 3, 96, 128, 32, moisture=(8, 16), lab_error=0)
    options = {"labels": written.lab_sheet, "min_area": 330}
    extracted = bandwise.extract(written.captures, **options).spectra.meta
    for table in (extracted, bandwise.predict(object_model, written.captures, **options).table):
        assert 3 < len(table) < sum(map(len, written.objects.values()))
        for row in table.itertuples():
            true = min(
                written.objects[row.capture],
                key=lambda one: abs(np.subtract(one.centre, (row.line, row.column))).sum(),
            )
            assert float(row.moisture) == round(true.moisture, 2)


def test_several_captures_get_one_contact_sheet(trays, tmp_path):
    result = bandwise.extract(trays.captures, tmp_path / "nuts.csv")
    assert result.written[-1] == tmp_path / "nuts-objects.png"
    with Image.open(result.written[-1]) as sheet:
        dark = np.asarray(sheet.convert("L")) < 250
    assert 8.5 < dark.sum() / (400 * 200) < 9.5  # nine pictures of that size
