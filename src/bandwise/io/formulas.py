"""Text that a spreadsheet would run as a formula is written behind an apostrophe, and read without it."""

import re

# A cell that starts like this is one, unless it is a sign or a quantity such as -20C.
_FORMULA = re.compile(r"(?![+-]+$|[+-][\d.,]+(?:[eE][+-]?\d+)?[\w %°]*$)(?=[=+\-@\t\r])")


def as_text_cell(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text_cell(cell: str) -> str:
    """Undo `as_text_cell`, for readers."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
