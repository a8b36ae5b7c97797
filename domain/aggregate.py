"""What every aggregate and event is made of.

These are msgspec structs that meet `eventsourcing`'s aggregate and event protocols. A decision takes
state, input and the time, and returns facts. The log wraps each fact in an `Event` and applies it.
"""

from datetime import datetime
from hashlib import blake2b
from typing import Any, ClassVar, Generic, TypeVar

from eventsourcing.domain import OriginatorVersionError
from msgspec import Struct


class Fact(Struct, frozen=True):
    """What happened: an event's `data`.

    Stored facts are never rewritten, so a topic is never renamed and a new field needs a default.
    A fact with a `repo_id` or `branch` field can be found by it in the log.
    """

    topic: ClassVar[str]


F_co = TypeVar("F_co", bound=Fact, covariant=True)
A = TypeVar("A", bound="Aggregate")


class Event(Struct, Generic[F_co], frozen=True, gc=False):
    """A fact at its place in the log. `correlation_id` names its story, `causation_id` the step before."""

    position: int
    originator_id: str
    originator_version: int
    id: str
    created_at: datetime
    correlation_id: str
    causation_id: str | None
    actor: str
    data: F_co

    def mutate(self, aggregate: A) -> A:
        if self.originator_version != aggregate.version + 1:
            raise OriginatorVersionError(self.originator_version, aggregate.version + 1)
        if not aggregate.version:
            aggregate.position = self.position
            aggregate.created_at = self.created_at
        aggregate.apply(self)
        aggregate.version = self.originator_version
        aggregate.correlation_id = self.correlation_id
        aggregate.last_event_id = self.id
        return aggregate


class Aggregate(Struct, omit_defaults=True):
    """State that is a pure function of its own events. At version 0 it does not exist yet.

    Every field needs a default. The whole state is stored as one row of a view after each change, so
    it must stay small however many events there are.
    """

    facts: ClassVar[tuple[type[Fact], ...]]
    needs_first_event: ClassVar[bool] = True  # without which a replay leaves the aggregate out

    id: str
    version: int = 0
    position: int = 0  # of the first event; lists are in this order
    created_at: datetime | None = None
    correlation_id: str = ""  # of the last event
    last_event_id: str = ""

    def apply(self, event: Event[Any]) -> None:
        raise NotImplementedError


def derive_id(*key: str, near: str = "") -> str:
    """The UUID of a natural key.

    With `near`, a time-ordered id, the result shares its time prefix. New rows then land at the end
    of each index, so writes do not slow down as the log grows.
    """
    h = blake2b("\0".join((near, *key)).encode(), digest_size=16).hexdigest()
    prefix = near[:13] or f"{h[:8]}-{h[8:12]}"
    return f"{prefix}-8{h[13:16]}-8{h[17:20]}-{h[20:]}"
