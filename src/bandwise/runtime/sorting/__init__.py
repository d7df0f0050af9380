"""The sorting line: camera frames in, one verdict per object out."""

from bandwise.runtime.judge import SortedObject
from bandwise.runtime.sorting.sorter import Sorter
from bandwise.runtime.sorting.sources import FrameQueue

__all__ = ["FrameQueue", "SortedObject", "Sorter"]
