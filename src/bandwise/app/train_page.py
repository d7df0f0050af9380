"""Training: the question, the samples that were found, the report, and the models made before."""

import asyncio
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from nicegui import ui

import bandwise
from bandwise.app.forms import (
    chooser,
    filled,
    input_of,
    option_fields,
    show_output,
)
from bandwise.app.grid import show_grid
from bandwise.app.jobs import Job, explained, field_label, off_loop
from bandwise.app.shell import (
    Page,
    Session,
    address,
    empty_state,
    link_button,
    watch,
)
from bandwise.data import InputError
from bandwise.datasets.catalogue import Catalogue, catalogue
from bandwise.training.registry import MODELS
from bandwise.workflows.keywords import keywords_of
from bandwise.workflows.overview import answer_columns, model_table
from bandwise.workflows.train import samples_in

QUESTIONS = {"classes": "Which class?", "quantities": "How much?", "genuine": "Is it genuine?"}
FURTHER = (
    "model",
    "preprocess",
    "bands",
    "folds",
    "false_alarms",
    "positive",
    "sensitivity",
    "censored",
    "seed",
)
ONLY_FOR = {"positive": "classes", "sensitivity": "classes", "censored": "quantities"}
ABOUT_DATA = ("label", "value", "genuine", "group", "censored")
SETTLING_SECONDS = 0.05  # one change of the form sets off others


