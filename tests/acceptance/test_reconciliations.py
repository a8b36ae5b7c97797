from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, permutations

import pytest
import requests

from tests.support.git_servers import HttpGit
from tests.support.remotes import QUICK, Watched
from tests.support.repos import Repo
from tests.support.waiting import eventually


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "demo.git")


def test_a_dry_run_shows_each_kind_of_drift_and_only_an_apply_records_it(service, consumer, repo):
    base = repo.commit(files={"a": "1"})
    old = repo.commit(files={"b": "1"})
    for branch in ("fast_forward", "rewind", "diverged", "deleted"):
        repo.move(branch, old)
    woken = service.subscribe(consumer.url)["id"]
    service.subscribe(consumer.url, repo_id="other")
    watched = Watched(service, repo)
    repo.delete("deleted")
    moves = {
        "fast_forward": (old, repo.commit("fast_forward", {"a": "2"})),
        "rewind": (old, repo.move("rewind", base)),
        "diverged": (old, repo.move("diverged", repo.make(base, {"c": "1"}))),
        "created": (None, repo.move("created", old)),
        "deleted": (old, None),
    }
    logged = service.events()
    assert watched.reconcile().json()["status"] == "in_sync"
    for kind, (before, after) in moves.items():
        report = watched.reconcile(kind, expected_revision=(after or repo.zero).upper()[:12]).json()
        assert (report["status"], report["drift"], report["conflict"]) == ("proposed", {"kind": kind}, None)
        assert (report["recorded_revision"], report["actual_revision"]) == (before, after)
        assert report["proposal"] == {
            "before": before or repo.zero,
            "after": after or repo.zero,
            "changed_files": repo.diff(before, after) if after else [],
            "changed_files_exact": after is not None,
            "subscriptions": [woken],
        }
        wrong = "f" * 40
        dry = watched.reconcile(kind, expected_revision=wrong)
        wet = watched.apply(kind, kind, expected_revision=wrong)
        assert (dry.status_code, wet.status_code) == (200, 409)
        conflict = {"status": "conflict", "conflict": {"expected": wrong, "actual": after}, "proposal": None}
        assert dry.json() == wet.json() == report | conflict
    assert service.events() == logged

    # The conflicts have not used up the keys, and an apply takes no second look at a step back.
    applied = {watched.apply(kind, kind).json()["event_id"]: kind for kind in moves}
    bodies = {applied[each.json["id"]]: each.json for each in consumer.wait(5)}
    assert {kind: body["after"] for kind, body in bodies.items()} == {
        kind: after or repo.zero for kind, (_, after) in moves.items()
    }
    assert {body["source"] for body in bodies.values()} == {"reconcile"}
    assert bodies["deleted"]["type"] == "branch.deleted"

    # An event names its branch, its revision and a key.
    by_event = {"event_id": bodies["rewind"]["id"], "dry_run": False}
    assert service.call("POST", "/api/reconciliations", **by_event)["status"] == "in_sync"
    assert service.call("POST", "/api/reconciliations", **by_event)["replayed"]
    repo.commit("diverged")
    stale = service.call("POST", "/api/reconciliations", event_id=bodies["diverged"]["id"])
    assert stale["conflict"]["expected"] == moves["diverged"][1]

    service.watch("plain", repository="plain")
    for fields, status, named in [
        ({"dry_run": False}, 422, "idempotency_key"),
        ({"expected_revision": "HEAD"}, 422, "expected_revision"),
        ({"event_id": bodies["rewind"]["id"]}, 422, "branch"),
        ({"event_id": logged[0]["id"]}, 404, "event_id"),
        ({"repo_id": None}, 422, "repo_id"),
        ({"repo_id": "unknown"}, 404, "repo_id"),
        ({"repo_id": "plain"}, 422, "remote_url"),
    ]:
        response = watched.reconcile(**fields)
        assert (response.status_code, named in response.json()["detail"]) == (status, True), fields


def test_one_key_has_its_effect_once_when_repeated_raced_or_cut_off(serve, repo, tmp_path):
    nodes = [serve(QUICK), serve(QUICK)]
    a = repo.commit()
    with HttpGit(tmp_path) as http, ThreadPoolExecutor(20) as pool:
        watched = Watched(nodes[0], repo, remote_url=http.url(repo))
        b = repo.commit()
        answers = [r.json() for r in pool.map(lambda n: watched.apply("k", to=nodes[n % 2]), range(20))]
        [first] = [answer for answer in answers if not answer["replayed"]]
        assert first["status"] == "applied"
        assert all(answer | {"replayed": False} == first for answer in answers)

        c = repo.commit()
        assert watched.apply("k", expected_revision=c).status_code == 422
        http.hanging, http.requests = True, []
        cut_off = pool.submit(watched.apply, "crash")
        eventually(lambda: http.requests)
        nodes[0].kill()
        assert isinstance(cut_off.exception(), requests.ConnectionError)
        nodes[0].start()
        again = watched.reconcile(dry_run=False, headers={"Idempotency-Key": "k"})  # needs no remote
        assert again.json() == first | {"replayed": True}
        http.hanging = False
        assert [watched.apply("crash").json()["replayed"] for _ in range(2)] == [False, True]
    assert watched.chain() == [(a, b), (b, c)]


def test_a_webhook_a_poll_and_an_apply_give_one_event_in_any_order_and_in_a_race(serve, repo):
    one, two = serve(QUICK), serve(QUICK)
    revisions = [repo.commit()]
    watched = Watched(one, repo)

    def webhook():
        watched.push(*revisions[-2:], listed=len(revisions) % 2, to=two)  # every other one is doubtful

    def poll():
        watched.patch(poll_seconds=0.2)
        watched.catch_up()
        watched.patch(poll_seconds=0)

    def apply():
        assert watched.apply(revisions[-1], to=two).status_code == 200

    for order in permutations((webhook, poll, apply)):
        revisions.append(repo.commit())
        for step in order:
            step()
        watched.rest()
    with ThreadPoolExecutor(3) as pool:
        for _ in range(6):
            revisions.append(repo.commit())
            list(pool.map(lambda step: step(), (webhook, poll, apply)))
    watched.rest()
    assert watched.chain() == list(pairwise(revisions))
    assert {move["source"] for move in watched.moves()} == {"webhook", "poll", "reconcile"}
