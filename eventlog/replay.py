"""Rebuilds the views from the log, in a schema aside, while the service runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from domain.errors import Conflict
from eventlog.rebuild import MAX_REPORTED, Outcome, Progress, Rebuild
from eventlog.recorder import LogRecorder
from eventlog.schema import LOCK_LOG
from eventlog.session import VIEW_SCHEMA, Session
from eventlog.views import Catalogue

_ASIDE = "hookledger_rebuild"
_RETIRED = "hookledger_retired"


def needs_rebuild(session: Session, catalogue: Catalogue) -> bool:
    tables = [f"{VIEW_SCHEMA}.{view.name}" for view in catalogue.views]
    sql = "SELECT layout <> $1 OR EXISTS (SELECT FROM unnest($2::text[]) t WHERE to_regclass(t) IS NULL)"
    return bool(session.query(f"{sql} FROM release", catalogue.layout, tables)[0][0])


def replay(url: str, catalogue: Catalogue, progress: Progress = lambda done, total: None) -> Outcome:
    """Builds aside, catches up, and swaps the result in. Writers wait only for the last few events."""
    with _rebuild(url, catalogue, progress) as rebuild:
        rebuild.catch_up()
        rebuild.build_indexes()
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
        FROM odd GROUP BY key ORDER BY key LIMIT {MAX_REPORTED}
    """)
    for key, low, high in rows:
        verdict = "is not in the log" if low > 0 else "is missing" if high < 0 else "differs from the log"
        yield f"{view}: row {key} {verdict}"


@contextmanager
def _rebuild(url: str, catalogue: Catalogue, progress: Progress) -> Iterator[Rebuild]:
    clear = f"DROP SCHEMA IF EXISTS {_ASIDE} CASCADE; DROP SCHEMA IF EXISTS {_RETIRED} CASCADE"
    with Session(url, views=_ASIDE) as session, Session(url) as source:
        if not session.script("SELECT pg_try_advisory_lock(hashtext('hookledger.rebuild'))")[0][0]:
            raise Conflict("another replay or verify is running on this database")
        session.script("SET synchronous_commit = off; SET idle_in_transaction_session_timeout = '10s'")
        session.script(f"{clear}; CREATE SCHEMA {_ASIDE}; {catalogue.schema}")
        yield Rebuild(session, LogRecorder(source), catalogue, progress)
        session.script(clear)
