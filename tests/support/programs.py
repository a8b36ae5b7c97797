"""Runs a server program on loopback, and calls it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

READY_SECONDS = 90


def free_port():
    """A port that Linux gives to nobody else for a minute, and that a server can take with SO_REUSEADDR."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # The side that closes first stays in TIME_WAIT.
        return listener.getsockname()[1]


def call(method, url, **options):
    """One request that must succeed, past any proxy of the machine. Returns its JSON, if it has any."""
    with requests.Session() as session:
        session.trust_env = False
        response = session.request(method, url, timeout=30, **options)
    assert response.ok, f"{method} {url}: {response.status_code} {response.text}"
    is_json = response.content and "json" in response.headers.get("content-type", "")
    return response.json() if is_json else response.text


@contextmanager
def running(command, ready_url, **options):
    """Yields once `ready_url`, if any, answers. On a failure, its last output goes to standard error."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
        failed = False
        try:
            deadline = time.monotonic() + READY_SECONDS
            while ready_url and not _answers(ready_url):
                assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
                assert time.monotonic() < deadline, f"{command[0]} was not ready in {READY_SECONDS} s"
                time.sleep(0.05)
            yield process
        except BaseException:
            failed = True
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            # A fixture is not told that its test failed, but pytest shows what it printed only then.
            if failed or "PYTEST_CURRENT_TEST" in os.environ:
                output.seek(0)
                said = output.read().decode(errors="replace")[-4000:]
                print(f"--- {Path(command[0]).name}\n{said}", file=sys.stderr)


def _answers(url):
    try:
        call("GET", url)
    except (requests.ConnectionError, AssertionError):
        return False
    return True
