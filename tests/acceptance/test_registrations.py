import json
import subprocess

from ops.postgres_programs import find_programs
from tests.support.forge import ZERO
from tests.support.service import READ_TOKEN, SECRETS, hookledger
from tests.support.waiting import eventually

WATCHES = "/api/listeners/branches"
SUBSCRIPTIONS = "/api/webhook-subscriptions"


def test_watches_are_upserted_and_those_of_a_repository_agree(service):
    def post(**fields):
        return service.request("POST", WATCHES, json={"repo_id": "app", "repository": "org/app"} | fields)

    created, again, second = (
        post(branch="main"),
        post(branch="main", poll_seconds=5),
        post(branch="release/*"),
    )
    assert [each.status_code for each in (created, again, second)] == [201, 200, 201]
    path = f"{WATCHES}/{created.json()['id']}"
    assert service.get(path) == again.json() == created.json() | {"poll_seconds": 5}
    for fields, field in [
        ({"secret_ref": "nomadcode"}, "secret_ref"),
        ({"repository": "org/other"}, "repository"),
        ({"repo_id": "thief", "repository": "ORG/App"}, "repository"),
    ]:
        refused = post(branch="dev", **fields)
        assert (refused.status_code, refused.json()["detail"].split(":")[0]) == (409, field)
    assert service.request("PATCH", path, json={"branch": "release/*"}).status_code == 409
    service.call("PATCH", path, secret_ref="nomadcode")
    assert [each["secret_ref"] for each in service.items(WATCHES)] == ["nomadcode"] * 2
    assert service.request("DELETE", path).status_code == 204
    assert [service.request(method, path).status_code for method in ("GET", "PATCH", "DELETE")] == [404] * 3
    assert [each["branch"] for each in service.items(WATCHES)] == ["release/*"]


def test_subscriptions_are_upserted_by_name_paged_and_guarded_by_tokens(service, consumer):
    def post(name, **fields):
        body = {"url": consumer.url, "events": ["branch.updated"], "name": name} | fields
        return service.request("POST", SUBSCRIPTIONS, json=body)

    assert [post(name).status_code for name in ("a", "b", "c", "a")] == [201, 201, 201, 200]
    assert len(service.events()) == 3
    changed = post("a", branch="main").json()
    assert (changed["branch"], changed["max_in_flight"]) == ("main", 32)
    assert service.request("PATCH", f"{SUBSCRIPTIONS}/{changed['id']}", json={"name": "b"}).status_code == 409
    assert service.request("GET", f"{WATCHES}/{changed['id']}").status_code == 404
    for order, names in (("asc", ["a", "b", "c"]), ("desc", ["c", "b", "a"])):
        first = service.get(SUBSCRIPTIONS, limit=2, order=order)
        rest = service.get(SUBSCRIPTIONS, limit=2, order=order, cursor=first["next"])
        assert ([each["name"] for each in first["items"] + rest["items"]], rest["next"]) == (names, None)
    last = service.events()[-1]
    assert last["actor"] == "admin-token"
    assert service.events(since=last["created_at"]) == [last]
    assert service.events(since="2999-01-01T00:00:00+02:00") == []

    for token in (None, "wrong", SECRETS["alertmanager-token"], SECRETS["forgejo-webhook"]):
        assert service.request("GET", SUBSCRIPTIONS, token=token).status_code == 401
    assert service.request("GET", SUBSCRIPTIONS, token=READ_TOKEN).status_code == 200
    assert service.request("DELETE", f"{SUBSCRIPTIONS}/{changed['id']}", token=READ_TOKEN).status_code == 403
    service.set_secret("admin-token-previous", SECRETS["admin-token"])
    service.set_secret("admin-token", "rotated")
    assert [service.request("GET", WATCHES, token=t).ok for t in ("rotated", SECRETS["admin-token"])] == [
        True
    ] * 2
    (service.data_dir / "secrets" / "admin-token-previous").unlink()
    assert service.request("GET", WATCHES).status_code == 401
    assert [service.request("GET", path, token=None).status_code for path in ("/healthz", "/readyz")] == [
        200
    ] * 2


