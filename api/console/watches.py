"""Watches, and the owners that make them."""

from starlette.responses import Response

from api.console.site import page
from api.console.visit import Visit
from api.repositories.owners import Owners
from api.repositories.watches import Watches
from projections.repositories.owners import OwnerQuery
from projections.repositories.watches import WatchQuery


class WatchPages:
    def __init__(self, watches: Watches, owners: Owners) -> None:
        self._watches, self._owners = watches, owners

    @page("/console/watches")
    async def watches(self, visit: Visit) -> Response:
        return visit.render("watches", page=await self._watches.list(visit.query(WatchQuery, order="asc")))

    @page("/console/owners")
    async def owners(self, visit: Visit) -> Response:
        return visit.render("owners", page=await self._owners.list(visit.query(OwnerQuery, order="asc")))