class TrainView:
    def __init__(self, session: Session, found: Catalogue, names: list[str], file: str) -> None:
        self.session, self.found = session, found
        self.columns: dict[str, list[str]] = {}
        self.asked = 0  # a slow answer to an earlier state of the form is dropped
        self.looking = asyncio.Lock()  # each look for replicates holds the whole table
        with ui.element("div").classes("split"):
            with ui.column().classes("panel form"):
                self._form(names, file)
            self.shown = ui.column().classes("result")

    def _form(self, names: list[str], file: str) -> None:
        self.data = chooser("Data", names, file)
        self.question = ui.toggle(QUESTIONS, value="classes").props("spread dense").classes("question w-full")
        self.fields = {
            "label": chooser(field_label("label"), [], optional=True),
            "value": ui.select([], label=field_label("value"), multiple=True).classes("w-full"),
            "genuine": chooser("Genuine class", [], optional=True),
            "group": chooser(field_label("group"), [], optional=True),
        }
        self.fields["group"].tooltip(
            "What the scans of one sample share. If it is empty, replicates are found."
        )
        self.samples = ui.label().classes("muted samples")
        with ui.expansion("Further options").classes("folded w-full"):
            self.fields |= option_fields(bandwise.train, FURTHER, {"model": list(MODELS)})
        with ui.row().classes("w-full no-wrap"):
            self.buttons = [
                ui.button("Train", icon="model_training", on_click=self.train).classes("col"),
                ui.button("Choose bands", on_click=self.choose_bands).props("outline"),
            ]
        self.buttons[1].tooltip(
            "Find the few bands that a fast camera needs, and what they cost in accuracy."
        )
        self.data.on_value_change(self.read_columns)
        for field in (self.question, *(self.fields[name] for name in ("label", "value", "genuine", "group"))):
            field.on_value_change(self.refresh)

    async def read_columns(self) -> None:
        name = self.data.value
        try:
            columns, likely = await off_loop(
                lambda: answer_columns(*input_of(self.session, self.found, name))
            )
        except InputError as error:
            self.samples.text = self.session.workspace.plain(explained(error))
            return
        if name == self.data.value:
            self.columns = columns
            for key, value in (("label", likely), ("value", []), ("group", None)):
                self.fields[key].set_options([column for column in columns if column], value=value)
            await self.refresh()

    async def refresh(self) -> None:
        """Show the fields of the question, and the samples that training would find with them."""
        task, fields = self.question.value, self.fields
        visible = {"label": task != "quantities", "value": task == "quantities", "genuine": task == "genuine"}
        for name, shown in (visible | {name: task == only for name, only in ONLY_FOR.items()}).items():
            fields[name].visible = shown
        self.buttons[1].visible = task != "genuine"
        for name, choices in (
            ("genuine", self.columns.get(fields["label"].value or "", [])),
            ("model", [name for name, kind in MODELS.items() if task in kind.builders]),
        ):
            fields[name].set_options(
                choices,
                value=fields[name].value if fields[name].value in choices else next(iter(choices), None),
            )
        self.asked += 1
        asked, self.samples.text = self.asked, "Looking for replicates…"
        await asyncio.sleep(SETTLING_SECONDS)
        async with self.looking:
            if asked != self.asked:
                return
            text = await self._samples_found()
        if asked == self.asked:
            self.samples.text = self.session.workspace.plain(text)

    async def _samples_found(self) -> str:
        try:
            options = {key: value for key, value in self._options().items() if key in ABOUT_DATA}
            return await off_loop(lambda: self._call(samples_in, **options).reason)
        except InputError as error:
            return explained(error)

    async def train(self) -> None:
        name, options = PurePosixPath(self.data.value).stem, self._options()
        output = self.session.workspace.new_output("models", name, ".onnx")
        await self._start(f"Training on {name}", bandwise.train, output, options)

    async def choose_bands(self) -> None:
        name, options = PurePosixPath(self.data.value).stem, {"bands": [4, 10]} | self._options()
        options = {key: value for key, value in options.items() if key in keywords_of(bandwise.select)}
        options["bands"] = options["bands"] if isinstance(options["bands"], list) else int(options["bands"])
        output = self.session.workspace.new_output("bands", name, ".csv")
        await self._start(f"Choosing bands in {name}", bandwise.select, output, options)

    async def follow(self, job: Job[Any]) -> None:
        for button in self.buttons:
            button.disable()
        with self.shown.clear():
            done = await watch(self.session, job)
            if self.shown.is_deleted:  # the page was left
                return
            if done:
                show_output(self.session, *done)
            await self.show_models()
        for button in self.buttons:
            button.enable()

    async def show_models(self) -> None:
        workspace = self.session.workspace
        table: pd.DataFrame = await off_loop(
            lambda: model_table(workspace, catalogue(workspace).names("model"))
        )
        if table.empty:
            if not self.shown.default_slot.children:
                with empty_state(
                    "model_training", "No model yet", "Choose the data and the question, then press Train."
                ):
                    pass
            return
        with ui.column().classes("panel w-full gap-2"):
            ui.label("Models in this folder, newest first").classes("section-title")
            show_grid(table, 8, lambda row: self.open(workspace.inside(table["file"][row])))

    async def open(self, model: Path) -> None:
        with self.shown.clear():
            show_output(self.session, model, None)
            await self.show_models()

    def _options(self) -> dict[str, Any]:
        options = filled(self.fields)
        for task, needed in (("quantities", "value"), ("genuine", "genuine")):
            if self.question.value == task and needed not in options:
                raise InputError(f"Choose the {self.fields[needed].label.lower()}.")
        return options

    def _call(self, job: Callable[..., Any], *more: Any, name: str | None = None, **options: Any) -> Any:
        data, known = input_of(self.session, self.found, name or self.data.value)
        return job(data, *more, **known, **options)

    async def _start(
        self, title: str, job: Callable[..., Any], output: Path, options: dict[str, Any]
    ) -> None:
        name = self.data.value

        def work() -> tuple[Path, str]:
            return output, self._call(job, output, name=name, **options).command

        await self.follow(self.session.start(title, work, address("/train", name)))


async def build(session: Session, file: str) -> None:
    await ui.context.client.connected(30)
    found = await off_loop(catalogue, session.workspace)
    # Once the painter has a copy of a capture's mask, the painter's sheet stands for it.
    copies = list(session.workspace.output("masks").glob("*"))
    names = found.names("table", "sheet") + [
        name
        for name, capture in found.captures.items()
        if capture.mask and not any((folder / f"{name}.hdr").exists() for folder in copies)
    ]
    if not names:
        advice = "Add a table of spectra with a column of answers, or paint classes on a capture."
        with empty_state("model_training", "There is nothing to train on yet", advice):
            link_button("Go to the folder", "/")
        return
    view, job = TrainView(session, found, names, file), session.latest("/train")
    columns = asyncio.create_task(view.read_columns())
    if job and (job.is_running or job.page == address("/train", view.data.value)):
        await view.follow(job)
    else:
        with view.shown:
            await view.show_models()
    await columns


PAGE = Page("/train", "Train", "model_training", build, opens=("table", "sheet"), action="Train")
