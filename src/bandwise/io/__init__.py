"""Reading and writing files. Each instrument's module loads when a file needs it."""

from bandwise.io.dispatch import holds_cubes, read
from bandwise.io.labels import join_labels
from bandwise.io.options import ReadOptions
from bandwise.io.tables.sheets import is_capture_sheet, read_sheet

__all__ = ["ReadOptions", "holds_cubes", "is_capture_sheet", "join_labels", "read", "read_sheet"]
