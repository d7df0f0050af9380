import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.validation.conditions import (
    Condition,
    burst_minutes,
    condition_splits,
    find_conditions,
    is_confounded,
)

pytestmark = pytest.mark.filterwarnings("error")
ROW = np.arange(120)
IN_TURN, MIXED = ROW // 60, ROW % 2


def condition(**column):
    (found,) = find_conditions(pd.DataFrame(column).astype(str))
    return found


@pytest.mark.parametrize(
    "form",
    [
        "2024-03-{day:02}",
        "2024-03-{day:02}T{hour:02}:15:00+01:00",
        "202403{day:02}",
        "{day}.3.2024 {hour}:05",
        "3/{day}/24 {hour}:05",
        "{day}-Mar-2024",
        "March {day}, 2024",
        "scans/oak_{row}_202403{day:02}_{hour:02}1500_r.csv",
    ],
)
def test_a_time_counts_by_its_day_whatever_the_columns_title(form):
    days = np.array([11, 2, 5])[ROW % 3]
    found = condition(x=[form.format(day=day, hour=8 + row % 9, row=row) for row, day in enumerate(days)])
    assert found.is_day and found.levels.tolist() == np.array([2, 0, 1])[ROW % 3].tolist()
    assert (found.seconds is not None) == ("hour" in form)


@pytest.mark.parametrize(
    "title", ["Batch No", "instrument", "OperatorName", "lot_id", "deviceid", "Harvest year"]
)
def test_titles_that_name_a_condition(title):
    found = condition(**{title: np.array(["A", "a ", "B", "C"])[ROW % 4]})
    assert found.is_certain and found.count == 3


def test_measurements_ids_and_other_names_for_the_classes_are_no_conditions():
    columns = {"weight": ROW * 0.37, "lab id": ROW, "Group Code": IN_TURN, "name": [f"1-2-{n}" for n in ROW]}
    assert not find_conditions(pd.DataFrame(columns).astype(str))


@pytest.mark.parametrize(
    ("levels", "strata", "confounded"),
    [
        (IN_TURN, IN_TURN, True),
        (np.where(ROW == 3, 1, IN_TURN), IN_TURN, True),
        (ROW // 80, ROW // 40, True),  # the third class has a batch to itself
        (IN_TURN, ROW // 24, True),  # low values in one batch, and high ones in the other
        (IN_TURN, MIXED, False),
        (ROW // 20, IN_TURN, False),  # three batches of each class can be held out
        (ROW // 117, MIXED, False),
        (IN_TURN, 0 * ROW, False),
    ],
)
def test_which_batches_give_the_strata_away(levels, strata, confounded):
    assert is_confounded(condition(batch=levels), strata) == confounded


def test_classes_that_were_scanned_in_turn_are_confounded_with_time():
    days = condition(when=[f"2024-03-{10 + row // 20}" for row in ROW])
    assert is_confounded(days, IN_TURN) and not is_confounded(days, ROW // 20 % 2)
    times = pd.Timestamp("2024-03-05 23:50") + pd.to_timedelta(10 * ROW, "s")
    assert is_confounded(condition(when=times), IN_TURN) and not is_confounded(condition(when=times), MIXED)
    assert burst_minutes(condition(when=times)) == 20
    assert burst_minutes(condition(when=times + pd.to_timedelta(IN_TURN, "h"))) is None
    assert burst_minutes(days) is None


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 4), st.booleans(), st.booleans())
def test_no_level_and_no_sample_is_on_both_sides(seed, count, classes, is_day, spanning):
    rng, groups = np.random.default_rng(seed), ROW // 2
    strata = rng.permutation(60)[groups] % classes
    levels = rng.permutation(120) % count if spanning else rng.permutation(60)[groups] % count
    splits = condition_splits(Condition("c", levels, is_day), strata, groups)
    assert len(splits) == 2
    for train, test in splits:
        assert not set(levels[train]) & set(levels[test]) and not set(groups[train]) & set(groups[test])
        assert set(strata[test]) <= set(strata[train])
    assert not set(splits[0][1]) & set(splits[1][1])
