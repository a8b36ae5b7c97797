import asyncio
from contextlib import suppress

from domain.errors import Unavailable
from eventlog.reader import Reader
from ops.wiring import catalogue
from tests.chaos.proxy import Proxy, mute_after_login


def test_reads_resume_after_new_connections_that_never_answer(database_url):
    async def read(url):
        async with Reader(url, catalogue()) as reader, asyncio.timeout(60):
            while True:
                with suppress(Unavailable):
                    return await reader.query("SELECT 1")

    # The pool opens its first connection and one more, and no third while those two are under way.
    first, second = mute_after_login(), mute_after_login()
    with Proxy(database_url) as proxy, proxy.armed(first), proxy.armed(second):
        assert asyncio.run(read(proxy.url)) == [(1,)]
    assert first.worked and second.worked
