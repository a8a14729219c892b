"""Serves the page until it is finished or interrupted."""

import os
import secrets
import signal
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import uvicorn

from ctx_cli.page.guard import Guard
from ctx_cli.page.routes import Routes
from ctx_core.errors import CtxError
from ctx_core.labelling import Session

HOST = "127.0.0.1"


class PageServer(AbstractContextManager["PageServer"]):
    """It listens from the start, so its `url` can be opened before `serve` is called."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise CtxError(
                f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
        self.port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.url = f"http://{HOST}:{self.port}/{self._token}/"
        self._stopped = threading.Event()

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    def serve(self, session: Session, open_browser: bool = False) -> None:
        app = Guard(Routes(session, self.stop).app(self._token), self._token, self.port)
        options = uvicorn.Config(
            app,
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        if open_browser:  # a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[self.url], daemon=True).start()
        _Server(options, self._stopped).run([self._socket])

    def stop(self) -> None:
        self._stopped.set()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stopped: threading.Event) -> None:
        super().__init__(config)
        self._stopped = stopped

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopped.is_set()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C is a way to finish. Uvicorn would raise the signal again, and the concept would not be saved."""
        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        handlers = {number: signal.signal(number, self.handle_exit) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
