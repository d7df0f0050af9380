import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bandwise.data import Axis, Cube, InputError
from bandwise.workflows import study as workflow

GRID = 'models = "{}"\ntransfer = true\nbaseline = "none"\nrepeats = 2\ntest_share = 0.4\n'


class Planned(Exception):
    pass


@pytest.fixture
def plan(monkeypatch, tmp_path):
    """The data and the runs on frozen features of a study, which stops before it trains."""
    pytest.importorskip("torch")

    def stop(runs, material, *_):
        raise Planned(material, [run for run in runs if run.source is not None])

    def plan(model, data, **options):
        (tmp_path / "grid.toml").write_text(GRID.format(model), encoding="utf-8")
        with pytest.raises(Planned) as stopped:
            workflow.study(tmp_path / "grid.toml", data, **options)
        return stopped.value.args

    monkeypatch.setattr(workflow, "finish_runs", stop)
    return plan


def test_features_are_learned_without_the_test_samples(plan, make_table):
    table = make_table(classes=tuple("abcd"))
    table["sample"] = np.random.default_rng(0).permutation(len(table)) % 10  # batches that hold every class
    material, runs = plan("ann", table, group="sample")
    batches = table["sample"].to_numpy()
    assert len(runs) == 2
    for run in runs:
        assert set(material.dataset.target.values[run.source]) == {0, 2}
        assert not set(batches[run.source]) & set(batches[run.test])


def test_features_are_learned_without_the_test_windows(plan, tmp_path):
    from PIL import Image

    labels = (np.arange(96) // 3 % 4 + 1)[:, None].repeat(96, axis=1).astype(np.uint8)
    Image.fromarray(labels).save(tmp_path / "mask.png")
    values = np.random.default_rng(0).uniform(0.3, 0.7, (96, 96, 16)).astype(np.float32)
    cube = Cube(values, Axis(np.linspace(900, 1700, 16), "nm"))
    material, runs = plan("resnet2d", cube, mask=tmp_path / "mask.png", settings={"window": 5})
    places = material.dataset.rows[["line", "column"]].to_numpy()
    assert len(runs) == 2
    for run in runs:
        assert cdist(places[run.source], places[run.test], "chebyshev").min() >= 5


def test_other_data_is_labelled_and_grouped_as_asked(plan, make_table, tmp_path):
    source, other, path = make_table(), make_table(classes=("x", "y")), tmp_path / "other.csv"
    for table in (source, other):
        table.insert(0, "day", [f"d{at % 7}" for at in range(len(table))])
    other.to_csv(path, index=False)
    material, _ = plan("ann", source, label="label", group="day", transfer=path)
    assert len(set(material.target.grouping.ids)) == 7

    other.rename(columns={"label": "kind", "day": "lot"}).to_csv(path, index=False)
    with pytest.raises(InputError, match="transfer_label="):
        plan("ann", source, label="label", transfer=path)
    named = {"transfer_label": "kind", "transfer_group": "lot"}
    material, _ = plan("ann", source, label="label", group="day", transfer=path, **named)
    assert material.target.target.names == ["x", "y"]
    assert len(set(material.target.grouping.ids)) == 7
    with pytest.raises(InputError, match="own data"):
        plan("ann", path, label="kind", group="lot", transfer=path)
