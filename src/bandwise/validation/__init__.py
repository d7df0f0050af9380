"""Replicate groups, splits and measures."""
