"""Pairing the standards, and finding those that do not match."""

import numpy as np
import pandas as pd
import pytest

from bandwise.data import InputError, collect_notes
from bandwise.datasets.inputs import Input
from bandwise.datasets.standards import read_standards
from bandwise.tasks.quantities import Quantities


def read(lab, old, new):
    with collect_notes() as notes:
        return read_standards(lab.model, Quantities(), Input(new), Input(old), False), " ".join(notes)


def test_ids_pair_rows_in_any_order_and_replicates_stay_together(fat):
    new = pd.concat([fat.new, fat.new]).sample(frac=1, random_state=0).rename(columns={"sample": "Sample ID"})
    standards, _ = read(fat, fat.old, new.assign(**{"Sample ID": new["Sample ID"].str.upper()}))
    expected = fat.old.set_index("sample").filter(regex="nm$").loc[new["Sample ID"]]
    np.testing.assert_allclose(standards.old, expected, rtol=1e-6)
    assert len(standards) == 2 * standards.samples == 36


def test_answers_may_stand_in_either_table(fat):
    standards, _ = read(fat, fat.old[::-1], fat.new.drop(columns="fat"))
    np.testing.assert_array_equal(standards.expected[:, 0], fat.new["fat"])


def test_standards_without_a_partner_are_named(fat):
    standards, notes = read(fat, fat.old[1:], fat.new[:-1])
    assert standards.samples == 16
    assert fat.new["sample"].iloc[0] in notes and fat.old["sample"].iloc[-1] in notes


def test_too_few_are_named(fat):
    with pytest.raises(InputError, match=r"4 paired standards \(s1, s7, s13, s19\).*needs 5"):
        read(fat, fat.old[:4], fat.new)


def test_tables_without_ids_must_be_as_long_and_in_one_order(fat):
    old, new = fat.old.drop(columns="sample"), fat.new.drop(columns="sample")
    assert read(fat, old, new)[0].pairing == "They were paired in the order of their rows."
    with pytest.raises(InputError, match=r"do not pair up.*18 spectra.*17"):
        read(fat, old, new[1:])
    with pytest.raises(InputError, match=r"do not pair up.*looks like the old"):
        read(fat, old.drop(columns="fat"), new[::-1].drop(columns="fat"))


def test_a_measurement_that_agrees_by_chance_is_no_id(fat):
    old, new = (table.drop(columns="sample") for table in (fat.old, fat.new))
    standards, _ = read(fat, old.assign(area=range(300, 318)), new.assign(area=range(310, 328)))
    assert standards.samples == 18 and "order" in standards.pairing


def test_swapped_and_failed_standards_are_left_out(fat):
    new, bands = fat.new.copy(), list(fat.new.filter(regex="nm$"))
    low, high = new["fat"].idxmin(), new["fat"].idxmax()
    new.loc[[low, high], bands] = new.loc[[high, low], bands].to_numpy()
    failed = new.index.difference([low, high])[0]
    new.loc[failed, bands] *= 0.3
    standards, notes = read(fat, fat.old, new)
    assert set(fat.new["sample"]) - set(standards.names) == set(new.loc[[low, high, failed], "sample"])
    suspects = standards.suspects.set_index("standard")
    assert suspects.loc[new.loc[low, "sample"], "looks like"] == new.loc[high, "sample"]
    assert "do not match" in notes
    assert not read(fat, fat.old, fat.new)[1]


def test_a_range_that_the_model_never_saw_is_refused(fat):
    with pytest.raises(InputError, match="none lies near"):
        read(fat, fat.old, fat.new.rename(columns=lambda title: "2" + title[1:] if "nm" in title else title))
