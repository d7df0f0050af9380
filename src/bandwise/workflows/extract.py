"""From captures to a table of spectra."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bandwise import io
from bandwise.data import InputError, Spectra, collect_notes
from bandwise.io.writing import check_ending, check_outputs, write_csv
from bandwise.workflows.cubes.batch import for_each_capture
from bandwise.workflows.cubes.extract_options import ExtractOptions
from bandwise.workflows.cubes.extraction import extract_capture, overlay_path
from bandwise.workflows.cubes.gathering import gather
from bandwise.workflows.cubes.label_sheets import with_labels
from bandwise.workflows.cubes.sources import find_sources, job_files
from bandwise.workflows.inputs import Data
from bandwise.workflows.options import flag


@dataclass(frozen=True, eq=False)
class Extraction:
    spectra: Spectra  # ready for `train`
    written: list[Path]  # the table, then the overlay pictures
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


def extract(data: Data, output: str | Path | None = None, **options: Any) -> Extraction:
    """One calibrated mean spectrum for each object in a cube, a folder of cubes or a capture sheet.

    `options` are the command's, such as `background=0.1`, `sample="25x30"` or `labels="lab.csv"`.
    With `output`, the table is written there, and a numbered picture of each capture beside it.
    """
    chosen, path = ExtractOptions.parse(options), Path(output) if output else None
    ways = [
        flag(name) for name in ("mask", "rectangle", "circle", "background") if dict(chosen)[name] is not None
    ]
    if len(ways) > 1:
        raise InputError(f"{' and '.join(ways)} each say where the objects are. Give one of them.")
    if path:
        check_ending(path, ".csv", "the table")
    sheet = Path(chosen.reading["labels"]) if chosen.reading.get("labels") else None
    with collect_notes() as notes:
        sources = find_sources(data, chosen)
        several = len(sources) > 1
        overlays = {source.name: overlay_path(path, source, several) for source in sources} if path else {}
        if path:
            check_outputs([path, *overlays.values()], [sheet, *job_files(data, sources, chosen)])
        if sheet:
            io.read_sheet(sheet)  # a bad sheet is refused before the long work
        parts, failures = for_each_capture(
            partial(extract_capture, chosen, path, several), sources, "Extracting", chosen
        )
        spectra, misfits = gather(parts)
        if sheet:
            spectra = replace(spectra, meta=with_labels(spectra.meta, sheet))
    if path:
        write_csv(path, spectra.to_frame())
    written = [path, *(overlays[name] for name in spectra.meta["capture"].unique())] if path else []
    return Extraction(spectra, written, failures + misfits, list(notes))
