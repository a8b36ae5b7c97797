import json

import msgspec

from tests.support import alerts, forge, history
from tests.support.browser import Browser
from tests.support.databases import sql
from tests.support.forge import ZERO, repository, sha
from tests.support.history import EVERY_EVENT, SUBSCRIPTIONS
from tests.support.mailbox import Mailbox
from tests.support.repos import Repo
from tests.support.service import hookledger
from tests.support.waiting import eventually

EPOCH = "1970-01-01T00:00:00Z"


def command(service, name, *args, url=None, **options):
    where = ["--data-dir", service.data_dir]
    where += [] if name in ("trace", "recover", "status") else ["--database-url", url or service.database_url]
    return hookledger(name, *args, *where, **options)


def archive(service):
    done = command(service, "archive", "--before", "0s", "--archive-dir", service.data_dir / "archive")
    assert done.returncode == 0, done.stderr
    return done.stdout


def recover(service, subscription, **fields):
    return service.call("POST", f"{SUBSCRIPTIONS}/{subscription['id']}/recover", since=EPOCH, **fields)


def dismiss_failures(service):
    for subscription in service.items(SUBSCRIPTIONS):
        service.call("POST", f"{SUBSCRIPTIONS}/{subscription['id']}/dismiss")
    service.call("POST", "/api/notifications/dismiss")


def test_failures_stay_until_dismissed_so_that_no_round_turns_the_status_green(serve, consumers):
    def failing():
        return {each["kind"] for each in service.get("/api/status")["concerns"] if each["failing"]}

    with Mailbox() as mailbox:
        mailbox.always("data", "554 no")
        service = serve(alerts.mail_settings(mailbox))
        service.watch()
        service.subscribe(consumers(410).url)
        service.push("A", "B")
        alerts.post(service, alerts.firing())
        alerts.post(service, alerts.resolved())
        history.rest(service)
    archive(service)
    assert failing() == {"failing_subscription", "failed_mails"}
    dismiss_failures(service)
    archive(service)
    assert not service.deliveries() + service.items("/api/notifications") + list(failing())


def test_a_mixed_history_is_archived_traced_and_restored(serve, consumers, empty_database_url, tmp_path):
    with Mailbox() as mailbox:
        service = serve(alerts.mail_settings(mailbox))
        history.play(service, consumers, Repo(tmp_path / "repo"))
        dismiss_failures(service)
        events, folder = service.events(), service.data_dir / "archive"
        keys = [sha("B")[:8], "tomcatdown", "größe/<b>", service.deliveries(state="failed")[0]["id"]]
        stories = {key: json.loads(command(service, "trace", key, "--json").stdout) for key in keys}
        branches, waiting = (
            service.items("/api/branches", include_deleted=True),
            service.deliveries(state="pending"),
        )

        assert archive(service).startswith("Moved ")
        assert service.items("/api/branches", include_deleted=True) == branches
        assert service.deliveries(state="pending") == waiting != []
        assert not service.deliveries(state="failed")
        assert "are archived" in command(service, "verify", "--archive-dir", folder).stdout
        retention = service.get("/api/status")["retention"]
        assert retention["paused_deliveries"] == len(waiting)
        assert "never finish by themselves" in command(service, "status").stdout

        for key, story in stories.items():
            found = json.loads(command(service, "trace", key, "--json", "--archive-dir", folder).stdout)
            assert {each["id"] for each in found["items"]} >= {each["id"] for each in story["items"]}, key
            assert {each["detail"] for each in found["sent"]} == {each["detail"] for each in story["sent"]}, (
                key
            )

        [paused] = [each for each in service.items(SUBSCRIPTIONS) if each["paused"]]
        late = consumers()
        service.call("PATCH", f"{SUBSCRIPTIONS}/{paused['id']}", paused=False, url=late.url)
        late.wait(len(waiting))
        history.rest(service)
        archive(service)
        assert (
            service.deliveries()
            == service.items("/api/incidents")
            == service.items("/api/notifications")
            == []
        )
        gone = service.request("GET", "/api/trace/TomcatDown")
        assert (gone.status_code, "The live log begins at" in gone.json()["detail"]) == (404, True)
        unlisted = service.request("GET", f"/api/trace/{sha('unlisted')}").json()["detail"]
        assert "a forge lists only some" in unlisted and "The live log begins at" in unlisted
        assert "The live log begins at" in service.get("/api/trace/main")["note"]
        page = Browser(service).open(f"/console/subscriptions/{paused['id']}/recovery", failed_only="true")
        assert page.text.count("The live log begins at") == 1
        assert [each["reason"] for each in service.get("/api/trace/main")["not_sent"]] == ["first_scan"]

        export = command(service, "export").stdout
        done = command(service, "import", "--archive-dir", folder, url=empty_database_url, input=export)
        assert done.returncode == 0, done.stderr
        restored = serve(
            database_url=empty_database_url, args=["--hold-outbound"], data_dir=tmp_path / "copy"
        )
        assert restored.events()[: len(events)] == events
        assert restored.get("/api/status")["retention"] is None

    service.stop()
    alone = command(service, "trace", "TomcatDown", "--archive-dir", folder)
    assert (alone.returncode, "the relay took" in alone.stdout) == (0, True)
    assert "Only the archive was searched" in alone.stdout
    assert command(service, "trace", "nothing", "--archive-dir", folder).returncode == 1
    first = min(folder.iterdir())
    first.unlink()
    assert f"{first} is missing" in command(service, "trace", "TomcatDown", "--archive-dir", folder).stderr


