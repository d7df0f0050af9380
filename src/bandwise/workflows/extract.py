"""From captures to a table of spectra."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from PIL.Image import Image
from pydantic import AfterValidator

from bandwise import io
from bandwise.data import InputError, Spectra, collect_notes, counted, option
from bandwise.datasets.captures import Source, find_sources, for_each_capture, job_files
from bandwise.datasets.extraction import CaptureSpectra, Locator, Regions, extract_capture, gather
from bandwise.datasets.inputs import Data
from bandwise.datasets.object_sheets import with_labels
from bandwise.imaging.scene import Scene
from bandwise.io.writing import check_ending, check_not_inputs, check_outputs, write_bytes, write_csv
from bandwise.report.maps import contact_sheet, overlay_picture, png, thumbnail
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.options import Commas, CubeOptions, NamingOptions, Output, SeedOptions, WorkerOptions

MOST_GROUPS, LARGEST_GROUP = 10_000, 300


def _numbers(text: str | None) -> list[float]:
    """The numbers in '10,20,5' or '25x30'; none where a part is not a number."""
    try:
        found = [float(part) for part in re.split("[,xX×]", text or "")]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def _shape(form: str) -> AfterValidator:
    def check(text: str | None) -> str | None:
        found = _numbers(text)
        if text is not None and (len(found) != form.count(",") + 1 or min(found[2:]) <= 0):
            raise ValueError(f"write it as {form} in pixels, with a size above 0")
        return text

    return AfterValidator(check)


def _check_sample(text: str | None) -> str | None:
    found = _numbers(text)
    whole = len(found) == 2 and all(number >= 1 and number % 1 == 0 for number in found)
    if text is not None and not (whole and found[0] <= MOST_GROUPS and found[1] <= LARGEST_GROUP):
        raise ValueError(
            f"write it as GROUPSxPIXELS, such as 25x30 and at most {MOST_GROUPS}x{LARGEST_GROUP}"
        )
    return text


Numbers = str | Sequence[float] | None


class ExtractOptions(CubeOptions, SeedOptions, WorkerOptions, NamingOptions, total=False):
    rectangle: Annotated[
        Numbers, Commas, _shape("LEFT,TOP,WIDTH,HEIGHT"), "The region, as LEFT,TOP,WIDTH,HEIGHT in pixels."
    ]
    circle: Annotated[Numbers, Commas, _shape("X,Y,RADIUS"), "The region, as X,Y,RADIUS in pixels."]
    sample: Annotated[
        Numbers,
        Commas,
        AfterValidator(_check_sample),
        "From each object, draw groups of pixels and give each group's cleaned mean, as in 25x30.",
    ]


@dataclass(frozen=True, eq=False)
class Extraction:
    spectra: Spectra  # ready for `train`
    written: list[Path]  # the table, the overlay pictures, and their contact sheet
    failures: list[str]  # one message per capture that could not be done
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        meta = self.spectra.meta
        return {
            "captures": meta["capture"].nunique(),
            "objects": len(meta[["capture", "object"]].drop_duplicates()),
            "rows": len(meta),
            "bands": len(self.spectra.axis),
            "signal": self.spectra.signal,
            "written": [str(path) for path in self.written],
            "failures": self.failures,
            "notes": self.notes,
        }


@spelled_out
def extract(data: Data, output: Output = None, **options: Unpack[ExtractOptions]) -> Extraction:
    """One calibrated mean spectrum for each object.

    Example:
        >>> spectra = bandwise.extract("trays", labels="lab.csv").spectra

    Args:
        data: A cube, a folder of cubes or a capture sheet.
        output: Where to write the table (.csv). A numbered picture of each capture goes beside it, and for
            several captures one contact sheet of them all.
    """
    chosen, path = Chosen(ExtractOptions, options), Path(output) if output else None
    given, sheet = chosen.input(data), chosen["labels"]
    ways = [option(name) for name in ("mask", "rectangle", "circle", "background") if name in chosen.changed]
    if len(ways) > 1:
        raise InputError(f"{' and '.join(ways)} each say where the objects are. Give one of them.")
    if path:
        check_ending(path, ".csv", "the table")
    groups, size = map(int, _numbers(chosen["sample"]) or (0, 0))
    regions = Regions(_numbers(chosen["rectangle"]), _numbers(chosen["circle"]), groups, size, chosen["seed"])
    with collect_notes() as notes:
        sources = find_sources(given)
        overlays = (
            {source.name: _overlay_path(path, source, len(sources) > 1) for source in sources} if path else {}
        )
        contact = path.with_name(f"{path.stem}-objects.png") if path and len(sources) > 1 else None
        if path:
            check_outputs([path, *overlays.values(), *filter(None, [contact])], job_files(given, sources))
        if sheet:
            io.read_sheet(sheet)  # a bad sheet is refused before the long work
        task = partial(_extract_capture, Locator.of(given), regions, path, overlays)
        done, failures = for_each_capture(task, sources, "Extracting", chosen["jobs"], chosen["cluster"])
        spectra, misfits = gather([part for part, _ in done])
        if sheet:
            spectra = replace(spectra, meta=with_labels(spectra.meta, sheet))
    if contact:
        write_bytes(contact, png(contact_sheet(dict(shown for _, shown in done if shown))))
    if path:
        write_csv(path, spectra.to_frame())
    written = [path, *(overlays[name] for name in spectra.meta["capture"].unique())] if path else []
    return Extraction(spectra, [*written, *filter(None, [contact])], failures + misfits, list(notes))


def _extract_capture(
    locate: Locator, regions: Regions, output: Path | None, overlays: dict[str, Path], source: Source
) -> tuple[CaptureSpectra, tuple[str, Image] | None]:
    """The whole task for one capture. It writes its own picture, and gives back a captioned thumbnail of it."""
    opened = source.open()
    if output:
        check_not_inputs([output, overlays[source.name]], source.files(*opened))
    found = extract_capture(source, Scene.of(*opened), locate, regions)
    if not output:
        return found.spectra, None
    picture = overlay_picture(found.colour, found.objects, found.table)
    write_bytes(overlays[source.name], png(picture))
    return found.spectra, (f"{source.name}: {counted(len(found.table), 'object')}", thumbnail(picture))


def _overlay_path(output: Path, source: Source, several: bool) -> Path:
    stem = f"{output.stem}-objects"
    return output.with_name(stem) / f"{source.file_name}.png" if several else output.with_name(f"{stem}.png")
