"""The spectra of captures' objects, and many captures' spectra on one axis."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bandwise.data import (
    Array,
    Axis,
    Floats,
    InputError,
    Signal,
    Spectra,
    listing,
    match_axis,
    note,
    option,
)
from bandwise.datasets.captures import Source, note_faults, with_sheet_columns
from bandwise.datasets.inputs import Input
from bandwise.imaging.objects import Objects, find_objects
from bandwise.imaging.sampling import circle, cleaned_means, draw_groups, places_by_region, rectangle
from bandwise.imaging.scene import Faults, Scene, Survey, survey_in_colour
from bandwise.io.cubes import Mask, read_mask


@dataclass(frozen=True, eq=False)
class Locator:
    """Finds a capture's objects: under a mask, or wherever they stand out from the belt."""

    level: float | None = None  # of the belt, where it is known
    bright: bool | None = None
    min_area: int | None = None
    drawn: Array | None = None  # 0 outside the regions that the user gave

    @classmethod
    def of(cls, given: Input, drawn: Array | None = None) -> Locator:
        return cls(given.background, given.belt == "bright" if given.belt else None, given.min_area, drawn)

    def __call__(self, survey: Survey) -> Objects:
        if self.drawn is not None:
            return Objects.drawn(self.drawn, survey.good)
        return find_objects(survey, self.level, self.bright, self.min_area)

    def coverage(self, objects: Objects) -> float | None:
        """The objects' share of the image, where they were found unaided."""
        return float((objects.regions > 0).mean()) if self.drawn is None and self.level is None else None


def object_table(source: Source, objects: Objects, mask: Mask | None) -> pd.DataFrame:
    """Each object's capture, number, position and area, and its class in the mask."""
    table = objects.table()
    table.insert(0, "capture", source.name)
    if mask is not None:
        table["mask_class"] = [mask.names[value] for value in objects.values_in(mask.labels)]
    return table


# Shares of an image. Among sparse captures, a filled one is an empty coloured tray.
SPARSE, FILLED = 0.4, 0.99


@dataclass(frozen=True, eq=False)
class CaptureSpectra:
    """Spectra from one capture, on the `kept` bands of its own axis."""

    name: str
    values: Floats
    rows: pd.DataFrame
    axis: Axis
    kept: Array
    signal: Signal | None
    faults: Faults
    coverage: float | None  # see `Locator.coverage`

    @classmethod
    def of(
        cls, scene: Scene, values: Floats, rows: pd.DataFrame, saturated: int, coverage: float | None = None
    ) -> CaptureSpectra:
        cube, signal = scene.cube, scene.calibration.signal
        return cls(
            cube.name, values, rows, cube.axis, scene.needed, signal, scene.faults(saturated), coverage
        )


def gather(parts: list[CaptureSpectra]) -> tuple[Spectra, list[str]]:
    """One table on the bands that every capture can give, and a message for each that does not fit in."""
    axis, signal = Counter((part.axis, part.signal) for part in parts).most_common(1)[0][0]
    usual = np.mean([part.kept for part in parts if part.axis == axis], axis=0) >= 0.5
    fitting, values, kept, failures = [], [], np.ones(len(axis), bool), []
    covered = [part.coverage for part in parts if part.coverage]
    on_a_belt = bool(covered) and np.quantile(covered, 0.5, method="lower") < SPARSE
    for part in parts:
        try:
            if on_a_belt and (part.coverage or 0) > FILLED:
                raise InputError(
                    f"{part.name}: no object stands out, as they do in the other captures. If a sample fills "
                    "this image, give its region as a mask in a capture sheet."
                )
            spectra, has = _on_axis(part, axis, signal, usual)
        except InputError as error:
            failures.append(str(error))
            continue
        fitting.append(part)
        values.append(spectra)
        kept &= has
    if not kept.any() or not fitting:
        raise InputError(
            f"No band is usable in all of {listing(part.name for part in parts)}. Check the references."
        )
    if not kept.all():
        note(
            f"Left out {(~kept).sum():,} of {len(axis):,} bands ({_spans(axis, ~kept)}), where white is barely "
            "above dark or saturated, or which a file marks bad or empty."
        )
    note_faults([part.faults for part in fitting])
    rows = pd.concat([part.rows for part in fitting], ignore_index=True)
    return Spectra(
        np.concatenate([spectra[:, kept] for spectra in values]), axis[kept], rows, signal
    ), failures


def _on_axis(part: CaptureSpectra, axis: Axis, signal: Signal | None, usual: Array) -> tuple[Floats, Array]:
    if part.signal != signal:
        raise InputError(
            f"{part.name} holds {part.signal or 'unnamed values'}, but other captures hold "
            f"{signal or 'unnamed values'}. Give references for every capture, or for none."
        )
    mismatch = f"{part.name} has {part.axis}, but other captures have {axis}. Use captures from one camera."
    if part.axis != axis and part.axis.is_numbered:
        raise InputError(mismatch)
    try:
        bands = match_axis(part.axis, axis)
    except InputError:
        raise InputError(mismatch) from None
    if bands.interpolated:
        note(f"Captures with {part.axis} were interpolated to the others' {axis}.")
    has = np.asarray(part.kept[bands.columns].all(axis=1))
    if 2 * (has & usual).sum() < usual.sum():
        raise InputError(
            f"{part.name} lacks most of the bands that other captures have. Check its references."
        )
    whole = np.zeros((len(part.values), len(part.axis)), np.float32)
    whole[:, part.kept] = part.values
    return bands.apply(whole), has


