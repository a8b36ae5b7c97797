"""Says in words what an event means, and why something was not sent."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from domain.aggregate import Event
from domain.announcement import Announcement
from domain.subscription import Subscription
from projections.events import LoggedEvent

MAX_UNMATCHED = 20  # subscriptions named for one event; those that came closest go first

_REASONS = {
    "unsupported_event": "only push, create and delete events are used",
    "unwatched_repository": "no watch names this repository",
    "unwatched_branch": "no watch of this repository covers the branch",
    "test_delivery": "it was the forge's test: before and after are the same",
    "tag": "tags are not watched",
    "not_a_branch": "the ref is not a branch",
    "push_follows": "a create event moves nothing without a remote",
    "delivery_id_seen": "the forge had sent this delivery id before",
    "already_at_head": "the branch was already recorded at this revision",
    "already_deleted": "the branch was already recorded as deleted",
    "came_late": "newer pushes to the branch had already been recorded",
    "not_retryable": "such an answer is not retried",
    "retries_used_up": "delivery.retry_seconds is used up",
    "subscription_deleted": "the subscription was deleted",
}


class NotSent(Struct):
    event_id: str
    reason: str
    detail: str
    subscription_id: str | None = None


def narrate(event: LoggedEvent) -> str:
    data = event.data
    words = _what(event.type, data)
    if reason := data.get("reason"):
        words += f": {_REASONS.get(reason, reason.replace('_', ' '))}"
    return words


def not_sent(events: Sequence[LoggedEvent]) -> list[NotSent]:
    """The steps at which a story stopped, or is still waiting."""
    last_of_delivery = {event.aggregate_id: event for event in events if event.type.startswith("delivery.")}
    subscription_of = {
        e.aggregate_id: e.data["subscription_id"] for e in events if e.type == "delivery.requested"
    }
    found = []
    for event in events:
        data, reason = event.data, None
        if event.aggregate_id in last_of_delivery:
            if last_of_delivery[event.aggregate_id] is event and data.get("state") != "succeeded":
                reason = data.get("reason") or "waiting"
        elif data.get("outcome") in ("ignored", "duplicate", "superseded"):
            reason = data.get("reason") or data["outcome"]
        if reason:
            found.append(NotSent(event.id, reason, narrate(event), subscription_of.get(event.aggregate_id)))
    return found


def unmatched(
    event: Event[Announcement], subscriptions: Sequence[Subscription], served: Collection[str]
) -> list[NotSent]:
    """Why each of today's subscriptions has no delivery of the event."""
    found = []
    for subscription in subscriptions:
        spec, name = subscription.spec, subscription.spec.name or subscription.id
        if subscription.id in served:
            continue
        if field := spec.mismatch(event.data.topic, event.data.subject()):
            wanted = ", ".join(spec.events) if field == "events" else getattr(spec, field)
            reason, detail = f"filter_{field}", f"{name} takes only {field} {wanted}"
        else:
            reason, detail = "subscribed_later", f"{name} was made or changed later; recover would send it"
        found.append(NotSent(event.id, reason, detail, subscription.id))
    closeness = ("subscribed_later", "filter_branch", "filter_events", "filter_repo_id")
    found = sorted(found, key=lambda each: closeness.index(each.reason))[:MAX_UNMATCHED]
    if not served:
        found.insert(0, NotSent(event.id, "no_subscription", f"no subscription matched {event.data.topic}"))
    return found


def _what(topic: str, data: dict[str, Any]) -> str:
    match topic:
        case "provider.webhook.received" if tally := data.get("alerts"):
            return f"Alertmanager sent {tally['accepted']} new and {tally['duplicates']} repeated alerts"
        case "provider.webhook.received":
            place = " ".join(filter(None, (data.get("repository"), data.get("branch") or data.get("ref"))))
            return f"The forge sent a {data.get('event')} for {place or 'no repository'}, {data['outcome']}"
        case "branch.updated":
            move = f"{data['before'][:10]} to {data['after'][:10]}"
            return f"{data['repo_id']} {data['branch']} moved from {move}, by {data['source']}"
        case "branch.deleted":
            return f"{data['repo_id']} {data['branch']} was deleted, by {data['source']}"
        case "branch.noted":
            return f"The first scan found {data['branch']} at {data['head'][:10]}; nobody is told of that"
        case "delivery.requested":
            return f"A delivery to the subscription {data['subscription_id']} was queued"
        case "delivery.attempt.started":
            return f"Attempt {data['number']} began on {data['node']}"
        case "delivery.attempt.finished":
            answer = f"HTTP {data['status']}" if data.get("status") else data.get("error_code")
            retry = f" at {data['next_attempt_at'][:19]}Z" if data.get("next_attempt_at") else ""
            return f"Attempt {data['number']} ended with {answer}, {data['state']}{retry}"
    return topic.replace(".", " ").replace("_", " ").capitalize()
