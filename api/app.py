"""Puts the routes together."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import BaseRoute

from api import operations
from api.context import Context
from api.health import Health
from api.inputs import BodyBudget
from api.responses import problem_response
from domain.errors import Refusal


def create_app(context: Context, routes: Sequence[BaseRoute], resources: Sequence[object]) -> Starlette:
    declared = list(operations.operations(resources))
    app = Starlette(
        routes=[*routes, *operations.routes(declared, context.secrets), *Health(context).routes()],
        middleware=[Middleware(BodyBudget)],
        exception_handlers=dict.fromkeys((HTTPException, Refusal, Exception), problem_response),
    )
    app.state.operations = declared
    return app
