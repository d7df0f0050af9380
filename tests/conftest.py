import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import bandwise  # noqa: F401 - turns ONNX Runtime's telemetry off before any test imports it

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("BANDWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; set BANDWISE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def make_table():
    """Simulated spectra as a DataFrame: `label`, `sample`, then bands. Each class has its own peak."""

    def make(classes=("a", "b", "c"), samples=10, scans=1, bands=40, contrast=0.05, seed=0):
        rng = np.random.default_rng(seed)
        place = np.linspace(0, 1, bands)

        def peaks(centres):
            return np.exp(-(((place - np.asarray(centres)[:, None]) / 0.06) ** 2))

        label = np.repeat(np.arange(len(classes)), samples)
        values = 0.4 + 0.2 * place + 0.2 * peaks([0.5]) + contrast * peaks((label + 0.5) / len(classes))
        values += 0.006 * rng.normal(size=(len(label), 12)) @ peaks(np.linspace(0, 1, 12))
        values = np.repeat(values, scans, axis=0)
        values = values * rng.normal(1, 0.03, (len(values), 1)) + rng.normal(0, 5e-4, values.shape)
        meta = {
            "label": np.repeat(np.array(classes)[label], scans),
            "sample": np.repeat([f"s{index}" for index in range(len(label))], scans),
        }
        spectra = pd.DataFrame(values, columns=[f"{1000 + 5 * band}nm" for band in range(bands)])
        return pd.concat([pd.DataFrame(meta), spectra], axis=1)

    return make


@pytest.fixture(scope="session")
def run_graph():
    """Run an estimator's own graph nodes on X in ONNX Runtime."""
    import onnxruntime

    from bandwise.runtime.graph import Graph

    def run(estimator, X):
        graph = Graph()
        x = graph.input("spectra", ["n", X.shape[1]])
        for _, step in getattr(estimator, "steps", [("", estimator)]):
            x = step.add_to_graph(graph, x)
        graph.output("probabilities", x)
        session = onnxruntime.InferenceSession(graph.build().SerializeToString())
        return session.run(["probabilities"], {"spectra": np.asarray(X, dtype=np.float32)})[0]

    return run


@pytest.fixture
def fits(monkeypatch):
    """The spec, training rows and test rows of every fit that is tested, in order."""
    from bandwise.training import fit as fitting

    made, hold_out = [], fitting.hold_out

    def recording(learn, train, test, *more):
        fold = hold_out(learn, train, test, *more)
        if len(test):
            made.append((fold.fit.spec, train, test))
        return fold

    monkeypatch.setattr(fitting, "hold_out", recording)
    monkeypatch.setattr(fitting, "SIDE_BY_SIDE_VALUES", 0)
    return made
