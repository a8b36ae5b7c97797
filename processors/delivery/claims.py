"""Picks the deliveries to send next, at the end of every batch.

Each subscription is a lane with `max_in_flight` places, counted over all nodes, so one slow consumer
holds up no other. A delivery is claimed only where a place is free: waiting spends no attempt. The
node whose batch creates a delivery or frees a place makes the claim in that same batch, so it needs
no wake-up; what falls due later is found by whichever node's timer or tick comes first.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from domain.aggregate import Event
from domain.delivery import AttemptStarted, Delivery, DeliveryAbandoned, DeliveryDue
from domain.subscription import Subscription, SubscriptionSpec
from eventlog.transaction import Transaction
from projections import deliveries
from projections.subscriptions import SubscriptionDirectory

MAX_IN_FLIGHT = 2048  # over all lanes; past it, a lane still gets one place
ABANDON_AT_ONCE = 1000
# After this many failures in a row a lane is refilled only once a second, until an attempt succeeds.
# A dead consumer's backlog then takes little from the living.
DOWN_AFTER_FAILURES = 256
_REFILL_WHEN_DOWN = timedelta(seconds=1)


class Claim(NamedTuple):
    delivery_id: str
    number: int
    event: Event[Any] | None  # None where the stored event cannot be read


@dataclass(slots=True)
class _Lane:
    sending: set[str] = field(default_factory=set)
    earliest: datetime | None = None  # no waiting delivery is due before this; None if none waits

    def note(self, waiting: Sequence[Delivery]) -> None:
        for delivery in waiting:
            if (due := delivery.next_attempt_at) and (self.earliest is None or due < self.earliest):
                self.earliest = due


def _load_lanes(tx: Transaction) -> dict[str, _Lane]:
    lanes: dict[str, _Lane] = defaultdict(_Lane)
    for subscription_id, earliest in deliveries.earliest_waiting(tx):
        lanes[subscription_id].earliest = earliest
    for subscription_id, delivery_id in deliveries.sending(tx):
        lanes[subscription_id].sending.add(delivery_id)
    return lanes


class Claimer:
    def __init__(
        self, subscriptions: SubscriptionDirectory, launch: Callable[[SubscriptionSpec, list[Claim]], None]
    ) -> None:
        self.draining = False
        self._subscriptions = subscriptions
        self._launch = launch
        self._failures: dict[str, int] = {}
        self._resting: dict[str, datetime] = {}

    def run(self, tx: Transaction) -> None:
        lanes = tx.memo(_load_lanes)
        fresh = self._follow(tx, lanes)
        if not lanes:
            return
        live = self._subscriptions.current(tx).by_id
        spare = MAX_IN_FLIGHT - sum(len(lane.sending) for lane in lanes.values())
        picked: dict[str, list[Delivery]] = {}
        backlogged: dict[str, tuple[str, datetime, int]] = {}
        for key, lane in lanes.items():
            new = fresh.get(key, [])
            behind = lane.earliest is not None and (lane.earliest <= tx.now or key not in live)
            room = self._room(tx, live[key], lane, spare) if key in live else ABANDON_AT_ONCE
            if room and not behind:
                # Nothing older is due, so the batch's own deliveries go next, without a query.
                picked[key], new = _split(tx, new, room, key in live)
                spare -= len(picked[key])
            lane.note(new)
            if room and behind and lane.earliest:
                backlogged[key] = key, lane.earliest, room + 1
                spare -= room
        if backlogged:
            waiting = defaultdict(list)
            for delivery in deliveries.next_waiting(tx, list(backlogged.values())):
                waiting[delivery.subscription_id].append(delivery)
            for key, _, wanted in backlogged.values():
                picked[key], rest = _split(tx, waiting[key], wanted - 1, key in live)
                lanes[key].earliest = None
                lanes[key].note(rest)
        self._claim(tx, lanes, live, {key: chosen for key, chosen in picked.items() if chosen})
        for key, lane in list(lanes.items()):
            if lane.earliest is None:
                if not lane.sending:
                    del lanes[key]
            elif key not in live:
                tx.wake_at(tx.now)
            elif (due := max(lane.earliest, self._resting.get(key, tx.now))) > tx.now:
                tx.wake_at(due)

    def _follow(self, tx: Transaction, lanes: dict[str, _Lane]) -> dict[str, list[Delivery]]:
        """Frees the places of attempts that ended in this batch. Returns what it left waiting."""
        fresh = defaultdict(list)
        for delivery in tx.touched(Delivery):
            key = delivery.subscription_id
            if delivery.state != "sending":
                lanes[key].sending.discard(delivery.id)
            if delivery.next_attempt_at:
                fresh[key].append(delivery)
            if delivery.state == "retryable":
                self._failures[key] = self._failures.get(key, 0) + 1
            elif delivery.state == "succeeded" and self._failures.pop(key, 0):
                self._resting.pop(key, None)
        return fresh

    def _room(self, tx: Transaction, subscription: Subscription, lane: _Lane, spare: int) -> int:
        if self.draining or subscription.spec.paused or self._resting.get(subscription.id, tx.now) > tx.now:
            return 0
        return max(min(subscription.spec.max_in_flight - len(lane.sending), spare), 0 if lane.sending else 1)

    def _claim(
        self,
        tx: Transaction,
        lanes: dict[str, _Lane],
        live: dict[str, Subscription],
        picked: dict[str, list[Delivery]],
    ) -> None:
        events = tx.stored({each.event_id for key in picked if key in live for each in picked[key]})
        for key, chosen in picked.items():
            if key not in live:
                for delivery in chosen:
                    tx.record(delivery, DeliveryAbandoned("subscription_deleted"), delivery)
                continue
            claims = []
            for delivery in chosen:
                if delivery.state == "retryable":
                    tx.record(delivery, DeliveryDue(), delivery)
                tx.record(delivery, AttemptStarted(delivery.attempts + 1, tx.node), delivery)
                lanes[key].sending.add(delivery.id)
                claims.append(Claim(delivery.id, delivery.attempts, events.get(delivery.event_id)))
            tx.after_commit(partial(self._launch, live[key].spec, claims))
            if self._failures.get(key, 0) >= DOWN_AFTER_FAILURES:
                self._resting[key] = tx.now + _REFILL_WHEN_DOWN


def _split(
    tx: Transaction, waiting: list[Delivery], room: int, only_due: bool
) -> tuple[list[Delivery], list[Delivery]]:
    """Those to take now, and the rest."""
    taken: list[Delivery] = []
    rest: list[Delivery] = []
    for delivery in waiting:
        due = not only_due or (delivery.next_attempt_at or tx.now) <= tx.now
        (taken if due and len(taken) < room else rest).append(delivery)
    return taken, rest
