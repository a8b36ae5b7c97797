"""Facts that subscribers hear of."""

from typing import Any, Literal

from msgspec import Struct

from domain.aggregate import Event, Fact

AnnouncedType = Literal[
    "branch.updated", "branch.deleted", "incident.opened", "incident.updated", "incident.resolved"
]


class Announcement(Fact, frozen=True):
    """Recording one creates a delivery for each subscription that matches it."""

    def subject(self) -> tuple[str, str] | None:
        """The repository and branch that a subscription's globs apply to."""
        return None

    def payload(self, event: Event[Any], delivery_id: str) -> Struct:
        """The webhook's body. It depends on nothing else, so its bytes are the same on every attempt."""
        raise NotImplementedError
