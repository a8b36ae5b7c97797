"""The relays that Hookledger is measured against: one that stores nothing, and the same on PGQueuer.

Both check the forge's signature, parse the push, build the payload and sign it both ways for each
subscriber. Neither keeps a branch's head, drops duplicates or records attempts.
"""

import argparse
import asyncio
import base64
import hmac
import time
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
import asyncpg
import msgspec
import uvicorn
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager
from psycopg.conninfo import conninfo_to_dict
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.bench.rig.pushes import CALLBACK, CONSUMER_SECRET, FORGE_SECRET

IN_FLIGHT = 32  # for each subscriber: Hookledger's default
BATCH = 100
ENQUEUE_CONNECTIONS = 10


class Commit(msgspec.Struct):
    added: list[str]
    modified: list[str]
    removed: list[str]


class Push(msgspec.Struct):
    ref: str
    before: str
    after: str
    commits: list[Commit]


class Delivery(msgspec.Struct, array_like=True):
    id: str
    url: str
    body: bytes


def fan_out(push, urls):
    now = datetime.now(UTC)
    files = {
        path: status
        for commit in reversed(push.commits)
        for status in ("added", "modified", "removed")
        for path in getattr(commit, status)
    }
    event = {
        "id": str(uuid.uuid4()),
        "type": "branch.updated",
        "provider": "forgejo",
        "repo_id": "demo",
        "branch": push.ref.removeprefix("refs/heads/"),
        "before": push.before,
        "after": push.after,
        "changed_files": [{"path": path, "status": status} for path, status in files.items()],
        "observed_at": now,
        "created_at": now,
    }
    for url in urls:
        delivery_id = str(uuid.uuid4())
        yield Delivery(delivery_id, url, msgspec.json.encode({**event, "delivery_id": delivery_id}))


async def deliver(session, delivery):
    key, timestamp = CONSUMER_SECRET.encode(), str(int(time.time()))
    standard = hmac.digest(key, f"{delivery.id}.{timestamp}.".encode() + delivery.body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "X-Gito-Event": "branch.updated",
        "X-Gito-Delivery": delivery.id,
        "X-Gito-Signature": "sha256=" + hmac.digest(key, delivery.body, "sha256").hex(),
        "webhook-id": delivery.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": "v1," + base64.b64encode(standard).decode(),
    }
    async with session.post(delivery.url, data=delivery.body, headers=headers) as response:
        response.raise_for_status()


@asynccontextmanager
async def in_memory(session, concurrency):
    queue = asyncio.Queue()

    async def work():
        while True:
            await deliver(session, await queue.get())

    async def accept(deliveries):
        for delivery in deliveries:
            queue.put_nowait(delivery)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    yield accept
    for worker in workers:
        worker.cancel()


@asynccontextmanager
async def on_pgqueuer(session, concurrency, database_url):
    parts = conninfo_to_dict(database_url)
    where = {"host": parts["host"], "port": parts["port"], "user": parts["user"], "database": parts["dbname"]}

    async def keep_session(_connection):
        """Saves asyncpg's round trip on each release."""

    size = {"min_size": ENQUEUE_CONNECTIONS, "max_size": ENQUEUE_CONNECTIONS}
    async with asyncpg.create_pool(**where, **size, reset=keep_session) as pool:
        producer = Queries(AsyncpgPoolDriver(pool))
        await producer.install()
        connection = await asyncpg.connect(**where)
        worker = QueueManager(Queries(AsyncpgDriver(connection)))
        # Cheaper for it than its own limits, which it enforces in SQL and which shrink its batches.
        places = asyncio.Semaphore(concurrency)

        @worker.entrypoint("deliver")
        async def _(job):
            async with places:
                await deliver(session, msgspec.msgpack.decode(job.payload, type=Delivery))

        async def accept(deliveries):
            jobs = [msgspec.msgpack.encode(delivery) for delivery in deliveries]
            await producer.enqueue(["deliver"] * len(jobs), jobs, [0] * len(jobs))

        working = asyncio.create_task(worker.run(batch_size=BATCH))
        yield accept
        worker.shutdown.set()
        await working
        await connection.close()


def relay(urls, database_url):
    @asynccontextmanager
    async def lifespan(_app):
        concurrency = IN_FLIGHT * len(urls)
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=concurrency)) as session,
            on_pgqueuer(session, concurrency, database_url)
            if database_url
            else in_memory(session, concurrency) as accept,
        ):
            yield {"accept": accept}

    async def callback(request):
        body = await request.body()
        signature = hmac.digest(FORGE_SECRET.encode(), body, "sha256").hex()
        if not hmac.compare_digest(signature, request.headers.get("x-gitea-signature", "")):
            return Response(status_code=401)
        await request.state.accept(fan_out(msgspec.json.decode(body, type=Push), urls))
        return Response(b'{"accepted":true,"outcome":"recorded"}', 202, media_type="application/json")

    routes = [Route(CALLBACK, callback, methods=["POST"]), Route("/readyz", Response())]
    return Starlette(routes=routes, lifespan=lifespan)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--database-url")
    parser.add_argument("urls", nargs="+")
    options = parser.parse_args()
    app = relay(options.urls, options.database_url)
    uvicorn.run(
        app, port=options.port, loop="uvloop", http="httptools", access_log=False, log_level="warning"
    )
