"""The colours of classes."""

from colorsys import hsv_to_rgb

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices
from bandwise.data.labels import in_order

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FIRST_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SHADES = ((0.85, 0.55), (0.5, 0.72), (0.9, 0.85))  # saturation and value
GOLDEN_TURN = 0.381966
FEW_NUMBERS = 12  # different ones, up to which each gets a colour of its own


def class_colours(count: int) -> list[str]:
    """Colours as '#rrggbb', none of them black or grey. Later ones step round the hues by the golden angle."""
    later = (hsv_to_rgb((0.78 + GOLDEN_TURN * index) % 1, *SHADES[index % 3]) for index in range(count))
    return [*FIRST_COLOURS, *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in later)][:count]


def colour_levels(cells: Array) -> tuple[list[str], Indices, Floats | None]:
    """A column's different texts, each cell's place among them, and the cells as numbers if they are measurements."""
    names = in_order(cells)
    numbers = np.asarray(pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce"), float)
    is_measure = len(names) > FEW_NUMBERS and np.isfinite(numbers[cells != ""]).mean() > 0.9
    return names, pd.Index(names).get_indexer(pd.Index(cells)), numbers if is_measure else None
