import shutil
import time

import psycopg
import pytest

from tests.support.git_servers import HttpGit
from tests.support.remotes import QUICK, Watched
from tests.support.repos import Repo
from tests.support.service import hookledger
from tests.support.waiting import eventually


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "demo.git")


@pytest.fixture
def http(tmp_path):
    with HttpGit(tmp_path) as server:
        yield server


def test_a_poll_gives_the_event_that_a_lost_webhook_would_have(serve, consumer, repo, tmp_path):
    service = serve(QUICK)
    service.subscribe(consumer.url)
    first = repo.commit(files={"a.py": "1", "b.py": "1"})
    hooked, polled = Watched(service, repo, "hooked"), Watched(service, repo, "polled", poll_seconds=0.2)
    assert hooked.heads() == polled.heads() == {"main": first}
    assert service.deliveries() == []

    middle = repo.make(first, {"a.py": "2", "c.py": "1"})
    second = repo.move("main", repo.make(middle, {"b.py": None}))
    assert hooked.push(first, second)["outcome"] == "recorded"
    hooked.rest()
    by_hook, by_poll = sorted((each.json for each in consumer.wait(2)), key=lambda body: body["repo_id"])
    assert list(by_hook) == list(by_poll)
    own = {"id", "delivery_id", "repo_id", "observed_at", "created_at", "source", "changed_files_exact"}
    assert {field for field in by_hook if by_hook[field] != by_poll[field]} <= own
    assert (by_poll["before"], by_poll["after"], by_poll["sequence"]) == (first, second, 1)
    assert (by_poll["source"], by_poll["changed_files_exact"]) == ("poll", True)
    assert by_poll["id"] in [step["id"] for step in service.get(f"/api/trace/{middle}")["items"]]

    # A tag and a longer name are not `main`, and a poll that finds nothing appends nothing.
    repo.tag("main", repo.make(second))
    nested = repo.commit("a/main")
    polled.catch_up()
    assert polled.chain("a/main") == [(repo.zero, nested)]
    eventually(lambda: len(service.deliveries(state="succeeded")) == 3)
    logged = service.events()
    for _ in range(2):
        seen = polled.scan()["last_scan_at"]
        eventually(lambda seen=seen: polled.scan()["last_scan_at"] != seen)
    assert service.events() == logged

    # Neither the cache nor the schedule is needed, and a revision that Git has dropped stops nothing.
    service.stop()
    shutil.rmtree(service.data_dir / "git-cache")
    with psycopg.connect(service.database_url) as connection:
        connection.execute("DELETE FROM hookledger.scans")
    forced = repo.move("main", repo.make(first))
    repo.git("tag", "--delete", "main")
    repo.delete("a/main")
    repo.collect_garbage()
    service.start()
    polled.catch_up()
    assert polled.chain() == [(first, second), (second, forced)]
    assert polled.moves("main")[-1]["changed_files_exact"] is False
    assert polled.chain("a/main")[-1] == (nested, repo.zero)
    verified = hookledger("verify", "--database-url", service.database_url)
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_a_doubtful_callback_is_decided_by_git(serve, tmp_path):
    repo = Repo(tmp_path / "demo.git", "sha256")
    a, b = repo.commit(), repo.commit()
    watched = Watched(serve("[git]\nsecond_look_seconds = 600\nverify_seconds = 1"), repo)
    assert watched.push(a, b)["outcome"] == "recorded"  # noted, and never announced
    watched.rest()

    def decided(answer):
        watched.rest()
        return watched.settled(answer)

    c, d = repo.commit(), repo.commit()
    cut_short = watched.push(b, d, listed=1)
    settled = decided(cut_short)
    [event] = [e for e in watched.service.events("branch.updated") if e["id"] == settled["event_id"]]
    assert (settled["outcome"], event["correlation_id"]) == ("recorded", cut_short["receipt_id"])
    assert (event["data"]["source"], event["data"]["changed_files"]) == ("webhook", repo.diff(b, d))
    assert decided(watched.push(b, c))["reason"] == "came_late"

    # A step back that a callback announces needs no second look.
    repo.move("main", b)
    assert decided(watched.push(d, b))["outcome"] == "recorded"
    repo.move("topic", b)
    assert decided(watched.tell("create", "topic"))["outcome"] == "recorded"
    repo.delete("topic")
    assert decided(watched.tell("delete", "topic"))["outcome"] == "recorded"
    assert watched.chain("topic") == [(repo.zero, b), (b, repo.zero)]

    watched.patch(verify="always")
    assert decided(watched.push(b, repo.make(b)))["reason"] == "not_on_remote"
    assert watched.chain() == [(a, b), (b, d), (d, b)]


