import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import Axis, InputError, Spectra
from bandwise.data.target import quantile_strata
from bandwise.validation import close_spectra
from bandwise.validation.replicates import find_replicates, given_groups

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = 2
SAMPLE, SCAN = np.divmod(np.arange(24), 3)
LABEL = np.where(SAMPLE < 4, "apple", "pear")


def table(values=None, **columns):
    """Without values, the spectra say nothing, as in a sheet of captures, so only the columns can group them."""
    if values is None:
        values = np.random.default_rng(0).normal(size=(len(columns["label"]), 1))
    meta = pd.DataFrame({name: np.asarray(cells).astype(str) for name, cells in columns.items()})
    return Spectra(values, Axis.numbered(values.shape[1]), meta)


def scans(counts, seed=0):
    """Simulated spectra with that many close scans of each sample, shuffled, and each one's sample."""
    rng = np.random.default_rng(seed)
    sample = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    values = rng.normal(size=(len(counts), 100)).cumsum(axis=1)[sample]
    return values * rng.uniform(0.8, 1.2, (len(sample), 1)) + rng.normal(0, 0.1, values.shape), sample


def noisy(sample, seed=0):
    """Simulated scans of those samples, too noisy to be paired by their closeness."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, 120) - np.linspace(0, 1, 30)[:, None]) / 0.04) ** 2))
    own = 0.5 + rng.normal(0, 0.01, (sample.max() + 1, 30)) @ peaks
    return own[sample] + rng.normal(0, 0.012, (len(sample), 120))


def offsets(levels, seed=0):
    """What a day, a lot or a variety adds to each spectrum."""
    return 2 * (noisy(np.arange(levels.max() + 1), seed + 1000) - 0.5)[levels]


def same(grouping, truth):
    return np.array_equal(grouping.ids, pd.factorize(np.asarray(truth))[0])


@pytest.mark.parametrize(
    "header",
    [
        "sample",
        "Sample ID",
        "Sample Number:",
        "sample_no",
        "capture",
        "Sample ID/Wavenumber (nm)",
        "fruit_id",
        "name",
        "Bottle",
        "egg_id",
    ],
)
def test_id_columns(header):
    grouping = find_replicates(table(label=LABEL, object=SCAN, **{header: SAMPLE}), "label")
    assert same(grouping, SAMPLE)
    assert (
        f"24 spectra count as 8 samples: rows were kept together where they share a value of '{header}'"
        in grouping.reason
    )


@pytest.mark.parametrize("header", ["sample type", "sample weight", "instrument_id", "operator", "label2"])
def test_the_spectra_refute_a_column_that_only_looks_like_ids(header):
    values = noisy(np.arange(120))
    sample = np.arange(120) // 3
    assert find_replicates(table(values, label=sample // 20, **{header: sample}), "label").count == 120


def test_a_sample_column_that_is_the_label_is_no_id():
    assert find_replicates(table(label=LABEL, sample=LABEL), "Label").count == 24
    assert find_replicates(table(label=LABEL, sample=SAMPLE), "sample").count == 24


def test_rows_without_an_id_stay_apart():
    assert find_replicates(table(label=LABEL, sample=np.where(SAMPLE < 2, "", SAMPLE)), "label").count == 12


@pytest.mark.parametrize(
    "pattern",
    [
        "Wine_0{s}_Cab_Rep{n}",
        "COT26A00{s}-{n}.sam",
        "1.{s}% GLU (G) {letter}",
        "oil{s}{letter}",
        "lot {s} ({n})",
        "folder/berry{s}.{n}",
        "b{s}_scan{n}_raw.csv",
        "P{s}R{n}",
        "{word}_{n}",
        "S{s}_spot{n}",
        "fruit{s}/{n}.csv",
        "leaf{word}0000{n}.asd",
        "s{s}_20200101_120{s}0{n}.csv",
        "s{s}_rep{n}_2020-01-01_12-0{s}-0{n}",
        "2024-03-05 tray{s} rep {letter}",
    ],
)
def test_replicate_suffixes(pattern):
    words = ["fuji", "gala", "cox", "jazz", "bosc", "anjou", "comice", "rocha"]
    names = [
        pattern.format(s=s, n=n + 1, letter="abc"[n], word=words[s])
        for s, n in zip(SAMPLE, SCAN, strict=True)
    ]
    grouping = find_replicates(table(label=LABEL, name=names), "label")
    assert same(grouping, SAMPLE)
    assert f"'{names[0]}' and '{names[1]}'" in grouping.reason


@pytest.mark.parametrize("per_class", [6, 50])
@pytest.mark.parametrize(
    "pattern",
    [
        "s{row}",
        "{label}_{n}",
        "sample_{row}",
        "{label}-{row}.spc",
        "{label}2024_{n}",
        "1.{row}",
        "2024-0{c}-{n}",
        "{label}_rep{n}",
    ],
)
def test_numbered_samples_are_not_replicates(pattern, per_class):
    classes, number = np.divmod(np.arange(2 * per_class), per_class)
    label = np.array(["apple", "pear"])[classes]
    names = [
        pattern.format(row=row, label=label[row], n=number[row] + 1, c=classes[row] + 1)
        for row in range(len(label))
    ]
    assert find_replicates(table(label=label, name=names), "label").count == len(label)


def test_a_suffix_that_would_leave_one_sample_per_class_is_mentioned():
    names = [f"{label}_rep{row % 12}" for row, label in enumerate(LABEL)]
    assert "look like replicates" in find_replicates(table(label=LABEL, name=names), "label").reason


def test_a_rare_class_of_one_named_sample_is_one_sample():
    names = [f"lot{sample}-{scan + 1}" for sample, scan in zip(SAMPLE, SCAN, strict=True)]
    assert same(find_replicates(table(label=np.where(SAMPLE, LABEL, "quince"), name=names), "label"), SAMPLE)


def test_evidence_is_united_and_blank_scans_are_not_copies():
    values = np.random.default_rng(0).normal(size=(24, 60))
    values[23], values[[3, 6]], values[[9, 12], 4] = values[0], 0, np.nan
    spectra = table(values, label=LABEL, sample=SAMPLE)
    for grouping, words in (
        (find_replicates(spectra, "label"), "identical"),
        (given_groups(spectra, "sample"), "It names 8"),
    ):
        assert same(grouping, SAMPLE % 7)
        assert words in grouping.reason


def test_coarse_counts_agree_by_chance():
    values = np.random.default_rng(0).integers(20, size=(600, 2))
    assert given_groups(table(values, tray=np.arange(600) // 60), "tray").count == 10


def test_a_given_column_must_be_whole():
    with pytest.raises(InputError, match="'tray' is empty at spectrum 4 and 2 more"):
        given_groups(table(label=LABEL, tray=np.where(SAMPLE == 1, " ", SAMPLE)), "tray")
    with pytest.raises(InputError, match="Did you mean 'tray'"):
        given_groups(table(label=LABEL, tray=SAMPLE), "trey")


@given(st.lists(st.integers(1, 9), min_size=20, max_size=40), st.integers(0, 5))
def test_close_scans_are_never_split_however_many(counts, seed):
    values, sample = scans(counts, seed)
    grouping = find_replicates(table(values, label=sample % 2), "label")
    assert pd.Series(grouping.ids).groupby(sample).nunique().max() == 1
    assert grouping.count >= 0.6 * len(counts)


def test_close_scans_are_found_in_a_large_table(monkeypatch):
    monkeypatch.setattr(close_spectra, "LEAF_ROWS", 200)
    values, sample = scans([3] * 600)
    grouping = find_replicates(table(values), None)
    assert same(grouping, sample)
    assert "much closer" in grouping.reason


@pytest.mark.parametrize(
    ("samples", "contrast", "bands"), [(4, 1, 40), (10, 1, 40), (100, 0.05, 40), (100, 0.05, 3)]
)
def test_distinct_classes_of_single_scans_are_left_alone(samples, contrast, bands, make_table):
    frame = make_table(samples=samples, contrast=contrast, bands=bands)
    assert find_replicates(table(frame.iloc[:, 2:].to_numpy(), label=frame["label"]), "label").count == len(
        frame
    )


def real(folder, name):
    frame = pd.read_csv(folder / "tables" / f"{name}.csv")
    return frame.iloc[:, 3:].to_numpy(), frame["label"].to_numpy(), pd.factorize(frame["sample"])[0]


@pytest.mark.parametrize("seed", range(3))
def test_nameless_shuffled_wine_keeps_its_bottles(seed, real_data):
    values, _, bottle = real(real_data, "wine")
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(values))
    grouping = find_replicates(table(values[order], label=rng.integers(2, size=37)[bottle[order]]), "label")
    assert pd.Series(grouping.ids).groupby(bottle[order]).nunique().max() == 1
    assert 30 <= grouping.count <= 37


@pytest.mark.parametrize("name", ["cantaloupe", "chickpea", "coffee", "grapes", "mango"])
def test_real_tables_gain_no_false_groups(name, real_data):
    values, label, sample = real(real_data, name)
    assert same(find_replicates(table(values, label=label), "label"), sample)


def test_long_runs_of_scans_under_coded_names():
    sample, scan = np.divmod(np.arange(120), 20)
    names = [f"oil{s}-{n + 1}" for s, n in zip(sample, scan, strict=True)]
    assert same(find_replicates(table(label=sample // 3, name=names), "label"), sample)


def test_any_column_that_repeats_evenly_within_the_classes_marks_samples():
    sample = np.arange(60) // 3
    assert same(find_replicates(table(label=sample // 10, protein=sample * 0.37), "label"), sample)
    moisture = np.random.default_rng(0).normal(10 * (sample // 10), 0.4).round(1)
    assert (
        find_replicates(table(label=sample // 10, moisture=moisture, rep=np.arange(60) % 20), "label").count
        == 60
    )


@pytest.mark.parametrize("form", ["10.{} g", "12:{:02} PM", "{}-Jan-20", "3/{}/20"])
def test_quantities_times_and_dates_are_no_names(form):
    cells = [form.format(row * 2 // 3 + 1) for row in range(24)]
    assert find_replicates(table(label=LABEL, when=cells), "label").count == 24


def test_fillers_name_no_sample():
    assert find_replicates(table(label=LABEL, sample=["honey"] * 24), "label").count == 24
    assert find_replicates(table(label=LABEL, sample=np.char.upper(LABEL)), "label").count == 24
    assert (
        find_replicates(
            table(label=LABEL, sample=np.where(SAMPLE % 4, SAMPLE.astype(str), "NA")), "label"
        ).count
        == 12
    )


def test_an_id_on_each_samples_first_row_stands_for_the_rows_below():
    spectra = table(label=LABEL, sample=np.where(SCAN == 0, SAMPLE.astype(str), ""))
    assert find_replicates(spectra, "label").ids.tolist() == SAMPLE.tolist()
    assert given_groups(spectra, "sample").ids.tolist() == SAMPLE.tolist()


@pytest.mark.parametrize("counts", [SCAN + 1, np.array(["top", "side", "bottom"])[SCAN]])
def test_a_count_that_starts_again_marks_the_next_sample(counts):
    kept = np.arange(24) != 5
    grouping = find_replicates(table(label=LABEL[kept], Replicate=counts[kept]), "label")
    assert grouping.ids.tolist() == SAMPLE[kept].tolist()


def test_a_count_that_shows_no_samples_is_pointed_out():
    grouping = find_replicates(table(label=LABEL, rep=np.tile(np.repeat([1, 2, 3], 4), 2)), "label")
    assert grouping.count == 24 and "'rep' may count scans" in grouping.reason


NAMES = [
    "S{n:02}_run{r}",
    "S{n:02}_day{r}",
    "S{n:02}_{r}_{c}",
    "{c}_{n}_20240814_1043{r}0_r.csv",
    "day{r}/{c}/S{n}.csv",
    "2024-03-0{r}/{c}/{k}.spc",
    "{r}-{n}",
    "{c}{k}{letter}",
    "Messung {letter} von Probe {n} ({c})",
    "leaf{n}_{row:05}.asd",
    "s{n}_Column 1_{row:06}_20200101_12{n:02}0{r}.csv",
    "{row}_{c}_{k}_x",
    "plot{plot}_tree{tree}_{letter}",
    "S{n}_day{half}_take{other}",
    "{n}{r}",
]


def layout(seed, strata):
    """Forty samples of up to four scans, shuffled: each row's sample, scan and stratum."""
    rng = np.random.default_rng(seed)
    sample, scan = np.divmod(rng.permutation(160)[:140], 4)
    return (
        sample,
        scan,
        {"classes": sample % 2, "bins": rng.permutation(40)[sample] // 8, "one": 0 * sample}[strata],
    )


def named(pattern, sample, scan):
    return [
        pattern.format(
            n=n + 1,
            r=r + 1,
            c=["good", "very bad"][n % 2],
            k=n // 2 + 1,
            letter="abcd"[r],
            row=4 * n + r,
            plot=n // 5,
            tree=n % 5,
            half=r // 2,
            other=r % 2,
        )
        for n, r in zip(sample, scan, strict=True)
    ]


@pytest.mark.parametrize("strata", ["classes", "bins", "one"])
@pytest.mark.parametrize("pattern", NAMES)
def test_any_part_of_a_name_is_a_sample_if_the_spectra_agree(pattern, strata):
    for seed in range(SEEDS):
        sample, scan, label = layout(seed, strata)
        columns = {"label": label, "name": named(pattern, sample, scan)}
        days = offsets(scan, seed) * ("day{r}" in pattern)
        assert same(find_replicates(table(noisy(sample, seed) + days, **columns), "label"), sample)
        # The same names on unrelated samples
        assert find_replicates(table(noisy(np.arange(140), seed) + days, **columns), "label").count == 140


@pytest.mark.parametrize("strata", ["classes", "bins", "one"])
def test_columns_name_samples_alone_or_together(strata):
    for seed in range(SEEDS):
        sample, scan, label = layout(seed, strata)
        values = noisy(sample, seed) + 0.3 * offsets(sample // 10, seed)
        for columns in (
            {"Jar": sample},
            {"Jar": sample, "Lot": sample // 10, "Turn": scan},
            {"Row": sample // 5, "Seat": sample % 5},
            {"protein": np.random.default_rng(seed).normal(12, 1, 40).round(6)[sample]},
        ):
            assert same(find_replicates(table(values, label=label, **columns), "label"), sample)


def test_a_sample_scanned_in_two_classes_stays_whole():
    sample, scan, _ = layout(0, "one")
    values = noisy(sample) + offsets(scan // 2)
    assert same(find_replicates(table(values, label=scan // 2, tag=sample), "label"), sample)


def test_scans_that_a_sample_column_tells_apart_by_day_are_joined():
    sample, scan = np.divmod(np.arange(160), 4)
    names = named("S{n}_day{half}", sample, scan)
    assert same(find_replicates(table(noisy(sample), label=sample % 2, sample=names), "label"), sample)


@pytest.mark.parametrize("strata", [1, 2, 5])
def test_what_separate_samples_have_in_common_does_not_join_them(strata):
    row = np.arange(160)
    for seed in range(SEEDS):
        rng, values = np.random.default_rng(seed), noisy(row, seed)
        label, shape = row * strata // 160, offsets(row[:1], seed)
        moisture, variety = rng.normal(12, 1, 160).round(1), rng.integers(6, size=160)
        for effect, columns in (
            (shape * (moisture[:, None] - 12), {"moisture": moisture}),
            (shape * row[:, None] / 40, {"name": [f"tray{n // 8}_{n % 8}" for n in row]}),
            (offsets(variety, seed), {"variety": np.array(list("uvwxyz"))[variety]}),
            (offsets(row // 20, seed), {"date": [f"2024-03-1{n // 20}" for n in row]}),
            (offsets(row % 3, seed), {"name": [f"unit{n % 3}_s{n}" for n in row]}),
        ):
            grouping = find_replicates(table(values + effect, label=label, **columns), "label")
            assert grouping.count == 160, grouping.reason


def test_a_given_column_ignores_letter_case():
    names = [f"{'Ss'[scan % 2]}{sample}" for sample, scan in zip(SAMPLE, SCAN, strict=True)]
    assert same(given_groups(table(label=LABEL, jar=names), "jar"), SAMPLE)


@pytest.mark.parametrize("label", ["label", None])
def test_real_trees_are_found_in_a_scanners_file_names(label, real_data):
    frame = pd.read_csv(real_data / "bark" / "inner.csv")
    for names in (frame["file"], [f"{row:04}-{tree}x.dat" for row, tree in enumerate(frame["tree"])]):
        spectra = table(frame.iloc[:, 4:].to_numpy(), label=frame["label"], file=names)
        assert same(find_replicates(spectra, label), frame["tree"])


@pytest.mark.parametrize("samples", [5, 8, 40])
def test_the_quantity_itself_shows_which_scans_are_one_sample(samples):
    sample = np.arange(4 * samples) // 4
    value = np.random.default_rng(0).normal(12, 1, samples)[sample]
    assert same(find_replicates(table(noisy(sample), value=value), "value", quantile_strata(value)), sample)
