import os
import socket
from select import select

import psycopg
import pytest

from eventlog.outages import is_outage
from eventlog.session import Session
from tests.support.databases import sql


def test_a_write_that_fails_before_the_end_of_the_connection_is_read_is_an_outage(database_url):
    with Session(database_url) as session, socket.socket(fileno=os.dup(session.connection.fileno())) as copy:
        session.script("LISTEN last_words")
        sql(database_url, "NOTIFY last_words")  # like the warning of a server that crashes
        assert select([copy], [], [], 30)[0]
        copy.shutdown(socket.SHUT_WR)
        with pytest.raises(psycopg.Error) as raised:
            session.script("SELECT 1")
    assert is_outage(raised.value)
