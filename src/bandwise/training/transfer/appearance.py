"""A model's memory of good pixels, as the new camera would see them."""

from dataclasses import replace

import numpy as np

from bandwise.data import Axis, Floats, Indices, match_axis, note, option
from bandwise.imaging.appearance import Appearance, Cloud, bin_weights, normal_limit
from bandwise.standardisation.maps import LinearMap, resampling
from bandwise.training.transfer.comparison import standard_folds
from bandwise.training.transfer.material import Material

EACH_BIN = 0.002  # the least standard deviation that is added, as a share of a cloud's brightness
MOST_GROWTH = 1.1  # of a cloud in any direction, for the held-out error of the move
GAIN_SPREAD = 0.15  # by how much a camera's gain usually differs from the ratio of the two cameras' levels
MOST_SHRINKING = 0.5


def moved_appearance(material: Material) -> Appearance | None:
    """Poor standards make the clouds smaller, so that they cost good product and let no foreign matter pass.

    The belt is forgotten: it is unlike the standards, and an error in it would be taken for a change of light.
    """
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
        onto, _ = _steadied(_between_bins(material, train), old[train], new[train])
        errors[test] = onto(old[test]) - new[test]
    onto, gain_error = _steadied(_between_bins(material, np.arange(len(standards))), old, new)
    limit, size = normal_limit(new.shape[1]), 1 - min(gain_error, MOST_SHRINKING)
    doubt = limit * errors.T @ errors / len(errors)

    def moved(cloud: Cloud) -> Cloud:
        centre, axes = onto(np.array(cloud.centre)), size * onto.times(cloud.factor.T)
        least = limit * (EACH_BIN * np.abs(centre).mean()) ** 2 * np.eye(len(centre))
        return _widened(Cloud.of(centre, axes.T @ axes + least), doubt)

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


def _steadied(onto: LinearMap, old: Floats, new: Floats) -> tuple[LinearMap, float]:
    """The map with its gains drawn towards the ratio of the levels, and their relative standard error.

    Pixels vary far more than standards do, so a gain that the standards hardly show would swell a cloud.
    """
    spread = np.sum(onto.times(old - onto.centre) ** 2, axis=0)
    with np.errstate(all="ignore"):
        variance = np.sum((onto(old) - new) ** 2, axis=0) / max(len(old) - 2, 1) / spread
        by_levels = onto.offset / onto.times(onto.centre)
    by_levels = np.where(np.isfinite(by_levels) & (by_levels > 0), by_levels, 1)
    usual = (GAIN_SPREAD * np.maximum(by_levels, 1)) ** 2
    trust = np.nan_to_num(usual / (usual + variance))
    factors = trust + (1 - trust) * by_levels
    error = np.sqrt((1 - trust) * usual) / factors
    return replace(onto, local=onto.local * factors), float(error.mean())


def _widened(cloud: Cloud, doubt: Floats) -> Cloud:
    """By this covariance, but never so much that it would take in foreign matter."""
    whitening = np.linalg.inv(cloud.factor)
    added, directions = np.linalg.eigh(whitening @ doubt @ whitening.T)
    axes = cloud.factor @ directions * np.sqrt(1 + added).clip(max=MOST_GROWTH)
    return Cloud.of(np.array(cloud.centre), axes @ axes.T)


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
