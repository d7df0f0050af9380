"""The sorting line: camera frames in, one verdict per object out."""

from bandwise.runtime.sorting.sorter import SortedObject, Sorter
from bandwise.runtime.sorting.sources import FrameQueue

__all__ = ["FrameQueue", "SortedObject", "Sorter"]
