"""Ends a blocking call to a server that keeps its connection open and never answers.

libpq has no time-out for that, and keep-alives find only a peer that is gone: a stuck pooler or proxy
still acknowledges them.
"""

import os
import socket
import threading
import time
from contextlib import suppress


class Watchdog:
    """Shuts the socket down once a `with` block has lasted `seconds`. The call in it then fails."""

    def __init__(self, descriptor: int, seconds: float) -> None:
        self._since: float | None = None
        self._closed = threading.Event()
        # A copy, since libpq may close its own at any time, and the number may then be another socket's.
        copy = socket.socket(fileno=os.dup(descriptor))
        threading.Thread(target=self._watch, args=(copy, seconds), name="watchdog", daemon=True).start()

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since = None

    def close(self) -> None:
        self._closed.set()

    def _watch(self, connection: socket.socket, seconds: float) -> None:
        with connection, suppress(OSError):
            while not self._closed.wait(seconds / 10):
                if (since := self._since) is not None and time.monotonic() - since > seconds:
                    connection.shutdown(socket.SHUT_RDWR)
                    return
