import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_mixtures():
    """Simulated absorbance: `sample`, `protein` and `fat` as a lab measures them (±0.2 and ±0.1), then bands."""

    def make(samples=60, scans=1, protein=(8, 16), seed=0):
        rng, place = np.random.default_rng(seed), np.linspace(0, 1, 30)
        peaks = np.exp(-(((place - np.array([[0.2], [0.7], [0.3], [0.5], [0.9]])) / 0.08) ** 2))
        amounts = rng.uniform([protein[0], 2, 0, 0, 0], [protein[1], 6, 8, 8, 8], (samples, 5))
        values = np.repeat(0.3 + 0.01 * amounts @ peaks, scans, axis=0)
        lab = np.repeat(amounts[:, :2] + rng.normal(0, [0.2, 0.1], (samples, 2)), scans, axis=0).round(2)
        meta = {
            "sample": np.repeat([f"s{n}" for n in range(samples)], scans),
            "protein": lab[:, 0],
            "fat": lab[:, 1],
        }
        bands = [f"{1000 + 10 * band}nm" for band in range(30)]
        return pd.DataFrame(meta).join(
            pd.DataFrame(values + rng.normal(0, 2e-4, values.shape), columns=bands)
        )

    return make
