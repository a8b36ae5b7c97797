"""Storms, acknowledgements and the search for one incident, through the real service."""

import re
from datetime import datetime

import pytest

from domain.errors import StartupError
from ops.settings import load_settings
from tests.support.alerts import BEGAN, firing, mail_settings, post, resolved, settled
from tests.support.mailbox import Mailbox
from tests.support.service import READ_TOKEN
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

ONCALL, LEAD = "oncall@example.com", "lead@example.com"
TEAMS = {"power": ("critical", 8), "storage": ("warning", 42), "shop": ("info", 150)}
ROUTES = f'[[notifications.routes]]\nrecipients = ["{ONCALL}"]\ncontinue = true\n' + "".join(
    f"[[notifications.routes]]\nmatchers = ['team=\"{team}\"']\nrecipients = ['{team}@example.com']\n"
    for team in TEAMS
)


def storm(alert):
    return [
        alert(alertname=f"{team.title()}Down", instance=f"{team}-{n}", team=team, severity=severity, hall="b")
        for team, (severity, count) in TEAMS.items()
        for n in range(count)
    ]


def idle(service):
    queue = service.get("/api/incident-queue")
    return not (queue["waiting"] or queue["in_progress"])


def test_a_storm_is_a_few_mails_that_name_every_incident_across_nodes_and_a_crash(serve):
    with Mailbox() as mailbox:
        config = mail_settings(mailbox, "digest_after = 5", "digest_seconds = 3600", ROUTES)
        first, second = serve(config), serve(config)
        post(first, *storm(firing)[::2], group="even")
        post(second, *storm(firing)[1::2], group="odd")
        eventually(lambda: idle(first))
        post(second, *storm(resolved), group="")
        eventually(lambda: idle(first))
        first.kill()
        assert any(mail["held"] for mail in second.items("/api/notifications", state="pending"))
        second.reload(config.replace("3600", "0.1"))
        eventually(lambda: not second.get("/api/notifications", state="pending", limit=1)["items"], 120)

    incidents = second.items("/api/incidents")
    for team in ("oncall", *TEAMS):
        mails = [mail for mail in mailbox.mails if f"{team}@example.com" in mail.recipients]
        assert len(mails) <= 15
        news = [
            (id, kind)
            for mail in mails
            for kinds, id in re.findall(r"\[([A-Z, ]+)\] .* ([\da-f-]{36})$", mail.text, re.MULTILINE)
            for kind in kinds.lower().split(", then ")
        ] + [(re.search(r"trace (\S+)", mail.text)[1], mail.kind) for mail in mails if mail.kind != "digest"]
        theirs = [each["id"] for each in incidents if team in ("oncall", each["labels"]["team"])]
        assert sorted(news) == sorted((id, kind) for id in theirs for kind in ("firing", "resolved"))
    assert len(incidents) == 200
    said = Terminal(second.data_dir)("trace", incidents[-1]["id"])
    assert "waits for a digest" in said and "ended as sent" in said


def test_reminders_and_escalation_begin_with_a_reload_and_hold_across_nodes_and_an_acknowledgement(serve):
    following = (
        "remind_seconds = 0.3",
        "max_reminders = 2",
        "escalate_seconds = 0.5",
        f'escalate_to = ["{LEAD}"]',
    )
    with Mailbox() as mailbox:
        other, service = serve(mail_settings(mailbox)), serve(mail_settings(mailbox))
        cli = Terminal(service.data_dir)
        post(service, firing(instance="taken"), firing(instance="ignored"))
        taken, ignored = (each["id"] for each in settled(service))

        def told(instance):
            return sorted((*mail.recipients, mail.kind) for mail in mailbox.mails if instance in mail.subject)

        def finished(id):
            plans = service.events("incident.follow_up.planned")
            reasons = [each["data"]["reason"] for each in plans if each["aggregate_id"] == id]
            return reasons[-1:] == ["nothing_to_follow"] and settled(service)

        path = f"/api/incidents/{taken}/ack"
        assert service.request("POST", path, token=READ_TOKEN).status_code == 403
        assert "admin-token" in cli("ack", taken, "--note", "<b>mine</b>")
        acknowledged = other.get(f"/api/incidents/{taken}")["acknowledged"]
        assert (acknowledged["by"], acknowledged["note"]) == ("admin-token", "<b>mine</b>")
        assert datetime.fromisoformat(acknowledged["at"]) > BEGAN
        assert [each["id"] for each in cli.json("incidents", "--unacknowledged")["items"]] == [ignored]

        assert other.stop() == 0
        service.reload(mail_settings(mailbox, *following))
        serve(mail_settings(mailbox, *following))
        eventually(lambda: finished(ignored))
        everything = [(LEAD, "firing"), (ONCALL, "firing"), (ONCALL, "reminder"), (ONCALL, "reminder")]
        assert (told("ignored"), told("taken")) == (everything, [(ONCALL, "firing")])
        assert "No reminder or escalation: it is acknowledged" in cli("trace", taken)
        assert f"Escalated to {LEAD}" in cli("trace", ignored)

        cli("ack", taken, "--undo")
        eventually(lambda: finished(taken))
        assert told("taken") == everything
        post(service, resolved(instance="taken"))
        settled(service)
    assert sorted(mailbox.mails[-1].recipients) == [LEAD, ONCALL]
    assert service.request("POST", path).status_code == 409


