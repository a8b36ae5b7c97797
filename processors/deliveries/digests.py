"""Closes the digests that are due, at the end of every batch."""

from collections.abc import Mapping

from domain.deliveries.digests import Window, window_id
from domain.deliveries.subscription import Subscription
from eventlog.transaction import Transaction
from processors.commands.deliveries.digests import close_digest
from projections.deliveries.windows import planned_digests


def close_digests(tx: Transaction, live: Mapping[str, Subscription]) -> bool:
    """Whether any was planned. Those of a subscription that no longer has digests are due at once."""
    planned = tx.memo(planned_digests, of=(Window,))
    planned.update({each.subscription_id: each.due_at for each in tx.touched(Window) if each.due_at})
    found = bool(planned)
    for key, due_at in list(planned.items()):
        spec = live[key].spec if key in live else None
        if spec and spec.digest_after and due_at > tx.now:
            tx.wake_at(due_at)
            continue
        window = tx.get(Window, window_id(key))
        while window.due_at:
            close_digest(tx, key, spec.form.digest_size if spec and spec.form.digests else 1)
            if window.due_at and not tx.room:
                tx.wake_at(tx.now)
                return found
        del planned[key]
    return found
