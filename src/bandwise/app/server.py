"""The server: its pages, its files and uploads, and its socket on the loopback address."""

import contextvars
import inspect
import logging
import os
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from nicegui import app as gui
from nicegui import ui
from starlette.requests import ClientDisconnect

from bandwise.app import (
    capture_page,
    folder_page,
    line_page,
    tables_page,
    train_page,
    transfer_page,
    use_page,
)
from bandwise.app.guard import LOOPBACK, UPLOADS, Guard
from bandwise.app.jobs import explained
from bandwise.app.shell import Page, Session, empty_state, error_state, frame, link_button
from bandwise.data import InputError, missing_file, option
from bandwise.datasets.painted import NotSavedError
from bandwise.datasets.workspace import OutsideError, Workspace

PAGES = (
    folder_page.PAGE,
    capture_page.PAGE,
    tables_page.PAGE,
    train_page.PAGE,
    use_page.PAGE,
    transfer_page.PAGE,
    line_page.PAGE,
)
USUAL_PORTS = (*range(8750, 8760), 0)
STATIC = Path(__file__).parent / "static"
# A file of the folder may be anyone's HTML: it runs no script, and loads nothing.
FILE_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"
RECONNECT_SECONDS = 30  # a page survives this long without an answer, as when a job takes every core


def serve(folder: Path, port: int | None, announce: Callable[[str], None]) -> None:
    """Run until interrupted. `announce` gets the address, with its token, once the app answers there."""
    session, token = Session(Workspace(folder), PAGES), secrets.token_urlsafe(24)
    with _listen(port) as listener:
        port = listener.getsockname()[1]

        @asynccontextmanager
        async def lifespan(_: FastAPI) -> AsyncIterator[None]:
            address = f"http://{LOOPBACK}:{port}/?token={token}"
            threading.Thread(target=announce, args=(address,), daemon=True).start()  # a browser may block
            yield
            for job in session.jobs:
                job.cancel()

        app = FastAPI(openapi_url=None, lifespan=lifespan, telemetry={"auto_configure": False})
        _add_routes(app, session)
        _add_pages(app, session)
        app.add_middleware(Guard, port=port, token=token)
        logging.getLogger("bandwise").setLevel(logging.ERROR)  # the pages show the notes
        config = uvicorn.Config(
            app, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2, workers=1
        )
        # In a fresh context, or every page would share the command's notes and its progress bars.
        contextvars.Context().run(uvicorn.Server(config).run, [listener])


def _listen(port: int | None) -> socket.socket:
    for candidate in USUAL_PORTS if port is None else [port]:
        try:
            return socket.create_server((LOOPBACK, candidate))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise InputError(f"Port {candidate} cannot be used: {reason}. Take a free one with {option('port', 0)}.")


def _add_routes(app: FastAPI, session: Session) -> None:
    workspace = session.workspace
    app.mount("/static", StaticFiles(directory=STATIC))
    app.include_router(capture_page.routes(session))

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    @app.exception_handler(MemoryError)
    def refuse(request: Request, error: Exception) -> Response:
        """The painter sends a stroke again after 503, and gives it up after 400."""
        status = 403 if isinstance(error, OutsideError) else 400
        status = 503 if isinstance(error, NotSavedError | OSError) else status
        return PlainTextResponse(workspace.plain(explained(error)), status)

    @app.get("/files/{name:path}")
    def file(name: str, download: bool = False) -> Response:
        if not (path := workspace.inside(name)).is_file():
            return PlainTextResponse(str(missing_file(name)), 404)
        headers = {"Content-Security-Policy": FILE_POLICY}
        return FileResponse(path, headers=headers, filename=path.name if download else None)

    @app.put(UPLOADS + "{name:path}")
    async def upload(name: str, request: Request) -> None:
        size = int(request.headers.get("content-length", 0))
        with (
            suppress(ClientDisconnect),
            workspace.receiving(name, size) as partial,
            partial.open("wb") as file,
        ):
            async for chunk in request.stream():
                file.write(chunk)


def _add_pages(app: FastAPI, session: Session) -> None:
    ui.add_head_html(
        '<link rel="stylesheet" href="/static/theme.css"><link rel="stylesheet" href="/static/forms.css">'
        '<script defer src="/static/shell.js"></script>',
        shared=True,
    )
    gui.colors(primary="#0b6aa8", negative="#b3400a", positive="#00785a", warning="#a86400")
    ui.button.default_props("unelevated no-caps")
    ui.toggle.default_props("unelevated no-caps")
    for kind in (ui.input, ui.select, ui.number):
        kind.default_props("outlined dense")
    for page in session.pages:
        _add_page(session, page)

    def not_found() -> None:
        with (
            frame(session, Page("", "", "", print)),
            empty_state("search_off", "There is no such page", "Its address may be incomplete."),
        ):
            link_button("Go to the folder", "/")

    ui.run_with(
        app,
        root=not_found,
        title="bandwise",
        language="en-US",
        favicon=STATIC / "logo.svg",
        reconnect_timeout=RECONNECT_SECONDS,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )


def _add_page(session: Session, page: Page) -> None:
    @ui.page(page.path, title=f"{page.title} · bandwise", response_timeout=RECONNECT_SECONDS)
    async def build(file: str = "") -> None:
        ui.on_exception(
            lambda error: ui.notify(
                session.workspace.plain(explained(error)), type="negative", multi_line=True
            )
        )
        with frame(session, page):
            try:
                if inspect.isawaitable(building := page.build(session, file)):
                    await building
            except (InputError, OSError) as error:
                with ui.column().classes("w-full q-pa-md"):
                    error_state(session, explained(error))
                    link_button("Go to the folder", "/").props("outline")
