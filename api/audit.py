"""The log itself."""

from api.context import Context
from api.operations import operation
from projections.events import EventQuery, LoggedEvent, list_events
from projections.paging import Page


class Audit:
    def __init__(self, context: Context) -> None:
        self._reader = context.reader

    @operation("GET", "/api/events")
    async def events(self, query: EventQuery) -> Page[LoggedEvent]:
        """List the log."""
        return await list_events(self._reader, query)
