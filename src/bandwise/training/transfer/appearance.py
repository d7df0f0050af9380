"""A model's memory of good pixels, as the new camera would see them."""

import numpy as np

from bandwise.data import Axis, Floats, Indices, match_axis, note, option
from bandwise.imaging.appearance import Appearance, Cloud, bin_weights, normal_limit
from bandwise.standardisation.maps import LinearMap, resampling
from bandwise.training.transfer.comparison import standard_folds
from bandwise.training.transfer.material import Material

EACH_BIN = 0.002  # the least standard deviation that is added, as a share of a cloud's brightness


def moved_appearance(material: Material) -> Appearance | None:
    """The belt is forgotten: it is unlike the standards, and an error in it would be taken for a change of light."""
    known, standards = material.model.info.appearance, material.standards
    if known is None:
        return None
    if standards.old is None or standards.conversion:
        note(
            "The new model does not remember the belt or good pixels, so small patches of foreign material may pass. "
            f"Give {option('old')} the same samples in the same signal, or train on the new camera's captures."
        )
        return None
    old, new = standards.old @ _binning(material.model.axis), standards.new @ _binning(standards.axis)
    errors = np.empty(new.shape)
    for train, test in standard_folds(material):
        errors[test] = _between_bins(material, train)(old[test]) - new[test]
    doubt, onto = errors.T @ errors / len(errors), _between_bins(material, np.arange(len(standards)))

    def moved(cloud: Cloud) -> Cloud:
        centre, axes = onto(np.array(cloud.centre)), onto.times(cloud.factor.T)
        added = doubt + (EACH_BIN * np.abs(centre).mean()) ** 2 * np.eye(len(centre))
        return Cloud.of(centre, axes.T @ axes + normal_limit(len(centre)) * added)

    note(
        "The memory of good pixels was moved to the new camera, with the old one's noise and pixel size. Check on "
        "a capture that good product passes. The belt is not remembered, so matter as bright as it may be missed."
    )
    return known.model_copy(
        update={
            "classes": {name: list(map(moved, clouds)) for name, clouds in known.classes.items()},
            "unpainted": list(map(moved, known.unpainted)),
            "edge": list(map(moved, known.edge)),
            "belt": None,
        }
    )


def _binning(axis: Axis) -> Floats:
    """(bands, bins)."""
    return bin_weights(match_axis(axis, axis), len(axis)).T.astype(np.float64)


def _between_bins(material: Material, rows: Indices) -> LinearMap:
    """The response that these standards show. A pixel is taken to differ smoothly from their mean."""
    response, axis = material.response(rows), material.model.axis
    old_bins, new_bins = _binning(axis), _binning(material.standards.axis)
    smooth = resampling(axis.values @ old_bins, axis.values).toarray()
    spectra = np.linalg.pinv(smooth @ old_bins) @ smooth  # each has 1 in its own bin, and 0 in the others
    return LinearMap(
        response.centre @ old_bins, response.offset @ new_bins, response.times(spectra) @ new_bins
    )
