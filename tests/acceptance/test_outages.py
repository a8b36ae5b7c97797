"""One fault at a time, at a chosen moment. `make chaos` mixes them at random."""

import json
import threading
from contextlib import ExitStack, closing
from datetime import timedelta

import psycopg
import pytest

from eventlog.schema import LOCK_LOG
from tests.chaos import proxy
from tests.chaos.cluster import Node
from tests.support import forge
from tests.support.databases import sql
from tests.support.waiting import eventually


@pytest.fixture
def nodes(database_url, tmp_path):
    with ExitStack() as running:
        yield lambda name, config="": running.enter_context(
            Node(name, database_url, data_dir=tmp_path / name, config=config)
        )


def offer(node, before, after):
    """A push that may be refused. Offered again, it has the same delivery id."""
    body = json.dumps(forge.push(before, after)).encode()
    return node.callback(forge.headers(body, delivery=f"push-{after}"), body)


def status(node, path):
    return node.request("GET", path).status_code


def outcomes(node, delivery):
    attempts = node.get(f"/api/deliveries/{delivery['id']}")["attempts"]
    return [attempt["status"] or attempt["error_code"] for attempt in attempts]


def test_while_the_database_is_away_callers_get_503_and_afterwards_work_goes_on(nodes, consumers):
    node, consumer = nodes("only"), consumers("hang")
    node.watch()
    node.subscribe(consumer.url)
    node.push("a", "b")
    consumer.wait(1)

    with node.proxy.away():
        refused = offer(node, "b", "c")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [status(node, path) for path in ("/healthz", "/readyz", "/api/deliveries")] == [200, 503, 503]
        consumer.release()  # an outcome with nowhere to go yet
    eventually(lambda: status(node, "/readyz") == status(node, "/api/deliveries") == 200)
    assert offer(node, "b", "c").json()["outcome"] == "recorded"

    with node.proxy.silent():
        assert offer(node, "c", "d").status_code == 503
    eventually(lambda: offer(node, "c", "d").ok)

    eventually(lambda: len(node.deliveries(state="succeeded")) == 3)
    assert [outcomes(node, delivery) for delivery in node.deliveries()] == [[200]] * 3


def test_a_commit_in_doubt_takes_effect_once_and_its_claimed_attempts_are_sent(nodes, consumer):
    node, claim = nodes("only"), "delivery.attempt.started"
    node.watch()
    node.subscribe(consumer.url)
    traps = [
        (proxy.lost_reply(claim), "duplicate"),
        (proxy.lost_reply(claim, delay=1), "duplicate"),
        (proxy.lost_commit(claim), None),  # refused; whether the writer had begun it again is open
    ]
    for number, (trap, outcome) in enumerate(traps):
        with node.proxy.armed(trap):
            eventually(lambda n=number, trap=trap: offer(node, n, n + 1).ok or trap.sprung.is_set())
        assert trap.worked
        again = eventually(lambda n=number: offer(node, n, n + 1)).json()
        assert outcome in (None, again["outcome"])
        eventually(lambda n=number: len(node.deliveries(state="succeeded")) == n + 1)

    # An outcome, unlike a caller's command, stays queued through the outage.
    with node.proxy.armed(proxy.lost_reply("delivery.attempt.finished")) as trap:
        eventually(lambda: offer(node, 3, 4))
        assert trap.sprung.wait(30)
    assert trap.worked
    eventually(lambda: status(node, "/readyz") == 200)

    assert [event["data"]["sequence"] for event in node.events("branch.updated")] == [1, 2, 3, 4]
    assert [outcomes(node, delivery) for delivery in node.deliveries()] == [[200]] * 4
    assert len(node.events("delivery.attempt.finished")) == len(consumer.received) == 4


def test_a_node_frozen_with_the_lock_is_cut_off_and_its_late_outcome_is_rejected(nodes, consumers):
    late = threading.Event()

    def refuse_late(handler):
        late.wait(120)
        handler.send_error(410)

    config = "[cluster]\nlease_seconds = 2\n[delivery]\ntimeout_seconds = 150\n"
    frozen, other, consumer = nodes("frozen", config), nodes("other", config), consumers(refuse_late, "hang")
    frozen.watch()
    frozen.subscribe(consumer.url, branch="main")
    frozen.push("a", "b")
    consumer.wait(1)
    [delivery] = other.deliveries()

    assert frozen.freeze_holding_lock()
    assert status(other, "/readyz") == 503
    eventually(lambda: status(other, "/readyz") == 200)
    assert other.push("a", "b", "develop")["outcome"] == "recorded"
    first, second = consumer.wait(2)
    assert first.body == second.body

    late.set()
    frozen.thaw()
    eventually(lambda: "attempt 1: 410" in frozen.output)
    eventually(lambda: status(frozen, "/readyz") == 200)  # commands commit in order, so the outcome was seen
    assert outcomes(other, delivery) == ["interrupted", None]
    consumer.release()
    eventually(lambda: outcomes(other, delivery) == ["interrupted", 200])


def test_a_holder_of_the_lock_that_stops_reading_a_long_reply_is_cut_off(service, database_url):
    with closing(psycopg.connect(database_url, autocommit=True)) as holder:
        holder.execute(f"BEGIN; {LOCK_LOG}")
        holder.pgconn.send_query(b"SELECT repeat('x', 10000000)")
        assert status(service, "/readyz") == 503
        eventually(lambda: status(service, "/readyz") == 200, 60)


def test_heartbeats_lost_in_a_database_crash_do_not_make_live_nodes_look_dead(serve, consumers, database_url):
    def let_a_lease_pass():
        [(now,)] = sql(database_url, "SELECT now()")
        renewed = "SELECT count(*) FROM nodes WHERE alive_until > %s"
        eventually(lambda: sql(database_url, renewed, now + timedelta(seconds=2 * 3)) == [(2,)])

    config = "[cluster]\nlease_seconds = 3\n[delivery]\ntimeout_seconds = 150\n"
    one, two, consumer = serve(config), serve(config), consumers("hang")
    one.watch()
    one.subscribe(consumer.url)
    one.push("a", "b")
    two.push("b", "c")
    consumer.wait(2)
    let_a_lease_pass()

    sql(database_url, "DELETE FROM nodes")  # as recovery empties every unlogged table
    eventually(lambda: sql(database_url, "SELECT count(*) FROM nodes") == [(2,)])

    assert [outcomes(one, delivery) for delivery in one.deliveries()] == [[None], [None]]
