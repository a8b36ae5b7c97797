"""The trace says what is so, alike in the API, on the command line and in the console."""

import pytest

from tests.support import alerts
from tests.support.browser import Browser
from tests.support.forge import ZERO, sha
from tests.support.mailbox import HANG, Mailbox
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

SUBSCRIPTIONS = "/api/webhook-subscriptions"


@pytest.fixture
def trace(service):
    service.watch()
    browser, cli = Browser(service), Terminal(service.data_dir)

    def trace(key, **query):
        """The API's answer, each line of whose summary the other two must have."""
        story = service.get(f"/api/trace/{key}", **query)
        page, said = browser.open("/console/trace", key=key, **query).text, cli("trace", key)
        for line in story.get("sent", []) + story["not_sent"]:
            for words in filter(None, (line["detail"], line.get("advice"))):
                assert words in page and words in said
        return story

    return trace


def details(lines):
    return sorted(each["detail"] for each in lines)


def rest(service):
    eventually(lambda: service.get("/api/status")["backlog"]["count"] == 0)


def test_a_paused_subscription_is_called_paused_with_the_way_to_resume(service, consumer, trace):
    service.subscribe(consumer.url, name="ci", paused=True)
    service.push(ZERO, "a")
    [line] = trace(sha("a"))["not_sent"]
    assert line["detail"] == "ci is paused, so the delivery waits"
    assert "hookledger resume" in line["advice"]


def test_a_commit_on_two_branches_gives_each_consumer_its_true_outcome(service, consumer, trace):
    for branch in ("main", "release", "never"):
        service.subscribe(consumer.url, name=f"for-{branch}", branch=branch)
    service.push(ZERO, "a", "main")
    service.push(ZERO, "a", "release")
    rest(service)
    story = trace(sha("a"))
    assert set(details(story["not_sent"])) == {"for-never takes only branch never"}
    assert details(story["sent"]) == ["for-main got it: HTTP 200", "for-release got it: HTTP 200"]


def test_an_old_event_is_judged_by_the_filter_as_it_was(service, consumer, trace):
    service.subscribe(consumer.url)
    ci = service.subscribe(consumer.url, name="ci", branch="release/*")
    service.push(ZERO, "a")
    rest(service)
    service.call("PATCH", f"{SUBSCRIPTIONS}/{ci['id']}", branch="main")
    [line] = trace(sha("a"))["not_sent"]
    assert (line["reason"], line["detail"]) == ("filter_branch", "ci then took only branch release/*")
    assert "recover would send it" in line["advice"]


def test_a_short_commit_and_a_tag_are_found_and_an_unlisted_commit_blames_nobody(service, trace):
    service.push(ZERO, "a")
    service.push(ZERO, "b", ref="refs/tags/v1.2")
    assert trace(sha("a")[:6]) == trace(sha("a"))
    assert trace("v1.2") == trace(sha("b"))
    answer = service.request("GET", f"/api/trace/{sha('unlisted')}")
    assert answer.status_code == 404
    assert "a forge lists only some of a push's commits" in answer.json()["detail"]


def test_every_page_of_a_trace_has_the_summary_of_the_whole(service, consumers, trace):
    service.subscribe(consumers().url, name="well")
    service.subscribe(consumers(410).url, name="gone")
    service.push(ZERO, "a")
    rest(service)
    whole, first = trace(sha("a")), trace(sha("a"), limit=3)
    second = trace(sha("a"), limit=3, cursor=first["next"])
    assert [each["reason"] for each in whole["not_sent"]] == ["not_retryable"]
    assert first["not_sent"] == second["not_sent"] == whole["not_sent"]
    assert first["sent"] == second["sent"] == whole["sent"]


def test_missed_subscriptions_past_the_limit_are_counted(service, consumer, trace):
    for number in range(23):
        service.subscribe(consumer.url, name=f"s{number}", branch="never")
    service.push(ZERO, "a")
    assert "and 3 more" in (trace(sha("a"))["note"] or "")


def test_a_deleted_subscription_keeps_its_name(service, consumer, trace):
    gone = service.subscribe(consumer.url, name="old-runner")
    service.push(ZERO, "a")
    rest(service)
    service.call("DELETE", f"{SUBSCRIPTIONS}/{gone['id']}")
    browser, said = Browser(service), Terminal(service.data_dir)("trace", sha("a"))
    assert "old-runner" in said and gone["id"] not in said
    assert details(trace(sha("a"))["sent"]) == ["old-runner got it: HTTP 200"]
    for path in ("/console/deliveries", f"/console/deliveries/{service.deliveries()[0]['id']}"):
        assert "old-runner" in browser.open(path).text
    assert "old-runner" in browser.open("/console/deliveries", subscription="Old-Runner").text
    assert "old-runner" in Terminal(service.data_dir)("deliveries", "--subscription", "old-runner")
    assert {page.status for page in browser.crawl().values()} == {200}


def test_a_failed_delivery_is_explained_wherever_it_is_shown(service, consumers, trace):
    service.subscribe(consumers(410, 410).url)
    service.push(ZERO, "a")
    rest(service)
    [line], [delivery], cli = trace(sha("a"))["not_sent"], service.deliveries(), Terminal(service.data_dir)
    assert delivery["advice"] and delivery["advice"] in line["advice"]
    assert delivery["advice"] in cli("deliveries", delivery["id"])
    assert delivery["advice"] in cli("redeliver", delivery["id"], "--wait", code=1)


def test_a_mail_that_awaits_a_digest_is_said_to(serve):
    with Mailbox() as mailbox:
        service = serve(alerts.mail_settings(mailbox, "digest_after = 1", "digest_seconds = 600"))
        for name in ("First", "Second"):
            alerts.post(service, alerts.firing(alertname=name))
        eventually(lambda: len(service.items("/api/notifications")) == 2)
        waits = [each["waits_for"] for each in service.get("/api/trace/Second")["not_sent"]]
    assert list(filter(None, waits)) == ["digest"]


def test_a_mail_cut_short_by_a_crash_is_explained(serve):
    with Mailbox() as mailbox:
        mailbox.always("data", HANG)
        service = serve(alerts.mail_settings(mailbox, "max_attempts = 1") + "[cluster]\nlease_seconds = 1")
        alerts.post(service, alerts.firing())
        eventually(lambda: mailbox.connections)
        service.kill()
        service.start()
        [mail] = eventually(lambda: service.items("/api/notifications", state="failed"))
    assert "may have taken the mail" in mail["advice"]


def test_events_of_a_repository_cannot_be_followed_as_late_attempts_would_be_missed(service):
    assert "--repo-id" in Terminal(service.data_dir)("events", "--follow", "--repository", "demo", code=2)


def test_a_dismissal_does_not_change_why_a_mail_failed(serve):
    def reasons():
        return {each["reason"] for each in service.get("/api/trace/TomcatDown")["not_sent"]}

    with Mailbox() as mailbox:
        mailbox.always("data", "451 later")
        service = serve(alerts.mail_settings(mailbox, "backoff_seconds = [3]", "max_attempts = 100"))
        alerts.post(service, alerts.firing())
        eventually(lambda: service.events("notification.attempt.finished"))
        service.reload(alerts.mail_settings(mailbox, "max_age_seconds = 1"))
        alerts.settled(service)
    assert "too_old" in reasons()
    service.call("POST", "/api/notifications/dismiss")
    assert "too_old" in reasons()
