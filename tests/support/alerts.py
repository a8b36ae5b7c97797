"""Alertmanager's webhook bodies: made up, or captured from a real one."""

import json
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

from tests.support.waiting import eventually

CAPTURES = Path(__file__).parent.parent / "payloads" / "alertmanager"
BEGAN = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=10)


def firing(starts_at=BEGAN, annotations=None, **labels):
    labels = {"alertname": "TomcatDown", "instance": "app-1:8080", "severity": "warning", **labels}
    return {
        "status": "firing",
        "labels": labels,
        "annotations": {"summary": "Tomcat does not answer"} if annotations is None else annotations,
        "startsAt": starts_at.isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "https://prometheus.example.com/graph?g0.expr=up+%3D%3D+0",
        "fingerprint": sha256(json.dumps(labels, sort_keys=True).encode()).hexdigest()[:16],
    }


def resolved(starts_at=BEGAN, ends_at=None, annotations=None, **labels):
    ends_at = ends_at or starts_at + timedelta(minutes=1)
    return {**firing(starts_at, annotations, **labels), "status": "resolved", "endsAt": ends_at.isoformat()}


def body(*alerts, group=None, truncated=0, receiver="hookledger"):
    """By default each set of labels, apart from severity, is a group of its own."""
    first = (
        {name: value for name, value in alerts[0]["labels"].items() if name != "severity"} if alerts else {}
    )
    sent = {
        "version": "4",
        "receiver": receiver,
        "status": "firing" if any(alert["status"] == "firing" for alert in alerts) else "resolved",
        "alerts": alerts,
        "groupKey": f"{{}}:{first}" if group is None else group,
        "truncatedAlerts": truncated,
        "externalURL": "https://alertmanager.example.com",
    }
    return json.dumps(sent).encode()


def capture(name):
    return (CAPTURES / f"{name}.body").read_bytes()


def post(service, *alerts, status=202, token="example-token", **group):
    """The callback's answer to these alerts, or to a body given as bytes."""
    raw = alerts[0] if isinstance(alerts[0], bytes) else body(*alerts, **group)
    response = service.request("POST", "/callbacks/alertmanager", token=token, data=raw)
    assert response.status_code == status, response.text
    return response.json()


def mail_settings(mailbox, *notifications):
    """Settings that mail oncall@example.com through the mailbox, with more lines for `[notifications]`."""
    return "\n".join(
        [mailbox.settings(), "[notifications]", 'recipients = ["oncall@example.com"]', *notifications, ""]
    )


def settled(service):
    """Every incident in full, once no diagnosis or mail is owed."""

    def idle():
        queue = service.get("/api/incident-queue")
        return not (
            queue["in_progress"] or queue["waiting"] or service.items("/api/notifications", state="pending")
        )

    eventually(idle, 90)
    return [service.get(f"/api/incidents/{each['id']}") for each in service.items("/api/incidents")]
