"""The diagnoses and mails that this node has under way."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from eventlog.transaction import Transaction

ACTOR = "incidents"


class Tasks:
    def __init__(self) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Lock()

    def after_commit(
        self, tx: Transaction, work: Callable[..., Coroutine[Any, Any, None]], *args: Any
    ) -> None:
        """No socket opens for work whose claim is not in the log."""

        def launch() -> None:
            task = asyncio.create_task(work(*args))
            self.running.add(task)
            task.add_done_callback(self.running.discard)

        tx.after_commit(launch)

    async def turn(self) -> None:
        """Lets one task at a time on to its computing, with the event loop served in between.

        Fifty diagnoses made back to back would hold up every push for as long as they took.
        """
        async with self._turns:
            await asyncio.sleep(0)
