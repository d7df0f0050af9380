"""Rows of plainly written numbers, through pandas' parser, which rounds correctly and frees the interpreter."""

import csv
from io import BytesIO
from itertools import chain, repeat

import numpy as np
import pandas as pd

from bandwise.data import Floats
from bandwise.io.tables.grid import INNER_SEPARATOR

_USUAL_GAPS = ["", "NA", "NaN", "nan", "N/A", "#N/A", "-", "#DIV/0!", "#NUM!", "#VALUE!"]
_ROW_MARK = "-7e-301"  # no measurement; where it lands shows whether every row has its width


def plain_numbers(lines: list[str], separator: str, decimal: str, width: int) -> Floats | None:
    """Lines of `width` numbers and gaps each; None if they hold anything else.

    All cells are given to pandas as one column. It converts a table column by column, which in a
    wide one misses the cache and costs a Python call for each.
    """
    text = separator.join([*chain.from_iterable(zip(repeat(_ROW_MARK), lines)), ""])
    if decimal == ",":
        if "." in text:  # it may group thousands
            return None
        text = text.replace(INNER_SEPARATOR if separator == "," else ",", ".")
    if "\0" in text or INNER_SEPARATOR in text:
        return None
    try:
        column = pd.read_csv(
            BytesIO(text.encode("ascii")),
            sep=INNER_SEPARATOR,
            lineterminator=separator,
            header=None,
            dtype=float,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            na_values=_USUAL_GAPS,
            keep_default_na=False,
            low_memory=False,
        )
        table = column.to_numpy().reshape(len(lines), 1 + width)
    except ValueError:
        return None
    return table[:, 1:] if np.all(table[:, 0] == float(_ROW_MARK)) else None
