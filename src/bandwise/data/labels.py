"""Labels as people write them: their spellings, their order, and finding the one that a name means."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bandwise.data.arrays import Array
from bandwise.data.errors import unknown_name
from bandwise.data.feedback import note
from bandwise.data.options import option
from bandwise.data.wording import listing, natural_order


def spelling_key(label: str) -> str:
    return " ".join(label.split()).casefold()


def unify_spellings(labels: Array) -> Array:
    """Labels that differ only in letter case or spacing take their most common spelling."""
    chosen: dict[str, str] = {}
    spelling = {
        label: chosen.setdefault(spelling_key(label), label) for label, _ in Counter(labels).most_common()
    }
    if changed := [f"'{label}' as '{usual}'" for label, usual in spelling.items() if label != usual]:
        note(f"Counted {listing(changed)}; {option('exact_labels')} keeps such labels apart.")
    return np.array([spelling[label] for label in labels], dtype=object)


def closest_label(name: str, known: list[str]) -> str | None:
    """The one known label that `name` stands for: itself, another letter case, or 250 for 250.0."""
    for key in (str, spelling_key, lambda label: spelling_key(label).removesuffix(".0")):
        if len(alike := [label for label in known if key(label) == key(name)]) == 1:
            return alike[0]
    return None


def find_class(name: str, classes: list[str], where: object, kind: str = "class") -> str:
    if (found := closest_label(name, classes)) is None:
        raise unknown_name(kind, name, classes, where)
    return found


def named_in(text: str, known: list[str]) -> Iterator[str]:
    """The parts between commas, except where a comma is part of a known name."""
    parts = text.split(",")
    while parts:
        size = next((size for size in range(len(parts), 1, -1) if ",".join(parts[:size]).strip() in known), 1)
        yield ",".join(parts[:size])
        del parts[:size]


def in_order(labels: Array) -> list[str]:
    """The different labels, sorted as people do: 2 before 10."""
    return sorted(set(labels), key=natural_order)
