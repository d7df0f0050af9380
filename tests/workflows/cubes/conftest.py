import pytest

import bandwise
from bandwise.simulate import write_captures


@pytest.fixture(scope="session")
def trays(tmp_path_factory):
    """Nine simulated trays of one class each."""
    return write_captures(tmp_path_factory.mktemp("trays"), 9, 64, 128, 32, glare=0.3, contrast=3)


@pytest.fixture(scope="session")
def mixed_trays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return write_captures(folder, 4, 96, 128, 32, mixed=True, glare=0.3, contrast=3, seed=7)


@pytest.fixture(scope="session")
def object_model(trays):
    table = bandwise.extract(trays.captures, labels=trays.labels).spectra
    return bandwise.train(table, label="label", model="lda", preprocess="snv,d1", folds=0).model


@pytest.fixture(scope="session")
def pixel_model(trays):
    return bandwise.train(trays.sheet, model="lda", preprocess="snv,d1", folds=0).model
