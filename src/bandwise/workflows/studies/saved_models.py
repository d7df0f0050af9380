"""The parts of a run that work on its model file, as `predict` and `finetune` would."""

from dataclasses import replace
from typing import Any

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.networks.spatial import Windows
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import MappedScene
from bandwise.runtime.verdicts import UNKNOWN
from bandwise.workflows.cubes.detecting import Detections
from bandwise.workflows.cubes.grading import GRADES, Grading, parse_limits
from bandwise.workflows.cubes.truth import find_truth
from bandwise.workflows.fitting.exporting import export_model
from bandwise.workflows.fitting.fits import Fit
from bandwise.workflows.fitting.frozen import HeadLearner, frozen_features
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.spatial.learner import SpatialLearner
from bandwise.workflows.studies.material import Material


def transferred(pretrained: Fit, material: Material, options: TrainOptions, rows: Indices) -> Fit:
    """A new classification layer for these rows of the target, on the frozen features."""
    assert pretrained.whole
    source, target = material.learner.training, material.target
    learned = [source.classes[index] for index in pretrained.classifier.classes_]
    base = export_model(pretrained.whole, replace(source, classes=learned), options.model)
    to_bands = base.band_map(target.training.axis, target.training.signal, target.training.name).apply
    values = np.ascontiguousarray(to_bands(target.training.values), np.float32)
    seen: Floats | Windows = values
    if base.info.window > 1:
        assert isinstance(target, SpatialLearner)
        spectra = np.ascontiguousarray(to_bands(target.windows.spectra), np.float32)
        seen = replace(target.windows, side=base.info.window, spectra=spectra)
    head = HeadLearner(
        replace(target.training, values=values), base, frozen_features(base, seen), options.seed
    ).fit(rows)
    return Fit(lambda chosen: head.outputs(chosen)[0], head.head)


def map_measures(fit: Fit, material: Material, names: tuple[str, ...]) -> dict[str, Any]:
    """The detection curve of these captures, and how many objects of each true grade got each grade."""
    assert fit.whole and material.positive
    options = material.options
    model = export_model(fit.whole, material.learner.training, "study")
    detections = Detections(model, material.positive, options)
    grading = Grading(material.positive, parse_limits(options.grade_limits))
    grades = np.zeros((len(GRADES), len(GRADES) + 1), int)
    for capture in find_truth(material.path, options).captures:
        if capture.source.name in names:
            assert capture.mask
            mapped = detections.count(scene_for(model, *capture.source.open()), capture.mask)
            np.add.at(grades, _grades(mapped, detections.painted(capture.mask), grading), 1)
    plain = {
        name: np.asarray(value).tolist() for name, value in vars(detections.curve(material.path)).items()
    }
    return {"detection": plain, "grades": grades.tolist()}


def _grades(mapped: MappedScene, painted: Array, grading: Grading) -> tuple[Array, Array]:
    """Each object's grade by the mask and by the map, as places in GRADES; unknown comes after them."""
    objects = mapped.objects.regions.ravel()
    shares = np.bincount(objects, painted.ravel())[1:] / np.bincount(objects)[1:]
    called = grading.added_to(mapped.verdicts.table(mapped.map.classes))["grade"]
    places = np.array([[*GRADES, UNKNOWN].index(grade) for grade in called], int)
    return np.searchsorted(grading.limits, shares, side="right"), places