def test_a_failed_digest_is_resent_without_what_is_superseded(serve):
    with Mailbox() as mailbox:
        service = serve(mail_settings(mailbox, "digest_after = 1", "digest_seconds = 3600"))
        mailbox.script("data", None, "554 no")
        post(service, *(firing(instance=name) for name in ("first", "closed", "missed")))
        eventually(lambda: idle(service))
        service.reload(mail_settings(mailbox))
        _, closed, missed = settled(service)
        assert (missed["told"], "smtp.sender" in missed["notifications"][0]["advice"]) == ("failed", True)

        def superseded():
            return [each["superseded"] for each in service.items("/api/notifications", state="failed")]

        assert superseded() == [False] * 3
        service.call("POST", f"/api/incidents/{closed['id']}/close")
        assert superseded() == [True, False, False]
        assert service.get("/api/status")["failed_mails"] == 1
        assert service.get(f"/api/incidents/{closed['id']}/report")["subject"].startswith("[LAPSED]")
        refused = service.request("POST", f"/api/notifications/{closed['notifications'][0]['id']}/resend")
        assert (refused.status_code, refused.json()["code"]) == (409, "superseded")

        service.call("POST", f"/api/notifications/{missed['notifications'][0]['digest_id']}/resend")
        assert [each["told"] for each in settled(service)] == ["sent", "failed", "sent"]
        assert (superseded(), service.get("/api/status")["failed_mails"]) == ([True, True], 0)
    assert (missed["id"] in mailbox.mails[1].text, closed["id"] in mailbox.mails[1].text) == (True, False)


def test_the_critical_incident_of_one_service_is_found_among_300(serve):
    service = serve('[incidents]\ngroup_by = ["service"]')
    shop = {"service": "shop", "annotations": {"summary": "50% of checkouts fail"}}
    post(
        service,
        firing(severity="Page", instance="shop-1", **shop),
        firing(team='a"b', instance="shop-1", **shop),
    )
    post(
        service,
        *(firing(service=f"other-{n}") for n in range(299)),
        firing(service="db", severity="critical"),
    )
    post(service, resolved(service="db", severity="critical"))

    def found(**query):
        return [each["labels"]["service"] for each in service.items("/api/incidents", **query)]

    for query in (
        {"matcher": ['service=~"s.*"', 'severity!="info"']},
        {"matcher": '{team="a\\"b", instance!~"app.*"}'},
        {"severity": "PAGE"},
        {"q": "Checkouts shop"},
        {"q": "%"},
        {"q": "ECKOU hop-1 undetermined"},
        {"q": "TomcatDown", "matcher": "service=shop"},
    ):
        assert found(**query) == ["shop"], query
    assert found(matcher=['team!=""', 'severity="Page"']) == []  # no one alert has both
    assert (found(severity="critical"), found(severity="critical", state="open")) == (["db"], [])

    pages, cursor = [], None
    for _ in range(2):
        page = service.get(
            "/api/incidents", sort="severity", matcher='service!="other-298"', limit=2, cursor=cursor
        )
        pages, cursor = pages + page["items"], page["next"]
    assert [each["labels"]["service"] for each in pages] == ["shop", "db", "other-297", "other-296"]
    assert (pages[0]["level"], pages[0]["target"], pages[0]["told"] != "sent") == ("critical", "shop-1", True)

    refused = service.request("GET", "/api/incidents", params={"matcher": 'team=~"("'})
    assert (refused.status_code, refused.json()["field"]) == (422, "matcher")
    cli = Terminal(service.data_dir)
    assert "service=shop" in cli("incidents", "--worst", "--limit", "1")
    assert (
        len(
            cli.json("incidents", "--matcher", 'service=~"other-1."', "--matcher", "service!=other-10")[
                "items"
            ]
        )
        == 9
    )


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (
            "[[notifications.routes]]\nrecipients = []\nmatchers = ['a=~\"(\"']",
            ("routes[0]", "regular expression"),
        ),
        ("[[notifications.routes]]\nrecipients = []\nescalate_seconds = 5", ("routes[0]", "escalate_to")),
        ("[notifications]\ndigest_after = 0", ("notifications.digest_after", ">= 1")),
        (
            "[incidents]\nignore_labels = [{ labels = ['a'], matchers = ['b'] }]",
            ("ignore_labels[0]", "matcher"),
        ),
    ],
)
def test_a_wrong_setting_is_refused_with_its_key_and_cause(tmp_path, settings, named):
    (tmp_path / "settings.toml").write_text(settings)
    with pytest.raises(StartupError) as refusal:
        load_settings(tmp_path / "settings.toml")
    assert [words for words in named if words not in str(refusal.value)] == []
