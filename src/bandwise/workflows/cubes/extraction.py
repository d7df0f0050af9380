"""The spectra of one capture's objects: a mean for each, or cleaned means of sampled groups."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, InputError, listing, note
from bandwise.imaging.objects import Objects
from bandwise.imaging.sampling import circle, cleaned_means, draw_groups, places_by_region, rectangle
from bandwise.imaging.scene import Scene, survey_in_colour
from bandwise.io.cubes import Mask, read_mask
from bandwise.io.writing import check_outputs, write_bytes
from bandwise.report.maps import overlay_picture, png
from bandwise.workflows.cubes.extract_options import ExtractOptions, numbers
from bandwise.workflows.cubes.gathering import CaptureSpectra
from bandwise.workflows.cubes.locating import Locator, object_table, with_sheet_columns
from bandwise.workflows.cubes.sources import Source

SAMPLED_AT_ONCE = 2**16  # pixels


def extract_capture(
    options: ExtractOptions, output: Path | None, several: bool, source: Source
) -> CaptureSpectra:
    """The whole task for one capture. It writes its own overlay picture."""
    opened = source.open()
    if output:
        check_outputs([output, overlay_path(output, source, several)], source.files(*opened))
    scene = Scene.of(*opened)
    mask = read_mask(source.mask, scene.shape) if source.mask and not options.has_shape else None
    locate = Locator(options, _drawn(scene, mask, options))
    survey, colour = survey_in_colour(scene)
    objects = locate(survey)
    rows = placed = object_table(source, objects, mask)
    if options.sample:
        values, rows = _sampled(scene, objects, rows, options, source.name)
    else:
        values = scene.means(objects.cores(), objects.count)
        whole = np.asarray(np.isfinite(values).all(axis=1))
        if not whole.all():
            note(
                f"{source.name}: left out objects without a usable pixel: {listing(rows['object'][~whole])}."
            )
        values, rows = values[whole], rows[whole]
    if rows.empty:
        raise _nothing_found(scene, objects, options)
    if output:
        write_bytes(overlay_path(output, source, several), png(overlay_picture(colour, objects, placed)))
    rows = with_sheet_columns(rows.assign(signal=scene.calibration.signal or ""), source)
    return CaptureSpectra.of(scene, values, rows, survey.saturated, locate.coverage(objects))


def overlay_path(output: Path, source: Source, several: bool) -> Path:
    stem = f"{output.stem}-objects"
    return output.with_name(stem) / f"{source.file_name}.png" if several else output.with_name(f"{stem}.png")


def _drawn(scene: Scene, mask: Mask | None, options: ExtractOptions) -> Array | None:
    if options.rectangle:
        drawn = rectangle(scene.shape, *numbers(options.rectangle))
    elif options.circle:
        drawn = circle(scene.shape, *numbers(options.circle))
    elif mask:
        drawn = mask.labels
    else:
        return None
    if not drawn.any():
        raise InputError(
            f"{scene.cube.name}: the {'mask' if mask else 'region'} holds no pixel of the image, which is "
            f"{scene.shape[1]:,} wide and {scene.shape[0]:,} high. Check it against `bandwise info --preview`."
        )
    return drawn


def _sampled(
    scene: Scene, objects: Objects, table: pd.DataFrame, options: ExtractOptions, name: str
) -> tuple[Floats, pd.DataFrame]:
    groups, size = map(int, numbers(options.sample or ""))
    # Seeded by name, so that a capture's rows do not depend on which others are in the job.
    rng = np.random.default_rng([options.seed, zlib.crc32(name.encode(errors="replace"))])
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


def _nothing_found(scene: Scene, objects: Objects, options: ExtractOptions) -> InputError:
    if objects.count:
        return InputError(
            f"{scene.cube.name}: no object has enough pixels that are neither saturated nor empty. "
            f"Check the exposure{', or draw smaller groups with --sample' if options.sample else ''}."
        )
    cause = "stands out from the background" if options.background is None else "is left by --background"
    return InputError(
        f"{scene.cube.name}: no object {cause}. Set the level with --background (0 takes the whole image), "
        "or give the region with --mask, --rectangle or --circle."
    )
