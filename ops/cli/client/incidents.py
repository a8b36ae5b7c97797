"""Commands on incidents and their mail."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any

import typer

from ops.cli.client.arguments import SINCE, Limit, lower, newest
from ops.cli.client.connection import PAGE, Api, Json, segment
from ops.cli.client.terminal import Output, count

INCIDENTS = "/api/incidents"
NOTIFICATIONS = "/api/notifications"


def incidents(
    api: Api,
    out: Output,
    id: Annotated[str | None, typer.Argument(help="Show this incident's report and mails.")] = None,
    state: Annotated[str | None, typer.Option(help="firing, stale, open (both), resolved or lapsed.")] = None,
    matcher: Annotated[list[str] | None, typer.Option(help='Such as team="db". May be repeated.')] = None,
    severity: Annotated[str | None, typer.Option(help="Only this severity.")] = None,
    search: Annotated[str | None, typer.Option(help="Words in the labels, summary or cause.")] = None,
    acknowledged: Annotated[
        bool | None, typer.Option("--acknowledged/--unacknowledged", help="Only these.")
    ] = None,
    worst: Annotated[bool, typer.Option("--worst", help="The most severe, in place of the newest.")] = False,
    limit: Limit = 50,
) -> None:
    """List the incidents, or show one with why each mail was sent or suppressed."""
    if id:
        _show_incident(api, out, f"{INCIDENTS}/{segment(id)}")
        return
    query: dict[str, Any] = {"state": lower(state), "matcher": matcher, "severity": severity, "q": search}
    query["acknowledged"] = None if acknowledged is None else str(acknowledged).lower()
    found = _worst(api, out, limit, query) if worst else newest(api, out, INCIDENTS, limit, **query)
    columns = ("id", "started_at", "state", "severity", "labels")
    rows = (
        [*(each[name] for name in columns), _cause(each), (each["acknowledged"] or {}).get("by")]
        for each in found
    )
    out.table((*columns, "root_cause", "acknowledged"), rows, "No such incidents.")


def _cause(incident: Json) -> object:
    if incident["root_cause"] == "undetermined" and incident["mailed_cause"]:
        return f"{incident['mailed_cause']} (as mailed)"
    return incident["root_cause"]


def _worst(api: Api, out: Output, limit: int, query: Mapping[str, Any]) -> list[Json]:
    found = list(
        islice(api.items(INCIDENTS, sort="severity", limit=min(limit + 1, PAGE), **query), limit + 1)
    )
    out.data({"items": found[:limit], "more": len(found) > limit})
    if len(found) > limit:
        out.say(f"The worst {limit}; raise --limit for more.")
    return found[:limit]


def _show_incident(api: Api, out: Output, path: str) -> None:
    incident = api.get(path)
    out.data(incident)
    fields = {name: incident[name] for name in ("id", "state", "labels", "summary", "last_heard_at", "told")}
    notable = ("mailed_cause", "held_back", "acknowledged", "silenced", "escalated_to", "next_follow_up_at")
    out.fields(fields | {name: incident[name] for name in notable if incident[name]})
    if incident["results"] and not out.as_json:
        out.say("", *api.get(f"{path}/report")["text"].rstrip("\n").split("\n"))
    out.heading("Mails")
    _show_mails(out, incident["notifications"])
    _say_earlier(out, incident["earlier"]["notifications"])
    if incident["suppressions"]:
        out.heading("Suppressed mails")
        columns = ("created_at", "reason", "recipients")
        out.table(columns, ([each[name] for name in columns] for each in incident["suppressions"]))
        _say_earlier(out, incident["earlier"]["suppressions"])


def _say_earlier(out: Output, number: int) -> None:
    if number:
        out.say(f"And {number} earlier; `hookledger trace` has them all.")


def ack(
    api: Api,
    out: Output,
    id: Annotated[str, typer.Argument(help="The incident's id.")],
    note: Annotated[str | None, typer.Option(help="One line for the others on call.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the acknowledgement.")] = False,
) -> None:
    """Take an incident on. That stops its reminders and escalation, until its severity rises."""
    if undo and note:
        raise typer.BadParameter("--undo takes no --note")
    path = f"{INCIDENTS}/{segment(id)}/ack"
    incident = api.call("DELETE", path) if undo else api.call("POST", path, {"note": note})
    out.data(incident)
    taken = incident["acknowledged"]
    out.say(f"Acknowledged by {taken['by']}." if taken else "The incident is not acknowledged.")


def close(api: Api, out: Output, id: Annotated[str, typer.Argument(help="The incident's id.")]) -> None:
    """End an incident whose resolve will never come. No mail is sent."""
    incident = api.call("POST", f"{INCIDENTS}/{segment(id)}/close")
    out.data(incident)
    out.say(f"The incident is {incident['state']}.")


def notifications(
    api: Api,
    out: Output,
    state: Annotated[str | None, typer.Option(help="pending, sent or failed.")] = None,
    limit: Limit = 50,
) -> None:
    """List the incidents' mails."""
    _show_mails(out, newest(api, out, NOTIFICATIONS, limit, state=lower(state)))


def resend(
    api: Api,
    out: Output,
    id: Annotated[str | None, typer.Argument(help="The mail's id.")] = None,
    since: Annotated[str | None, SINCE] = None,
    every: Annotated[bool, typer.Option("--all", help="Every failed mail that was not dismissed.")] = False,
) -> None:
    """Try a failed mail again, all that have failed since a time, or all that were not dismissed."""
    if bool(id) + bool(since) + every != 1:
        raise typer.BadParameter("give a mail's id, --since or --all, and only one of them")
    if id:
        mail = api.call("POST", f"{NOTIFICATIONS}/{segment(id)}/resend")
        out.data(mail)
        where = f"incidents {mail['incident_id']}" if mail["incident_id"] else "notifications"
        out.say(f"Queued. See how it went: hookledger {where}")
        return
    done = api.call("POST", f"{NOTIFICATIONS}/resend", {"since": since})
    out.data(done)
    out.say(f"Queued {count(done['resent'], 'mail')}.")
    if done["superseded"]:
        out.say(f"Left out {done['superseded']}, whose place a later mail has taken.")


def dismiss_mails(api: Api, out: Output) -> None:
    """Stop reporting the mails that have failed so far. They can still be resent."""
    done = api.call("POST", f"{NOTIFICATIONS}/dismiss")
    out.data(done)
    out.say(f"Dismissed {count(done['dismissed'], 'failed mail')}.")


def _show_mails(out: Output, mails: list[Json]) -> None:
    columns = ("id", "created_at", "kind", "state")
    rows = (
        [
            *(mail[name] for name in columns),
            len(mail["attempts"]),
            list(map(_recipient, mail["recipients"])),
            _remark(mail),
        ]
        for mail in mails
    )
    out.table((*columns, "tries", "to", "remark"), rows)


def _remark(mail: Json) -> str | None:
    if mail["superseded"]:
        return "superseded"
    if mail["dismissed"]:
        return "dismissed"
    if mail["held"]:
        return "waits for a digest"
    return mail["advice"] or (f"in the digest {mail['digest_id']}" if mail["digest_id"] else None)


def _recipient(recipient: Json) -> str:
    error = " ".join(str(recipient[name]) for name in ("error_code", "smtp_code") if recipient[name])
    return str(recipient["address"]) + (f" ({error})" if error and recipient["state"] != "sent" else "")


COMMANDS = (incidents, ack, close, notifications, resend, dismiss_mails)
