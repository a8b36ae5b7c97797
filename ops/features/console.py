"""The console."""

from functools import cache

from api.console.audit import AuditPages
from api.console.branches import BranchPages
from api.console.deliveries import DeliveryPages
from api.console.incidents import IncidentPages
from api.console.overview import Overview
from api.console.signin import SignIn
from api.console.site import routes
from api.console.subscriptions import SubscriptionPages
from api.console.watches import WatchPages
from api.incidents import Incidents
from eventlog.views import View
from ops.features import Core, Feature
from ops.features.scans import reconciliations
from processors.mail.report import Reporter
from projections.outcomes import OUTCOMES

VIEWS: list[View] = [OUTCOMES]


def build(core: Core) -> Feature:
    context, settings = core.context, core.settings
    reporter = cache(Reporter)  # its templates are compiled on first use, not at start
    incidents = Incidents(
        context,
        settings.incidents,
        settings.notifications.queue_capacity,
        lambda *report: reporter().write(*report),
    )
    sections = [
        SignIn(context),
        Overview(context, incidents),
        DeliveryPages(context),
        SubscriptionPages(context),
        BranchPages(context, reconciliations(core)),
        WatchPages(context),
        IncidentPages(context, incidents),
        AuditPages(context),
    ]
    return Feature(routes=routes(context.secrets, sections))
