"""Who may talk to the running app, and its jobs."""

import asyncio
import http.client
import threading

import pytest

from bandwise.app.jobs import Job
from bandwise.app.shell import Session
from bandwise.cli.app import run
from bandwise.data import InputError, note, option, progress
from bandwise.datasets.workspace import Workspace

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def ask(app, path, headers=None, method="GET", body=None, cookie=True):
    connection = http.client.HTTPConnection(app.origin.removeprefix("http://"), timeout=60)
    known = {"Cookie": f"bandwise-{connection.port}={app.token}"} if cookie else {}
    connection.request(method, path, body, known | (headers or {}))
    answer = connection.getresponse()
    answer.text = answer.read().decode()
    connection.close()
    return answer


def test_the_token_opens_the_app_and_becomes_a_cookie(app):
    assert app.origin.startswith("http://127.0.0.1:")
    answer = ask(app, f"/?token={app.token}", cookie=False)
    assert answer.status == 200
    assert f"={app.token}; Path=/; HttpOnly; SameSite=Strict" in answer.headers["Set-Cookie"]
    assert "default-src 'self'" in answer.headers["Content-Security-Policy"]
    assert ask(app, "/?token=wrong%C3%A9", cookie=False).status == 403


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/", {}, 200), ("/files/a.csv", {}, 200), ("/static/theme.css", {}, 200), (SOCKET, UPGRADE, 101)],
)
def test_pages_and_sockets_check_token_host_and_origin(app, path, headers, status):
    (app.folder / "a.csv").write_text("1")
    assert ask(app, path, headers | {"Origin": app.origin}).status == status
    assert ask(app, path, headers, cookie=False).status == 403
    strangers = [("Host", "other.test"), ("Origin", "http://other.test"), ("Origin", "null")]
    for name, value in [*strangers, ("Origin", app.origin[:-1]), ("Sec-Fetch-Site", "same-site")]:
        assert ask(app, path, headers | {name: value}).status == 403


def test_files_are_served_inert_and_only_from_inside(app):
    (app.folder.parent / "beside.txt").write_text("private")
    (app.folder / "a.html").write_text("<script></script>")
    assert ask(app, "/files/a.html").headers["Content-Security-Policy"].startswith("sandbox")
    assert ask(app, "/files/..%2Fbeside.txt").status == 403
    assert ask(app, "/files/b.html").status == 404


def test_uploads_are_limited_and_replace_nothing(app):
    assert ask(app, "/api/upload/day%201/a.csv", method="PUT", body=b"first").status == 200
    assert "already" in ask(app, "/api/upload/day%201/a.csv", method="PUT", body=b"second").text
    assert "past the limit" in ask(app, "/api/upload/b.raw", {"Content-Length": str(2**40)}, "PUT").text
    assert ask(app, "/api/upload/c.raw", {"Transfer-Encoding": "chunked"}, "PUT").status == 411
    assert ask(app, "/", {"Content-Length": str(2**30)}, "POST").status == 413
    assert [path.read_bytes() for path in app.folder.rglob("*.*")] == [b"first"]


def test_a_missing_folder_or_a_busy_port_is_explained(app, tmp_path, capsys):
    assert run(["app", str(tmp_path / "absent")]) == 2
    assert run(["app", str(tmp_path), "--port", app.origin.rpartition(":")[2]]) == 2
    printed = capsys.readouterr().err
    assert "does not exist" in printed and "--port 0" in printed


def test_a_job_shows_progress_and_stops_when_cancelled():
    halfway, go_on = threading.Event(), threading.Event()

    def work():
        note(f"See {option('group')}.")
        with progress("Counting", 4) as advance:
            advance(2)
            halfway.set()
            go_on.wait()
            advance()
        return "finished"

    job = Job("Count", work)
    halfway.wait()
    assert [(bar.description, bar.done, bar.total) for bar in job.bars] == [("Counting", 2, 4)]
    job.cancel()
    go_on.set()
    asyncio.run(job.ended())
    assert (job.was_cancelled, job.result, job.notes) == (True, None, ["See “Sample column”."])


def test_only_results_that_a_page_would_show_again_are_kept(tmp_path):
    session = Session(Workspace(tmp_path))
    for number, page in enumerate(["/train?file=a", "/transfer", "/train?file=b", "", "", ""]):
        session.start(str(number), list, page).wait()
    assert [job.title for job in session.jobs] == ["1", "2", "5"]


def test_a_jobs_error_names_the_field():
    def work():
        raise InputError(f"Give {option('folds', 0)}.")

    job = Job("Fail", work)
    asyncio.run(job.ended())
    assert job.error == "Give “Folds: 0”."
