"""The operator's screen: a running line's file, or a recording that is played at a desk."""

import json
import time
from base64 import b64decode, b64encode
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from nicegui import ui
from PIL import Image

import bandwise
from bandwise.app.charts import reject_rate_figure
from bandwise.app.forms import RuleFields, chooser, input_of
from bandwise.app.jobs import Job, off_loop
from bandwise.app.shell import Page, Session, error_state, show_command
from bandwise.data import listing
from bandwise.datasets.catalogue import Catalogue, catalogue
from bandwise.datasets.workspace import Workspace
from bandwise.line.monitor import SECONDS_BETWEEN, is_monitor_file
from bandwise.report.maps import belt_picture, png
from bandwise.workflows.keywords import command_line

COLOURS = ("#56b4e9", "#ff7a1a")  # passed and rejected
SILENT_SECONDS = 5
NEVER_DROP = 10**9  # lines that may wait: at a desk, a busy computer should only slow the belt down
NOTHING_SHOWN = "Choose a running line, or play a recording."
PHASES = {"waiting": "Waiting", "sorting": "Sorting", "stalled": "No lines", "stopped": "Stopped"}
ALARMS = {
    "dropped": "Lines are being dropped. What lay on them is ejected. Lower the rate, or use a faster model.",
    "late": "Objects reached the valves before their verdicts, and were ejected.",
    "blind": "The camera is blind in the columns {columns}. Clean the window, and record new references.",
    "light": "The light has changed too much to be corrected, so nothing passes. Check the lamp.",
    "drift": "The light has drifted, and is being corrected. Record new references soon.",
    "shifted": "Many objects are unlike the training data. The product, or the camera, has changed.",
    "unsent": "The valves' commands cannot be sent. Check the network.",
    "refused": "A new model or reference was refused. The old one is still in use.",
    "frozen": "The camera repeats one line, so the belt is not seen, and all is ejected. Check the camera.",
    "unsaved": "The log or the rejects are no longer saved. Check the disk.",
}


