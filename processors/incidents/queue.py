"""Gives the free places of the one work queue to the diagnoses and mails that are due.

Places are counted under the log's lock, so `queue_capacity` holds over all nodes together. The policy
asks the database only when something may have changed: this batch touched an incident or a mail, a
retry fell due, or another node wrote (which drops the memo).
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from domain.incidents.facts import DiagnosisInterrupted
from domain.incidents.incident import Incident
from domain.incidents.notification import Notification
from eventlog.transaction import Policy, Transaction
from eventlog.writer import Writer
from processors.incidents.diagnoser import Diagnoser
from processors.incidents.mailer import Mailer
from processors.incidents.tasks import ACTOR, Tasks
from projections import incident_queue


class _Outlook:
    """When there is next both work and a place for it, unless something changes first."""

    def __init__(self, tx: Transaction) -> None:
        self.look_at: datetime | None = tx.now


class WorkQueue:
    def __init__(
        self, writer: Writer, tasks: Tasks, diagnoser: Diagnoser, mailer: Mailer, capacity: int
    ) -> None:
        self._writer, self._tasks, self._capacity = writer, tasks, capacity
        self._diagnoser, self._mailer = diagnoser, mailer
        self._draining = False
        self.policy = Policy(ACTOR, self._fill)

    def rescue(self, tx: Transaction, live_nodes: Sequence[str]) -> None:
        incidents, mails = incident_queue.orphaned(tx, live_nodes)
        for incident in incidents:
            tx.record(incident, DiagnosisInterrupted(str(incident.node)), incident)
        for mail in mails:
            self._mailer.interrupt(tx, mail)

    async def drain(self) -> None:
        """Takes no more work, and returns once all that it took has its outcome in the log."""
        self._draining = True
        while True:
            await self._writer.submit(lambda tx: None, ACTOR, patient=True)  # commands commit in order
            if not self._tasks.running:
                return
            await asyncio.wait(self._tasks.running)

    def _fill(self, tx: Transaction) -> None:
        if self._draining:
            return
        outlook = tx.memo(_Outlook)
        touched = any(tx.touched(kind) for kind in (Incident, Notification))
        if touched or (outlook.look_at and outlook.look_at <= tx.now):
            free, due_at = self._survey(tx)
            if due_at and due_at <= tx.now:
                for work in incident_queue.due(tx, free):
                    if isinstance(work, Notification):
                        self._mailer.start(tx, work)
                    else:
                        self._diagnoser.start(tx, work)
                _, due_at = self._survey(tx)
            outlook.look_at = due_at
        if outlook.look_at:
            tx.wake_at(outlook.look_at)

    def _survey(self, tx: Transaction) -> tuple[int, datetime | None]:
        taken, due_at = incident_queue.survey(tx)
        return self._capacity - taken, due_at if taken < self._capacity else None
