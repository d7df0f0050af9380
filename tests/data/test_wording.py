from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise import Axis
from bandwise.data.wording import counted, natural_order, short


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 10**12), unique=True), st.sampled_from(["tray", "Tray", "é_", ""]))
def test_numbered_names_sort_by_their_numbers(numbers, stem):
    names = sorted((f"{stem}{number}.hdr" for number in numbers), key=natural_order)
    assert names == [f"{stem}{number}.hdr" for number in sorted(numbers)]


def test_order_ignores_letter_case_but_is_never_a_tie():
    assert sorted(["b", "a1", "A1", "a01", "B0", "²"], key=natural_order) == [
        "A1",
        "a01",
        "a1",
        "b",
        "B0",
        "²",
    ]


@settings(derandomize=True, max_examples=50)
@given(st.text(max_size=80), st.integers(4, 40))
def test_a_short_label_fits_and_can_be_printed(label, most):
    assert len(short(label, most)) <= most
    assert short(label, most).isprintable()


def test_counts_and_positions_read_as_prose():
    assert [counted(count, "run") for count in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    assert counted(2, "spectrum", "spectra") == "2 spectra"
    assert Axis([970, 1200.5, 1450], "nm").listed() == "970, 1200.5, 1450 nm"
    assert Axis([1, 2, 3]).listed(2) == "1, 2 and 1 more"
