"""Applying a model: its verdicts, its maps, the reason for each, and the rules that reject an object."""

from pathlib import Path, PurePosixPath
from typing import Any

from nicegui import ui

import bandwise
from bandwise.app.forms import RuleFields, chooser, download_button, input_of
from bandwise.app.grid import show_grid
from bandwise.app.jobs import Job, off_loop
from bandwise.app.shell import (
    Page,
    Session,
    empty_state,
    error_state,
    file_address,
    link_button,
    show_command,
    show_notes,
    watch,
)
from bandwise.data import counted
from bandwise.datasets.catalogue import Catalogue, catalogue
from bandwise.workflows.keywords import command_line
from bandwise.workflows.predict import Prediction

FIRST_COLUMNS = ("capture", "object", "class", "rejected", "reason", "confidence")
LEGEND = "-map-legend.png"


class UseView:
    def __init__(self, session: Session, found: Catalogue, file: str) -> None:
        self.session, self.found = session, found
        self.job: Job[Any] | None = None
        self.has_classes = True
        self.outputs: dict[tuple[str, str], Path] = {}  # a change of rules replaces its own files
        with ui.element("div").classes("split"):
            with ui.column().classes("panel form"):
                self._form(file)
            self.shown = ui.column().classes("result")

    def _form(self, file: str) -> None:
        self.model = chooser("Model", self.found.names("model"), file)
        self.data = chooser("New data", self.found.names("table", "sheet", "capture"), file, optional=True)
        self.rules = RuleFields(self.apply)
        self.rules.visible = False
        self.model.on_value_change(self.read_model)
        self.data.on_value_change(self.apply)

    async def read_model(self) -> None:
        model = await off_loop(lambda: bandwise.load(self.session.workspace.data(self.model.value)))
        self.has_classes = model.head.votes
        self.rules.offer(model)
        await self.apply()

    async def apply(self) -> None:
        model, name, workspace = self.model.value, self.data.value, self.session.workspace
        earlier = self.job
        has_objects = name in self.found.names("sheet", "capture")
        self.rules.visible = has_objects or not self.has_classes  # a quantity's limits hold for spectra too
        if name is None:
            with (
                self.shown.clear(),
                empty_state(
                    "play_arrow",
                    "Choose the new data",
                    "Pick a file on the left, or drop one onto this page.",
                ),
            ):
                return
        stem = f"{PurePosixPath(model).stem} on {PurePosixPath(name).stem}".replace(" ", "-")
        if (model, name) not in self.outputs:
            self.outputs[model, name] = workspace.new_output("results", stem, "" if has_objects else ".csv")
        output = self.outputs[model, name]
        rules = self.rules.options()

        def work() -> tuple[Prediction, str]:
            if earlier:  # it writes the same files
                earlier.cancel()
                earlier.wait()
            path, (data, known) = (
                workspace.data(model),
                input_of(self.session, self.found, name, with_mask=False),
            )
            command = command_line(["predict", path, data, "-o", output], known | rules)
            return bandwise.predict(path, data, output, **known, **rules), command

        job = self.job = self.session.start(f"Judging {PurePosixPath(name).name}", work)
        with self.shown.clear(), ui.column().classes("result"):
            if done := await watch(self.session, job):
                self._show(done[0], done[1], job)

    def _show(self, result: Prediction, command: str, job: Job[Any]) -> None:
        summary, table = result.summary(), result.table
        names = [self.session.workspace.name_of(path) for path in result.written]
        with ui.row().classes("w-full items-center no-wrap"):
            with ui.column().classes("gap-0"):
                noun = (
                    counted(len(table), "object")
                    if result.has_objects
                    else counted(len(table), "spectrum", "spectra")
                )
                rejected = f", {summary['rejected']:,} rejected" if "rejected" in summary else ""
                ui.label(f"{noun}: {int(table['is_unknown'].sum()):,} unknown{rejected}").classes(
                    "section-title"
                )
                ui.label(", ".join(result.head.tally(table))).classes("muted")
            ui.space()
            download_button("Download the table", names[-1])
        for failure in result.failures:
            error_state(self.session, failure)
        if result.shifted:
            show_notes(self.session, job.notes)
        legends = {
            PurePosixPath(name).name.removesuffix(LEGEND): name for name in names if name.endswith(LEGEND)
        }
        picture = ui.column().classes("panel w-full gap-2")
        picture.visible = bool(legends)

        def show(row: int | None) -> None:
            cells = table.iloc[row or 0] if len(table) else None
            capture = "" if cells is None else str(cells.get("capture", "")).replace("/", "-")
            picture.visible = bool(legends) or row is not None
            with picture.clear():
                if cells is not None and row is not None:
                    ui.label(_explanation(result, cells, row)).classes("notice")
                if legend := legends.get(capture, next(iter(legends.values()), None)):
                    image = (
                        ui.element("img").classes("map").props('alt="The map, with the objects\' numbers"')
                    )
                    image.props["src"] = f"{file_address(legend)}?at={job.started}"
                    ui.link("Download this map", file_address(legend, download=True))

        show(None)
        if len(table):
            first = [column for column in FIRST_COLUMNS if column in table and result.has_objects]
            ui.label("Click a row for the reason for its verdict, or a heading to sort.").classes("caption")
            show_grid(table[[*first, *table.columns.drop(first)]], 6 if legends else 14, show)
        if not result.shifted:
            show_notes(self.session, job.notes)
        show_command(self.session, command)


def _explanation(result: Prediction, cells: Any, row: int) -> str:
    name = f"Object {cells['object']} of {cells['capture']}" if result.has_objects else f"Spectrum {row + 1}"
    has_rules = result.has_objects or result.has_limits  # else a column named `rejected` is the user's own
    if cells["rejected" if has_rules else "is_unknown"]:
        return f"{name} is {'rejected' if has_rules else 'unknown'}: {cells['reason']}."
    return f"{name} passes: it is like the training data{', and meets no rule' * has_rules}."


async def build(session: Session, file: str) -> None:
    await ui.context.client.connected(30)
    found = await off_loop(catalogue, session.workspace)
    ui.on("files_added", ui.navigate.reload)
    if not found.names("model"):
        with empty_state(
            "play_arrow", "There is no model yet", "Train one, or drop a model file (.onnx) here."
        ):
            link_button("Go to training", "/train")
        return
    await UseView(session, found, file).read_model()


PAGE = Page("/use", "Use", "play_arrow", build, opens=("model",), action="Use")
