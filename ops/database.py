"""Finds the database, and makes it ready for this release."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from domain.errors import StartupError
from eventlog import schema
from eventlog.replay import needs_rebuild, replay
from eventlog.session import Session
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
        session.script(schema.LOCK_MIGRATIONS)
        if not schema.is_new(session):
            schema.check_release(session)
            secrets.check()
        schema.migrate(session, on_new=secrets.generate)
        secrets.check()
        if needs_rebuild(session, catalogue):
            logger.info("building the views from the log")
            for problem in replay(url, catalogue).problems:
                logger.error("%s", problem)
