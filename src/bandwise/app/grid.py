"""A sortable table that sends the browser one page of rows at a time, however many there are."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from nicegui import ui

from bandwise.data import natural_order


def show_grid(
    frame: pd.DataFrame, page_rows: int = 10, on_click: Callable[[int], object] | None = None
) -> None:
    """`on_click` gets a row's position in `frame`."""
    titles, frame = list(frame.columns), frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    columns = [
        {
            "name": str(at),
            "field": str(at),
            "label": str(title),
            "sortable": True,
            "align": "right" if frame[at].dtype.kind in "fi" else "left",
        }
        for at, title in enumerate(titles)
    ]
    start = {"page": 1, "rowsPerPage": page_rows, "rowsNumber": len(frame)}
    grid = ui.table(columns=columns, rows=[], row_key="row", pagination=start).classes("grid w-full")
    grid.props('dense flat bordered binary-state-sort :rows-per-page-options="[]"')

    def turn_to(wanted: dict[str, Any]) -> None:
        shown = frame
        if wanted.get("sortBy") is not None:
            shown = frame.sort_values(
                int(wanted["sortBy"]), ascending=not wanted["descending"], key=_sort_key
            )  # type: ignore[call-overload]
        rows = shown.iloc[(wanted["page"] - 1) * page_rows :].head(page_rows)
        grid.rows = [
            {"row": row, **{str(at): _text(cell) for at, cell in enumerate(cells)}}
            for row, *cells in rows.itertuples()
        ]
        grid.pagination = start | wanted

    turn_to(start)
    grid.on("request", lambda event: turn_to(event.args["pagination"]), ["pagination"])
    if on_click:
        grid.classes("clickable").on("rowClick", lambda event: on_click(event.args[1]["row"]), [[], ["row"]])


def _sort_key(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "fib":
        return cells
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.count() > len(cells) / 2 else cells.map(natural_order)


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.4g}"
    return "" if cell is None else str(cell)