class LineView:
    def __init__(self, session: Session, found: Catalogue, lines: list[str]) -> None:
        self.session, self.found = session, found
        self.played = session.workspace.output("line.json")
        self.job: Job[Any] | None = session.latest("/line")
        self.path: Path | None = None  # of the state that is shown
        self.state: dict[str, Any] | None = None
        self.heard, self.was_silent = 0.0, False
        with ui.element("div").classes("split narrow"):
            with ui.column().classes("panel form"):
                self._form(lines)
            with ui.column().classes("result"):
                self._screen()
        ui.timer(SECONDS_BETWEEN / 2, self.update)

    def _form(self, lines: list[str]) -> None:
        ui.label("Watch a line").classes("section-title")
        self.watched = chooser("Running line", lines, next(iter(lines), None), optional=True)
        if not lines:
            ui.label("To see a line here, give its sort command a monitor file in this folder.").classes(
                "muted samples"
            )
        ui.separator()
        ui.label("Play a recording").classes("section-title")
        self.model = chooser("Model", self.found.names("model"))
        self.recording = chooser("Recording", self.found.names("capture"))
        self.rate = ui.number("Lines a second", value=200, min=1).classes("w-full")
        self.rules = RuleFields()
        self.model.on_value_change(self.read_model)
        with ui.row().classes("w-full no-wrap"):
            play = ui.button("Play", icon="play_arrow", on_click=self.play).classes("col")
            play.enabled = bool(self.model.value and self.recording.value)
            ui.button("Stop", on_click=lambda: self.job.cancel() if self.job else None).props("outline")

    def _screen(self) -> None:
        with ui.column().classes("w-full gap-1"):
            self.failure, self.alarms = (ui.column().classes("w-full gap-1") for _ in range(2))
        self.tiles = ui.element("div").classes("tiles")
        with ui.element("div").classes("screen"):
            with ui.column().classes("panel gap-1"):
                self.belt = ui.element("img").classes("belt").props('alt="The belt"')
                self.counts = ui.label(NOTHING_SHOWN).classes("muted")
            with ui.column().classes("panel gap-1"):
                ui.label("Rejected, over time").classes("caption")
                self.chart = ui.plotly(reject_rate_figure([])).classes("plot w-full")
        self.belt.visible = False
        self.rejects = ui.element("div").classes("rejects")
        self.ending = ui.column().classes("w-full")

    async def read_model(self) -> None:
        if self.model.value:
            self.rules.offer(
                await off_loop(lambda: bandwise.load(self.session.workspace.data(self.model.value)))
            )

    async def play(self) -> None:
        model = self.session.workspace.data(self.model.value)
        data, known = input_of(self.session, self.found, self.recording.value, with_mask=False)
        options: dict[str, Any] = {key: known[key] for key in known.keys() & {"white", "dark"}}
        options |= self.rules.options()
        paced: dict[str, Any] = {"rate": self.rate.value or 200, "buffer": NEVER_DROP, "monitor": self.played}

        while (earlier := self.session.latest("/line")) and earlier.is_running:  # another tab's, too
            earlier.cancel()
            await earlier.ended()
        self.played.unlink(missing_ok=True)  # or its figures would be taken for this recording's
        work = partial(bandwise.sort, model, data, **options, **paced)
        self.watched.value = None
        job = self.job = self.session.start("Playing a recording", work, "/line")
        self._clear()
        self.path = self.played
        with self.ending:
            show_command(self.session, command_line(["sort", model, data], options))
        await job.ended()
        if job.error:
            with self.failure.clear():
                error_state(self.session, job.error)

    async def update(self) -> None:
        job, watched = self.job, self.watched.value
        path = self.session.workspace.inside(watched) if watched else self.played if job else None
        if path != self.path:
            self._clear()
            self.path = path
        # A file that can no longer be read is as silent as one that no longer changes.
        state = (await off_loop(_read, path) or self.state) if path else None
        if not state or job is not self.job:
            return
        if is_new := not self.state or state["time"] != self.state["time"]:
            self.state, self.heard = (
                state,
                min(state["time"], time.time()),
            )  # its computer's clock may be ahead
        is_silent = state["phase"] != "stopped" and time.time() - self.heard > SILENT_SECONDS
        if is_new or is_silent != self.was_silent:
            self.was_silent = is_silent
            self._show(state, is_silent)

    def _clear(self) -> None:
        self.state, self.belt.visible, self.counts.text = None, False, NOTHING_SHOWN
        self.chart.update_figure(reject_rate_figure([]))
        for part in (self.failure, self.alarms, self.tiles, self.rejects, self.ending):
            part.clear()

    def _show(self, state: dict[str, Any], is_silent: bool) -> None:
        columns = listing(f"{first} to {last}" for first, last in state["blind_columns"])
        with self.alarms.clear():
            if is_silent:
                error_state(self.session, "The line no longer reports. What is shown here is old.")
            elif state["phase"] == "stalled":
                error_state(self.session, "No lines come, so the belt is not seen. Check the camera.")
            for alarm in state["alarms"]:
                error_state(self.session, ALARMS[alarm].format(columns=columns))
        tiles = {
            "State": "Silent" if is_silent else PHASES[state["phase"]],
            "Objects": f"{state['objects']:,}",
            "Rejected": f"{state['rejected']:,} ({state['rejected'] / max(state['objects'], 1):.1%})",
            "Light": "not followed" if state["light"] is None else f"{state['light']:.0%}",
            "Lines dropped": f"{state['dropped']:,} of {state['lines'] + state['dropped']:,}",
        }
        with self.tiles.clear():
            for name, figure in tiles.items():
                with ui.column().classes("panel gap-0"):
                    ui.label(name).classes("caption")
                    ui.label(figure).classes("page-title")
        self.belt.props["src"], self.belt.visible = state["belt"], True
        counts = [f"{name} {count:,}" for name, count in state["counts"].items() if count]
        counts.append(f"unknown {state['unknown']:,}")
        self.counts.text = f"Blue passes, and orange is rejected. So far: {', '.join(counts)}."
        self.chart.update_figure(reject_rate_figure(state["history"]))
        with self.rejects.clear():
            for reject in state["rejects"]:
                with ui.column().classes("panel gap-1"):
                    ui.element("img").props('alt=""').props["src"] = (
                        f"data:image/jpeg;base64,{reject['picture']}"
                    )
                    ui.label(reject["reason"])
                    ui.label(f"line {reject['line']:,}").classes("caption")


def _read(path: Path) -> dict[str, Any] | None:
    """With the belt's picture drawn. None where the file is absent, or is being replaced just now."""
    try:
        state = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    grey, marks = (Image.open(BytesIO(b64decode(state[part]))) for part in ("belt", "marks"))
    picture = png(belt_picture(grey, np.array(marks), COLOURS))
    return state | {"belt": f"data:image/png;base64,{b64encode(picture).decode()}"}


def _running_lines(workspace: Workspace) -> list[str]:
    files = [path for path in sorted(workspace.root.glob("*.json")) if workspace.holds(path)]
    return [workspace.name_of(path) for path in files if is_monitor_file(path)]


async def build(session: Session, file: str) -> None:
    await ui.context.client.connected(30)
    found = await off_loop(catalogue, session.workspace)
    await LineView(session, found, _running_lines(session.workspace)).read_model()


PAGE = Page("/line", "Line", "precision_manufacturing", build)
