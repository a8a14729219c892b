"""Lets in only the page that was given the URL."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 1 << 20
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """The token is in the path, and not in a cookie, which every other port of this machine would be sent too."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self.token, self.hosts = app, token.encode(), {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in self.hosts:  # another site's name may have been made to lead here
            return "This page is only served as 127.0.0.1."
        if headers.get("origin") not in (None, f"http://{host}"):
            return "Other sites may not use this page."
        if not secrets.compare_digest(scope["raw_path"][1:].partition(b"/")[0], self.token):
            return "Open the whole URL that ctx label printed. It is new each time."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BYTES:
            return "That request is too long."
        return None
