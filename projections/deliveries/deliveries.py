from collections.abc import Sequence
from datetime import datetime
from typing import get_args

from domain.deliveries.delivery import Delivery, State
from eventlog.reader import Reader
from eventlog.transaction import Transaction
from eventlog.views import Snapshots
from projections.paging import Id, Page, Paging, cut, where

# The rows with a `next_attempt_at` are the outbox. Every change of state writes to each index, so there
# are as few as can serve: a list of all states merges one scan for each, and an event's deliveries are
# found by the time prefix that their ids share with it.
DELIVERIES = Snapshots(
    "deliveries",
    Delivery,
    {
        "event_id": "uuid",
        "subscription_id": "uuid",
        "state": "text",
        "next_attempt_at": "timestamptz",
        "line": "uuid",
    },
    """
    ALTER TABLE deliveries ALTER state TYPE text COLLATE "C";
    ALTER TABLE deliveries SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 50000);
    CREATE INDEX ON deliveries (state, position);
    CREATE INDEX ON deliveries (subscription_id, state, position);
    CREATE INDEX ON deliveries (subscription_id, next_attempt_at, event_id) WHERE next_attempt_at IS NOT NULL;
    CREATE INDEX ON deliveries (subscription_id, line, event_id) WHERE line IS NOT NULL;
    CREATE INDEX ON deliveries (subscription_id, line)
        WHERE line <> subscription_id AND next_attempt_at IS NULL;
    CREATE INDEX ON deliveries (subscription_id, ((doc ->> 'last') COLLATE "C"))
        WHERE state = 'failed'
    """,
    version=3,
)


def sharing_time_with(event_id: str) -> str:
    """A condition on the primary key, given SQL for an event's id. Its deliveries are among those rows."""
    prefix = f"left({event_id}::text, 14)"
    first, last = f"{prefix} || '0000-0000-000000000000'", f"{prefix} || 'ffff-ffff-ffffffffffff'"
    return f"id >= ({first})::uuid AND id <= ({last})::uuid"


_OPEN = """
    WITH RECURSIVE earliest AS (
        (SELECT subscription_id, next_attempt_at FROM deliveries WHERE next_attempt_at IS NOT NULL
         ORDER BY subscription_id, next_attempt_at LIMIT 1)
        UNION ALL
        SELECT next.* FROM earliest, LATERAL (
            SELECT subscription_id, next_attempt_at FROM deliveries
            WHERE next_attempt_at IS NOT NULL AND subscription_id > earliest.subscription_id
            ORDER BY subscription_id, next_attempt_at LIMIT 1
        ) next
    ) SELECT subscription_id::text, next_attempt_at, NULL, NULL FROM earliest
    UNION ALL (
        SELECT subscription_id::text, NULL, id::text, doc ->> 'stream' FROM deliveries
        WHERE state = 'sending' ORDER BY position
    )
"""
_NEXT_WAITING = """
    SELECT id::text, doc::text
    FROM unnest($1::uuid[], $2::timestamptz[], $3::int[]) AS lane (subscription, earliest, wanted), LATERAL (
        SELECT id, doc FROM deliveries WHERE subscription_id = subscription AND next_attempt_at >= earliest
        ORDER BY next_attempt_at, event_id LIMIT wanted
    ) waiting
"""
_OF_EVENT = f"SELECT * FROM deliveries WHERE {sharing_time_with('$1')} AND event_id = $1::text::uuid OFFSET 0"
_CLAIMS = """
    SELECT id::text, doc ->> 'n', doc ->> 'node' FROM deliveries
    WHERE state = 'sending' ORDER BY position
"""
_LATEST_SUCCESSES = """
    SELECT originator_id::text, max(d.event_id::text COLLATE "C") FROM deliveries d, LATERAL (
        SELECT originator_id FROM stored_events WHERE event_id = d.event_id OFFSET 0
    ) event WHERE subscription_id = $1::uuid AND state = 'succeeded' AND position >= $2 GROUP BY 1
"""
_SUCCESSES_SINCE = """
    SELECT event.originator_id::text, d.event_id::text FROM stored_events outcome, LATERAL (
        SELECT event_id, subscription_id, state FROM deliveries WHERE id = outcome.originator_id OFFSET 0
    ) d, LATERAL (SELECT originator_id FROM stored_events WHERE event_id = d.event_id OFFSET 0) event
    WHERE outcome.topic IN ('delivery.attempt.finished', 'delivery.digested') AND outcome.notification_id > $2
      AND d.subscription_id = $1::uuid AND d.state = 'succeeded'
"""


class DeliveryQuery(Paging, frozen=True, kw_only=True):
    state: State | None = None
    subscription_id: Id | None = None
    event_id: Id | None = None


async def list_deliveries(reader: Reader, query: DeliveryQuery) -> Page[Delivery]:
    conditions, args = where({"subscription_id = {}::uuid": query.subscription_id})
    conditions += f" AND {query.beyond('position')}"
    source, tail = "deliveries", query.tail("position")
    if query.event_id:
        args.append(query.event_id)
        source = f"({_OF_EVENT.replace('$1', f'${len(args)}')}) of_event"
    scans = " UNION ALL ".join(
        f"(SELECT position, doc FROM {source} WHERE state = '{state}' AND {conditions} {tail})"
        for state in get_args(State)
        if query.state in (None, state)
    )
    found = await reader.select(Delivery, f"SELECT doc::text FROM ({scans}) merged {tail}", *args)
    return cut(found, query, lambda delivery: delivery.position)


async def latest_successes(reader: Reader, subscription_id: str, start: int) -> dict[str, str]:
    """For each ref and incident, its newest event that the subscription has got, from a position on."""
    return dict(await reader.query(_LATEST_SUCCESSES, subscription_id, start))


def successes_since(tx: Transaction, subscription_id: str, position: int) -> list[tuple[str, str]]:
    """The ref or incident, and the event, of each delivery that has succeeded after a position."""
    return tx.query(_SUCCESSES_SINCE, subscription_id, position)


def open_by_subscription(tx: Transaction) -> list[tuple[str, datetime | None, str, str | None]]:
    """Each row has a subscription, and either when its first waiting delivery is due, or the id and stream
    of one that some node is sending."""
    return tx.query(_OPEN)


def next_waiting(tx: Transaction, lanes: Sequence[tuple[str, datetime, int]]) -> list[Delivery]:
    """For each (subscription, earliest time, count): its next deliveries, in the order they fall due."""
    return tx.select(Delivery, _NEXT_WAITING, *zip(*lanes, strict=True))


def claims(tx: Transaction) -> list[tuple[str, str, str]]:
    """The delivery, number and node of each attempt under way."""
    return tx.query(_CLAIMS)
