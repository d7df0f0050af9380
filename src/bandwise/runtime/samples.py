"""One verdict for each sample, from the verdicts on its scans."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.heads import Head
from bandwise.runtime.verdicts import Verdicts


def number_samples(groups: Indices, answers: Array) -> Indices:
    """Rows of one group are one sample only where they share their answers, as a tray's nuts do not."""
    columns = pd.DataFrame(answers.reshape(len(groups), -1)).assign(group=groups)
    return columns.groupby(list(columns), sort=False, dropna=False).ngroup().to_numpy()


def first_scans(samples: Indices) -> Indices:
    return np.unique(samples, return_index=True)[1]


def pool_scans(outputs: Floats, novelty: Floats, samples: Indices) -> tuple[Floats, Indices]:
    """Each sample's mean outputs, and its scan of median novelty, which speaks for it.

    So a sample is unknown unless most of its scans are accepted, and only those then count in its mean.
    """
    counts = np.bincount(samples)
    median = np.lexsort((novelty, samples))[counts.cumsum() - counts + counts // 2]
    counted = (novelty <= 1) | ~(novelty[median] <= 1)[samples]
    means = pd.DataFrame(np.where(counted[:, None], outputs, np.nan)).groupby(samples).mean()
    return means.to_numpy(np.float32), median


def sample_verdicts(head: Head, scans: Verdicts, samples: Indices) -> Verdicts:
    """Of verdicts from `Model.judge`."""
    assert scans.novelty is not None and scans.reasons is not None
    outputs, median = pool_scans(scans.scores, scans.novelty, samples)
    pooled = head.verdicts(outputs, scans.novelty[median])
    scan_reasons = pd.Series(scans.reasons).mask(scans.reasons == "").groupby(samples).first().fillna("")
    reasons = np.where(pooled.unknown, scan_reasons.to_numpy(), "")
    return replace(pooled, novelty=scans.novelty[median], reasons=reasons, shifted=scans.shifted)
