"""The colours of classes."""

from colorsys import hsv_to_rgb

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FIRST_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SHADES = ((0.85, 0.55), (0.5, 0.72), (0.9, 0.85))  # saturation and value
GOLDEN_TURN = 0.381966


def class_colours(count: int) -> list[str]:
    """Colours as '#rrggbb', none of them black or grey. Later ones step round the hues by the golden angle."""
    later = (hsv_to_rgb((0.78 + GOLDEN_TURN * index) % 1, *SHADES[index % 3]) for index in range(count))
    return [*FIRST_COLOURS, *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in later)][:count]
