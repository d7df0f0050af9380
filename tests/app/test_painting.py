"""The painter's tools, pictures, quick model and files, without a browser."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from sklearn.decomposition import PCA

import bandwise
from bandwise.data import Axis, Cube, InputError
from bandwise.datasets.catalogue import catalogue
from bandwise.datasets.painted import NotSavedError
from bandwise.datasets.painter import Painter, Stroke
from bandwise.datasets.workspace import Workspace
from bandwise.imaging.painting import UNSURE, brushed, enclosed, flooded
from bandwise.imaging.scene import Scene
from bandwise.imaging.viewing import Components, band_image
from bandwise.io.cubes import read_captures, read_mask
from bandwise.simulate import Belt, write_captures

SHAPE = (20, 30)
CENTRES = np.stack(np.meshgrid(np.arange(30) + 0.5, np.arange(20) + 0.5), axis=-1)
EVERYTHING = slice(None), slice(None)
numbers = itertools.count()


@pytest.fixture
def trays(tmp_path):
    """Two simulated trays of almonds and shells. Their true masks are listed in no sheet."""
    made = write_captures(
        tmp_path, count=2, lines=96, samples=96, bands=24, classes=["almond", "shell"], mixed=True
    )
    made.sheet.rename(tmp_path / "captures.old.md")
    return made


def painter_of(folder, tray="tray01"):
    workspace = Workspace(folder)
    return Painter(workspace, catalogue(workspace), f"captures/{tray}.hdr")


def paint(painter, name, *points, tool="brush", **more):
    number = painter.painted.add_class(name) if name else 0
    painter.paint(Stroke(id=str(next(numbers)), tool=tool, number=number, points=points, **more))


def named(path):
    mask = read_mask(path)
    return np.vectorize(lambda value: mask.names.get(value, ""), otypes=[object])(mask.labels)


@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(0.5, 9))
def test_a_brush_covers_what_discs_along_its_path_cover(seed, count, radius):
    points = np.random.default_rng(seed).uniform(-10, 40, (count, 2))
    dense = np.concatenate([points, *(np.linspace(a, b, 400) for a, b in itertools.pairwise(points))])
    distances = np.linalg.norm(CENTRES[:, :, None] - dense, axis=-1).min(axis=-1)
    covered = brushed(SHAPE, points.tolist(), radius)
    assert covered[distances < radius].all() and not covered[distances > radius + 0.1].any()


@given(st.integers(0, 10**6))
def test_a_polygon_covers_the_centres_inside_it(seed):
    corners = np.random.default_rng(seed).uniform(-10, 40, (3, 2))
    inside = Outline(corners).contains_points(CENTRES.reshape(-1, 2)).reshape(SHAPE)
    assert np.array_equal(enclosed(SHAPE, corners.tolist()), inside)


def test_a_fill_crosses_shading_but_not_another_material():
    values = np.tile(np.linspace(0.2, 0.6, 8), (*SHAPE, 1)) * np.linspace(0.9, 1.1, 20)[:, None, None]
    values[:, 12] = values[:, 12, ::-1]
    components = Components.of(Scene.of(Cube(values, Axis.numbered(8))))
    assert np.array_equal(flooded(components, 10, 3, 0.05), np.tile(np.arange(30) < 12, (20, 1)))


def test_pictures_agree_with_full_calibration_and_with_pca():
    tray = Belt(64, 12, seed=1).capture(64)
    tray.white.values[:, 20, 5] = 0  # a dead element
    scene = Scene.of(tray.cube, tray.white, tray.dark)
    assert len(scene.calibration.repairs)
    assert np.allclose(band_image(scene, 5), scene.calibrated(slice(None))[0][:, :, 5], atol=1e-6)
    components = Components.of(scene)
    scores = PCA(3).fit_transform(scene.read(slice(0, 64))[components.good])
    picture = components.picture()[components.good]
    unclipped = ((picture > 0) & (picture < 255)).all(axis=1)
    assert all(
        abs(np.corrcoef(scores[unclipped, at], picture[unclipped, at])[0, 1]) > 0.999 for at in range(3)
    )


def test_the_colouring_finds_painted_classes_doubts_others_and_carries_to_the_next_capture(trays, tmp_path):
    painter = painter_of(tmp_path)
    assert not painter.colouring(*EVERYTHING).any()
    for almond in [one for one in trays.objects["tray01"] if one.label == "almond"][:2]:
        paint(painter, "almond", almond.centre[::-1], tool="object")
    for tray in ("tray01", "tray02"):
        other = painter_of(tmp_path, tray)
        truth, colours = named(tmp_path / "masks" / f"{tray}.hdr"), other.colouring(*EVERYTHING)
        assert np.mean(colours[(truth == "almond") & (other.objects.cores() > 0)] == 1) > 0.8
        assert np.mean(colours[truth != "almond"] == UNSURE) > 0.9
    lines, samples = slice(5, 60, 3), slice(7, 90, 3)
    assert np.array_equal(other.colouring(lines, samples), colours[lines, samples])


def test_strokes_are_files_that_train_reads_and_the_users_files_are_untouched(trays, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for tray, objects in trays.objects.items():
        painter = painter_of(tmp_path, tray)
        for one in objects:
            paint(
                painter, {"almond": "=almond <b>", "shell": "coque é"}[one.label], one.centre[::-1], radius=2
            )
    trained = bandwise.train(painter.painted.sheet, model="lda")
    assert sorted(trained.model.info.classes) == ["=almond <b>", "coque é"]
    assert trained.scores.balanced_accuracy > 0.9
    assert all(path.read_bytes() == content for path, content in before.items())
    assert {path.relative_to(tmp_path).parts[0] for path in set(tmp_path.rglob("*.*")) - set(before)} == {
        "bandwise-app"
    }
    labels, spectra = painter.mask()[0], painter.scene.read(slice(0, 96))
    assert np.allclose(painter.class_means()[1], np.nanmean(spectra[labels == 1], axis=0), atol=1e-5)
    assert np.array_equal(painter.spectrum(30.7, 11.2), spectra[11, 30])


def test_undo_redo_and_a_second_painter_lose_nothing(trays, tmp_path):
    first, second = painter_of(tmp_path), painter_of(tmp_path)
    paint(first, "a", (10, 10))
    paint(second, "b", (40, 40))
    both = first.mask()[0]
    assert both[10, 10] == 1 and both[40, 40] == 2
    rubbed = Stroke(id="once", tool="brush", number=0, points=[(10, 10)], radius=20)
    first.paint(rubbed)
    first.step(back=True)
    first.paint(rubbed)  # sent again
    assert np.array_equal(painter_of(tmp_path).mask()[0], both)
    first.step(back=False)
    assert np.array_equal(painter_of(tmp_path).mask()[0], both * (both == 2))
    paint(first, None, (40, 40), radius=20)
    assert not first.painted.sheet.exists()  # an empty mask is not listed


@pytest.mark.parametrize("moves", range(6))
def test_a_save_that_fails_at_any_step_leaves_a_whole_mask_and_can_be_repeated(
    trays, tmp_path, monkeypatch, moves
):
    painter = painter_of(tmp_path)
    paint(painter, "a", (10, 10))
    stroke = Stroke(id="b", tool="brush", number=painter.painted.add_class("b"), points=[(40, 40)])
    painter.painted.sheet.unlink()
    replace, count = Path.replace, itertools.count()

    def failing(source, target):
        if next(count) == moves:
            raise OSError(28, "No space left on device")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        try:
            painter.paint(stroke)
        except (NotSavedError, OSError):
            assert named(painter.painted.mask_path(painter.name))[10, 10] == "a"
    assert next(count) > min(moves, 4)
    painter.paint(stroke)
    assert named(read_captures(painter.painted.sheet)[0].mask)[[10, 40], [10, 40]].tolist() == ["a", "b"]


def test_the_users_masks_are_copied_and_classes_change_in_all_of_them(trays, tmp_path):
    sheet = pd.read_csv(tmp_path / "captures.old.md").assign(lot=["x", "y"])
    sheet.to_csv(tmp_path / "captures.csv", index=False)
    truth = named(tmp_path / "masks" / "tray02.hdr")
    painted = painter_of(tmp_path).painted
    pd.read_csv(painted.sheet).assign(day=[1, 2]).to_csv(painted.sheet, index=False)
    number = {name: number for number, name in painted.classes().items()}

    def saved():
        capture = read_captures(painted.sheet)[1]
        assert capture.meta == {"lot": "y", "day": "2"} and capture.white.samefile(trays.white)
        return named(capture.mask)

    assert np.array_equal(saved(), truth)
    painted.rename_class(number["shell"], "hull")
    assert np.array_equal(saved() == "hull", truth == "shell")
    painted.rename_class(number["shell"], "Almond")
    assert np.array_equal(saved() == "almond", truth != "")
    painted.remove_class(number["almond"])
    assert not painted.classes() and not painted.captures()
    assert np.array_equal(named(tmp_path / "masks" / "tray02.hdr"), truth)


@pytest.mark.parametrize("name", ["", "a,b", "{a}", "Unknown", "a" * 61, "a\0"])
def test_a_name_that_a_mask_could_not_keep_is_refused(trays, tmp_path, name):
    with pytest.raises(InputError, match="name"):
        painter_of(tmp_path).painted.add_class(name)


def test_lab_values_reach_the_objects_that_were_clicked(trays, tmp_path):
    clicked = {}
    for tray, objects in trays.objects.items():
        painter = painter_of(tmp_path, tray)
        paint(painter, "a", (3, 3))
        for one, value in zip(objects[1:4], [1.5, 12345.678, None], strict=True):
            centre = painter.centre_of_object(one.centre[1] + 1, one.centre[0] - 1)
            painter.painted.set_value(painter.name, centre, "Fat", 99)
            painter.painted.set_value(painter.name, centre, "fat", value)
            clicked |= {(tray, one.number): value} if value else {}
    meta = bandwise.extract(painter.painted.lab_captures, labels=painter.painted.lab_sheet).spectra.meta
    valued = meta[meta["Fat"] != ""]
    assert {(row.capture, int(row.object)): float(row.Fat) for row in valued.itertuples()} == clicked
