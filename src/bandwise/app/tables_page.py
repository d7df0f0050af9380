"""A table's spectra, scores and distances, linked; and the way to relabel or exclude what is selected."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui

import bandwise
from bandwise.app import charts
from bandwise.app.forms import chooser
from bandwise.app.grid import show_grid
from bandwise.app.jobs import off_loop
from bandwise.app.shell import (
    Page,
    Session,
    address,
    empty_state,
    link_button,
    run_job,
    show_command,
    show_notes,
)
from bandwise.data import Floats, Indices, counted
from bandwise.datasets.catalogue import catalogue
from bandwise.datasets.table_edits import TableEdits, naming_column
from bandwise.workflows.explore import ExploreResult, likely_colours

RECIPES = ("snv", "none", "d1", "snv,d1", "snv,d2")
# Plotly's events hold whole traces. Only the outline, or the row, is sent.
OUTLINE = "(event) => event && (event.range || event.lassoPoints) && emit(event.range || event.lassoPoints)"
CLICKED = "(event) => emit(event.points[0].customdata)"


class TableView:
    def __init__(self, session: Session, name: str, names: list[str]) -> None:
        self.session, self.name, self.edits = session, name, TableEdits(session.workspace, name)
        self.selected: Indices = np.zeros(0, int)
        with ui.element("div").classes("toolbar"):
            table = chooser("Table", names, name)
            table.on_value_change(lambda: ui.navigate.to(address("/tables", table.value)))
            self.colour = chooser("Colour by", [], optional=True)
            self.recipe = chooser("Preprocessing", RECIPES, optional=True)
            link_button("Train on this table", address("/train", name), "model_training").classes(
                "text-no-wrap"
            )
        self.body = ui.column().classes("w-full")
        self.recipe.on_value_change(self.load)
        self.colour.on_value_change(lambda: self.select(self.selected))
        self.plots: list[ui.plotly] = []

    async def load(self) -> None:
        self.plots, self.selected, recipe = [], np.zeros(0, int), self.recipe.value

        def explore() -> tuple[ExploreResult, str | None, list[str]]:
            result = bandwise.explore(
                self.session.workspace.data(self.name), preprocess=recipe, **self.edits.options()
            )
            return result, naming_column(result.found.spectra), likely_colours(result.found.spectra)

        with self.body.clear():
            done = await run_job(self.session, "Reading the table", explore)
            if done is None:
                self._edits_so_far()
                return
            self.result, self.key, colours = done
            columns = list(self.result.found.spectra.meta.columns)
            kept = self.colour.value if self.colour.value in columns else next(iter(colours), None)
            self.colour.set_options(columns, value=kept)
            self._lay_out()
        self.select(self.selected)

    def select(self, rows: Indices) -> None:
        if not self.plots:
            return
        self.selected, found = rows, self.result.found
        cells = (
            found.spectra.column(self.colour.value)
            if self.colour.value
            else np.full(len(found.spectra), "all", object)
        )
        colouring = charts.Colouring.by(cells)
        for plot, draw in zip(
            self.plots, (charts.spectra_figure, charts.score_figure, charts.distance_figure), strict=True
        ):
            plot.update_figure(draw(found, colouring, rows))
        with self.legend.clear():
            for at, count in enumerate(np.bincount(colouring.places).tolist()):
                members = np.flatnonzero(colouring.places == at)
                with ui.row().classes("key").on("click", partial(self.select, members)):
                    ui.element("i").style(f"background: {colouring.colours[at]}")
                    ui.label(f"{colouring.names[at]} ({count:,})")
        with self.selection.clear():
            self._show_selection()

    def _lay_out(self) -> None:
        found = self.result.found
        with ui.column().classes("panel w-full gap-1"):
            self.legend = ui.row().classes("gap-1")
            with ui.element("div").classes("plots"):
                self.plots = [ui.plotly({}).classes("plot") for _ in range(3)]
        for plot, points in zip(
            self.plots[1:], (charts.score_points(found), charts.distance_points(found)), strict=True
        ):
            plot.on("plotly_selected", partial(self._outlined, points), js_handler=OUTLINE)
            plot.on("plotly_click", lambda event: self.select(np.array([event.args])), js_handler=CLICKED)
        self.selection = ui.column().classes("panel w-full gap-2")
        self._edits_so_far()
        show_notes(self.session, self.result.notes)
        show_command(self.session, self.result.command)

    def _outlined(self, points: Floats, event: Any) -> None:
        self.select(charts.rows_within(points, event.args))

    def _show_selection(self) -> None:
        found, rows = self.result.found, self.selected
        outliers = np.flatnonzero(found.is_outlier)
        with ui.row().classes("w-full items-center"):
            if not len(rows):
                ui.label(
                    "Draw around points, or click one or a colour, to see, relabel or exclude spectra."
                ).classes("muted")
                ui.space()
                if len(outliers):
                    ui.button(
                        f"Select the {counted(len(outliers), 'outlier')}",
                        on_click=lambda: self.select(outliers),
                    ).props("outline")
                return
            ui.label(f"{counted(len(rows), 'spectrum', 'spectra')} selected").classes("section-title")
            ui.button("Clear", on_click=lambda: self.select(rows[:0])).props("flat")
            ui.space()
            chosen, column = found.spectra[rows], self.colour.value
            if column:
                value = ui.input(f"New {column}")
                relabel = ui.button(
                    "Relabel",
                    on_click=lambda: self._edit(self.edits.relabel, chosen, self.key, column, value.value),
                )
                relabel.props("outline").bind_enabled_from(value, "value", lambda text: bool(text.strip()))
            reason = ui.input("Reason (optional)")
            ui.button(
                "Exclude", on_click=lambda: self._edit(self.edits.exclude, chosen, self.key, reason.value)
            )
        table = self.result.table.iloc[rows]
        show_grid(table.drop(columns=[f"PC{number + 1}" for number in range(len(found.explained))]), 6)

    def _edits_so_far(self) -> None:
        for kind, lines, undo in (
            ("exclusions", self.edits.excluded(), "Bring them all back"),
            ("corrections", self.edits.corrections(), "Undo them all"),
        ):
            if len(lines):
                with ui.expansion(f"{kind.capitalize()}: {len(lines):,}").classes("panel folded w-full"):
                    show_grid(lines, 6)
                    ui.button(undo, on_click=partial(self._edit, self.edits.undo, kind)).props("outline")

    async def _edit(self, change: Callable[..., None], *arguments: Any) -> None:
        await off_loop(change, *arguments)
        await self.load()


async def build(session: Session, file: str) -> None:
    await ui.context.client.connected(30)
    names = (await off_loop(catalogue, session.workspace)).names("table")
    if not names:
        with empty_state(
            "show_chart", "There is no table yet", "Drop a CSV, a workbook or an instrument's files here."
        ):
            link_button("Go to the folder", "/")
        ui.on("files_added", ui.navigate.reload)
        return
    await TableView(session, file if file in names else names[0], names).load()


PAGE = Page("/tables", "Tables", "show_chart", build, opens=("table",), action="Look")
