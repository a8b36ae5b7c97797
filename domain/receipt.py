"""A receipt: what one callback brought, and what was decided."""

from typing import Any, Literal

from msgspec import Struct

from domain.aggregate import Aggregate, Event, Fact, derive_id
from domain.branch import ChangedFile

Outcome = Literal["recorded", "duplicate", "superseded", "verifying", "ignored", "accepted"]


class AlertTally(Struct, frozen=True):
    receiver: str
    group_key: str
    truncated: int
    accepted: int
    duplicates: int
    incident_ids: tuple[str, ...]


class WebhookReceived(Fact, frozen=True, omit_defaults=True):
    """The body's digest and the fields that were used, never the body. Its event id is the `receipt_id`."""

    topic = "provider.webhook.received"

    provider: str
    body_sha256: str
    body_bytes: int
    outcome: Outcome
    reason: str | None = None
    alerts: AlertTally | None = None  # from Alertmanager; the fields below are from a forge

    delivery_id: str | None = None
    event: str | None = None
    repository: str | None = None
    pusher: str | None = None
    ref: str | None = None
    repo_id: str | None = None
    branch: str | None = None
    before: str | None = None
    after: str | None = None
    commits: tuple[str, ...] = ()
    changed_files: tuple[ChangedFile, ...] = ()  # only while `verifying`, for when Git cannot be read
    scan: bool = False  # asks for a scan of the remote


class Receipt(Aggregate):
    """One for each of a forge's delivery ids: a second event means that the same id came again."""

    facts = (WebhookReceived,)

    def apply(self, event: Event[Any]) -> None:
        """That it exists is all that a later callback needs to know."""


def receipt_id(delivery_id: str) -> str:
    return derive_id("receipt", delivery_id)
