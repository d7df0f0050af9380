from functools import cache

import numpy as np
import onnx
import pytest

import bandwise
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.simulate import nir_axis, spectra_table, write_captures

BANDS = 12


@pytest.fixture(scope="session")
def table_model():
    """A model of simulated spectra on 12 bands; further arguments replace fields of its description."""

    @cache
    def trained(recipe, name, classes, wavelengths):
        table = spectra_table(40 * classes, BANDS, classes, noise=0.01)
        options = {"preprocess": recipe, "model": name, "wavelengths": wavelengths}
        return bandwise.train(table, label="label", group="sample", folds=0, **options).model

    def make(recipe="snv", name="lda", classes=3, wavelengths=None, **fields):
        model = trained(recipe, name, classes, wavelengths)
        return Model(seal(onnx.load_from_string(model.content), model.info.model_copy(update=fields)))

    return make


@pytest.fixture(scope="session")
def pixel_model(tmp_path_factory):
    """Trained on simulated trays with masks, so it knows `decayed`, and records the belt's level."""
    captures = write_captures(tmp_path_factory.mktemp("trays"), 4, 96, 128, BANDS, mixed=True, decayed=0.4)
    return bandwise.train(captures.sheet, model="lda", preprocess="snv", folds=0, background=0.15).model


@pytest.fixture(scope="session")
def drawn(table_model):
    """A sorter, and raw frames in which the true pixels of a picture are objects."""

    def make(picture, **options):
        picture = np.asarray(picture, bool)
        spectrum = spectra_table(1, BANDS, 3, noise=0).values[0]
        frames = np.where(picture[:, :, None], 1000 * spectrum, 20).astype(np.uint16)
        white = np.full((picture.shape[1], BANDS), 1000.0)
        options = {"min_area": 1, "background": 0.15, "wavelengths": nir_axis(BANDS), **options}
        return bandwise.Sorter(table_model(), white, **options), frames

    return make


@pytest.fixture(scope="session")
def sort_in_chunks():
    def run(sorter, frames, chunk):
        found = [one for at in range(0, len(frames), chunk) for one in sorter.push(frames[at : at + chunk])]
        return [{**one, "timestamp": None} for one in found + sorter.flush()]

    return run
