"""Keeps the live watches, owners or subscriptions in memory and true to the log."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, Generic, TypeVar

from domain.aggregate import A, Event
from eventlog.recorder import IN_TYPE_INDEX
from eventlog.transaction import Reactor, Transaction
from eventlog.views import Snapshots

Index = TypeVar("Index")

LAST_OF_TYPES = f"""
    SELECT event_id::text FROM unnest($1::text[]) AS wanted, LATERAL (
        SELECT event_id, notification_id FROM stored_events WHERE topic = wanted AND {IN_TYPE_INDEX}
        ORDER BY topic DESC, notification_id DESC LIMIT 1
    ) latest ORDER BY notification_id DESC LIMIT 1
"""
# The last replay, which rewrites the row in `release`, and the last event of the kind.
_LAST_CHANGE = f"SELECT xmin::text, ({LAST_OF_TYPES}) FROM release"


class Directory(Generic[A, Index]):
    """The view needs a `deleted` column. An index is never changed once built, only replaced."""

    def __init__(self, view: Snapshots[A], build: Callable[[Iterable[A]], Index]) -> None:
        self.latest = build(())  # may be stale, or not yet committed: outside a command, only a hint
        self.reactor = Reactor("directory", view.kind.facts, self._follow)
        self._view = view
        self._build = build
        self._live: dict[str, A] = {}
        self._last_change: tuple[str | None, ...] = ()

    def current(self, tx: Transaction) -> Index:
        tx.memo(self._refresh, of=(self._view.kind,))
        return self.latest

    def _refresh(self, tx: Transaction) -> None:
        [last_change] = tx.query(_LAST_CHANGE, [fact.topic for fact in self._view.kind.facts])
        if last_change != self._last_change:
            sql = f"SELECT id::text, doc::text FROM {self._view.name} WHERE NOT deleted ORDER BY position"
            self._live = {each.id: copy(each) for each in tx.select(self._view.kind, sql)}
            self._last_change, self.latest = last_change, self._build(self._live.values())

    def _follow(self, tx: Transaction, event: Event[Any]) -> None:
        self.current(tx)
        changed = tx.get(self._view.kind, event.originator_id)
        if getattr(changed, "deleted", False):
            self._live.pop(changed.id, None)
        else:
            self._live[changed.id] = copy(changed)
        self._last_change, self.latest = (self._last_change[0], event.id), self._build(self._live.values())
