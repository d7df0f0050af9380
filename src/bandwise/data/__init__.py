"""The types that every other package shares."""

from bandwise.data.arrays import Array, Floats, Indices
from bandwise.data.axis import Axis
from bandwise.data.cube import Cube
from bandwise.data.errors import InputError, missing_file, require_extra, unknown_name
from bandwise.data.feedback import collect_notes, note, progress
from bandwise.data.limits import check_limit
from bandwise.data.matching import BandMap, match_axis
from bandwise.data.options import option
from bandwise.data.results import Candidate, Grouping, Measure, Scores, TaskScores
from bandwise.data.spectra import Signal, Spectra, find_column
from bandwise.data.target import Target
from bandwise.data.wording import counted, listing, natural_order

__all__ = [
    "Array",
    "Axis",
    "BandMap",
    "Candidate",
    "Cube",
    "Floats",
    "Grouping",
    "Indices",
    "InputError",
    "Measure",
    "Scores",
    "Signal",
    "Spectra",
    "Target",
    "TaskScores",
    "check_limit",
    "collect_notes",
    "counted",
    "find_column",
    "listing",
    "match_axis",
    "missing_file",
    "natural_order",
    "note",
    "option",
    "progress",
    "require_extra",
    "unknown_name",
]
