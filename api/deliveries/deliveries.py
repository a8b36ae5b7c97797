"""Deliveries: their state, redelivery, and a subscription's recovery."""

from datetime import datetime
from functools import partial
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

from api.context import Context
from api.operations import operation
from domain.deliveries.advice import advice
from domain.deliveries.delivery import AttemptFinished, AttemptStarted, Delivery, State
from domain.deliveries.subscription import Subscription
from processors.commands.deliveries.recovery import Scope, recover, redeliver
from processors.commands.deliveries.subscriptions import dismiss_failures
from projections.audit.events import Moment
from projections.deliveries.deliveries import DeliveryQuery, list_deliveries
from projections.deliveries.failures import unattended
from projections.paging import Page, one
from projections.retention.archive import log_start


class DeliveryView(Struct):
    id: str
    state: State
    event_id: str
    event_type: str
    subscription_id: str
    created_at: datetime | None
    next_attempt_at: datetime | None
    attempt_count: int
    last_status: int | None
    last_error_code: str | None
    advice: str | None  # what that answer means, and what to check
    reason: str | None
    waits_for: Literal["order", "digest"] | None  # why a pending one has no `next_attempt_at`
    carried_by: str | None  # the delivery of the digest that holds its event

    @classmethod
    def of(cls, delivery: Delivery) -> "DeliveryView":
        return cls(
            delivery.id,
            delivery.state,
            delivery.event_id,
            delivery.event_type,
            delivery.subscription_id,
            delivery.created_at,
            delivery.next_attempt_at,
            delivery.attempts,
            delivery.status,
            delivery.error_code,
            advice(delivery.status, delivery.error_code),
            delivery.reason,
            "order" if delivery.is_held else "digest" if delivery.for_digest and delivery.waits else None,
            delivery.carrier,
        )


class Attempt(Struct):
    number: int
    started_at: datetime
    finished_at: datetime | None = None
    status: int | None = None
    error_code: str | None = None
    reply: str | None = None  # the start of the consumer's body, where the attempt failed
    detail: str | None = None


class DeliveryDetail(DeliveryView):
    attempts: list[Attempt]


class Recovery(Struct, frozen=True, forbid_unknown_fields=True):
    since: Moment | None = None  # with `failed_only` it may be left out, for all that was not dismissed
    dry_run: bool = False
    latest_only: bool = False
    failed_only: bool = False


class Recovered(Struct):
    dry_run: bool
    resent: int = 0
    hurried: int = 0  # waited for a retry, and are due now
    created: int = 0
    overtaken: int | UnsetType = UNSET  # left out of an ordered subscription's: a later event has succeeded
    older_failed: int | UnsetType = UNSET  # where there are any: failures before `since` that need attention
    live_since: datetime | UnsetType = UNSET  # where the live log begins, if earlier events are archived


class Dismissed(Struct):
    dismissed: int


class Deliveries:
    def __init__(self, context: Context) -> None:
        self._context = context

    @operation("GET", "/api/deliveries")
    async def list(self, query: DeliveryQuery) -> Page[DeliveryView]:
        """List the deliveries."""
        found = await list_deliveries(self._context.reader, query)
        return found.map(DeliveryView.of)

    @operation("GET", "/api/deliveries/{id}")
    async def get(self, id: str) -> DeliveryDetail:
        """Show a delivery with its attempts."""
        delivery = await one(self._context.reader, Delivery, id)
        attempts = []
        for event in await self._context.reader.history(id):
            if event.originator_version > delivery.version:
                break
            if isinstance(event.data, AttemptStarted):
                attempts.append(Attempt(event.data.number, event.created_at))
            elif isinstance(event.data, AttemptFinished) and attempts:
                last = attempts[-1]
                last.finished_at, last.status = event.created_at, event.data.status
                last.error_code, last.reply, last.detail = (
                    event.data.error_code,
                    event.data.reply,
                    event.data.detail,
                )
        return DeliveryDetail(**structs.asdict(DeliveryView.of(delivery)), attempts=attempts)

    @operation("POST", "/api/deliveries/{id}/redeliver", 202, role="operate")
    async def redeliver(self, actor: str, id: str) -> DeliveryView:
        """Send an ended or waiting delivery now, with the same id and bytes."""
        return DeliveryView.of(await self._context.writer.submit(partial(redeliver, id), actor))

    @operation("POST", "/api/webhook-subscriptions/{id}/recover", role="operate")
    async def recover(self, actor: str, id: str, body: Recovery) -> Recovered:
        """For the events since a time, oldest first: send now what failed, awaits a retry or was missed."""
        reader = self._context.reader
        ordered = (await one(reader, Subscription, id)).spec.keeps_order
        done = await recover(reader, self._context.writer, actor, Scope(id, **structs.asdict(body)))
        overtaken = done["overtaken"] if ordered else UNSET
        older = (await unattended(reader, [id], before=body.since)).get(id) if body.since else None
        counts = done["resent"], done["hurried"], done["created"]
        start = await log_start(reader)
        return Recovered(
            body.dry_run, *counts, overtaken, older.count if older else UNSET, start.at if start else UNSET
        )

    @operation("POST", "/api/webhook-subscriptions/{id}/dismiss", role="operate")
    async def dismiss(self, actor: str, id: str) -> Dismissed:
        """Stop reporting the deliveries that have failed so far. They stay failed, and can be sent again."""
        failures = (await unattended(self._context.reader, [id])).get(id)
        await self._context.writer.submit(partial(dismiss_failures, id), actor)
        return Dismissed(failures.count if failures else 0)
