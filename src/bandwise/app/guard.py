"""What stands in front of every page, file and socket: only this user's own tabs get through."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
UPLOADS = "/api/upload/"  # where the workspace sets the limit
LARGEST_REQUEST = 2**22
# Vue compiles its templates in the page, which needs eval. The browser may ask no other host for anything.
POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'self'"
)
NO_TOKEN = "Open the address that `bandwise app` printed when it started: it holds the key to this page."


class Guard:
    """The token comes once in the address, and from then on in a cookie that scripts cannot read."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self.app, self.token = app, token
        self.hosts = {name if port == 80 else f"{name}:{port}" for name in (LOOPBACK, "localhost")}
        self.cookie = f"bandwise-{port}"  # a browser shares a host's cookies among its ports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        in_address = self._is_token(request.query_params.get("token"))

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", POLICY)
                headers.setdefault("Cache-Control", "no-cache")
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Referrer-Policy"] = "same-origin"
                if in_address:
                    headers.append(
                        "Set-Cookie", f"{self.cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
                    )
            await send(message)

        refusal = self._refusal(request, in_address)
        if refusal is None:
            await self.app(scope, receive, send_guarded)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await refusal(scope, receive, send)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self.token.encode())

    def _refusal(self, request: HTTPConnection, in_address: bool) -> PlainTextResponse | None:
        headers = request.headers
        if headers.get("host") not in self.hosts:
            return PlainTextResponse(f"bandwise answers only at {LOOPBACK}.", 403)
        if headers.get("origin") not in (None, f"http://{headers['host']}"):
            return PlainTextResponse("bandwise answers only its own pages.", 403)
        # A page on another port of this computer is sent the cookie too, and its links have no Origin.
        is_ours = headers.get("sec-fetch-site") in (None, "none", "same-origin")
        if not in_address and not (is_ours and self._is_token(request.cookies.get(self.cookie))):
            return PlainTextResponse(NO_TOKEN, 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("A request must state its length.", 411)
        if int(headers.get("content-length", 0)) > LARGEST_REQUEST and not request.scope["path"].startswith(
            UPLOADS
        ):
            return PlainTextResponse("The request is too large.", 413)
        return None
