"""The viewer and painter of captures. `painter.js` draws it, and calls the routes here."""

import threading
import zlib
from functools import partial
from io import BytesIO
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Body, Depends, Query, Response
from nicegui import ui
from PIL import Image

import bandwise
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
from bandwise.data import Floats, collect_notes
from bandwise.datasets.catalogue import Catalogue, catalogue
from bandwise.datasets.painted import PLACE
from bandwise.datasets.painter import Painter, Stroke
from bandwise.datasets.workspace import Workspace
from bandwise.imaging.viewing import MOST_COMPONENTS, band_picture, colour_picture
from bandwise.report.palette import class_colours
from bandwise.workflows.keywords import command_line

OPEN_AT_ONCE = 3  # each holds its components in memory


class Painters:
    """The captures that are open. All tabs share them, and so share their strokes and their undo."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.last = workspace, ""
        self._open: dict[str, tuple[object, Painter, list[str]]] = {}
        self._lock = threading.Lock()

    def open(self, name: str, found: Catalogue) -> tuple[Painter, list[str]]:
        """With its notes. It is opened afresh if its files have changed."""
        capture = found.captures.get(name)
        files = [capture.file, capture.white, capture.dark] if capture else []
        state = capture, [path.stat().st_mtime_ns for path in files if path and path.exists()]
        with self._lock:
            if name not in self._open or self._open[name][0] != state:
                with collect_notes() as notes:
                    self._open[name] = state, Painter(self.workspace, found, name), notes
            for _, painter, _ in self._open.values():
                painter.painted.found = found
            self.last, self._open[name] = name, self._open.pop(name)
            self._open = dict(list(self._open.items())[-OPEN_AT_ONCE:])
            return self._open[name][1:]

    def get(self, name: str) -> Painter:
        known = self._open.get(name)
        return known[1] if known else self.open(name, catalogue(self.workspace))[0]


class PainterView(ui.element, component="static/painter.js"):
    pass


async def build(session: Session, file: str) -> None:
    workspace, painters = session.workspace, session.shared(Painters)
    found = await off_loop(catalogue, workspace)
    names = found.names("capture")
    if not names:
        ui.on("files_added", ui.navigate.reload)
        advice = (
            "Drop a hyperspectral cube here, with its white and dark references: ENVI, TIFF, MATLAB or NumPy."
        )
        with empty_state("image", "There are no captures to paint", advice):
            link_button("Go to the folder", "/").props("outline")
        return
    name = file or (painters.last if painters.last in names else names[0])
    if not file:
        ui.navigate.history.replace(address(PAGE.path, name))  # so that a reload keeps to this capture
    painter, notes = await off_loop(painters.open, name, found)
    training = next((page.path for page in session.pages if "sheet" in page.opens), None)
    scene = painter.scene
    ui.add_head_html('<link rel="stylesheet" href="/static/painter.css">')
    view = PainterView()
    view.props["capture"] = {
        "name": name,
        "names": names,
        "key": f"bandwise {zlib.crc32(bytes(workspace.root / name))}",
        "width": painter.shape[1],
        "height": painter.shape[0],
        "axis": scene.axis.values.tolist(),
        "unit": scene.axis.unit,
        "signal": scene.calibration.signal or "value",
        "components": min(len(scene.axis), MOST_COMPONENTS),
        "notes": [workspace.plain(text) for text in notes],
        "sheet": workspace.name_of(painter.painted.sheet),
        "training": training and address(training, workspace.name_of(painter.painted.sheet)),
    }
    view.on("tabulate", partial(_tabulate, session, painter))


async def _tabulate(session: Session, painter: Painter) -> None:
    """Make the table of objects with their lab values, which is what a model of a quantity trains on."""
    workspace, painted = session.workspace, painter.painted

    def work() -> Any:
        return bandwise.extract(
            workspace.data(painted.lab_captures), painted.lab_table, labels=painted.lab_sheet
        )

    with ui.dialog(value=True).props("persistent") as dialog, ui.card().classes("w-[560px] items-stretch"):
        if result := await run_job(session, "Making the table of objects", work):
            table = workspace.name_of(painted.lab_table)
            ui.label(f"{len(result.spectra):,} objects are in {table}").classes("section-title")
            show_notes(session, [*result.failures, *result.notes])
            words: list[object] = ["extract", painted.lab_captures, "-o", painted.lab_table]
            show_command(session, command_line(words, {"labels": painted.lab_sheet}))
        with ui.row().classes("justify-end"):
            ui.button("Close", on_click=dialog.close).props("flat")
            for page in session.pages if result else ():
                if "table" in page.opens:
                    link_button(page.action, address(page.path, table))


def _numbers(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _state(painter: Painter) -> dict[str, Any]:
    classes, counts, sheet = painter.painted.classes(), painter.pixel_counts(), painter.painted.values()
    colours = class_colours(max(classes, default=0))
    own = sheet[sheet["file"] == painter.name]
    return {
        "version": painter.mask()[1],
        "classes": [
            {"number": number, "name": name, "colour": colours[number - 1], "pixels": int(counts[number])}
            for number, name in sorted(classes.items())
        ],
        "steps": painter.steps,
        "masks": len(painter.painted.captures()),
        "quantities": [column for column in sheet.columns if column not in PLACE],
        "values": own.to_dict("records"),
        "valued": len(sheet),
    }


def routes(session: Session) -> APIRouter:
    router, painters = APIRouter(prefix="/api/capture"), session.shared(Painters)

    def opened(file: str) -> Painter:
        return painters.get(file)

    Opened = Annotated[Painter, Depends(opened)]
    Count = Annotated[int, Query(ge=0)]

    @router.get("/state")
    def state(painter: Opened) -> dict[str, Any]:
        return _state(painter)

    @router.get("/picture")
    def picture(painter: Opened, view: Literal["colour", "band", "components"], index: Count = 0) -> Response:
        if view == "band":
            pixels = band_picture(painter.scene, min(index, len(painter.scene.axis) - 1))
        else:
            pixels = colour_picture(painter.scene) if view == "colour" else painter.components.picture(index)
        Image.fromarray(pixels).save(content := BytesIO(), "BMP")  # packing would take longer than sending
        return Response(content.getvalue(), media_type="image/bmp")

    @router.get("/mask")
    def mask(painter: Opened) -> Response:
        return Response(painter.mask()[0].tobytes())

    @router.get("/colouring")
    def colouring(
        painter: Opened, left: Count, top: Count, right: Count, bottom: Count, step: Count
    ) -> Response:
        return Response(
            painter.colouring(slice(top, bottom, step or 1), slice(left, right, step or 1)).tobytes()
        )

    @router.get("/spectrum")
    def spectrum(painter: Opened, x: float, y: float) -> list[float | None]:
        return _numbers(painter.spectrum(x, y))

    @router.get("/means")
    def means(painter: Opened) -> dict[int, list[float | None]]:
        return {number: _numbers(mean) for number, mean in painter.class_means().items()}

    @router.get("/outlines")
    def outlines(painter: Opened) -> Response:
        return Response(painter.outlines().tobytes())

    @router.get("/object")
    def centre_of_object(painter: Opened, x: float, y: float) -> tuple[int, int]:
        return painter.centre_of_object(x, y)

    @router.post("/stroke")
    def paint(painter: Opened, stroke: Stroke) -> dict[str, Any]:
        painter.paint(stroke)
        return _state(painter)

    @router.post("/step")
    def step(painter: Opened, back: Annotated[bool, Body(embed=True)]) -> dict[str, Any]:
        painter.step(back)
        return _state(painter)

    @router.post("/class")
    def change_class(
        painter: Opened,
        number: Annotated[int | None, Body()] = None,
        name: Annotated[str | None, Body()] = None,
    ) -> dict[str, Any]:
        """Without a number it adds a class, and without a name it removes one."""
        if number is None:
            number = painter.painted.add_class(name or "")
        elif name is None:
            painter.painted.remove_class(number)
        else:
            painter.painted.rename_class(number, name)
        return _state(painter) | {"number": number}

    @router.post("/value")
    def set_value(
        painter: Opened,
        centre: Annotated[tuple[int, int], Body()],
        quantity: Annotated[str, Body()],
        value: Annotated[float | None, Body()] = None,
    ) -> dict[str, Any]:
        painter.painted.set_value(painter.name, centre, quantity, value)
        return _state(painter)

    return router


PAGE = Page(
    "/captures", "Captures", "brush", build, opens=("capture",), action="Open and paint", fills_window=True
)