def test_subscribing_again_keeps_a_pause_unless_it_says_otherwise(service, consumer):
    service.subscribe(consumer.url, name="a", branch="main", paused=True)
    again = service.subscribe(consumer.url, name="a")
    assert (again["paused"], again["branch"]) == (True, None)
    assert not service.subscribe(consumer.url, name="a", paused=False)["paused"]


def test_input_that_could_never_work_is_refused_by_its_field(service, consumer):
    service.set_secret("header", "Bearer abc\n")
    watch, subscription = {"repo_id": "a", "branch": "*"}, {"url": consumer.url, "events": ["branch.updated"]}
    for path, body, field, values in (
        (WATCHES, watch, "repository", ["http://forge/a/b", "git@forge:a/b", "a/b.git", "a/b "]),
        (WATCHES, watch, "branch", ["refs/heads/main", "main "]),
        (SUBSCRIPTIONS, subscription, "branch", ["refs/heads/main", "main, develop"]),
        (SUBSCRIPTIONS, subscription, "authorization_ref", ["header"]),
        ("/api/reconciliations", watch, "branch", ["refs/heads/main", "*"]),
    ):
        for value in values:
            refused = service.request("POST", path, json=body | {field: value})
            assert (refused.status_code, refused.json()["detail"].split(":")[0]) == (422, field)
    twice = service.request("GET", "/api/deliveries?state=failed&state=pending")
    assert (twice.status_code, twice.json()["detail"]) == (422, "state: takes one value")


def test_a_body_saved_with_a_byte_order_mark_is_read(service):
    body = '{"repo_id": "a", "branch": "*"}\r\n'.encode("utf-8-sig")
    assert service.request("POST", WATCHES, data=body).status_code == 201


def test_no_secret_value_is_in_a_dump_the_output_or_a_response(serve, consumers, database_url):
    header = "Bearer header-value-1e5d"
    service = serve(env={"HOOKLEDGER_SECRET_MY_HEADER": header}, args=["--log-level", "debug"])
    consumer = consumers(500, 200)
    service.watch(secret_ref="nomadcode")
    subscription = service.subscribe(
        consumer.url, repo_id="nomadcode", branch="dev*", authorization_ref="my-header"
    )
    stored = service.get(f"{SUBSCRIPTIONS}/{subscription['id']}")
    assert (stored["repo_id"], stored["branch"], stored["secret_ref"]) == ("nomadcode", "dev*", "nomadcode")
    service.push(ZERO, "A", "develop", secret=SECRETS["nomadcode"])
    [delivery] = eventually(lambda: service.deliveries(state="succeeded"))
    assert consumer.received[0].headers["Authorization"] == header

    seen = [str(service.events()), str(stored), str(service.get(f"/api/deliveries/{delivery['id']}"))]
    for ref in (
        SECRETS["nomadcode"],
        "admin-token",
        "ADMIN_TOKEN",
        "read-token-previous",
        "../secrets/nomadcode",
    ):
        body = {"url": consumer.url, "events": ["branch.updated"], "authorization_ref": ref}
        refused = service.request("POST", SUBSCRIPTIONS, json=body)
        assert (refused.status_code, ref in refused.text) == (422, False)
    service.stop()
    dump = subprocess.run(
        [find_programs() / "pg_dump", database_url], capture_output=True, text=True, check=True
    )
    assert b"nomadcode".hex() in dump.stdout
    everything = "\n".join([*seen, service.output, dump.stdout])
    for value in (*SECRETS.values(), header):
        assert value not in everything
        assert value.encode().hex() not in everything


def test_the_deliveries_of_a_deleted_subscription_are_listed_by_its_id(service, consumer):
    service.watch()
    gone = service.subscribe(consumer.url, paused=True)["id"]
    service.push(ZERO, "A")
    service.call("DELETE", f"{SUBSCRIPTIONS}/{gone}")
    listed = hookledger("deliveries", "--subscription", gone, "--json", "--data-dir", service.data_dir)
    assert json.loads(listed.stdout)["items"] == service.deliveries(state="failed") != []
