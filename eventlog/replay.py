"""Rebuilds the views from the log, in a schema aside, while the service runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from domain.errors import Conflict
from eventlog.mapper import Record
from eventlog.projector import Projector
from eventlog.recorder import LogRecorder
from eventlog.schema import LOCK_LOG
from eventlog.session import VIEW_SCHEMA, Session
from eventlog.views import Catalogue

Progress = Callable[[int, int], None]  # events done, and in all

_ASIDE = "hookledger_rebuild"
_RETIRED = "hookledger_retired"
_CLOSE_ENOUGH = 1000  # events that may be left for the time under the lock
_MAX_REPORTED = 100
_SECONDARY_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = ANY($1::text[]::regclass[]) AND NOT indisunique
"""


@dataclass
class Outcome:
    events: int = 0
    problems: list[str] = field(default_factory=list)  # unreadable events, and rows that differ

    def report(self, problem: str) -> None:
        if len(self.problems) < _MAX_REPORTED:
            self.problems.append(problem)


def needs_rebuild(session: Session, catalogue: Catalogue) -> bool:
    tables = [f"{VIEW_SCHEMA}.{view.name}" for view in catalogue.views]
    sql = "SELECT layout <> $1 OR EXISTS (SELECT FROM unnest($2::text[]) t WHERE to_regclass(t) IS NULL)"
    return bool(session.query(f"{sql} FROM release", catalogue.layout, tables)[0][0])


def replay(url: str, catalogue: Catalogue, progress: Progress = lambda done, total: None) -> Outcome:
    """Builds aside, catches up, and swaps the result in. Writers wait only for the last few events."""
    with _rebuild(url, catalogue, progress) as rebuild:
        rebuild.catch_up()
        rebuild.session.script(rebuild.indexes)
        rebuild.session.script("ANALYZE " + ", ".join(view.name for view in catalogue.views))
        rebuild.catch_up()
        rebuild.session.script(f"BEGIN; SET LOCAL synchronous_commit = on; {LOCK_LOG}")
        rebuild.finish()
        rebuild.session.script(f"""
            CREATE SCHEMA IF NOT EXISTS {VIEW_SCHEMA};
            ALTER SCHEMA {VIEW_SCHEMA} RENAME TO {_RETIRED};
            ALTER SCHEMA {_ASIDE} RENAME TO {VIEW_SCHEMA};
            UPDATE release SET layout = '{catalogue.layout}';
            COMMIT
        """)
        return rebuild.outcome


def verify(url: str, catalogue: Catalogue, progress: Progress = lambda done, total: None) -> Outcome:
    """Builds aside, and compares with the live views as of one snapshot. Writers do not wait."""
    with _rebuild(url, catalogue, progress) as rebuild:
        rebuild.catch_up()
        session = rebuild.session
        session.script("""
            BEGIN ISOLATION LEVEL REPEATABLE READ;
            SET LOCAL enable_seqscan = on; SET LOCAL idle_in_transaction_session_timeout = 0
        """)
        rebuild.finish()
        for view in catalogue.views:
            for problem in _differences(session, view.name):
                rebuild.outcome.report(problem)
        session.script("COMMIT")
        return rebuild.outcome


def _differences(session: Session, view: str) -> Iterator[str]:
    live, rebuilt = f"{VIEW_SCHEMA}.{view}", f"{_ASIDE}.{view}"
    if session.script(f"SELECT to_regclass('{live}') IS NULL")[0][0]:
        yield f"{view}: the view is missing"
        return
    rows = session.script(f"""
        WITH odd AS (
            SELECT row, sum(side) AS side FROM (
                SELECT row_to_json(t)::text AS row, 1 AS side FROM {live} t
                UNION ALL SELECT row_to_json(t)::text, -1 FROM {rebuilt} t
            ) both_sides GROUP BY row HAVING sum(side) <> 0
        )
        SELECT substring(row FROM '^[^:]*:"?([^",]*)') AS key, min(side), max(side)
        FROM odd GROUP BY key ORDER BY key LIMIT {_MAX_REPORTED}
    """)
    for key, low, high in rows:
        verdict = "is not in the log" if low > 0 else "is missing" if high < 0 else "differs from the log"
        yield f"{view}: row {key} {verdict}"


@contextmanager
def _rebuild(url: str, catalogue: Catalogue, progress: Progress) -> Iterator["_Rebuild"]:
    clear = f"DROP SCHEMA IF EXISTS {_ASIDE} CASCADE; DROP SCHEMA IF EXISTS {_RETIRED} CASCADE"
    with Session(url, views=_ASIDE) as session, Session(url) as source:
        if not session.script("SELECT pg_try_advisory_lock(hashtext('hookledger.rebuild'))")[0][0]:
            raise Conflict("another replay or verify is running on this database")
        session.script("SET synchronous_commit = off; SET idle_in_transaction_session_timeout = '10s'")
        session.script(f"{clear}; CREATE SCHEMA {_ASIDE}; {catalogue.schema}")
        yield _Rebuild(session, LogRecorder(source), catalogue, progress)
        session.script(clear)


class _Rebuild:
    def __init__(self, session: Session, source: LogRecorder, catalogue: Catalogue, progress: Progress):
        self.session = session
        self.outcome = Outcome()
        self._source = source
        self._catalogue = catalogue
        self._progress = progress
        self._position = 0
        # Aggregates are loaded by id alone, and an index is cheaper to build once than to keep up.
        snapshots = [view.name for view in catalogue.snapshots.values()]
        deferred = session.query(_SECONDARY_INDEXES, snapshots)
        session.script("".join(f"DROP INDEX {name};" for name, _ in deferred))
        self.indexes = "".join(f"{definition};" for _, definition in deferred)

    def catch_up(self) -> None:
        """Reads one chunk ahead on a second connection, until little is left."""
        with ThreadPoolExecutor(1) as ahead:
            while (total := self._source.last_position()) - self._position > _CLOSE_ENOUGH:
                records = self._source.select_chunk(self._position)
                while self._position < total:
                    upcoming = ahead.submit(self._source.select_chunk, records[-1].id)
                    self._apply(records)
                    self._progress(self._position, max(total, self._position))
                    records = upcoming.result()

    def finish(self) -> None:
        """Applies all that the session's open transaction sees."""
        while records := LogRecorder(self.session).select_chunk(self._position):
            self._apply(records)
        self._progress(self._position, self._position)

    def _apply(self, records: Sequence[Record]) -> None:
        projector = Projector(self.session, self._catalogue)
        kind_of, aggregates = self._catalogue.kind_of, projector.aggregates
        events = self._catalogue.mapper.readable(records, self.outcome.report)
        older = defaultdict(list)
        for event in events:
            if event.originator_id not in aggregates:
                kind = kind_of[type(event.data)]
                if event.originator_version == 1:
                    aggregates[event.originator_id] = kind(event.originator_id)
                else:
                    older[kind].append(event.originator_id)
        for kind, ids in older.items():
            projector.load(kind, ids)
        for event in events:
            aggregate = aggregates[event.originator_id]
            aggregate.version = event.originator_version - 1  # steps over an event that was unreadable
            try:
                projector.apply(aggregate, event)
            except Exception as error:
                self.outcome.report(f"the event at position {event.position} cannot be applied: {error!r}")
        projector.flush()
        self.session.script("")
        self._position = records[-1].id
        self.outcome.events += len(records)
