"""Recording a camera's frames as a capture or a reference."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

import numpy as np
from pydantic import Field

from bandwise.data import Axis, Cube, InputError, collect_notes, note, option, progress
from bandwise.data.axis import parse_wavelengths
from bandwise.io.cubes import envi_files, write_envi
from bandwise.io.cubes.envi import read_header
from bandwise.io.writing import check_ending, check_writable
from bandwise.line.camera import Camera, camera_named
from bandwise.line.object_log import StopRequests
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.line_options import CameraOptions, camera_settings, with_config
from bandwise.workflows.options import Commas, File
from bandwise.workflows.sort import SortOptions


class RecordOptions(CameraOptions, total=False):
    lines: Annotated[int, Field(100, ge=1, le=10**7), "How many lines to record. Ctrl-C ends it sooner."]
    rate: Annotated[float | None, Field(gt=0), "Lines a second. Default: as the camera is set or triggered."]
    wavelengths: Annotated[
        str | Sequence[float] | None, Commas, "The bands in nm, in the camera's order, such as 970,1210,1450."
    ]
    header: Annotated[File, "An ENVI header from this camera, whose wavelengths are taken."]
    interleave: Annotated[
        Literal["bil", "bip"] | None, "An image's rows are bands (bil, the default) or pixels (bip)."
    ]


@dataclass(frozen=True)
class Recording:
    files: tuple[Path, Path]  # the header and the binary
    lines: int
    lost: int
    peak: float  # the highest count, as a share of the pixel format's full scale
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        return {"lines": self.lines, "dropped": self.lost, "peak": self.peak, "notes": self.notes}


@spelled_out
def record(output: str | Path, source: str | None = None, **options: Unpack[RecordOptions]) -> Recording:
    """Save a GenICam camera's raw frames as an ENVI cube: a white or dark reference, or a capture to train on.

    Example:
        >>> bandwise.record("white.hdr", "camera:", wavelengths=[970, 1210, 1450], exposure=400)

    Args:
        output: The header to write. It must not exist, since a capture is never replaced.
        source: "camera:" for the first camera that is found, or "camera:NAME".
    """
    given = with_config(RecordOptions, {**options, "source": source}, others=SortOptions)
    source, output = str(given.pop("source", "camera:")), Path(output)
    chosen = Chosen(RecordOptions, given)
    if (name := camera_named(source)) is None:
        raise InputError(f"{source} is not a camera. Give camera: for the first one, or camera:NAME.")
    check_ending(output, ".hdr", "a capture's header")
    for path in envi_files(output):
        check_writable(path)
        if path.exists():
            raise InputError(f"{path} exists, and a capture is never replaced. Choose another name.")
    with collect_notes() as notes:
        camera, interleave = Camera(camera_settings(name, chosen)), chosen["interleave"] or "bil"
        axis = _axis(chosen, camera.shape.height if interleave == "bil" else camera.shape.width)
        output.parent.mkdir(parents=True, exist_ok=True)
        lines, lost, peak = _record(camera, chosen["lines"], output, axis, interleave)
        if lost:
            note(f"{lost:,} lines were lost, and are left out. Lower {option('rate')}, or check the cable.")
        if peak == 1:
            note(f"Some pixels are saturated. Shorten {option('exposure')}.")
    return Recording(envi_files(output), lines, lost, peak, list(notes))


def _axis(chosen: Chosen, bands: int) -> Axis:
    """In the camera's own order, so that a reference also tells `sort` how frames are laid out."""
    if chosen["wavelengths"]:
        axis = Axis(np.array(parse_wavelengths(chosen["wavelengths"], "nm")), "nm")
    elif chosen["header"]:
        header = read_header(chosen["header"])
        ascending, order = header.axis(header.frame_shape[1])
        axis = ascending[order]
    else:
        note(
            f"The bands are only numbered. To name them, give {option('wavelengths')} or {option('header')}."
        )
        axis = Axis.numbered(bands)
    if len(axis) != bands:
        raise InputError(
            f"{len(axis):,} wavelengths are given, but the camera's images have {bands:,} bands. Check "
            f"{option('interleave')} and the camera's region, as in {option('feature', {'Height': len(axis)})}."
        )
    return axis


def _record(camera: Camera, most: int, output: Path, axis: Axis, interleave: str) -> tuple[int, int, float]:
    """The lines that were kept and lost, and the peak. They pass through a file, so memory sets no limit."""
    shape, lines, lost, peak = camera.shape, 0, 0, 0
    try:
        with tempfile.TemporaryFile(dir=output.parent) as file:
            with (
                StopRequests() as stopped,
                progress("Recording", most) as advance,
                closing(camera.images(stopped)) as images,
            ):
                for content, missed in islice(images, most):
                    file.write(content.data)
                    lines, lost = lines + 1, lost + missed
                    peak = max(peak, int(content.view(shape.dtype).max()))
                    advance()
            if not lines:
                raise InputError(f"{camera.name} sent no frame. Check its trigger, or give {option('rate')}.")
            file.flush()
            stored = np.memmap(file, shape.dtype, "r", shape=(lines, shape.height, shape.width))
            ceiling = 2**shape.bits - 1
            cube = Cube(
                stored.transpose(0, 2, 1) if interleave == "bil" else stored, axis, saturation=ceiling
            )
            write_envi(output, cube, interleave, f"Recorded from {camera.name}")
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}. Free some space.") from None
    return lines, lost, peak / ceiling
