"""Finds the database, and makes it ready for this release."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import psycopg

from domain.errors import StartupError
from eventlog import schema
from eventlog.rebuild import Outcome, Progress
from eventlog.replay import needs_rebuild, replay
from eventlog.session import Session
from eventlog.transfer import import_log
from eventlog.views import Catalogue
from ops.postgres import PrivateCluster
from ops.secrets import SecretStore

logger = logging.getLogger(__name__)


@contextmanager
def database(url: str | None, data_dir: Path) -> Iterator[tuple[str, PrivateCluster | None]]:
    """The given URL, or else that of the data folder's private cluster, which runs meanwhile."""
    try:
        if url:
            yield url, None
        else:
            with PrivateCluster(data_dir) as cluster:
                yield cluster.url, cluster
    except psycopg.Error as error:
        raise StartupError(f"the database: {str(error).strip()}") from None


def prepare(url: str, catalogue: Catalogue, secrets: SecretStore) -> None:
    """Migrates, and rebuilds views that are missing or of another release. Nodes take turns."""
    with Session(url) as session:
        with _migrating(session, secrets) as new:
            if not new:
                secrets.check()  # before a migration shuts the other nodes out
        secrets.check()
        if needs_rebuild(session, catalogue):
            logger.info("building the views from the log")
            for problem in replay(url, catalogue).problems:
                logger.error("%s", problem)


def restore(
    url: str, catalogue: Catalogue, secrets: SecretStore, source: BinaryIO, progress: Progress
) -> Outcome:
    """Imports in the transaction that creates the tables, so a bad file leaves nothing behind."""
    with Session(url) as session:
        with _migrating(session, secrets):
            session.script(schema.LOCK_LOG)
            import_log(session, source, progress)
            session.script("UPDATE release SET layout = ''")  # nobody writes until the views are built
        return replay(url, catalogue, progress)


@contextmanager
def _migrating(session: Session, secrets: SecretStore) -> Iterator[bool]:
    """Yields whether the database is new. The lock is kept until the session ends."""
    session.script(schema.LOCK_MIGRATIONS)
    new = schema.is_new(session)
    schema.migrate(session)
    yield new
    if new:
        secrets.generate()
    session.script("COMMIT")
