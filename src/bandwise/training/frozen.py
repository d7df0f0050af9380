"""Data as a saved network sees it, with the features on which a new last layer is fitted."""

from dataclasses import replace

import numpy as np

from bandwise.data import Floats, InputError, note
from bandwise.datasets.dataset import Dataset, has_seen
from bandwise.datasets.inputs import Input
from bandwise.datasets.loading import load_dataset
from bandwise.runtime.model import BATCH_ROWS, Model
from bandwise.tasks.base import Task
from bandwise.training.export import FEATURES


def frozen_dataset(base: Model, given: Input, task: Task, seed: int) -> Dataset:
    outputs = {output.name: output for output in base.session.get_outputs()}
    if FEATURES not in outputs:
        raise InputError(
            f"{base.name} ({base.info.model}) is not a network, so it has no features to keep. "
            "Use `train` on the new data."
        )

    def narrow(whole: Dataset) -> Dataset:
        dataset = on_bands(whole, base)
        if has_seen(base, whole.values, dataset.values) or set(whole.captures) & set(
            base.info.training_sketch
        ):
            note(
                f"{base.name} was trained on some or all of these spectra, so the scores may flatter. "
                "Check them with `evaluate` on new samples."
            )
        return dataset

    window, width = base.info.window, outputs[FEATURES].shape[-1]
    return with_features(load_dataset(given, task, seed, narrow, window, base.info.band_width, width), base)


def on_bands(dataset: Dataset, base: Model) -> Dataset:
    bands = base.band_map(dataset.axis, dataset.signal, dataset.name)

    def mapped(spectra: Floats) -> Floats:
        return np.ascontiguousarray(bands.apply(spectra), np.float32)

    windows = dataset.windows
    return replace(
        dataset,
        values=mapped(dataset.values),
        axis=base.axis,
        steps=np.array(base.info.band_steps),
        signal=dataset.signal or base.info.signal,
        filter_span=base.info.filter_span,
        windows=windows and replace(windows, side=base.info.window, spectra=mapped(windows.spectra)),
    )


def with_features(dataset: Dataset, base: Model) -> Dataset:
    """Of a dataset on the network's own bands. They are computed once, for all folds."""
    if base.info.window > 1:
        windows = dataset.windows
        assert windows is not None
        features = windows.results(
            lambda rows: base.session.run([FEATURES], {"tile": windows.spectra[rows]})[0]
        )
    else:
        batches = np.split(dataset.values, range(BATCH_ROWS, len(dataset), BATCH_ROWS))
        features = np.concatenate([base.session.run([FEATURES], {"spectra": batch})[0] for batch in batches])
    if not np.isfinite(features).all():
        raise InputError(
            f"{dataset.name} has values far outside what {base.name} was trained on. Check their unit and scale."
        )
    return replace(dataset, features=features)
