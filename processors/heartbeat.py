"""Tells the other nodes that this one lives, and takes over the work of those that do not.

A node is dead once its lease has run out, by the database's clock. But an outage, or a frozen holder
of the log's lock, stops everyone's heartbeat. So a node judges others only after its own heartbeats
have gone through without a gap for a whole lease: any live node could have renewed in that time.
Finding its own row gone counts as a gap, since a database crash, however brief, takes everyone's.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from domain.errors import Unavailable
from eventlog.transaction import Transaction
from eventlog.writer import Writer

Rescuer = Callable[[Transaction, Sequence[str]], None]  # takes over what no live node has claimed

_RENEW = """
    INSERT INTO nodes VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until
    RETURNING EXISTS (SELECT FROM nodes WHERE id = $1)
"""
_LIVE = "WITH dead AS (DELETE FROM nodes WHERE alive_until < $1) SELECT id FROM nodes WHERE alive_until >= $1"
_LEAVE = "DELETE FROM nodes WHERE id = $1"


class Heartbeat:
    def __init__(self, writer: Writer, lease_seconds: float, rescuers: Sequence[Rescuer]) -> None:
        self._writer = writer
        self._lease = timedelta(seconds=lease_seconds)
        self._rescuers = rescuers
        self._last_beat: datetime | None = None
        self._steady_since: datetime | None = None

    def announce(self) -> None:
        """Call before the writer runs, so that the node is known to live before it claims anything."""
        self._writer.post(self._beat, "rescuer")

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._lease.total_seconds() / 5)
            await self._writer.submit(self._beat, "rescuer", patient=True)

    async def leave(self) -> None:
        with suppress(Unavailable):
            await self._writer.submit(lambda tx: tx.query(_LEAVE, tx.node), "rescuer")

    def _beat(self, tx: Transaction) -> None:
        [(was_listed,)] = tx.query(_RENEW, tx.node, tx.now + self._lease)
        on_time = self._last_beat and tx.now - self._last_beat <= self._lease / 2
        if not (was_listed and on_time and self._steady_since):
            self._steady_since = tx.now
        self._last_beat = tx.now
        if tx.now - self._steady_since >= self._lease:
            live = [node for (node,) in tx.query(_LIVE, tx.now)]
            for rescue in self._rescuers:
                rescue(tx, live)
