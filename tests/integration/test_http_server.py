"""The HTTP server's own part, in turns of the event loop."""

import asyncio
import socket
from contextlib import ExitStack

import uvloop

from api.monitoring.health import starting_app
from ops.http_server import Server, listen


def test_callers_who_came_during_a_long_turn_are_accepted_together():
    async def turns_to_accept(callers, server, listener):
        serving = asyncio.create_task(server.serve_on(listener))
        while not server.started:
            await asyncio.sleep(0.01)
        with ExitStack() as stack:
            for _ in range(callers):
                stack.enter_context(socket.create_connection(listener.getsockname()))
            turns = 0
            while len(server.server_state.connections) < callers:
                await asyncio.sleep(0)
                turns += 1
        server.should_exit = True
        await serving
        return turns

    with listen("127.0.0.1:0") as listener:
        assert uvloop.run(turns_to_accept(48, Server(starting_app()), listener)) <= 5
