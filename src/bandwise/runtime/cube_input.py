"""Checking a cube against a model."""

from bandwise.data import Cube, InputError, note, option
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import Model


def scene_for(model: Model, cube: Cube, white: Cube | None = None, dark: Cube | None = None) -> Scene:
    """The cube as the model must see it: calibrated as in training, and on the model's bands."""
    if model.info.signal == "counts" and white is not None:
        note("The model was trained on raw counts, so the references are not applied.")
        white = dark = None
    scene = Scene.of(cube, white, dark)
    # Cubes of counts are always recognised, so a model from cubes that names no signal saw calibrated ones.
    unnamed = model.info.signal is None and model.info.level != "spectrum"
    if scene.calibration.signal == "counts" and (model.info.signal == "reflectance" or unnamed):
        raise InputError(
            f"{cube.name} holds raw counts, but the model was trained on calibrated data. "
            f"Give the capture's references with {option('white')} and {option('dark')}. If it holds reflectance "
            "times 100 or 10,000, state that factor in its ENVI header, as in 'reflectance scale factor = 10000'."
        )
    return scene.on(model.axis, model.band_map(cube.axis, scene.calibration.signal, cube.name))
