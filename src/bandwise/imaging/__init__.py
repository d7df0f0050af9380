"""Calibration, streaming, objects and sampling of hyperspectral images."""
