"""One capture's class map, and the table of its objects' verdicts."""

import pandas as pd

from bandwise.data import note
from bandwise.data.labels import closest_label
from bandwise.datasets.captures import Source
from bandwise.datasets.extraction import Locator, object_table
from bandwise.datasets.inputs import Input
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import read_mask
from bandwise.runtime.cube_map import MappedScene, map_scene
from bandwise.runtime.grading import Grading
from bandwise.runtime.model import Model


def map_capture(
    model: Model, given: Input, grading: Grading | None, source: Source, scene: Scene
) -> tuple[MappedScene, pd.DataFrame]:
    mask = read_mask(source.mask, scene.shape) if source.mask else None
    drawn = mask.labels if mask else None
    if grading and mask and any(closest_label(name, model.classes) for name in mask.names.values()):
        # Each painted blemish would be an object of its own, and leave its fruit sound.
        drawn, mask = mask.labels.clip(max=1) if given.mask else None, None
        if drawn is None:
            note("The sheet's masks paint classes, so the objects to grade were found without them.")
    locate = Locator.of(given, drawn, model.info.background)
    mapped = map_scene(model, scene, locate, hide_belt=locate.level is not None and drawn is None)
    table = object_table(source, mapped.objects, mask).join(model.head.columns(mapped.verdicts))
    return mapped, grading.added_to(table) if grading else table
