"""Estimators that turn one instrument's spectra into another's, from standards measured on both."""

from bandwise.standardisation.estimators import (
    Direct,
    Offset,
    Orthogonal,
    Piecewise,
    SpectralSpace,
    Standardisation,
    Wiener,
)

STANDARDISATIONS: dict[str, type[Standardisation]] = {
    "offset": Offset,
    "ds": Direct,
    "pds": Piecewise,
    "sst": SpectralSpace,
    "epo": Orthogonal,
    "wiener": Wiener,
}

__all__ = [
    "STANDARDISATIONS",
    "Direct",
    "Offset",
    "Orthogonal",
    "Piecewise",
    "SpectralSpace",
    "Standardisation",
    "Wiener",
]
