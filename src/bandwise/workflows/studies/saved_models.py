"""The parts of a run that work on its model file, as `predict` and `finetune` would."""

from dataclasses import replace
from typing import Any

import numpy as np

from bandwise.data import Array, Indices
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import map_scene
from bandwise.runtime.model import UNKNOWN, Model
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.cubes.truth import LabelledCapture, find_truth
from bandwise.workflows.finetune import FEATURES, HeadLearner
from bandwise.workflows.fits import Fit
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.spatial.detecting import detection_curve
from bandwise.workflows.spatial.grading import GRADES, Grading, parse_limits
from bandwise.workflows.spatial.learner import SpatialLearner
from bandwise.workflows.studies.material import Material
from bandwise.workflows.train import export_model


def transferred(pretrained: Fit, material: Material, options: TrainOptions, rows: Indices) -> Fit:
    """A new classification layer for these rows of the target, on the frozen features."""
    assert pretrained.whole
    source, target = material.learner.training, material.target
    learned = [source.classes[index] for index in pretrained.classifier.classes_]
    base = export_model(pretrained.whole, replace(source, classes=learned), options.model)
    to_bands = base.band_map(target.training.axis, target.training.signal, target.training.name).apply
    values = np.ascontiguousarray(to_bands(target.training.values), np.float32)
    if base.info.window > 1:
        assert isinstance(target, SpatialLearner)
        windows = replace(target.windows, side=base.info.window)
        spectra = np.ascontiguousarray(to_bands(windows.spectra), np.float32)
        features = windows.results(lambda tiles: base.session.run([FEATURES], {"tile": spectra[tiles]})[0])
    else:
        features = base.session.run([FEATURES], {"spectra": values})[0]
    head = HeadLearner(replace(target.training, values=values), base, features, options.seed).fit(rows)
    return Fit(lambda chosen: head.outputs(chosen)[0], head.head)


def map_measures(fit: Fit, material: Material, names: tuple[str, ...]) -> dict[str, Any]:
    """The detection curve of these captures, and how many objects of each true grade got each grade."""
    assert fit.whole and material.positive
    options = material.options
    model = export_model(fit.whole, material.learner.training, "study")
    curve = detection_curve(model, material.path, options, material.positive, names)
    assert curve
    grades = np.zeros((len(GRADES), len(GRADES) + 1), int)
    for capture in find_truth(material.path, options).captures:
        if capture.source.name in names:
            np.add.at(grades, _grades(model, capture, material), 1)
    plain = {name: np.asarray(value).tolist() for name, value in vars(curve).items()}
    return {"detection": plain, "grades": grades.tolist()}


def _grades(model: Model, capture: LabelledCapture, material: Material) -> tuple[Array, Array]:
    """Each object's grade by the mask and by the map, as places in GRADES; unknown comes after them."""
    assert capture.mask and material.positive
    grading, merged = (
        Grading(material.positive, parse_limits(material.options.grade_limits)),
        model.info.merged,
    )
    scene = scene_for(model, *capture.source.open())
    mapped = map_scene(model, scene, Locator(material.options, None, model.info.background))
    values = [
        value for value, name in capture.mask.names.items() if merged.get(name, name) == grading.positive
    ]
    objects = mapped.objects.regions.ravel()
    painted = (
        np.bincount(objects, np.isin(capture.mask.labels, values).ravel())[1:] / np.bincount(objects)[1:]
    )
    called = grading.added_to(mapped.verdicts.table(model.classes))["grade"]
    places = np.array([[*GRADES, UNKNOWN].index(grade) for grade in called], int)
    return np.searchsorted(grading.limits, painted, side="right"), places
