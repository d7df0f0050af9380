"""Reading and writing files. Each format's module loads when a file needs it."""

from bandwise.io.dispatch import holds_cubes, is_capture_sheet, join_labels, read, read_sheet
from bandwise.io.options import ReadOptions

__all__ = ["ReadOptions", "holds_cubes", "is_capture_sheet", "join_labels", "read", "read_sheet"]
