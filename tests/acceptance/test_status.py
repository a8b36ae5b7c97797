from tests.support import alerts, forge
from tests.support.mailbox import Mailbox
from tests.support.service import READ_TOKEN, hookledger
from tests.support.waiting import eventually


def test_status_follows_a_consumer_down_and_up_again(serve, consumers):
    service = serve("[delivery]\nretry_seconds = [0, 3600]\ntimeout_seconds = 100")
    assert service.request("GET", "/api/status", token=None).status_code == 401
    fresh = service.request("GET", "/api/status", token=READ_TOKEN).json()
    assert fresh["backlog"] == {"count": 0, "paused": 0, "oldest_at": None, "age_seconds": 0}
    assert (fresh["log_position"], fresh["failing_subscriptions"]) == (0, [])

    service.push("a", "b", repository=forge.repository("Example/Demo"))
    [unwatched] = service.get("/api/status")["unwatched_repositories"]
    assert (unwatched["repository"], unwatched["pushes"]) == ("example/demo", 1)

    service.watch()
    service.subscribe(consumers().url, name="paused", paused=True)
    service.push("a", "b")
    status = service.get("/api/status")
    assert status["backlog"] == {"count": 1, "paused": 1, "oldest_at": None, "age_seconds": 0}
    assert status["unwatched_repositories"] == []
    assert status["log_position"] == service.events()[-1]["position"]
    assert len(status["nodes"]) == 1

    flaky = consumers(503, "hang")
    subscription = service.subscribe(flaky.url, name="flaky")
    service.subscribe(consumers().url, name="well")
    service.push("b", "c")
    flaky.wait(2)
    eventually(lambda: service.deliveries(state="succeeded"))
    status = service.get("/api/status")
    [failing] = status["failing_subscriptions"]  # although its retry is under way
    assert (failing["name"], failing["waiting"], failing["last_status"]) == ("flaky", 1, 503)
    [stuck] = service.deliveries(subscription_id=subscription["id"])
    assert (status["backlog"]["count"], status["backlog"]["paused"]) == (3, 2)
    assert status["backlog"]["oldest_at"] == stuck["created_at"]
    assert status["backlog"]["age_seconds"] > 0

    flaky.release()
    eventually(lambda: service.get("/api/status")["backlog"]["count"] == 2)
    assert service.get("/api/status")["failing_subscriptions"] == []


def test_a_failed_mail_is_failing_until_a_later_one_takes_its_place(serve):
    def check():
        alerts.settled(service)
        return hookledger("status", "--check", "--data-dir", service.data_dir).returncode

    with Mailbox() as mailbox:
        service = serve(alerts.mail_settings(mailbox))
        mailbox.always("data", "554 no")
        alerts.post(service, alerts.firing())
        assert check() == 1
        mailbox.always("data", None)
        alerts.post(service, alerts.firing(severity="critical"))
        assert (check(), service.get("/api/status")["failed_mails"]) == (0, 0)
