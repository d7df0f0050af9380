"""From a column of labels to classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bandwise.data import Array, Indices, InputError, Spectra, check_limit, find_column, listing, note, option
from bandwise.data.labels import closest_label, find_class, in_order, named_in
from bandwise.io.provenance import PROVENANCE
from bandwise.validation.sample_names import place_columns

USUAL_COLUMNS = ("label", "class", "labels", "classes")
SPLIT_COLUMNS = ("fold", "folds", "split", "set", "subset", "partition")
LIKE_GAPS = ("na", "nan", "n/a", "#n/a", "null")


def label_column(spectra: Spectra, name: str | None) -> str:
    """The named column, or else one with a usual name, or else the only one that could hold classes."""
    columns = list(spectra.meta.columns)
    if name is not None:
        return find_column(columns, name, spectra.name)
    usual = [column for column in columns if str(column).strip().casefold() in USUAL_COLUMNS]
    places = place_columns(spectra)
    others = [column for column in columns if not places or column not in ("capture", *places)]
    others = [column for column in others if column not in PROVENANCE]  # files' own headers give these
    others = [column for column in others if str(column).strip().casefold() not in SPLIT_COLUMNS]
    possible = usual or [column for column in others if not why_not_classes(spectra.column(column))]
    if len(possible) == 1:
        if not usual:
            note(f"Labels are taken from the column '{possible[0]}'; {option('label')} names another.")
        return possible[0]
    if not columns:
        raise InputError(
            f"{spectra.name} has no column of labels, only bands. Add one, or use {option('labels', 'SHEET')}."
        )
    raise InputError(
        f"{spectra.name}: name the column of class labels with {option('label')}. "
        f"For a measured amount, use {option('value')}. The columns are: {listing(columns, 24)}. "
        f"If the class is part of a name, take it out with {option('pattern')}, as in 'Wine_{{sample}}_{{label}}_*'."
    )


def why_not_classes(labels: Array) -> str | None:
    """What speaks against these being class labels, with the remedy."""
    counts = pd.Series(labels[labels != ""]).value_counts()
    if len(counts) < 2:
        found = f"only one class, '{counts.index[0]}'" if len(counts) else "no labels"
        return f"has {found}. A classifier needs at least two classes: add data, or choose another {option('label')}."
    texts = counts.index.to_series().str.replace(",", ".").str.strip("<> %")
    numbers = pd.to_numeric(texts, errors="coerce")
    mostly_single = len(counts) > 3 and (counts == 1).sum() > 0.4 * counts.sum()
    if np.mean(numbers.notna()) > 0.9:
        # Grades may be numbered 1, 1.5, 2; the finer the numbers, the fewer can be classes.
        fractional, precise = (bool(((numbers.dropna() * scale).round(6) % 1).any()) for scale in (1, 10))
        most_classes = 10 if precise else 14 if fractional else np.inf
        scattered = len(counts) > 20 and (counts <= 3).mean() > 0.5
        if mostly_single or scattered or len(counts) > most_classes:
            return (
                f"looks continuous ({len(counts):,} different numbers, such as {listing(counts.index[:3])}). "
                f"To predict the amount, give {option('value')} in place of {option('label')}."
            )
    elif mostly_single:
        return (
            f"has {len(counts):,} different values in {counts.sum():,} rows, so it holds names and not classes. "
            f"Choose another {option('label')}, or take the class from the names with {option('pattern')}."
        )
    return None


def note_doubtful(classes: list[str]) -> None:
    """Labels stay as written, but some are more often an accident of exporting than a class."""
    if gaps := [f"'{name}'" for name in classes if name.casefold() in LIKE_GAPS]:
        note(f"{listing(gaps)} is learned as a class. If it marks a missing label, leave those cells empty.")
    for name in classes:
        if name.removesuffix(".0") != name and name.removesuffix(".0") in classes:
            rule = option("merge", f"{name}={name[:-2]}")
            note(f"'{name}' and '{name[:-2]}' are two classes. To join them, give {rule}.")


def merge_map(rules: Sequence[str], labels: Array, where: object) -> dict[str, str]:
    """From rules such as '250,500=bad' to {'250': 'bad', '500': 'bad'}."""
    known, merged = in_order(labels), dict[str, str]()
    for rule in rules:
        sources, _, target = (part.strip() for part in rule.rpartition("="))
        if not sources or not target:
            raise InputError(
                f"{option('merge', rule)}: write the labels, then the new class, as in 250,500=bad."
            )
        target = closest_label(target, sorted(set(merged.values()))) or target
        for source in named_in(sources, known):
            label = find_class(source.strip(), known, f"{option('merge', rule)}: {where}", "label")
            if merged.setdefault(label, target) != target:
                raise InputError(
                    f"{option('merge')} puts '{label}' in both '{merged[label]}' and '{target}'. Keep one."
                )
    return merged


def encode_labels(labels: Array, merged: dict[str, str], where: object) -> tuple[Indices, list[str]]:
    """Class indices and class names, after merging. `where` names the labels' source for messages."""
    labels = np.array([merged.get(label, label) for label in labels], dtype=object)
    if fault := why_not_classes(labels):
        raise InputError(f"{where}{', after merging,' if merged else ''} {fault}")
    classes = in_order(labels)
    check_limit("classes", len(classes), where)
    note_doubtful(classes)
    return pd.Index(classes).get_indexer(pd.Index(labels)), classes
