"""How well a model's maps find the painted regions of one class."""

from dataclasses import dataclass, field

import numpy as np

from bandwise.data import Array, InputError
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import Mask
from bandwise.runtime.cube_map import MappedScene, PixelScores, Watcher, map_scene
from bandwise.runtime.model import Model
from bandwise.validation.detection import DetectionCurve, ImageDetections, detect
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.labels import spelling_key
from bandwise.workflows.options import CubeOptions


@dataclass(frozen=True, eq=False)
class Detections:
    """Counts capture by capture, for a model that judges pixels."""

    model: Model
    positive: str
    options: CubeOptions
    images: list[ImageDetections] = field(default_factory=list)

    def count(self, scene: Scene, mask: Mask, watch: Watcher | None = None) -> MappedScene:
        """Map a capture as `predict` would. The mask has no say in that: a new capture has none."""
        probability, index = np.empty(scene.shape, np.float32), self.model.classes.index(self.positive)

        def keep(lines: slice, scores: PixelScores) -> None:
            probability[lines] = scores.probabilities[..., index]
            if watch:
                watch(lines, scores)

        locate = Locator(self.options, None, self.model.info.background)
        mapped = map_scene(self.model, scene, locate, hide_belt=locate.level is not None, watch=keep)
        probability[~np.isin(mapped.map.labels, mapped.map.values[:-1])] = np.nan  # background or unknown
        self.images.append(detect(probability, self.painted(mask)))
        return mapped

    def painted(self, mask: Mask) -> Array:
        """Where the mask has the class, or a label that was merged into it."""
        merged = self.model.info.merged
        labels = {self.positive, *(label for label in merged if merged[label] == self.positive)}
        keys, others = set(map(spelling_key, labels)), {*self.model.classes, *merged} - labels
        values = [
            value for value, name in mask.names.items() if spelling_key(name) in keys and name not in others
        ]
        return np.isin(mask.labels, values)

    def curve(self, where: object) -> DetectionCurve:
        if not any(image.regions for image in self.images):
            raise InputError(
                f"{where}: no mask has a region of '{self.positive}', so there is nothing to detect. "
                "Paint some, or leave out --positive."
            )
        return DetectionCurve.of(self.positive, self.images)
