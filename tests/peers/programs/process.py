"""Finds a peer program, and runs it on loopback until its test ends."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

READY_SECONDS = 90


def find_program(*names):
    peers = Path(os.environ.get("HOOKLEDGER_PEERS_DIR") or Path(__file__).parents[3] / ".peers").absolute()
    path = os.pathsep.join([str(peers / "conda" / "bin"), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    pytest.fail(f"{names[0]} is not installed; `make test-peers` installs it", pytrace=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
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
    """Yields once `ready_url` answers. What the program said is printed at the end, for a failed test."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
        try:
            deadline = time.monotonic() + READY_SECONDS
            while not _answers(ready_url):
                assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
                assert time.monotonic() < deadline, f"{command[0]} was not ready in {READY_SECONDS} s"
                time.sleep(0.05)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            output.seek(0)
            print(f"--- {Path(command[0]).name}\n{output.read().decode(errors='replace')[-4000:]}")


def _answers(url):
    try:
        call("GET", url)
    except (requests.ConnectionError, AssertionError):
        return False
    return True
