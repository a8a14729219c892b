"""What the page may ask of a session."""

import io
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ctx_cli.page.exporting import export
from ctx_cli.page.state import PAGE, photo_entry, pulse_of, state_of, worded
from ctx_core.errors import CtxError
from ctx_core.images import UnreadableImage
from ctx_core.labelling import Session

STATIC = Path(__file__).with_name("static")
SIZES = {"small": 360, "medium": 720, "large": 2048}
Fields = dict[str, Any]
Value = TypeVar("Value")


class Routes:
    def __init__(self, session: Session, stop: Callable[[], None]) -> None:
        self.session, self.stop = session, stop

    def app(self, token: str) -> Starlette:
        """Every action is a POST of JSON, and is answered by the new state."""
        teaching = self.answer, self.next, self.undo, self.refit, self.describe, self.cut
        actions = *teaching, self.save, self.export, self.finish
        routes = [
            Route("/api/pulse", lambda request: _json(pulse_of(self.session))),
            Route("/api/state", lambda request: _json(state_of(self.session))),
            Route("/api/photos", self.photos),
            *(Route(f"/api/{action.__name__}", self._acting(action), methods=["POST"]) for action in actions),
            Route("/photo/{id}/{size}", self.picture),
            Mount("/", StaticFiles(directory=STATIC, html=True)),
        ]
        handlers = dict.fromkeys([CtxError, OSError], _refused)
        return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)

    def picture(self, request: Request) -> Response:
        """Always drawn anew as a JPEG, so that no byte of the file itself reaches the browser."""
        try:
            picture = self.session.picture(request.path_params["id"], SIZES[request.path_params["size"]])
        except (CtxError, KeyError, UnreadableImage):
            return Response(status_code=404)
        picture.info.clear()
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
        return Response(jpeg.getvalue(), media_type="image/jpeg", headers={"cache-control": "private, max-age=3600"})

    def photos(self, request: Request) -> Response:
        query = request.query_params
        if not (start := query.get("start", "0")).isdecimal() or len(start) > 12:
            raise CtxError("start must be a whole number.")
        if query.get("list") == "search":
            photos = self.session.search(query.get("text"), query.get("like"))
        else:
            listed = self.session.answered if query.get("list") == "answered" else self.session.ranked
            photos = listed(query.get("label"))
        return _json({"total": len(photos), "photos": list(map(photo_entry, photos[int(start) : int(start) + PAGE]))})

    def answer(self, fields: Fields) -> None:
        labels = _field(fields, "labels", dict)
        self.session.answer({photo: _field(labels, photo, str) for photo in labels}, fields.get("confirmed") is True)

    def next(self, fields: Fields) -> None:
        self.session.questions()

    def undo(self, fields: Fields) -> Fields:
        return {"undone": self.session.undo()}

    def refit(self, fields: Fields) -> None:
        self.session.refit()

    def describe(self, fields: Fields) -> None:
        self.session.describe(_field(fields, "text", str))

    def cut(self, fields: Fields) -> None:
        self.session.cut(None if fields.get("matches") is None else _field(fields, "matches", int))

    def save(self, fields: Fields) -> None:
        self.session.save()

    def export(self, fields: Fields) -> Fields:
        done = export(self.session, _field(fields, "kind", str), _field(fields, "target", str))
        return {"done": list(map(worded, done))}

    def finish(self, fields: Fields) -> None:
        """If the concept cannot be written, the page stays, to say so."""
        if self.session.standing().savable and not self.session.is_saved:
            self.session.save()
        self.stop()

    def _acting(self, action: Callable[[Fields], Fields | None]) -> Callable[[Request], Awaitable[Response]]:
        def act(body: bytes) -> Response:
            try:
                fields = json.loads(body)
            except (ValueError, RecursionError):
                fields = None
            if not isinstance(fields, dict):
                raise CtxError("The request must be a JSON object.")
            outcome = action(fields) or {}
            return _json(state_of(self.session) | outcome)

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(act, await request.body())

        return endpoint


def _field(fields: Fields, name: str, kind: type[Value]) -> Value:
    if not isinstance(value := fields.get(name), kind):
        raise CtxError(f"{name} must be of type {kind.__name__}.")
    return value


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _refused(request: Request, error: Exception) -> Response:
    return _json({"error": worded(str(error))}, 400)
