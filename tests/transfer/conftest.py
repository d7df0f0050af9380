import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import bandwise


def bands_of(table):
    return [title for title in table.columns if title.endswith("nm")]


def on_second_instrument(table, seed=0, noise=2e-4):
    """A simulated instrument with another gain, offset, band position and resolution, and its own noise."""
    bands, rng = bands_of(table), np.random.default_rng(seed)
    place = np.arange(len(bands))
    values = gaussian_filter1d(table[bands].to_numpy(), 0.8, axis=1, mode="nearest")
    values = np.array([np.interp(place + 0.6, place, row) for row in values])
    values = values * (1.1 + 0.05 * np.sin(place / 9)) + 0.08 * np.cos(place / 5)
    return table.assign(**dict(zip(bands, (values + rng.normal(0, noise, values.shape)).T, strict=True)))


class Lab:
    """Training data, standards and test samples of one product, with a model and a second instrument."""

    def __init__(self, table, **options):
        self.training, self.old, self.test_old = table[0::3], table[1::3][::2], table[2::3]
        self.new, self.test = on_second_instrument(self.old), on_second_instrument(self.test_old, 1)
        self.model = bandwise.train(self.training, folds=0, **options).model

    def transfer(self, **changes):
        return bandwise.transfer(self.model, **{"old": self.old, "new": self.new} | changes)


@pytest.fixture(scope="session")
def second_instrument():
    return on_second_instrument


@pytest.fixture(scope="session")
def make_lab():
    return Lab


@pytest.fixture(scope="session")
def class_table(make_table):
    return make_table(samples=36, contrast=0.04)


@pytest.fixture(scope="session")
def value_table(make_table):
    """`fat` is the height of one peak, as a laboratory measures it."""
    table, rng = (
        make_table(classes=("a",), samples=108, contrast=0).drop(columns="label"),
        np.random.default_rng(1),
    )
    bands, fat = bands_of(table), rng.uniform(5, 25, len(table))
    table[bands] += 0.006 * fat[:, None] * np.exp(-(((np.arange(len(bands)) - 11) / 2) ** 2))
    table.insert(0, "fat", (fat + rng.normal(0, 0.2, len(fat))).round(2))
    return table


@pytest.fixture(scope="session")
def fat(value_table):
    return Lab(value_table, value="fat", model="svr", preprocess="snv")


@pytest.fixture(scope="session")
def kinds(class_table):
    return Lab(class_table, label="label", model="svm", preprocess="snv")


@pytest.fixture(scope="session")
def linear_kinds(class_table):
    return Lab(class_table, label="label", model="lda", preprocess="snv")


@pytest.fixture(scope="session")
def genuine(make_table):
    return Lab(make_table(classes=("a",), samples=150), genuine="a")
