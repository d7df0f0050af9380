"""Totals and means that people add after their spectra."""

import re
from dataclasses import replace

import numpy as np

from bandwise.data import listing, note
from bandwise.io.stored import Stored

_SUMMARY = re.compile(
    r"(?i)(?:grand )?(?:totals?|sum|summe|mean|average|mittelwert|moyenne|st\.? ?dev|std|sd|min|max|median):?"
)


def without_summaries(stored: Stored, where: str) -> Stored:
    """Less the last spectra, where they are named as a total, mean, extreme or deviation of the rest, and are that."""
    kept = total = len(stored.values)
    while kept > max(2, total - 6) and any(
        _SUMMARY.fullmatch(cells[kept - 1]) for cells in stored.meta.values()
    ):
        kept -= 1
    if kept == total or stored.places is None:
        return stored
    body = stored.values[:kept]
    summaries = [body.sum(axis=0), body.mean(axis=0), body.std(axis=0), body.std(axis=0, ddof=1)]
    summaries += list(np.quantile(body, [0, 0.5, 1], axis=0))
    for row in stored.values[kept:]:
        known = np.isfinite(row + summaries[0])
        if not any(np.allclose(row[known], summary[known], rtol=0.02, atol=0.005) for summary in summaries):
            note(
                f"{where}: {listing(stored.places[kept:])} does not sum up the others, and is read as a spectrum."
            )
            return stored
    note(f"{where}: {listing(stored.places[kept:])} sums up the other spectra, and is left out.")
    meta = {name: cells[:kept] for name, cells in stored.meta.items()}
    return replace(stored, values=body, meta=meta, places=stored.places[:kept])