def _spans(axis: Axis, chosen: Array) -> str:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    ends = ((axis.values[start], axis.values[stop - 1]) for start, stop in edges)
    spans = (f"{first:g}" if first == last else f"{first:g} to {last:g}" for first, last in ends)
    return axis.with_unit(listing(spans, 6))


SAMPLED_AT_ONCE = 2**16  # pixels


@dataclass(frozen=True)
class Regions:
    """What to take from each capture, in place of the mean of every object that is found or masked."""

    rectangle: Sequence[float] = ()  # left, top, width, height
    circle: Sequence[float] = ()  # x, y, radius
    groups: int = 0  # of pixels, drawn from each object
    group_size: int = 0
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Extracted:
    spectra: CaptureSpectra
    colour: Array  # a picture of the capture
    objects: Objects
    table: pd.DataFrame  # of every object, even one that gave no spectrum


def extract_capture(source: Source, scene: Scene, locate: Locator, regions: Regions) -> Extracted:
    """A mean for each of the capture's objects, or cleaned means of sampled groups."""
    has_shape = regions.rectangle or regions.circle
    mask = read_mask(source.mask, scene.shape) if source.mask and not has_shape else None
    locate = replace(locate, drawn=_drawn(scene, mask, regions))
    survey, colour = survey_in_colour(scene)
    objects = locate(survey)
    rows = table = object_table(source, objects, mask)
    if regions.groups:
        # Seeded by name, so that a capture's rows do not depend on which others are in the job.
        rng = np.random.default_rng([regions.seed, zlib.crc32(source.name.encode(errors="replace"))])
        values, rows = _sampled(scene, objects, rows, regions.groups, regions.group_size, rng, source.name)
    else:
        values = scene.means(objects.cores(), objects.count)
        whole = np.asarray(np.isfinite(values).all(axis=1))
        if not whole.all():
            note(
                f"{source.name}: left out objects without a usable pixel: {listing(rows['object'][~whole])}."
            )
        values, rows = values[whole], rows[whole]
    if rows.empty:
        raise _nothing_found(scene, objects, locate, regions)
    rows = with_sheet_columns(rows.assign(signal=scene.calibration.signal or ""), source)
    spectra = CaptureSpectra.of(scene, values, rows, survey.saturated, locate.coverage(objects))
    return Extracted(spectra, colour, objects, table)


def _drawn(scene: Scene, mask: Mask | None, regions: Regions) -> Array | None:
    if regions.rectangle:
        drawn = rectangle(scene.shape, *regions.rectangle)
    elif regions.circle:
        drawn = circle(scene.shape, *regions.circle)
    elif mask:
        drawn = mask.labels
    else:
        return None
    if not drawn.any():
        raise InputError(
            f"{scene.cube.name}: the {'mask' if mask else 'region'} holds no pixel of the image, which is "
            f"{scene.shape[1]:,} wide and {scene.shape[0]:,} high. Check it against the preview from `info`."
        )
    return drawn


def _sampled(
    scene: Scene,
    objects: Objects,
    table: pd.DataFrame,
    groups: int,
    size: int,
    rng: np.random.Generator,
    name: str,
) -> tuple[Floats, pd.DataFrame]:
    offered = places_by_region(objects.cores(), objects.count)
    large = np.array([len(places) >= size for places in offered], bool)
    if not large.any():
        return np.empty((0, len(scene.axis))), table[large]
    if not large.all():
        note(f"{name}: left out objects with under {size} usable pixels: {listing(table['object'][~large])}.")
    places = np.concatenate(
        [draw_groups(places, groups, size, rng) for places in offered if len(places) >= size]
    )
    batches = np.array_split(places, -(-places.size // SAMPLED_AT_ONCE))
    cleaned = [cleaned_means(scene.pixels(batch.ravel()).reshape(*batch.shape, -1)) for batch in batches]
    means, kept = map(np.concatenate, zip(*cleaned, strict=True))
    rows = table.loc[table.index[large].repeat(groups)].reset_index(drop=True)
    return means, rows.assign(draw=np.arange(len(rows)) % groups + 1, pixels=kept)


def _nothing_found(scene: Scene, objects: Objects, locate: Locator, regions: Regions) -> InputError:
    if objects.count:
        smaller = f", or draw smaller groups with {option('sample')}" if regions.groups else ""
        return InputError(
            f"{scene.cube.name}: no object has enough pixels that are neither saturated nor empty. "
            f"Check the exposure{smaller}."
        )
    cause = "stands out from the background" if locate.level is None else f"is left by {option('background')}"
    return InputError(
        f"{scene.cube.name}: no object {cause}. Set the level with {option('background')} (0 takes the whole image), "
        f"or give the region with {option('mask')}, {option('rectangle')} or {option('circle')}."
    )
