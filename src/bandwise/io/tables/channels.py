"""One scan's dark, reference, sample and result columns, which must not pass for several samples."""

import re
from itertools import permutations
from typing import NamedTuple

import numpy as np

from bandwise.data import Floats, Signal, note, option
from bandwise.io.tables.evidence import MANY_BANDS
from bandwise.io.tables.titles import signal_of

MOST_CHANNELS = 6
_WORDS = {
    "dark": r"dark|dunkel",
    "result": r"processed|result|t(?:ar)?ge?t\.? ?/ ?ref",
    "reference": r"ref(?:erence|erenz)?|white|blank|background",
    "sample": r"target|tgt|sample|scope|signal|raw|counts?|intensity|(?:ir)?rad(?:iance)?",
    "other": r"error|std ?(?:dev)?|sigma|pixel|chan",
}
_FILLER = r"(?:norm|spectrum|data|dn|adc|unitless|a\.?u|[\W_])"
_RAW = re.compile(
    r"(?i)(?<![a-z])(?:dn|adc|counts?|signal|raw|scope|intensity|(?:ir)?rad(?:iance)?)(?![a-z])"
)
ONE_SCAN = (
    "Columns are titled like one scan's channels, so only its {} is read. If they are samples, rename them."
)
_LETTERS = {"D": "dark", "R": "reference", "S": "sample", "P": "result"}  # Ocean's Jaz


class Chosen(NamedTuple):
    rows: list[int]  # of the values that were given
    title: str = ""  # what names their signal, if anything does
    computed: Floats | None = None  # in place of the one row


def channel_of(title: str) -> str | None:
    """The part that a column or block of this title plays in a scan. 'Sample 2' and 'Dark roast' play none."""
    text = re.sub(r"\[.*\]|\((?![^)]*(?:ref|target|tgt)).*\)", "", title.casefold())  # less any unit
    if not re.fullmatch(rf"(?:{'|'.join(_WORDS.values())}|{_FILLER})+", text[:60]):
        return None
    return next((part for part, words in _WORDS.items() if re.search(rf"(?<![a-z])(?:{words})", text)), None)


def choose_channels(values: Floats, titles: list[str], wanted: Signal | None, where: str) -> Chosen:
    """Which of the (columns, bands) `values` are spectra: all of them, unless they are one scan's channels."""
    every = list(range(len(titles)))
    if len(every) > MOST_CHANNELS and not all(signal_of(t) or channel_of(t) or t in _LETTERS for t in titles):
        return Chosen(every)
    signals = [signal_of(title) for title in titles]
    parts = [channel_of(title) for title in titles]
    if {"D", "S", "P"} <= set(titles) <= set(_LETTERS):
        parts = [_LETTERS[title] for title in titles]
    if len(every) == 1:
        return Chosen(every, titles[0])
    results = [signal for signal in signals if signal and signal != "counts"]
    all_named = all(signal or part for signal, part in zip(signals, parts, strict=True))
    if all_named and wanted == "counts" and parts.count("sample") == 1:
        return Chosen([parts.index("sample")], "counts")
    if all_named and results:
        chosen = wanted if wanted in results else results[0]
        return Chosen([row for row in every if signals[row] == chosen], titles[signals.index(chosen)])
    if all_named and "result" in parts:
        note(ONE_SCAN.format("result"))
        return Chosen([row for row in every if parts[row] == "result"])
    if computed := _computed_from_others(values):
        note(
            f"{where}: one column is computed from the others, as from a sample and its reference. It alone is read."
        )
        return Chosen([computed[0]], titles[computed[0]] if signals[computed[0]] else computed[1])
    raw = "dark" in parts or any(map(_RAW.search, titles)) or np.mean(values > 200) > 0.5
    if all_named and raw and parts.count("sample") == 1 and {"reference", "dark"} & set(parts):
        return _from_counts(values, parts, wanted)
    if all_named and "counts" in signals:
        return Chosen([row for row in every if signals[row] == "counts"], "counts")
    return Chosen(every)


def _from_counts(values: Floats, parts: list[str | None], wanted: Signal | None) -> Chosen:
    row = parts.index("sample")
    if "reference" not in parts:
        note(ONE_SCAN.format("sample"))
        return Chosen([row], "counts")
    dark = values[parts.index("dark")] if "dark" in parts else 0
    span = values[parts.index("reference")] - dark
    ratio = (values[row] - dark) / np.where(span == 0, np.nan, span)
    if wanted is None:
        note(
            "Files that hold only a sample's and a reference's counts are read as their ratio, a reflectance. "
            f"For another signal, give {option('signal')}."
        )
    return Chosen([row], wanted or "reflectance", -np.log10(ratio) if wanted == "absorbance" else ratio)


def _computed_from_others(values: Floats) -> tuple[int, str] | None:
    """The row that is (sample - dark) / (reference - dark) of the others, or its percentage or absorbance."""
    if not 3 <= len(values) <= MOST_CHANNELS or values.shape[1] < MANY_BANDS:
        return None
    probe = values[:, :: max(1, values.shape[1] // 32)]
    darks = [*probe, np.zeros(probe.shape[1])]
    for sample, reference, dark in permutations(range(len(darks)), 3):
        if len(probe) in (sample, reference):
            continue
        ratio = (probe[sample] - darks[dark]) / (probe[reference] - darks[dark])
        for form, title in ((-np.log10(ratio), "absorbance"), (100 * ratio, ""), (ratio, "")):
            fits = np.mean(np.abs(probe - form) < 2e-3 * np.abs(form), axis=1) > 0.7
            fits[[row for row in (sample, reference, dark) if row < len(probe)]] = False
            # Counts over counts are far smaller than either. So a ratio cannot be mistaken for the sample.
            if fits.any() and np.nanmedian(np.abs(probe[reference])) > 3:
                return int(fits.argmax()), title
    return None
