"""The pieces of a job's form: choosers of files, and fields made from the job's own keywords."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from nicegui import ui

from bandwise.app.jobs import as_field, field_label
from bandwise.app.shell import Session, address, error_state, file_address, link_button, show_command
from bandwise.data.options import spelled
from bandwise.datasets.catalogue import Catalogue
from bandwise.datasets.table_edits import TableEdits
from bandwise.runtime.model import Model
from bandwise.workflows.keywords import keywords_of
from bandwise.workflows.train import report_path

Fields = dict[str, Any]  # by keyword; each has a `value`


def chooser(label: str, names: Sequence[str], wanted: str | None = None, optional: bool = False) -> ui.select:
    """Starts at `wanted`, or else at the first name unless it is `optional`."""
    first = None if optional or not names else names[0]
    field = ui.select(
        list(names), label=label, value=wanted if wanted in names else first, clearable=optional
    )
    return field.classes("w-full").props("options-dense")


def option_fields(
    job: Callable[..., Any], names: Iterable[str], choices: Mapping[str, Sequence[str]] | None = None
) -> Fields:
    """An empty field leaves its option at the default. Its help is its tooltip."""
    fields: Fields = {}
    for name in names:
        keyword = keywords_of(job)[name]
        kind = (
            next(iter(get_args(keyword.kind)), keyword.kind)
            if get_origin(keyword.kind) is not Literal
            else keyword.kind
        )
        listed = (choices or {}).get(name) or (get_args(kind) if get_origin(kind) is Literal else None)
        field: Any
        if listed:
            field = chooser(field_label(name), listed, keyword.default, optional=keyword.default is None)
        elif kind in (int, float):
            field = ui.number(field_label(name), value=keyword.default, precision=0 if kind is int else None)
        else:
            field = ui.input(field_label(name))
        fields[name] = field.classes("w-full").tooltip(spelled(keyword.help, as_field))
    return fields


def filled(fields: Fields) -> dict[str, Any]:
    return {
        name: field.value
        for name, field in fields.items()
        if field.visible and field.value not in (None, "", [])
    }


class RuleFields(ui.column):
    """The rules that reject an object."""

    def __init__(self, on_change: Callable[[], Any] | None = None) -> None:
        super().__init__()
        with self.classes("w-full gap-3"):
            self.accept = ui.select([], label="Accept only", multiple=True, on_change=on_change).classes(
                "w-full"
            )
            self.reject = ui.input_chips("Reject", new_value_mode="add-unique", on_change=on_change)
            self.reject.props("outlined dense").classes("w-full")
            ui.label(
                "Type a rule and press Enter: rot=5% of the pixels, plastic=50px in one patch, or moisture>14. "
                "An unknown object is always rejected."
            ).classes("muted samples")

    def offer(self, model: Model) -> None:
        self.accept.visible, self.reject.value = model.head.votes, []
        self.accept.set_options(model.classes, value=[])

    def options(self) -> dict[str, Any]:
        return filled({"accept": self.accept, "reject": self.reject}) if self.visible else {}


def input_of(
    session: Session, found: Catalogue, name: str, with_mask: bool = True
) -> tuple[Any, dict[str, Any]]:
    """A file of the folder as a job's data, and the keywords that hold what the app knows of it."""
    workspace, capture = session.workspace, found.captures.get(name)
    if capture is None:
        return workspace.data(name), TableEdits(workspace, name).options()
    files = {"white": capture.white, "dark": capture.dark, "mask": capture.mask if with_mask else None}
    return workspace.data(name), workspace.reading(name) | {
        key: workspace.data(path) for key, path in files.items() if path
    }


def download_button(text: str, name: str) -> None:
    link_button(text, file_address(name, download=True), "download").props("outline")


def show_output(session: Session, output: Path, command: str | None) -> None:
    """A model or a table of bands that a job wrote, with its report."""
    name, report = session.workspace.name_of(output), report_path(output)
    with ui.row().classes("w-full items-center no-wrap"):
        ui.label(output.name).classes("section-title ellipsis")
        ui.space()
        download_button("Download", name)
        if output.suffix == ".onnx":
            link_button("Use this model", address("/use", name), "play_arrow").classes("text-no-wrap")
    if report.exists():
        frame = ui.element("iframe").classes("report").props('title="The report"')  # the server sandboxes it
        frame.props["src"] = file_address(session.workspace.name_of(report))
    else:
        error_state(session, f"{name} has no report beside it.")
    if command:
        show_command(session, command)
