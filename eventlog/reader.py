"""Reads the views and the log from the event loop, without the log's lock.

Tables that are neither, such as the console's sessions, are also written through it.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from psycopg import AsyncConnection, AsyncRawCursor, Error, errors
from psycopg_pool import AsyncConnectionPool

from domain.aggregate import A, Event
from domain.errors import Unavailable
from eventlog.mapper import Record
from eventlog.outages import describe, is_outage
from eventlog.recorder import SELECT_RECORDS
from eventlog.session import conninfo, session_setup
from eventlog.views import Catalogue

CONNECT_SECONDS = 3
READ_SECONDS = 15


class Reader:
    def __init__(self, url: str, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._pool: AsyncConnectionPool[AsyncConnection[Any]] = AsyncConnectionPool(
            conninfo(url),
            kwargs={"autocommit": True, "prepare_threshold": None, "cursor_factory": AsyncRawCursor},
            configure=_configure,
            check=AsyncConnectionPool.check_connection,
            min_size=1,
            max_size=6,
            max_waiting=500,
            timeout=CONNECT_SECONDS,
            reconnect_timeout=2,  # then the next read tries anew, so no long back-off outlasts an outage
            open=False,
        )

    async def __aenter__(self) -> "Reader":
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def query(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        """`sql` takes `$1`, `$2`…"""
        connected = asyncio.Event()
        task = asyncio.create_task(self._query(connected, sql, args))
        try:
            # Not `asyncio.timeout`: psycopg takes 10 s more to give up on a server that has frozen.
            await asyncio.wait([task], timeout=CONNECT_SECONDS)
            if connected.is_set() and not task.done():
                await asyncio.wait([task], timeout=READ_SECONDS - CONNECT_SECONDS)
            if task.done():
                return task.result()
        except errors.QueryCanceled:
            pass
        except Error as error:
            if is_outage(error):
                raise Unavailable(describe(error)) from None
            raise
        finally:
            task.cancel()
        raise Unavailable(
            "the database did not answer in time" if connected.is_set() else "the database is unavailable"
        )

    async def _query(self, connected: asyncio.Event, sql: str, args: Sequence[Any]) -> list[tuple[Any, ...]]:
        async with self._pool.connection() as connection:
            connected.set()
            cursor = await connection.execute(sql, args)
            return await cursor.fetchall() if cursor.description else []

    async def select(self, kind: type[A], sql: str, *args: Any) -> list[A]:
        """The aggregates of a query whose last column is `doc::text`."""
        decode = self.catalogue.snapshots[kind].decode
        return [decode(row[-1]) for row in await self.query(sql, *args)]

    async def load(self, kind: type[A], ids: Sequence[str]) -> list[A]:
        """Those of the aggregates that exist, in no order."""
        return await self.select(kind, self.catalogue.snapshots[kind].lookup, list(ids))

    async def records(self, clauses: str, *args: Any) -> list[Record]:
        """The log's rows, given the query's clauses from WHERE on."""
        return [Record(*row) for row in await self.query(f"{SELECT_RECORDS} {clauses}", *args)]

    async def events(self, clauses: str, *args: Any) -> list[Event[Any]]:
        return self.catalogue.mapper.readable(await self.records(clauses, *args))

    async def history(self, aggregate_id: str) -> list[Event[Any]]:
        return await self.events("WHERE originator_id = $1::uuid ORDER BY originator_version", aggregate_id)


async def _configure(connection: AsyncConnection[Any]) -> None:
    async with asyncio.timeout(CONNECT_SECONDS):  # the pool opens no other connection meanwhile
        await connection.execute(f"{session_setup()}; SET statement_timeout = '{READ_SECONDS}s'")
