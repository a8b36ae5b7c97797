"""Runs the commands that use the API in this process, which spares each an interpreter's start."""

import json

import typer
from typer.testing import CliRunner

from ops.cli import client


class Terminal:
    """A user on the service's machine."""

    def __init__(self, data_dir, **env):
        self._env = {"HOOKLEDGER_DATA_DIR": str(data_dir), **env}
        self._app = typer.Typer()
        client.register(self._app)

    def run(self, *args, code=0):
        """Colours stay in the output, as on a terminal."""
        result = CliRunner().invoke(
            self._app, list(map(str, args)), env=self._env, color=True, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    def __call__(self, *args, code=0):
        return self.run(*args, code=code).output

    def json(self, *args, code=0):
        return json.loads(self.run(*args, "--json", code=code).stdout)
