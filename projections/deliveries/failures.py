"""Deliveries that have failed. A failed one's last event is its failure, and that event's id tells when."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from domain.deliveries.delivery import Delivery
from eventlog.ids import first_id_at
from eventlog.reader import Reader
from eventlog.transaction import Transaction
from projections.deliveries.deliveries import sharing_time_with

REPORTED_FOR = timedelta(days=7)

# Walks the ref or incident `stream` from its newest event back to the version `first`, or to a success.
_LAST_SUCCESS = f"""
    FROM stored_events later WHERE originator_id = stream AND originator_version > first AND EXISTS (
        SELECT FROM (
            SELECT * FROM deliveries WHERE {sharing_time_with("later.event_id")} OFFSET 0
        ) d WHERE d.event_id = later.event_id AND subscription_id = subscription AND state = 'succeeded'
        OFFSET 0
    ) ORDER BY originator_version DESC LIMIT 1
"""
_LAST_SUCCESSES = f"""
    SELECT stream::text, (SELECT event_id::text {_LAST_SUCCESS}) FROM (
        SELECT $1::uuid AS subscription, originator_id AS stream, min(originator_version) AS first
        FROM stored_events WHERE event_id = ANY($2::uuid[]) GROUP BY originator_id
    ) streams WHERE EXISTS (
        SELECT FROM deliveries WHERE subscription_id = $1::uuid AND state = 'succeeded' AND position > $3
    )
"""
# A digest's own delivery is left out, as each of its members ends as it does. Only an event from before
# the newest success was queued can have been replaced, so a dead consumer's failures are merely counted.
_UNATTENDED = f"""
    WITH failed AS MATERIALIZED (
        SELECT s.id AS subscription, d.*, event.* FROM subscriptions s LEFT JOIN LATERAL (
            SELECT (SELECT event_id FROM stored_events WHERE notification_id = position) AS queued FROM (
                SELECT * FROM deliveries WHERE (subscription_id, state) <= (s.id, 'succeeded')
                ORDER BY subscription_id DESC, state DESC, position DESC LIMIT 1
            ) latest WHERE subscription_id = s.id AND state = 'succeeded' OFFSET 0
        ) success ON true, LATERAL (
            SELECT event_id, position, doc ->> 'type' AS topic FROM deliveries
            WHERE subscription_id = s.id AND state = 'failed' AND event_id < $3::uuid
              AND (doc ->> 'last') COLLATE "C" > greatest($2 COLLATE "C", s.doc ->> 'dismissed')
            OFFSET 0
        ) d LEFT JOIN LATERAL (
            SELECT originator_id AS stream, originator_version AS version FROM stored_events
            WHERE event_id = d.event_id AND d.event_id < queued AND d.topic <> 'forge.event' OFFSET 0
        ) event ON true
        WHERE NOT s.deleted AND ($1::uuid[] IS NULL OR s.id = ANY($1::uuid[])) AND topic <> 'digest.closed'
    ), replaced AS MATERIALIZED (
        SELECT subscription, stream, (SELECT originator_version {_LAST_SUCCESS}) AS up_to FROM (
            SELECT subscription, stream, min(version) AS first FROM failed
            WHERE stream IS NOT NULL GROUP BY 1, 2
        ) streams
    )
    SELECT subscription::text, count, oldest, (doc ->> 'status')::int, doc ->> 'error_code' FROM (
        SELECT subscription, count(*), min(event_id::text COLLATE "C") AS oldest, max(position) AS newest
        FROM failed LEFT JOIN replaced USING (subscription, stream) WHERE up_to IS NULL OR version > up_to
        GROUP BY 1
    ) counted, LATERAL (
        SELECT doc FROM deliveries WHERE state = 'failed' AND position = newest LIMIT 1
    ) last
"""
_FAILED = """
    SELECT doc::text FROM deliveries
    WHERE subscription_id = $1::uuid AND state = 'failed' AND position > $2 ORDER BY position LIMIT $3
"""
_RETRYABLE = """
    SELECT id::text, doc::text FROM deliveries
    WHERE subscription_id = $1::uuid AND state = 'retryable' AND position > $2 ORDER BY position LIMIT $3
"""
_FIRST_FAILED = """
    SELECT notification_id FROM stored_events WHERE event_id >= (
        SELECT min(event_id::text COLLATE "C")::uuid FROM deliveries
        WHERE subscription_id = $1::uuid AND state = 'failed'
    ) ORDER BY event_id LIMIT 1
"""
_TYPES_OWED = """
    SELECT DISTINCT doc ->> 'type' FROM deliveries
    WHERE subscription_id = $1::uuid AND state IN ('failed', 'retryable') AND position >= $2
"""
_OWED = """
    SELECT event_id::text FROM deliveries WHERE id = ANY($1::uuid[]) AND state IN ('failed', 'retryable')
"""


class Failures(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest_event_at: datetime  # to the millisecond before, so that it serves as `since`
    last_status: int | None
    last_error_code: str | None


async def unattended(
    reader: Reader, ids: Sequence[str] | None = None, *, before: datetime | None = None
) -> dict[str, Failures]:
    """By subscription: the recent failures that nobody has sent again or dismissed, and that no later
    success of the same ref or incident has replaced. With `before`, only those of earlier events."""
    recent = first_id_at(datetime.now(UTC) - REPORTED_FOR)
    rows = await reader.query(
        _UNATTENDED, ids, recent, first_id_at(before or datetime.max.replace(tzinfo=UTC))
    )
    return {id: Failures(count, _time_of(oldest), *last) for id, count, oldest, *last in rows}


async def failed_after(reader: Reader, subscription_id: str, position: int, limit: int) -> list[Delivery]:
    return await reader.select(Delivery, _FAILED, subscription_id, position, limit)


def overtaken(tx: Transaction, deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Of one subscription's deliveries, oldest first: those whose stream has a later event that succeeded."""
    if not deliveries:
        return []
    first, event_ids = deliveries[0], [each.event_id for each in deliveries]
    last = dict(tx.query(_LAST_SUCCESSES, first.subscription_id, event_ids, first.position))
    return [each for each in deliveries if each.event_id < (last.get(each.stream) or "")]


def retryable_after(tx: Transaction, subscription_id: str, position: int, limit: int) -> list[Delivery]:
    return tx.select(Delivery, _RETRYABLE, subscription_id, position, limit)


async def first_failed(reader: Reader, subscription_id: str) -> int | None:
    """The position of the oldest event whose delivery has failed."""
    return next((position for (position,) in await reader.query(_FIRST_FAILED, subscription_id)), None)


async def types_owed(reader: Reader, subscription_id: str, start: int) -> list[str]:
    """Of the events whose deliveries, from a position on, have failed or await a retry."""
    return [topic for (topic,) in await reader.query(_TYPES_OWED, subscription_id, start)]


async def owed(reader: Reader, delivery_ids: Collection[str]) -> set[str]:
    """The events of those that have failed or await a retry."""
    return {event_id for (event_id,) in await reader.query(_OWED, list(delivery_ids))}


def _time_of(event_id: str) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(event_id[:13].replace("-", ""), 16))
