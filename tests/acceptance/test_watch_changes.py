"""A change of a watch destroys nothing, and its status says only what is known."""

import base64

from tests.support.browser import Browser
from tests.support.forges import Forgejo
from tests.support.git_servers import HttpGit
from tests.support.remotes import Watched
from tests.support.repos import Repo
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

WATCHES = "/api/listeners/branches"
ONLY_NEW = {"If-None-Match": "*"}


def test_adding_a_watch_never_hands_a_repository_to_its_fork(service):
    first, fork = Forgejo(service, "a/shop"), Forgejo(service, "b/shop", "other.example.com")
    watch = first.watch("shop")
    first.push("A", "B")
    fork.push("A", "X")
    for branch, code in (("*", "exists"), ("main", "watches_disagree")):
        body = {"repo_id": "shop", "branch": branch, "repository": "b/shop"}
        for method in ("POST", "PATCH"):
            refused = service.request(method, WATCHES, json=body, headers=ONLY_NEW)
            assert (refused.status_code, refused.json()["code"]) == (409, code)
    assert [each["repository"] for each in service.items(WATCHES)] == ["a/shop"]

    # Its branches and subscriptions outlive the watch, so its repo_id stays its own.
    suggested = {"repo_id": "b/shop", "repository": "b/shop", "provider": "forgejo", "host": fork.host}
    assert service.get(f"{WATCHES}/suggestion", repository="b/shop") == suggested
    service.call("DELETE", f"{WATCHES}/{watch['id']}")
    assert service.get(f"{WATCHES}/suggestion", repository="b/shop") == suggested
    assert service.get(f"{WATCHES}/suggestion", repository="a/shop")["repo_id"] == "shop"

    first.watch("shop")
    first.push("B", "C")
    said = Terminal(service.data_dir)("watch", "shop", "*", "--repository", "b/shop")
    assert "warning: repository: shop stood for a/shop until now" in said


def test_a_second_watch_inherits_and_a_stale_change_is_refused(service, tmp_path):
    shared = {"remote_url": Repo(tmp_path / "app.git").url, "secret_ref": "nomadcode", "provider": "github"}
    path = f"{WATCHES}/{service.watch('app', 'main', **shared)['id']}"
    added = service.request("PATCH", WATCHES, json={"repo_id": "app", "branch": "a,b"}, headers=ONLY_NEW)
    assert added.status_code == 201 and added.json()["warnings"][0].startswith("branch: a comma")
    assert [each | shared == each for each in service.items(WATCHES)] == [True, True]

    as_read = {"If-Match": service.request("GET", path).headers["ETag"]}
    tabs = [service.request("PATCH", path, json={"tags": tags}, headers=as_read) for tags in ("v*", "x*")]
    assert (tabs[0].status_code, tabs[1].json()["code"], service.get(path)["tags"]) == (200, "changed", "v*")


def test_branches_can_be_listed_by_their_last_move(service):
    service.watch(tags="*")
    for n, branch in enumerate(("a", "b", "c", "a")):
        service.push(n, n + 1, branch)
    Forgejo(service, forge_id=2).push("A", "B", "refs/tags/a")
    page = service.get("/api/branches", sort="moved", order="desc", limit=2)
    rest = service.get("/api/branches", sort="moved", order="desc", cursor=page["next"])
    assert [each["branch"] for each in page["items"] + rest["items"]] == ["a", "c", "b"]
    assert [each["tag"] for each in Terminal(service.data_dir).json("tags")["items"]] == ["a"]
    refused = service.request("POST", "/api/reconciliations", json={"repo_id": "nomadcode", "branch": "a"})
    assert refused.json()["code"] == "no_remote"


def test_a_remotes_status_is_that_of_its_own_scans(service, tmp_path):
    repo = Repo(tmp_path / "old.git")
    repo.commit()
    with HttpGit(tmp_path) as http, HttpGit(tmp_path) as slow:
        watched = Watched(service, repo, remote_url=http.url(repo))
        watched.rest()
        good, http.canned = watched.scan(), (503, {}, b"")
        assert watched.reconcile().status_code == 502
        assert watched.scan() == good and service.get("/api/status")["unreadable_remotes"] == []

        # As a forge answers for a repository that was renamed.
        http.canned = 301, {"Location": "/new.git/info/refs?service=git-upload-pack"}, b""
        watched.patch(poll_seconds=0.2)
        [unreadable] = eventually(lambda: service.get("/api/status")["unreadable_remotes"])
        assert f"moved to http://127.0.0.1:{http.server_port}/new.git;" in unreadable["error"]
        assert not any("new.git" in path for path, _ in http.requests)

        slow.hanging = True
        watched.patch(remote_url=slow.url(repo))
        eventually(lambda: slow.requests)
        assert {name for name, value in watched.scan().items() if value} == {"scanning"}
        assert "not read yet" in Terminal(service.data_dir)("watches")
        assert "not read yet" in Browser(service).open("/console/watches").text


def test_a_token_is_sent_as_each_forges_git_server_takes_it(serve, tmp_path):
    service, repo = (
        serve(secrets={"read": "t0ken-value", "pair": "user:password"}),
        Repo(tmp_path / "app.git"),
    )
    repo.commit()
    with HttpGit(tmp_path) as http:
        for provider, ref, pair in [
            ("github", "read", b"x-access-token:t0ken-value"),
            ("gitlab", "read", b"oauth2:t0ken-value"),
            ("gitlab", "pair", b"user:password"),
        ]:
            http.authorization = f"Basic {base64.b64encode(pair).decode()}"
            fields = {"remote_url": http.url(repo), "provider": provider, "token_ref": ref}
            assert Watched(service, repo, f"{provider}-{ref}", **fields).scan()["last_error"] is None


def test_sighup_applies_the_settings_of_remotes(service, tmp_path):
    repo = Repo(tmp_path / "app.git")
    repo.commit()
    with HttpGit(tmp_path) as http:
        watched = Watched(service, repo, remote_url=http.url(repo))
        service.reload("")
        assert "outbound.allow_networks" in watched.reconcile().json()["detail"]
        assert "restart" not in service.reload(
            '[git]\ntimeout_seconds = 0.5\n[outbound]\nallow_networks = ["127.0.0.0/8"]'
        )
        http.hanging = True
        assert "more than 0.5 s" in watched.reconcile().json()["detail"]
