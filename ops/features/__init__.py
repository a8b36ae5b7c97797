"""Each module here wires one part of the service: its `VIEWS`, and what `build` returns."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.routing import BaseRoute

from api.context import Context
from eventlog.transaction import Policy, Reactor
from ops.settings import Settings
from processors.guard import Guard
from processors.heartbeat import Rescuer


@dataclass(frozen=True)
class Core:
    context: Context
    settings: Settings
    guard: Guard
    data_dir: Path


@dataclass(frozen=True)
class Feature:
    routes: Sequence[BaseRoute] = ()
    resources: Sequence[object] = ()  # objects with `@operation` methods
    reactors: Sequence[Reactor] = ()
    policies: Sequence[Policy] = ()
    rescuers: Sequence[Rescuer] = ()
    # Each runs until cancelled, after the drains. One that ends or raises stops the process.
    workers: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()
    # On SIGTERM, with the writer still running: start nothing new and finish what is under way.
    drains: Sequence[Callable[[], Awaitable[None]]] = ()