def test_a_late_or_redelivered_push_moves_nothing_back_and_recover_sends_nothing_again(
    service, consumer, empty_database_url
):
    service.watch()
    subscription = service.subscribe(consumer.url)
    moves = [(ZERO, "A"), "AB", "BC", "DE", "EF", "FE", "EG", "GE"]  # C to D was lost
    moves += [(ZERO, "A", "gone"), ("A", "B", "gone"), ("B", ZERO, "gone")]
    moves += [(ZERO, "A", "back"), ("A", ZERO, "back"), (ZERO, "B", "back")]
    for n, move in enumerate(moves):
        assert service.push(*move, delivery=f"id-{n}")["outcome"] == "recorded"
    history.rest(service)
    archive(service)
    branches = service.items("/api/branches", include_deleted=True)
    assert len(service.events("branch.updated", branch="main")) == 2

    for n, move in enumerate(moves):
        assert service.push(*move, delivery=f"id-{n}")["outcome"] == "duplicate", move
        assert service.push(*move)["outcome"] == "duplicate", move
    assert service.push("C", "D")["outcome"] == "superseded"
    assert service.items("/api/branches", include_deleted=True) == branches
    for latest_only in (False, True):
        done = recover(service, subscription, latest_only=latest_only)
        assert (done["created"], done["live_since"]) == (
            0,
            service.get("/api/status")["retention"]["live_since"],
        )
    assert "live log begins" in command(service, "recover", subscription["id"], "--since", "1d").stdout
    assert recover(service, service.subscribe(consumer.url, branch="back"), latest_only=True)["created"] == 1

    assert service.push("X", "Y")["outcome"] == "recorded"
    assert consumer.wait(len(moves) + 2)[-1].json["sequence"] == 9
    history.rest(service)
    archive(service)  # the delivery ids have now begun their streams twice
    flags = ["--archive-dir", service.data_dir / "archive"]
    done = command(service, "import", *flags, url=empty_database_url, input=command(service, "export").stdout)
    assert done.stdout == f"Imported {service.get('/api/status')['log_position']} events.\n", done.stderr
    assert command(service, "verify", url=empty_database_url).returncode == 0


