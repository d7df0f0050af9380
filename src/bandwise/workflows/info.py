"""What a data file or a model holds."""

from pathlib import Path
from typing import Any

import numpy as np

from bandwise import io
from bandwise.data import Axis, Cube, InputError, Spectra
from bandwise.io.writing import check_ending, check_outputs
from bandwise.runtime.model import Model, load
from bandwise.workflows.inputs import Data, input_files, is_cubes, read_spectra
from bandwise.workflows.options import CubeOptions, InfoOptions, flag

LISTED_VALUES = 24


def info(source: Data | Model, preview: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """Describe spectra, a cube, a set of captures or a model. `preview` names a PNG to draw data in."""
    chosen, picture = InfoOptions.parse(options), Path(preview) if preview else None
    if isinstance(source, Model) or (
        isinstance(source, str | Path) and Path(source).suffix.lower() == ".onnx"
    ):
        if picture:
            raise InputError("--preview draws data. A model's pictures are in its report.")
        if options:
            raise InputError(f"{flag(next(iter(options)))} is for data, and this is a model. Leave it out.")
        return _model_facts(load(source))
    if picture:
        check_outputs([picture], input_files(source, chosen))
        check_ending(picture, ".png", "the preview")
    if is_cubes(source):
        return _cube_facts(source, picture, chosen)
    spectra = read_spectra(source, chosen)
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
    facts = model.info.model_dump(exclude={"band_steps", "unit", "training_sketch"})
    return {"kind": "model", **_axis_facts(model.axis), **facts}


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


def _cube_facts(source: Any, picture: Path | None, options: CubeOptions) -> dict[str, Any]:
    from bandwise.io.cubes import is_cube_file, read_captures
    from bandwise.workflows.cubes.sources import find_sources

    if not isinstance(source, Cube) and not is_cube_file(Path(source)):
        files = [capture.file for capture in read_captures(Path(source))]
        first = _cube_facts(files[0], picture, options)
        return {"kind": "captures", "captures": len(files), "files": list(map(str, files)), "first": first}
    cube = source if isinstance(source, Cube) else io.read(source, **options.reading)
    assert isinstance(cube, Cube)
    (found,) = find_sources(source, options)
    if picture:
        from bandwise.workflows.cubes.preview import write_preview

        check_outputs([picture], cube.files)
        write_preview(cube, picture, options)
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