def test_a_remote_that_lags_five_seconds_gives_no_false_step_back(service, repo, tmp_path):
    replica = Repo(tmp_path / "replica.git")

    def replicate():
        repo.git("push", "--quiet", "--mirror", replica.url)

    base = repo.commit()
    for branch in ("forced", "doubted"):
        repo.move(branch, base)
    old = repo.commit("forced")
    replicate()
    watched = Watched(service, repo, remote_url=replica.url, poll_seconds=0.2)
    ahead, forced, new = repo.commit(), repo.move("forced", repo.make(base)), repo.commit("new")
    repo.git("push", "--quiet", replica.url, f"{forced}:refs/objects/come-first")
    pushes = {"main": (base, ahead), "forced": (old, forced), "new": (repo.zero, new)}
    assert {watched.push(*move, branch)["outcome"] for branch, move in pushes.items()} == {"recorded"}
    pushes["doubted"] = base, repo.commit("doubted")
    doubted = watched.push(*pushes["doubted"], "doubted", listed=0)

    time.sleep(5)  # the lag itself
    replicate()
    assert watched.settled(doubted)["outcome"] == "recorded"
    watched.patch(poll_seconds=0)
    watched.rest()
    assert {branch: watched.chain(branch) for branch in pushes} == {b: [m] for b, m in pushes.items()}


def test_an_unreadable_remote_deletes_nothing_and_its_pushes_are_taken_on_trust(serve, repo, http):
    service = serve(
        "[git]\nunreadable_seconds = 0.5\nsecond_look_seconds = 0", secrets={"git": "t0ken-value"}
    )
    a = repo.commit()
    http.authorization = "token t0ken-value"
    watched = Watched(service, repo, remote_url=http.url(repo), token_ref="git", verify="always")
    assert watched.scan()["last_error"] is None

    http.canned = 200, {}, b""
    b, c = repo.commit(), repo.commit()
    settled = watched.settled(watched.push(a, b))
    assert (settled["outcome"], settled["reason"]) == ("recorded", "remote_unreadable")
    assert eventually(lambda: watched.scan()["last_error_code"]) == "not_found"
    assert watched.heads() == {"main": b}
    assert watched.reconcile().status_code == 502

    # The request for a scan outlasts the outage and a restart, with polling off.
    service.stop()
    http.canned = None
    service.start()
    watched.catch_up()
    assert watched.chain() == [(a, b), (b, c)]
    assert watched.scan()["last_error"] is watched.scan()["unreadable_since"] is None

    http.hanging = True
    assert watched.settled(watched.push(c, repo.commit()))["verified"] is False
    assert watched.scan()["scanning"]
    assert service.stop() == 0
    assert http.hung_up.wait(30)
    assert "t0ken-value" not in service.output


def test_hanging_remotes_hold_up_no_other_and_a_dead_nodes_scans_are_taken_over(serve, repo, http, tmp_path):
    config = QUICK.replace("[git]", "[git]\nmax_scans = 1\ntimeout_seconds = 600")
    service, http.hanging = serve(config), True
    head = repo.commit()
    for name in ("one", "two"):
        service.watch(name, repository=name, remote_url=http.url(repo), poll_seconds=0)
    eventually(lambda: len(http.requests) == 2)
    watched = Watched(service, repo)
    assert watched.heads() == {"main": head}

    other = serve(config)
    assert len(http.requests) == 2
    http.hanging = False
    service.kill()
    eventually(lambda: len(other.items("/api/branches")) == 3)


def test_only_the_first_scan_of_a_watch_is_silent(serve, repo):
    service = serve(QUICK)
    watched = Watched(service, repo, branch="release/*")
    repo.commit("main")
    release = repo.commit("release/1")
    service.watch("demo", "*", remote_url=repo.url, poll_seconds=0)
    watched.catch_up()
    assert [(move["branch"], move["after"]) for move in watched.moves()] == [("release/1", release)]

    # More moves than one scan records.
    creations = "".join(f"create refs/heads/many/{n} {release}\n" for n in range(120))
    repo.git("update-ref", "--stdin", stdin=creations.encode())
    watched.tell("create", "many/7")
    watched.catch_up()
    assert len(watched.moves()) == 121

    # What waits for a remote is decided without it once it is taken away.
    waiting = watched.push(release, repo.make(release), "release/1", listed=0)
    watched.patch(remote_url=None)
    assert watched.settled(waiting)["reason"] == "remote_removed"
    assert watched.scan() is None


def test_a_remote_is_checked_when_it_is_given(serve):
    service = serve("[outbound]")
    for fields, named in [
        ({"remote_url": "file:///srv/demo.git"}, "allow_file_remotes"),
        ({"remote_url": "http://127.0.0.1:1/demo.git"}, "allow_networks"),
        ({"remote_url": "git@localhost:demo.git"}, "allow_networks"),
        ({"remote_url": "https://dev:hunter2@localhost/demo.git"}, "token_ref"),
        ({"remote_url": "https://localhost/demo.git", "token_ref": "admin-token"}, "token_ref"),
        ({"verify": "always"}, "remote_url"),
    ]:
        for path in ("/api/listeners/branches", "/api/listeners/branches/check"):
            response = service.request("POST", path, json={"repo_id": "demo", "branch": "*", **fields})
            assert response.status_code == 422
            assert named in response.text
            assert "hunter2" not in response.text
    service.call("POST", "/api/listeners/branches/check", repo_id="demo", branch="*")
    assert service.events() == []
