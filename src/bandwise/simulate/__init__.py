"""Simulated spectra, trays and belts with known truth. None of it is measured data."""

from bandwise.simulate.belt import CROWDED, Belt, Stretch, Tray, TrueObject, tray
from bandwise.simulate.camera import Camera
from bandwise.simulate.capture_set import CaptureSet, write_captures
from bandwise.simulate.materials import BLEMISH, DECAYED, FOREIGN, nir_axis
from bandwise.simulate.tables import spectra_table

__all__ = [
    "BLEMISH",
    "CROWDED",
    "DECAYED",
    "FOREIGN",
    "Belt",
    "Camera",
    "CaptureSet",
    "Stretch",
    "Tray",
    "TrueObject",
    "nir_axis",
    "spectra_table",
    "tray",
    "write_captures",
]
