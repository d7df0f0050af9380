"""One capture's class map, and the table of its objects' verdicts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Array, note
from bandwise.data.labels import closest_label
from bandwise.datasets.captures import Source
from bandwise.datasets.extraction import object_table
from bandwise.datasets.inputs import Input
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import read_mask
from bandwise.runtime.cube_objects import Finding, MappedScene, map_scene
from bandwise.runtime.model import Model
from bandwise.runtime.rules import Criteria


def map_capture(
    model: Model, given: Input, criteria: Criteria, source: Source, scene: Scene
) -> tuple[MappedScene, pd.DataFrame]:
    mask = read_mask(source.mask, scene.shape) if source.mask else None
    drawn = mask.labels if mask else None
    if mask and (belt := [value for value, name in mask.names.items() if model.is_belt(name)]):
        mask = replace(mask, labels=np.where(np.isin(mask.labels, belt), 0, mask.labels))
        drawn = mask.labels if mask.labels.any() else None
        mask = None if drawn is None else mask
    counts_pixels = criteria.grading or criteria.rules
    if counts_pixels and mask and any(closest_label(name, model.classes) for name in mask.names.values()):
        # Each painted blemish would be an object of its own, and leave its fruit sound.
        drawn, mask = mask.labels.clip(max=1) if given.mask else None, None
        if drawn is None:
            note("The sheet's masks paint classes, so the objects to judge were found without them.")
    mapped = map_scene(model, scene, finding(given, drawn), criteria)
    table = object_table(source, mapped.objects, mask).join(model.head.columns(mapped.verdicts))
    # An object's `reason` also covers its pixels and the rules.
    return mapped, table.drop(columns=mapped.details.columns, errors="ignore").join(mapped.details)


def finding(given: Input, drawn: Array | None = None) -> Finding:
    return Finding(given.background, given.belt, given.min_area, given.white_strip, drawn)
