"""How each subscription is doing. Only those with open or failed deliveries cost anything."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from eventlog.reader import Reader
from projections.deliveries.failures import unattended

# Each part of `open` reads one partial index: the outbox, attempts under way, deliveries that wait
# for their turn, and those that wait for a digest. `failed` skips from one subscription to the next.
_CONCERNED = """
    WITH RECURSIVE failed AS (
        (SELECT subscription_id FROM deliveries WHERE state = 'failed' AND $1::uuid[] IS NULL
         ORDER BY subscription_id, (doc ->> 'last') COLLATE "C" LIMIT 1)
        UNION ALL
        SELECT next.* FROM failed, LATERAL (
            SELECT subscription_id FROM deliveries
            WHERE state = 'failed' AND subscription_id > failed.subscription_id
            ORDER BY subscription_id, (doc ->> 'last') COLLATE "C" LIMIT 1
        ) next
    ), open AS (
        SELECT subscription_id FROM deliveries WHERE next_attempt_at IS NOT NULL
        UNION ALL SELECT subscription_id FROM deliveries WHERE state = 'sending'
        UNION ALL SELECT subscription_id FROM deliveries
            WHERE line <> subscription_id AND next_attempt_at IS NULL
        UNION ALL SELECT subscription_id FROM deliveries WHERE line = subscription_id
    )
    SELECT subscription_id, sum(count)::bigint AS waiting FROM (
        SELECT subscription_id, count(*) FROM open
        WHERE $1::uuid[] IS NULL OR subscription_id = ANY($1::uuid[]) GROUP BY 1
        UNION ALL SELECT subscription_id, 0 FROM failed
        UNION ALL SELECT unnest($1::uuid[]), 0
    ) found GROUP BY 1
"""
# The row comparisons hold the planner to one probe of the index on (subscription_id, state, position).
# Given equalities it may take the one on (state, position), and read past every other subscription's rows.
# A retry under way carries the outcome before it, so a consumer that hangs does not look well meanwhile.
_LANES = f"""
    SELECT s.id::text, s.doc -> 'spec' ->> 'name', s.doc -> 'spec' ->> 'url',
           (s.doc -> 'spec' ->> 'paused')::boolean, waiting, oldest.at,
           coalesce(last.state <> 'succeeded', false), (last.doc ->> 'status')::int, last.doc ->> 'error_code'
    FROM ({_CONCERNED}) concerned, LATERAL (
        SELECT * FROM subscriptions WHERE id = subscription_id AND NOT deleted OFFSET 0
    ) s, LATERAL (
        SELECT min((doc ->> 'at')::timestamptz) AS at
        FROM unnest(ARRAY['pending', 'sending', 'retryable']) AS wanted, LATERAL (
            SELECT * FROM deliveries WHERE (subscription_id, state) >= (s.id, wanted)
            ORDER BY subscription_id, state, position LIMIT 1
        ) first WHERE waiting > 0 AND subscription_id = s.id AND state = wanted
    ) oldest LEFT JOIN LATERAL (
        SELECT position, state, doc FROM unnest(ARRAY['succeeded', 'retryable']) AS wanted, LATERAL (
            SELECT * FROM deliveries WHERE (subscription_id, state) <= (s.id, wanted)
            ORDER BY subscription_id DESC, state DESC, position DESC LIMIT 1
        ) latest WHERE subscription_id = s.id AND state = wanted
        UNION ALL
        SELECT position, state, doc FROM deliveries
        WHERE waiting > 0 AND subscription_id = s.id AND state = 'sending'
            AND (doc ->> 'error_code' IS NOT NULL OR (doc ->> 'status')::int >= 300)
        ORDER BY position DESC LIMIT 1
    ) last ON true
    ORDER BY s.position
"""


class SubscriptionHealth(Struct):
    """The last answer is that of the retried delivery, else of the newest in `failed`, else of a success."""

    id: str
    name: str | None
    url: str
    paused: bool
    waiting: int
    oldest_at: datetime | None
    retrying: bool  # a delivery awaits a retry, and no newer one has succeeded
    last_status: int | None
    last_error_code: str | None
    failed: int = 0  # in the last 7 days, and not sent again, dismissed or replaced by a later success
    failed_since: datetime | None = None  # the `since` with which recover finds them all
    failing: bool = False  # never while it is paused, which is one way to deal with it

    @property
    def state(self) -> str:
        return "paused" if self.paused else "failing" if self.failing else "active"


async def subscription_health(reader: Reader, ids: Sequence[str] | None = None) -> list[SubscriptionHealth]:
    """Without `ids`, of those that have open or failed deliveries."""
    lanes = [SubscriptionHealth(*row) for row in await reader.query(_LANES, ids)]
    failures = await unattended(reader, [lane.id for lane in lanes]) if lanes else {}
    for lane in lanes:
        if found := failures.get(lane.id):
            lane.failed, lane.failed_since = found.count, found.oldest_event_at
            if not lane.retrying:
                lane.last_status, lane.last_error_code = found.last_status, found.last_error_code
        lane.failing = bool(lane.failed or lane.retrying) and not lane.paused
    return lanes
