"""The real programs that Hookledger works with, each on loopback. `make test-peers` installs them."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.peers.programs.gitea import run_gitea
from tests.peers.programs.installed import find_program
from tests.peers.programs.mailpit import run_mailpit
from tests.peers.programs.monitoring import run_alertmanager, run_prometheus

STAY_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    """Shared by all tests: each makes repositories of its own."""
    with run_gitea(tmp_path_factory.mktemp("working-copies")) as server:
        yield server


@pytest.fixture
def mailpit(tmp_path_factory):
    with run_mailpit(tmp_path_factory.mktemp("mailpit")) as server:
        yield server


@pytest.fixture
def alertmanager(tmp_path_factory):
    """Starts one: `alertmanager(config)`."""
    with ExitStack() as stack:
        yield lambda config: stack.enter_context(run_alertmanager(tmp_path_factory.mktemp("am"), config))


@pytest.fixture
def prometheus(tmp_path_factory):
    """Starts one: `prometheus(config, rules)`."""
    with ExitStack() as stack:
        yield lambda config, rules=None: stack.enter_context(
            run_prometheus(tmp_path_factory.mktemp("prometheus"), config, rules)
        )


@pytest.fixture(scope="module")
def chromium():
    """A Playwright browser. It runs an event loop in this thread, so it must not outlive its module."""
    with sync_playwright() as playwright:
        program = find_program("chromium", "chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=STAY_OFFLINE)
        yield browser
        browser.close()