def test_a_success_stays_while_an_older_failure_does_so_that_recover_still_leaves_that_out(
    service, consumers
):
    service.watch()
    subscription = service.subscribe(consumers(410, 200, 410).url, ordered=True)
    for move in ("AB", "BC"):
        service.push(*move)
        history.rest(service)
    [failed] = service.deliveries(state="failed")
    service.push("C", "D")
    history.rest(service)
    service.call("POST", f"/api/deliveries/{failed['id']}/redeliver")
    history.rest(service)
    dismiss_failures(service)
    before = service.events("delivery.redelivery_requested")[0]["created_at"]
    assert (
        command(service, "archive", "--before", before, "--archive-dir", service.data_dir / "a").returncode
        == 0
    )
    assert [each["state"] for each in service.deliveries()] == ["failed", "succeeded"]
    assert (recover(service, subscription)["resent"], recover(service, subscription)["overtaken"]) == (0, 1)


def test_digests_tags_and_callbacks_of_no_watch_leave_the_views_as_a_replay_would(serve, consumers):
    def unwatched(delivery):
        service.push("A", "B", repository=repository("other/repo", 9), delivery=delivery)

    with Mailbox() as mailbox:
        service = serve(alerts.mail_settings(mailbox, "digest_after = 1", "digest_seconds = 1"))
        service.watch(tags="v*")
        busy = consumers(*[(429, {"Retry-After": "1"})] * 2, 200)
        service.subscribe(
            busy.url, [*EVERY_EVENT, "tag.updated", "forge.event"], max_per_minute=6000, max_in_flight=1
        )
        service.subscribe(
            consumers().url, EVERY_EVENT, format="slack", secret_ref=None, digest_after=1, digest_seconds=1
        )
        for before, after in ((ZERO, "A"), "AB", "BC"):
            service.push(before, after, ref="refs/tags/v1")
        body = msgspec.json.encode({"action": "opened", "repository": repository()})
        assert service.callback(forge.headers(body, "pull_request"), body).json()["outcome"] == "recorded"
        unwatched("comes-again")
        unwatched("comes-once")
        for notice in (alerts.firing, alerts.resolved):
            for n in range(3):
                alerts.post(service, notice(instance=f"app-{n}"))
            history.rest(service)
        alerts.post(service, alerts.firing(alertname="NeverEnds"))
        history.rest(service)
        service.watch("other", repository="other/repo", branch="none")
        unwatched("comes-again")
        before = service.events()[-1]["created_at"]
        assert {"digest.closed", "notification.digest.reserved"} <= {
            each["type"] for each in service.events()
        }

        folder = service.data_dir / "archive"
        assert command(service, "archive", "--before", before, "--archive-dir", folder).returncode == 0
        assert sql(service.database_url, "SELECT pushes FROM unwatched") == [(1,)]
        assert command(service, "verify").returncode == 0
        archive(service)
        assert (
            len(service.items("/api/incidents"))
            == service.get("/api/status")["retention"]["open_incidents"]
            == 1
        )
        assert len(service.events("subscription.held")) == 1
        assert not service.events("forge.event") + service.events("notification.digest.reserved")


def test_the_service_archives_by_itself_and_says_when_it_cannot(serve, consumer, tmp_path):
    folder = tmp_path / "archive"
    folder.write_text("in the way")
    config = f'[retention]\ndays = 0.00001\narchive_dir = "{folder}"\n'
    service, _ = serve(config), serve(config)
    service.watch()
    service.subscribe(consumer.url)
    for n in range(5):
        service.push(n, n + 1)
    assert str(folder) in eventually(lambda: service.get("/api/status")["retention"]["last_error"])
    checked = command(service, "status", "--check")
    assert (checked.returncode != 0, str(folder) in checked.stdout) == (True, True)
    eventually(lambda: len(service.deliveries(state="succeeded")) == 5)

    folder.unlink()
    eventually(lambda: not service.deliveries() and not service.get("/api/status")["retention"]["last_error"])
    assert service.push(5, 6)["outcome"] == "recorded"
    assert consumer.wait(6)[-1].json["sequence"] == 6
    assert service.stop() == 0
