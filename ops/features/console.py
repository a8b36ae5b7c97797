"""The console."""

from collections.abc import Sequence

from api.console.site import routes
from api.console.table import sections
from eventlog.views import View
from ops.features import Core, Feature
from projections.deliveries.outcomes import OUTCOMES

VIEWS: list[View] = [OUTCOMES]


def build(core: Core, resources: Sequence[object]) -> Feature:
    return Feature(routes=routes(core.context, sections(core.context, resources)))
