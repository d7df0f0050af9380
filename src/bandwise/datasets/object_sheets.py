"""Joining a sheet of lab results to objects: by their place where it has one, and else by their numbers.

Numbers change whenever another setting finds one object more or fewer. Places do not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bandwise import io
from bandwise.data import Array, Indices, InputError, listing, note, option
from bandwise.runtime.model import rename_clashes

PLACE_TITLES = (("line", "column"), ("y", "x"))
# Distances are in radii of a disc of the object's area.
CENTRAL = 0.35
CLEARLY_NEARER = 1.3


def with_labels(meta: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A table of objects with the columns of a label sheet.

    The sheet may call the capture's column `capture` or `file`, or have it first under any title.
    """
    sheet = io.read_sheet(path)
    titles = {str(title).casefold(): title for title in sheet.columns}
    capture = titles.get("capture", titles.get("file", sheet.columns[0]))
    keys, dropped = {capture: meta["capture"]}, []
    places = _place_titles(sheet)
    if capture in (titles.get("object"), *places):
        if meta["capture"].nunique() > 1:
            raise InputError(f"{path} lists objects, but not their captures. Add a column 'capture'.")
        keys = {}
    objects = meta.drop_duplicates(["capture", "object"])
    pairs = list(_by_capture(objects, sheet, capture if keys else None))
    if places and (cells := _by_place(pairs, places, path)) is not None:
        placed = meta[["capture", "object"]].merge(cells, how="left").set_axis(meta.index)
        for title, own in zip(places, ("line", "column"), strict=True):
            keys[title] = placed[own].fillna(meta[own].map("({:.0f})".format))
        dropped = [titles["object"]] if "object" in titles else []
    elif "object" in titles:
        _check_numbers(pairs, titles["object"], path)
        keys[titles["object"]] = meta["object"].astype(str)
    labels = io.join_labels(pd.DataFrame(keys), path, list(keys)).drop(columns=[*keys, *dropped])
    return meta.join(rename_clashes(labels, list(meta.columns)))


def lists_objects(sheet: pd.DataFrame) -> bool:
    """Whether its rows are of single objects, and not of whole captures."""
    titles = set(sheet.columns.str.casefold())
    return "object" in titles or ({"line", "column"} <= titles and bool(_place_titles(sheet)))


def _place_titles(sheet: pd.DataFrame) -> tuple[str, ...]:
    """The sheet's two columns of pixel positions, the line first, if it has them."""
    titles = {str(title).casefold(): title for title in sheet.columns}
    for names in PLACE_TITLES:
        if all(name in titles and _numbers(sheet[titles[name]]).notna().mean() > 0.5 for name in names):
            return tuple(titles[name] for name in names)
    return ()


Pair = tuple[pd.DataFrame, pd.DataFrame]  # one capture's objects, and its rows of the sheet


def _by_capture(objects: pd.DataFrame, sheet: pd.DataFrame, capture: str | None) -> Iterator[Pair]:
    if capture is None:
        yield objects, sheet
        return
    listed = defaultdict(list)
    for name, rows in sheet.groupby(capture).indices.items():
        parts = _name_parts(str(name))
        listed[parts[-1]].append((parts, rows))
    for name, own in objects.groupby("capture", sort=False):
        parts = _name_parts(str(name))
        # Either name may have more of the folders than the other.
        found = [rows for other, rows in listed[parts[-1]] if other[-len(parts) :] == parts[-len(other) :]]
        if found:
            yield own, sheet.iloc[np.concatenate(found)]


def _name_parts(name: str) -> list[str]:
    return re.split(r"[/\\]", re.sub(r"\.[a-z]{2}[a-z0-9]{0,2}$", "", name.strip().casefold()))


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce")


def _by_place(pairs: list[Pair], places: tuple[str, ...], path: Path) -> pd.DataFrame | None:
    """For each object that the sheet points at, its capture and number, and the sheet's two cells.

    None where an `x` and a `y` turn out not to be places in the image.
    """
    found, listed, crowded = [], 0, []
    for objects, all_rows in pairs:
        rows = all_rows.drop_duplicates(list(places))
        points = np.column_stack([_numbers(rows[title]) for title in places])
        radii = np.sqrt(objects["area"].to_numpy(float) / np.pi)
        distances = np.nan_to_num(
            cdist(points, objects[["line", "column"]].to_numpy(float)) / radii, nan=np.inf
        )
        hits, nearest, shared = _pointed_at(distances)
        listed += len(rows)
        crowded += [
            f"object {number} of {objects['capture'].iloc[0]}" for number in objects["object"].iloc[shared]
        ]
        cells = {
            own: rows[title].to_numpy()[hits] for own, title in zip(("line", "column"), places, strict=True)
        }
        found.append(objects[["capture", "object"]].iloc[nearest].assign(**cells))
    landed = sum(map(len, found)) + len(crowded)
    if not pairs or (places[0].casefold() == "y" and 2 * landed < listed):
        return None
    if crowded:
        raise InputError(
            f"{path} has several results for {listing(crowded)}, so objects that were apart may now be one. "
            f"Check the numbered picture, and set {option('background')} or give a {option('mask')}."
        )
    if not landed:
        raise InputError(
            f"{path}: no place in '{places[0]}' and '{places[1]}' lies on an object. Give each object's centre "
            "in pixels, counted from the top left as `extract` writes them."
        )
    return pd.concat(found)


def _pointed_at(distances: Array) -> tuple[Indices, Indices, Indices]:
    """From (places, objects): the places that lie on one object, their objects, and objects with several."""
    nearest, ranked = (
        distances.argmin(axis=1),
        np.sort(np.pad(distances, ((0, 0), (0, 1)), constant_values=np.inf)),
    )
    on_one = (ranked[:, 0] <= 1) & (ranked[:, 1] > CLEARLY_NEARER * ranked[:, 0])
    # A place at an object's centre outranks that of a crumb beside it, which is no longer found.
    central = ranked[:, 0] <= CENTRAL
    on_one &= central | ~np.isin(nearest, nearest[central])
    counts = np.bincount(nearest[on_one], minlength=distances.shape[1])
    hits = np.flatnonzero(on_one & (counts[nearest] == 1))
    return hits, nearest[hits], np.flatnonzero(counts > 1)


def _check_numbers(pairs: list[Pair], title: str, path: Path) -> None:
    """Refuse numbers that run past a capture's last object, or that count from 1 and stop short of it."""
    partial = []
    for objects, rows in pairs:
        name, count = objects["capture"].iloc[0], int(objects["object"].max())
        numbers = set(_numbers(rows[title]).dropna())
        if not numbers:
            continue
        if max(numbers) > count or min(numbers) < 1 or max(numbers) == len(numbers) < count:
            raise InputError(
                f"{path} numbers the objects of {name} from {min(numbers):g} to {max(numbers):g}, but they now run "
                f"from 1 to {count}, so results would go to the wrong objects. Use the settings that the numbers "
                "came from, or add each object's 'line' and 'column' to the sheet. If objects were left "
                "unmeasured, list them with empty results."
            )
        partial += [name] * (count not in numbers)
    if partial:
        note(
            f"{path} lists only some objects of {listing(partial)}. Check their numbers against the pictures."
        )
