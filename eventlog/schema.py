"""Numbered, forward-only migrations, and the lock that orders the log."""

import re
import time
from importlib.resources import files

from domain.errors import StartupError
from eventlog.recorder import CREATE_WHOLE_EVENTS
from eventlog.session import LOG_SCHEMA, SEARCH_PATH, VIEW_SCHEMA, Session

FORMAT = 1  # of stored events

# Whoever appends holds this until commit, so log order is commit order. It is not taken on the log's
# own table, where it would shut out autovacuum and be shut out by it.
LOCK_LOG = f"LOCK TABLE {LOG_SCHEMA}.release IN EXCLUSIVE MODE"

NEWER_RELEASE = "a newer release of Hookledger has migrated this database; upgrade this one"

_INDEX = re.compile(r"CREATE INDEX IF NOT EXISTS (\w+) (ON stored_events [^;]+)")
# CREATE SCHEMA IF NOT EXISTS asks for the right to create one even where it exists.
_MAY_CREATE = "has_database_privilege(current_database(), 'CREATE')"
_CREATE = f"""
    CREATE TABLE {LOG_SCHEMA}.release (migration int NOT NULL, format int NOT NULL, layout text NOT NULL);
    INSERT INTO {LOG_SCHEMA}.release VALUES (0, {FORMAT}, '')
"""
_ACT_AS_OWNER = f"""
    SELECT set_config('role', pg_get_userbyid(owner), false) FROM (
        SELECT coalesce(c.relowner, n.nspowner) AS owner FROM pg_namespace n
        LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'release'
        WHERE n.nspname = '{LOG_SCHEMA}'
    ) log WHERE pg_has_role(owner, 'MEMBER')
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


def is_migrated(session: Session) -> bool:
    return check_release(session) == len(migrations())


def lock_migrations(session: Session) -> None:
    """Until the session ends. It asks again and again, as `index_ahead` would wait for one that waited."""
    while not session.script("SELECT pg_try_advisory_lock(hashtext('hookledger.migrations'))")[0][0]:
        time.sleep(0.05)


def act_as_owner(session: Session) -> None:
    """What a superuser's session then makes belongs to the role that owns the log, which can use it."""
    session.script(_ACT_AS_OWNER)


def create(session: Session) -> None:
    """An empty log, in the open transaction. Call with `lock_migrations` held."""
    [(encoding,)] = session.script("SHOW server_encoding")
    if encoding != "UTF8":
        raise StartupError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    if not _provide(session, LOG_SCHEMA):
        [(role,)] = session.script("SELECT quote_ident(current_user)")
        raise StartupError(
            f"the role {role} may not create a schema. Have one made for it: "
            f"CREATE SCHEMA {LOG_SCHEMA} AUTHORIZATION {role}"
        )
    session.script(_CREATE)
    migrate(session)


def provide_for_views(session: Session) -> None:
    """Views have a schema of their own where the role may have one, and else lie beside the log."""
    _provide(session, VIEW_SCHEMA)


def index_ahead(session: Session) -> None:
    """Builds the indexes that due migrations make IF NOT EXISTS, while older nodes go on writing."""
    for name, definition in _INDEX.findall("".join(migrations()[check_release(session) :])):
        if session.query(
            "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass($1) AND NOT indisvalid", name
        ):
            session.script(f"DROP INDEX CONCURRENTLY {name}")  # a start that was cut short left it
        session.script(f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {name} {definition}")


def migrate(session: Session) -> None:
    """In the open transaction. Older nodes stop writing once it commits, and all wait until then."""
    if due := migrations()[check_release(session) :]:
        session.script(f"{LOCK_LOG}; SET LOCAL search_path = {LOG_SCHEMA}")
        for script in (*due, CREATE_WHOLE_EVENTS):
            session.script(script)
        session.script(f"UPDATE release SET migration = {len(migrations())}, format = {FORMAT}")
        session.script(f"SET LOCAL search_path = {SEARCH_PATH}")


def _provide(session: Session, schema: str) -> bool:
    [(exists, allowed)] = session.script(f"SELECT to_regnamespace('{schema}') IS NOT NULL, {_MAY_CREATE}")
    if allowed and not exists:
        session.script(f"CREATE SCHEMA {schema}")
    return bool(exists or allowed)
