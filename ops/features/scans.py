"""Scans of Git remotes, and reconciliations."""

from functools import partial

from api.reconciliations import Reconciliations
from eventlog.views import View
from ops.features import Core, Feature
from processors.git.client import GitClient
from processors.git.mirror import keep_tidy
from processors.scans.reconciler import Reconciler
from processors.scans.scanner import Scanner
from projections.reconciliations import RECONCILIATIONS

VIEWS: list[View] = [RECONCILIATIONS]

_CACHE = "git-cache"  # in the data folder


def build(core: Core) -> Feature:
    scanner = Scanner(core.context.writer, core.context.watches, _git(core), core.settings.git)
    return Feature(
        resources=[reconciliations(core)],
        reactors=[scanner.reactor],
        policies=[scanner.policy],
        rescuers=[scanner.rescue],
        workers=[partial(keep_tidy, core.data_dir / _CACHE)],
        drains=[scanner.drain],
    )


def reconciliations(core: Core) -> Reconciliations:
    context = core.context
    reconciler = Reconciler(context.writer, context.watches, context.subscriptions, _git(core))
    return Reconciliations(context, reconciler)


def _git(core: Core) -> GitClient:
    return GitClient(core.data_dir / _CACHE, core.settings.git, core.settings.outbound, core.context.secrets)
