"""Moving a model to another instrument, or bringing it up to date."""

from pathlib import Path, PurePosixPath
from typing import Any

from nicegui import ui

import bandwise
from bandwise.app.forms import chooser, filled, show_output
from bandwise.app.jobs import Job, off_loop
from bandwise.app.shell import Page, Session, empty_state, link_button, watch
from bandwise.datasets.catalogue import catalogue
from bandwise.datasets.table_edits import TableEdits
from bandwise.datasets.workspace import Workspace
from bandwise.workflows.keywords import Chosen
from bandwise.workflows.options import ReadingOptions

TABLES = {
    "new": (
        "New",
        "Samples measured on the new instrument. With their answers, they can update the model alone.",
    ),
    "old": ("Old", "The same samples on the old instrument, if you have them."),
    "training": ("Training", "What the model was trained on. With it, the model can be fitted again."),
}


def _keywords(workspace: Workspace, names: dict[str, str]) -> dict[str, Any]:
    """The tables as the app shows them. A transfer's options are for the new one, so the others are read here."""
    keywords: dict[str, Any] = {}
    for key, name in names.items():
        path, edits = workspace.data(name), TableEdits(workspace, name).options()
        if key == "new":
            keywords |= {key: path, **edits}
        else:
            keywords[key] = Chosen(ReadingOptions, edits).input(path).spectra() if edits else path
    return keywords


async def build(session: Session, file: str) -> None:
    await ui.context.client.connected(30)
    workspace = session.workspace
    found = await off_loop(catalogue, workspace)
    if not found.names("model") or not found.names("table"):
        advice = "Add a model, and a table of samples that were measured on the new instrument."
        with empty_state("swap_horiz", "There is nothing to transfer yet", advice):
            link_button("Go to the folder", "/")
        return

    async def follow(job: Job[Any]) -> None:
        with shown.clear():
            if done := await watch(session, job):
                show_output(session, *done)

    async def start() -> None:
        path = workspace.data(model.value)
        names = filled(fields)
        output = workspace.new_output("models", f"{PurePosixPath(model.value).stem}-transferred", ".onnx")

        def work() -> tuple[Path, str]:
            return output, bandwise.transfer(path, output, **_keywords(workspace, names)).command

        await follow(session.start("Transferring the model", work, "/transfer"))

    with ui.element("div").classes("split"):
        with ui.column().classes("panel form"):
            model, fields = chooser("Model", found.names("model"), file), {}
            for key, (label, meaning) in TABLES.items():
                fields[key] = chooser(label, found.names("table"), optional=True)
                ui.label(meaning).classes("muted samples")
            ui.button("Transfer", icon="swap_horiz", on_click=start).classes("w-full").bind_enabled_from(
                fields["new"], "value", bool
            )
        advice = (
            "Five or more samples measured on both instruments work best. The report compares the methods."
        )
        with (
            ui.column().classes("result") as shown,
            empty_state("swap_horiz", "Move a model to another instrument", advice),
        ):
            pass
    if job := session.latest("/transfer"):
        await follow(job)


PAGE = Page("/transfer", "Transfer", "swap_horiz", build)
