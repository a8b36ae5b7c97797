"""Sending deliveries again, or letting them go."""

from starlette.responses import Response

from api.console.fields import Field, Form, Group
from api.console.forms import Filled
from api.console.notices import Done, Notice, done
from api.console.site import action, page
from api.console.visit import Visit
from api.deliveries.deliveries import Deliveries, Recovery
from api.deliveries.subscriptions import Subscriptions
from domain.errors import Invalid
from domain.words import counted

PATH = "/console/deliveries"
SUBSCRIPTION = "/console/subscriptions/{id}"

_SCOPE = (
    Field("since", "Events since (UTC)", "Empty takes every failure that was not dismissed.", kind="moment"),
    Field(
        "failed_only",
        "Only what failed",
        "Without this, also what awaits a retry and what the subscription never had, even from before it "
        "existed. That needs a time.",
        kind="check",
    ),
    Field("latest_only", "Only the newest event of each branch or tag", kind="check"),
)
RECOVER = Form("Recover", "Send", "subscriptions", SUBSCRIPTION, [Group(_SCOPE)])


class DeliveryActions:
    def __init__(self, deliveries: Deliveries, subscriptions: Subscriptions) -> None:
        self._deliveries, self._subscriptions = deliveries, subscriptions

    @action(PATH + "/{id}/redeliver", role="operate")
    async def redeliver(self, visit: Visit) -> Done:
        await self._deliveries.redeliver(visit.actor, visit.id)
        return done(f"{PATH}/{visit.id}", "Queued again, with the same id.")

    @page(SUBSCRIPTION + "/recovery", role="operate")
    async def dry_run(self, visit: Visit) -> Response:
        subscription, result, refusal = await self._subscriptions.get(visit.id), None, None
        query = visit.request.query_params
        filled = Filled.sent(RECOVER, query) if query else Filled.of(RECOVER, {"failed_only": True})
        try:
            result = await self._deliveries.recover(
                visit.actor, visit.id, filled.read(Recovery, dry_run=True)
            )
        except Invalid as error:
            filled.refuse(refusal := error)
        return visit.render(
            "forms/recovery", refusal, filled=filled, result=result, subscription=subscription
        )

    @action(SUBSCRIPTION + "/recover", role="operate", form=RECOVER)
    async def recover(self, visit: Visit) -> Done:
        result = await self._deliveries.recover(visit.actor, visit.id, visit.typed.read(Recovery))
        counts = {
            "Had failed": result.resent,
            "Awaited a retry": result.hurried,
            "Never had": result.created,
            "Left out, as a later event has succeeded": result.overtaken,
            "Left out, as they failed before that time": result.older_failed,
        }
        total = result.resent + result.hurried + result.created
        text = (
            f"{counted(total, 'delivery', 'deliveries')} queued, oldest first."
            if total
            else "There was nothing to send."
        )
        facts = {label: f"{count:,}" for label, count in counts.items() if count}
        return Done(SUBSCRIPTION.format(id=visit.id), Notice(text, facts=facts))

    @action(SUBSCRIPTION + "/dismiss", role="operate")
    async def dismiss(self, visit: Visit) -> Done:
        count = (await self._deliveries.dismiss(visit.actor, visit.id)).dismissed
        dismissed = counted(count, "delivery", "deliveries")
        text = f"{dismissed} dismissed. What failed stays in the list, and can be sent again."
        return done(SUBSCRIPTION.format(id=visit.id), text)
