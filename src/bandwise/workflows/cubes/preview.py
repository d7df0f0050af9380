"""A picture of a cube, to look at and to paint masks on."""

from pathlib import Path

from bandwise.data import Cube, InputError, note
from bandwise.imaging.scene import Scene, survey_in_colour
from bandwise.io.writing import write_bytes
from bandwise.report.maps import png
from bandwise.workflows.cubes.batch import note_faults
from bandwise.workflows.cubes.sources import find_sources
from bandwise.workflows.options import CubeOptions


def write_preview(cube: Cube, path: Path, options: CubeOptions) -> None:
    """One pixel of the picture for each pixel of the cube, calibrated where there are references."""
    (source,) = find_sources(cube, options)
    try:
        scene = Scene.of(*source.open())
    except InputError as error:
        if options.white or options.dark or not source.white:
            raise
        note(f"The preview shows raw counts. {error}")
        scene = Scene.of(cube)
    survey, colour = survey_in_colour(scene)
    note_faults([scene.faults(survey.saturated)])
    write_bytes(path, png(colour))
