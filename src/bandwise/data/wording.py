"""Lists, counts, labels and orders as people write them."""

import re
from collections.abc import Iterable


def listing(items: Iterable[object], most: int = 8) -> str:
    """'a, b, c and 5 more'."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str, plural: str = "") -> str:
    """'1 run', '1,200 runs'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the capitals of 'mean RMSE'."""
    return text[:1].upper() + text[1:]


def short(label: object, most: int = 28) -> str:
    """A label that fits in a picture, without the control characters that SVG forbids."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def natural_order(name: object) -> tuple[list[str], str]:
    """A sort key that puts tray2 before Tray10."""
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [part.zfill(24) if index % 2 else part for index, part in enumerate(parts)], str(name)


def parse_share(text: str) -> float:
    """From 0.05 or 5%. Raises ValueError."""
    return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
