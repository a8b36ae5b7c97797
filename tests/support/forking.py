"""Runs `hookledger` in a process forked from one that has already imported it.

Importing takes most of the time of a typical acceptance test. The child is a process like any other, with
its own arguments, environment, standard streams and signals.
"""

import multiprocessing.connection
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.support.warm"])
_REAPING = threading.Lock()  # a second reader of a child's status would get none


class Forked:
    """As much of `subprocess.Popen` as the tests use. The streams are paths."""

    def __init__(self, args, *, env, cwd, stdout, stderr, stdin=os.devnull):
        self.args = list(map(str, args))
        self._process = _CONTEXT.Process(target=_main, args=(self.args, env, cwd, (stdin, stdout, stderr)))
        with _REAPING:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _REAPING:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(args, *, env, cwd, timeout, input="", stdin=None):
    """As `subprocess.run` with its output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        given, out, err = (Path(folder, name) for name in ("in", "out", "err"))
        given.write_bytes(stdin.read() if hasattr(stdin, "read") else input.encode())
        process = Forked(args, env=env, cwd=cwd, stdin=given, stdout=out, stderr=err)
        try:
            return subprocess.CompletedProcess(args, process.wait(timeout), out.read_text(), err.read_text())
        finally:
            process.kill()


def _main(args, env, cwd, streams):
    from ops.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
    sys.stdin, sys.argv = open(0, closefd=False), ["hookledger", *args]  # noqa: SIM115
    main()
