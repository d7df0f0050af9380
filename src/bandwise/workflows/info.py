"""What a data file or a model holds."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bandwise.data import Axis, Cube, InputError, Spectra, note, option
from bandwise.datasets.inputs import Data, Input
from bandwise.io.own_files import describes_another_model
from bandwise.io.writing import check_ending, check_not_inputs, check_outputs, write_bytes
from bandwise.runtime.model import Model, load
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.options import AxisOptions, Output, ReadingOptions, ReferenceOptions

LISTED_VALUES = 24


class InfoOptions(ReferenceOptions, AxisOptions, ReadingOptions, total=False):
    pass


@spelled_out
def info(source: Data | Model, preview: Output = None, **options: Unpack[InfoOptions]) -> dict[str, Any]:
    """Describe spectra, a cube, a set of captures or a model.

    Example:
        >>> bandwise.info("tray.hdr", preview="tray.png")["bands"]

    Args:
        source: Any data, or a model.
        preview: A PNG to draw the spectra in, or a cube at pixel scale.
    """
    chosen, picture = Chosen(InfoOptions, options), Path(preview) if preview else None
    if isinstance(source, Model) or (
        isinstance(source, str | Path) and Path(source).suffix.lower() == ".onnx"
    ):
        if picture:
            raise InputError(f"{option('preview')} draws data. A model's pictures are in its report.")
        if options:
            raise InputError(f"{option(next(iter(options)))} is for data, and this is a model. Leave it out.")
        return _model_facts(load(source))
    given = chosen.input(source)
    if picture:
        check_outputs([picture], given.files())
        check_ending(picture, ".png", "the preview")
    if given.is_cubes:
        return _cube_facts(given, picture)
    spectra = given.spectra()
    if picture:
        from bandwise.report.figures import spectra_figure
        from bandwise.report.page import save_figure

        save_figure(spectra_figure(spectra), picture)
    return _spectra_facts(spectra)


def _axis_facts(axis: Axis) -> dict[str, Any]:
    return {
        "bands": len(axis),
        "from": float(axis.values.min()),
        "to": float(axis.values.max()),
        "unit": axis.unit,
    }


def _model_facts(model: Model) -> dict[str, Any]:
    facts = model.info.model_dump(
        exclude={
            "band_steps",
            "unit",
            "training_sketch",
            "row_edits",
            "usual_levels",
            "usual_batch",
            "appearance",
            "source_axis",
        }
    )
    if model.path and describes_another_model(report := model.path.with_suffix(".html"), model.sha256):
        note(f"{report} is the report of another model. Its scores do not hold for {model.name}.")
    return {"kind": "model", **_axis_facts(model.axis), **facts, "sha256": model.sha256}


def _spectra_facts(spectra: Spectra) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, cells in spectra.meta.items():
        counts = cells.value_counts()
        columns[str(name)] = counts.to_dict() if len(counts) <= LISTED_VALUES else f"{len(counts):,} values"
    return {
        "kind": "spectra",
        "spectra": len(spectra),
        **_axis_facts(spectra.axis),
        "signal": spectra.signal,
        "percent": spectra.percent,
        "with_gaps": int((~np.isfinite(spectra.values)).any(axis=1).sum()),
        "columns": columns,
    }


def _cube_facts(given: Input, picture: Path | None) -> dict[str, Any]:
    from bandwise.datasets.captures import find_sources, job_files
    from bandwise.io.cubes import is_cube_file, read_captures

    source: Any = given.data
    if not isinstance(source, Cube) and not is_cube_file(Path(source)):
        if picture:
            check_not_inputs([picture], job_files(given, find_sources(given)))
        files = [capture.file for capture in read_captures(Path(source))]
        first = _cube_facts(replace(given, data=files[0]), picture)
        return {"kind": "captures", "captures": len(files), "files": list(map(str, files)), "first": first}
    (found,) = find_sources(given)
    stored = found.stored()
    cube = replace(found, data=stored).cube()
    if picture:
        check_not_inputs([picture], found.files(cube))
        _write_preview(replace(given, data=stored), picture)
    return {
        "kind": "cube",
        "lines": cube.values.shape[0],
        "samples": cube.values.shape[1],
        **_axis_facts(cube.axis),
        "type": cube.values.dtype.name,
        "signal": cube.signal,
        "scale": cube.scale,
        "bad_bands": 0 if cube.good_bands is None else int((~cube.good_bands).sum()),
        "white": found.white and str(found.white),
        "dark": found.dark and str(found.dark),
    }


def _write_preview(given: Input, path: Path) -> None:
    """One pixel of the picture for each pixel of the cube, calibrated where there are references."""
    from bandwise.datasets.captures import find_sources, note_faults
    from bandwise.imaging.scene import Scene, survey_in_colour
    from bandwise.report.maps import png

    (source,) = find_sources(given)
    try:
        scene = Scene.of(*source.open())
    except InputError as error:
        if given.white or given.dark or not source.white:
            raise
        note(f"The preview shows raw counts. {error}")
        scene = Scene.of(source.cube())
    survey, colour = survey_in_colour(scene)
    note_faults([scene.faults(survey.saturated)])
    write_bytes(path, png(colour))
