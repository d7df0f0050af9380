"""A look at the data before any training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Unpack

import pandas as pd
from pydantic import Field

from bandwise.data import Spectra, collect_notes, find_column, note
from bandwise.datasets.exploration import Exploration, explore_spectra, pick_samples
from bandwise.datasets.inputs import Data, Input
from bandwise.datasets.tables import group_rows
from bandwise.io.writing import check_ending, check_outputs, write_bytes
from bandwise.validation.sample_names import place_columns
from bandwise.workflows.keywords import Chosen, command_line, keywords, spelled_out
from bandwise.workflows.options import Commas, CubeOptions, GroupOptions, Output, ReadingOptions, Repeatable

MOST_COLOURINGS = 3
MOST_CATEGORIES = 24


class ExploreOptions(GroupOptions, CubeOptions, ReadingOptions, total=False):
    colour: Annotated[
        list[str] | str,
        Repeatable,
        Field([]),
        "A column to colour by; repeatable. Default: up to three likely ones.",
    ]
    preprocess: Annotated[str | Sequence[str] | None, Commas, "The recipe before the PCA. Default: snv."]
    components: Annotated[
        int | None,
        Field(ge=1, le=50),
        "Principal components. Default: those for 99% of the variance, up to 10.",
    ]
    pick: Annotated[
        int | None,
        Field(ge=1, le=10_000),
        "Choose this many samples that span the data, as standards or for the lab.",
    ]


@dataclass(frozen=True, eq=False)
class ExploreResult:
    found: Exploration
    picked: pd.DataFrame | None  # the place and other columns of each sample that `pick` chose, in order
    notes: list[str]
    command: str  # that repeats the run

    @property
    def table(self) -> pd.DataFrame:
        """One row per spectrum: its other columns, scores, T² and Q (1 is their limit), and why it is an outlier."""
        return self.found.table()

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        return {
            "spectra": len(self.found.spectra),
            "recipe": self.found.recipe,
            "explained": self.found.explained.tolist(),
            "outliers": self.table[self.found.is_outlier].to_dict("records"),
            "picked": None if self.picked is None else self.picked.to_dict("records"),
            "notes": self.notes,
        }


@spelled_out
def explore(data: Data, output: Output = None, **options: Unpack[ExploreOptions]) -> ExploreResult:
    """Find the principal components and the outliers of spectra, or of the objects in cubes.

    Example:
        >>> bandwise.explore("corn.csv", "corn.html", colour="protein", pick=12).picked

    Args:
        data: A table, a folder of spectra, a cube or a capture sheet; or `Spectra`, a `Cube` or a DataFrame.
        output: Where to write the report (.html).
    """
    chosen = Chosen(ExploreOptions, options)
    given, picked = chosen.input(data), None
    if output:
        check_outputs([Path(output)], given.files())
        check_ending(Path(output), ".html", "the report")
    with collect_notes() as notes:
        spectra = _objects(given, chosen) if given.is_cubes else given.spectra()
        colours = [find_column(spectra.meta.columns, name, spectra.name) for name in chosen["colour"]]
        found = explore_spectra(spectra, chosen["preprocess"], chosen["components"])
        if chosen["pick"]:
            rows = pick_samples(found, group_rows(found.spectra, None, given.group).ids, chosen["pick"])
            picked = found.table().iloc[rows, : -len(found.explained) - 3].reset_index(drop=True)
    command = command_line(["explore", given.path or "DATA", "-o", output or "look.html"], chosen.changed)
    if output:
        from bandwise.report.exploration import exploration_page

        page = exploration_page(found, colours or likely_colours(spectra), picked, notes, command)
        write_bytes(Path(output), page.encode())
    return ExploreResult(found, picked, list(notes), command)


def _objects(given: Input, chosen: Chosen) -> Spectra:
    from bandwise.workflows.extract import ExtractOptions, extract

    shared = chosen.changed.keys() & keywords(ExtractOptions).keys()
    extraction = extract(given.data, **{name: chosen[name] for name in shared})
    for failure in extraction.failures:
        note(f"Left out: {failure}")
    return replace(extraction.spectra, path=given.path)


def likely_colours(spectra: Spectra) -> list[str]:
    """Columns of a few categories come first, then measurements. Names would only give a rainbow."""
    counts = spectra.meta.drop(columns=place_columns(spectra), errors="ignore").nunique()
    categories = counts.index[(counts > 1) & (counts <= min(MOST_CATEGORIES, len(spectra) / 2))]
    numbers = [
        name
        for name in counts.index[counts > 1].difference(categories, sort=False)
        if spectra.meta[name].astype("str").str.fullmatch(r"-?\d*[.,]\d+").mean() > 0.5
    ]
    return [*categories, *numbers][:MOST_COLOURINGS]
