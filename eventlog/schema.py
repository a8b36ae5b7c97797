"""Numbered, forward-only migrations, and the lock that orders the log."""

from importlib.resources import files

from domain.errors import StartupError
from eventlog.session import LOG_SCHEMA, VIEW_SCHEMA, Session

FORMAT = 1  # of stored events and of the export

# Whoever appends holds this until commit, so log order is commit order. It is not taken on the log's
# own table, where it would shut out autovacuum and be shut out by it.
LOCK_LOG = f"LOCK TABLE {LOG_SCHEMA}.release IN EXCLUSIVE MODE"
LOCK_MIGRATIONS = "SELECT pg_advisory_lock(hashtext('hookledger.migrations'))"

NEWER_RELEASE = "a newer release of Hookledger has migrated this database; upgrade this one"

_CREATE = f"""
    CREATE SCHEMA IF NOT EXISTS {LOG_SCHEMA};
    CREATE TABLE {LOG_SCHEMA}.release (migration int NOT NULL, format int NOT NULL, layout text NOT NULL);
    INSERT INTO {LOG_SCHEMA}.release VALUES (0, {FORMAT}, '')
"""


def migrations() -> list[str]:
    scripts = (path for path in files("eventlog").joinpath("migrations").iterdir() if path.is_file())
    return [path.read_text(encoding="utf-8") for path in sorted(scripts, key=lambda path: path.name)]


def is_new(session: Session) -> bool:
    return bool(session.script(f"SELECT to_regclass('{LOG_SCHEMA}.release') IS NULL")[0][0])


def check_release(session: Session) -> int:
    """The last migration applied. Refuses a database that this release does not understand."""
    [(applied, stored_format)] = session.script("SELECT migration, format FROM release")
    if applied > len(migrations()) or stored_format > FORMAT:
        raise StartupError(NEWER_RELEASE)
    return int(applied)


def migrate(session: Session) -> None:
    """Call with `LOCK_MIGRATIONS` held. It leaves its transaction open, for the caller to commit."""
    [(encoding,)] = session.script("SHOW server_encoding")
    if encoding != "UTF8":
        raise StartupError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    session.script(f"BEGIN; SET LOCAL search_path = {LOG_SCHEMA}, {VIEW_SCHEMA}")
    if is_new(session):
        session.script(_CREATE)
    if due := migrations()[check_release(session) :]:
        session.script(LOCK_LOG)
        for script in due:
            session.script(script)
        session.script(f"UPDATE release SET migration = {len(migrations())}, format = {FORMAT}")
