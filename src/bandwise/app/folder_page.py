"""The first page: what the folder holds, and ways to add to it."""

import asyncio
from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import PurePosixPath

from nicegui import ui

from bandwise.app.jobs import explained, field_label, off_loop
from bandwise.app.shell import (
    Page,
    Session,
    address,
    empty_state,
    file_address,
    heading,
    link_button,
    run_job,
    show_notes,
    watch,
)
from bandwise.data import InputError
from bandwise.datasets.catalogue import MOST_FILES, Catalogue, Entry, Kind, catalogue
from bandwise.datasets.workspace import Workspace
from bandwise.workflows.demo import Demo, demo, trays_to_paint
from bandwise.workflows.overview import Overview, Question, overview

SECTIONS: dict[Kind, tuple[str, str]] = {
    "capture": ("Captures", "image"),
    "table": ("Tables", "show_chart"),
    "sheet": ("Capture sheets", "list_alt"),
    "model": ("Models", "insights"),
}
FIRST_CARDS = 10  # of each section
DEMO_FOLDER, PRACTICE_FOLDER = "simulated-demo", "simulated-almonds"
QUESTIONS = {
    "sheet": "Which part should be read?",
    "layout": "Do the spectra lie in rows or columns?",
    "decimal": "Which is the decimal mark?",
    "signal": "Which signal should be read?",
    "unit": "What is the unit of the bands?",
}


