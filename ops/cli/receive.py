"""A consumer that only prints what it gets."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import typer

from domain.errors import StartupError
from ops.cli.client.terminal import visible


def register(app: typer.Typer) -> None:
    app.command()(receive)


class _Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        ours = (name for name in self.headers if name.lower().startswith(("x-gito-", "webhook-")))
        lines = [*(f"{name}: {self.headers[name]}" for name in ours), body]
        print("\n".join(map(visible, lines)), end="\n\n", flush=True)
        self.send_response_only(204)
        self.end_headers()


def receive(port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1.")] = 9000) -> None:
    """Run a consumer that prints each webhook, to see what yours will get."""
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), _Printer)
    except OSError as error:
        raise StartupError(f"cannot listen on port {port}: {error.strerror}") from None
    with server, suppress(KeyboardInterrupt):
        print(f"Receiving webhooks at http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
