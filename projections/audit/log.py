"""The log as a list: by type, branch and time, or all that came of one repository."""

from datetime import timedelta

from msgspec import structs

from domain.errors import Invalid
from eventlog.mapper import Record
from eventlog.reader import Reader
from projections.audit.events import Moment, as_logged, position_at
from projections.audit.steps import Step, Subjects
from projections.deliveries.deliveries import sharing_time_with
from projections.deliveries.setbacks import ATTEMPTS, Outcome
from projections.paging import Page, Paging, cut, where

# An event of a delivery stands with the event that the delivery carries; any other stands alone.
_STANDS_WITH = """
    SELECT coalesce((
        SELECT carried.notification_id FROM stored_events own JOIN deliveries d ON d.id = own.originator_id
        JOIN stored_events carried ON carried.event_id = d.event_id WHERE own.notification_id = $1
    ), $1)
"""
_WITH_DELIVERIES = f"""
    SELECT head.notification_id, topic FROM (SELECT head.topic) own
    UNION ALL
    SELECT step.notification_id, step.topic FROM (
        SELECT id FROM deliveries WHERE event_id = head.event_id AND {sharing_time_with("head.event_id")}
        OFFSET 0
    ) d, LATERAL (
        SELECT notification_id, topic FROM stored_events WHERE originator_id = d.id OFFSET 0
    ) step WHERE head.topic ~ '^(branch|tag|forge)[.]'
"""
_NAMED = """
    SELECT repo_id FROM (SELECT repo_id FROM stored_events WHERE repo_id = $1 LIMIT 1) known
    UNION SELECT repo_id FROM watches WHERE lower($1) IN (lower(repo_id), current_name)
"""


class EventQuery(Paging, frozen=True, kw_only=True):
    type: str | None = None
    repo_id: str | None = None
    repository: str | None = None  # a repo_id or a name on the forge. Each event comes with its deliveries'
    branch: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    outcome: Outcome | None = None  # only the delivery attempts that ended so
    narrate: bool = False  # adds `summary`, `about` and `subscription`


async def list_events(reader: Reader, query: EventQuery) -> Page[Step]:
    after = query.until and query.until.replace(year=min(query.until.year, 9998)) + timedelta(microseconds=1)
    filters: dict[str, object] = {
        "repo_id = {}": query.repo_id,
        "branch = {}": query.branch,
        "notification_id >= {}": await position_at(reader, query.since) if query.since else None,
        "notification_id < {}": await position_at(reader, after) if after else None,
    }
    if query.repository:
        first, *others = [name for (name,) in await reader.query(_NAMED, query.repository)] or [""]
        filters |= {"repo_id = ANY({}::text[])": [first, *others]} if others else {"{} = repo_id": first}
    if query.outcome:
        records = await _attempts(reader, query, query.outcome, filters)
    elif query.repository and (query.type or "delivery.").startswith("delivery."):
        records = await _with_deliveries(reader, query, filters)
    else:
        conditions, args = where({"topic = {}": query.type, **filters})
        clauses = f"WHERE {conditions} AND {query.beyond('notification_id')} {query.tail('notification_id')}"
        records = await reader.records(clauses, *args)
    page = cut(records, query, lambda record: record.id).map(lambda record: as_logged(reader, record))
    if query.narrate:
        return page.map((await Subjects.of(reader, page.items)).step)
    return page.map(lambda event: Step(*structs.astuple(event)))


async def _attempts(
    reader: Reader, query: EventQuery, outcome: Outcome, filters: dict[str, object]
) -> list[Record]:
    if query.type or query.repo_id or query.repository or query.branch:
        raise Invalid("outcome: can be given with since and until, and with no other filter")
    conditions, args = where(filters)
    tail = query.tail("notification_id")
    clauses = f"""WHERE notification_id = ANY(ARRAY(
        SELECT notification_id FROM ({ATTEMPTS[outcome]}) attempts
        WHERE {conditions} AND {query.beyond("notification_id")} {tail}
    )) {tail}"""
    return await reader.records(clauses, *args)


async def _with_deliveries(reader: Reader, query: EventQuery, filters: dict[str, object]) -> list[Record]:
    """In the order of the repository's own events, which is what the log has an index for."""
    heads, args = where(filters)
    steps, onwards = "true", ">" if query.order == "asc" else "<"
    if query.cursor:
        [(head,)] = await reader.query(_STANDS_WITH, int(query.cursor))
        heads += f" AND notification_id {onwards}= {head}"
        steps = f"(head.notification_id, step.notification_id) {onwards} ({head}, {int(query.cursor)})"
    if query.type:
        args.append(query.type)
        steps += f" AND step.topic = ${len(args)}"
    sql = f"""
        SELECT step.notification_id FROM (
            SELECT notification_id, event_id, topic FROM stored_events WHERE {heads}
            ORDER BY notification_id {query.order}
        ) head, LATERAL ({_WITH_DELIVERIES}) step WHERE {steps}
        {query.tail(f"head.notification_id {query.order}, step.notification_id")}
    """
    positions = [position for (position,) in await reader.query(sql, *args)]
    found = {
        each.id: each for each in await reader.records("WHERE notification_id = ANY($1::bigint[])", positions)
    }
    return [found[position] for position in positions if position in found]