class Overviews:
    """A file is read again only when it, or what the user said of it, has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._kept: dict[Entry, tuple[object, Overview]] = {}
        self._one_at_a_time = asyncio.Lock()  # several large tables at once would fill the memory

    async def of(self, found: Catalogue, entry: Entry) -> Overview:
        async with self._one_at_a_time:
            return await off_loop(self._of, found, entry)

    def _of(self, found: Catalogue, entry: Entry) -> Overview:
        try:
            status = (self.workspace.root / entry.name).lstat()
            state = (
                status.st_mtime_ns,
                status.st_size,
                self.workspace.reading(entry.name),
                found.captures.get(entry.name),
            )
            known, seen = self._kept.get(entry, (None, Overview()))
            if known != state or (seen.error and entry.kind != "table"):  # its missing part may have come
                self._kept[entry] = state, overview(self.workspace, found, entry)
            return self._kept[entry][1]
        except Exception as error:  # one file must not take the page down
            return Overview(error=InputError(explained(error)))


async def build(session: Session, file: str) -> None:
    content = ui.column().classes("w-full gap-6")

    async def show() -> None:
        found = await off_loop(catalogue, session.workspace)
        with content.clear():
            if found.entries:
                await _listing(session, found)
            else:
                _welcome(session)

    ui.on("files_added", show)
    with content:
        ui.spinner(size="lg").classes("self-center q-mt-xl")
    await ui.context.client.connected(30)
    if (making := session.latest("/")) and making.is_running:
        with content.clear():
            await watch(session, making)
    await show()


def _add_button() -> ui.button:
    return ui.button("Add files", icon="add").on("click", js_handler="() => bandwise.chooseFiles()")


def _welcome(session: Session) -> None:
    def work() -> Demo:
        trays_to_paint(session.workspace.inside(PRACTICE_FOLDER))
        return demo(session.workspace.inside(DEMO_FOLDER))

    async def make_demo() -> None:
        button.disable()
        with progress.clear():
            if await run_job(session, "Making the simulated demo", work, "/"):
                ui.navigate.reload()
        button.enable()

    with empty_state(
        "drive_folder_upload",
        "This folder has no data yet",
        "Drop tables of spectra, instruments' files or hyperspectral captures onto this page. "
        "Or look around first with simulated trays of nuts to paint, a table, and two models.",
    ):
        _add_button()
        button = ui.button("Try the simulated demo", icon="science", on_click=make_demo).props("outline")
    progress = ui.column().classes("w-full max-w-xl self-center")


async def _listing(session: Session, found: Catalogue) -> None:
    with ui.row().classes("w-full items-center justify-between"):
        heading(
            session.workspace.root.name or "Folder",
            "Drop files anywhere to add them. Your own files are never changed.",
        )
        _add_button()
    if found.is_cut_short:
        show_notes(
            session, [f"Only the first {MOST_FILES:,} files are listed. Start the app on a smaller folder."]
        )
    if any(entry.name.startswith((f"{DEMO_FOLDER}/", f"{PRACTICE_FOLDER}/")) for entry in found.entries):
        show_notes(
            session, ["Simulated data is easier than real data. The almonds are there for you to paint."]
        )
    cards = ui.column().classes("w-full gap-6")
    with ui.expansion("Other files").classes("w-full others") as others:
        for name in found.names("outside"):
            _other_file(name, "This link leads outside the folder, so it is not followed.")
    others.visible = bool(found.names("outside"))
    with cards:
        sections = [_Section(session, found, kind, others) for kind in SECTIONS if found.names(kind)]
    for section in sections:
        await section.read()


def _other_file(name: str, reason: str) -> None:
    with ui.column().classes("gap-0"):
        ui.label(name)
        ui.label(reason).classes("muted")


class _Section:
    """The cards of one kind of file. They are laid out at once, and filled as their files are read."""

    def __init__(self, session: Session, found: Catalogue, kind: Kind, others: ui.expansion) -> None:
        self.session, self.found, self.others = session, found, others
        self.waiting = [entry for entry in found.entries if entry.kind == kind]
        self.count = len(self.waiting)
        with ui.column().classes("w-full gap-2") as self.box:
            with ui.row().classes("items-baseline gap-2"):
                ui.label(SECTIONS[kind][0]).classes("section-title")
                self.counter = ui.label(f"{self.count:,}").classes("muted")
            self.grid = ui.element("div").classes("cards")
            self.more = ui.button("Show more", on_click=self._show_more).props("flat dense")
        self._lay_out(FIRST_CARDS)

    def _lay_out(self, count: int) -> None:
        entries, self.waiting = self.waiting[:count], self.waiting[count:]
        self.more.visible = bool(self.waiting)
        with self.grid:
            self.cards = {entry: ui.element("div").classes(f"card {entry.kind}") for entry in entries}
        for entry, card in self.cards.items():
            with card:
                _face(entry, Overview(("Reading…",)))

    async def _show_more(self) -> None:
        self._lay_out(5 * FIRST_CARDS)
        await self.read()

    async def read(self) -> None:
        for entry, card in self.cards.items():
            seen = await self.session.shared(Overviews).of(self.found, entry)
            if card.is_deleted:
                return
            if seen.is_data or not seen.error:
                self._draw(card, entry, seen)
                continue
            card.delete()
            self.count -= 1
            self.counter.text, self.box.visible, self.others.visible = f"{self.count:,}", self.count > 0, True
            with self.others:
                _other_file(entry.name, self.session.workspace.plain(explained(seen.error)))

    def _draw(self, card: ui.element, entry: Entry, seen: Overview) -> None:
        workspace = self.session.workspace
        reading = workspace.reading(entry.name)
        pages = [page for page in self.session.pages if entry.kind in page.opens]

        async def answer(new: dict[str, str]) -> None:
            workspace.answer(entry.name, new)
            self._draw(card, entry, await self.session.shared(Overviews).of(self.found, entry))

        card.classes(remove="asks fails").classes("asks" if seen.question else "fails" if seen.error else "")
        with card.clear():
            with (
                ui.link(target=address(pages[0].path, entry.name))
                if pages and not seen.error
                else ui.element()
            ):
                _face(entry, seen)
            if seen.error:
                ui.label(workspace.plain(explained(seen.error))).classes("why")
            if question := seen.question:
                _ask(question, lambda value: answer(reading | {question.option: value}))
            with ui.row().classes("actions"):
                for page in pages if not seen.error else ():
                    link_button(page.action, address(page.path, entry.name)).props("flat dense")
                report = PurePosixPath(entry.name).with_suffix(".html") if entry.kind == "model" else None
                if report and (workspace.root / report).is_file():
                    link_button("Report", file_address(str(report))).props("flat dense target=_blank")
                if reading:
                    told = ", ".join(f"{field_label(name)}: {value}" for name, value in reading.items())
                    ui.chip(told, removable=True, color=None).props("dense").on("remove", lambda: answer({}))


def _face(entry: Entry, seen: Overview) -> None:
    name = PurePosixPath(entry.name)
    if entry.kind in ("capture", "table") and not seen.error:
        with ui.element().classes("thumbnail"):
            if seen.thumbnail:
                ui.element("img").props('alt=""').props["src"] = (
                    f"data:image/png;base64,{b64encode(seen.thumbnail).decode()}"
                )
    with ui.element().classes("facts") as facts:
        facts.props["title"] = "\n".join([entry.name, *seen.lines])
        with ui.row().classes("items-center no-wrap gap-2"):
            if seen.error or entry.kind in ("sheet", "model"):
                ui.icon(
                    "help_outline"
                    if seen.question
                    else "error_outline"
                    if seen.error
                    else SECTIONS[entry.kind][1]
                )
            ui.label(name.name or "This folder").classes("name ellipsis")
        for line in (*seen.lines, f"in {name.parent}" if name.parent.name else ""):
            if line:
                ui.label(line).classes("muted ellipsis")


def _ask(question: Question, answer: Callable[[str], Awaitable[None]]) -> None:
    with ui.column().classes("question"):
        ui.label(QUESTIONS[question.option]).classes("name")
        with ui.row().classes("gap-1"):
            for choice in question.choices:
                ui.button(choice, on_click=partial(answer, choice)).props("outline dense padding='2px 10px'")
            if not question.choices:
                typed = ui.input(field_label(question.option))
                typed.on("keydown.enter", lambda: answer(typed.value))


PAGE = Page("/", "Folder", "folder_open", build)
