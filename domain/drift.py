"""What a scan asks Git about one branch, and what Git answers."""

from typing import Literal

from msgspec import Struct

DriftKind = Literal["fast_forward", "rewind", "diverged", "created", "deleted"]


class Move(Struct, frozen=True):
    """From a recorded revision to the remote's. `None` stands for no branch.

    `claimed` are revisions that callbacks say the branch was pushed to.
    """

    before: str | None
    after: str | None
    claimed: frozenset[str] = frozenset()


class Drift(Struct, frozen=True):
    """`kind` is `None` where nothing moved. `held` are the claimed revisions in the history of `after`."""

    move: Move
    kind: DriftKind | None
    files: tuple[tuple[str, str], ...] = ()
    exact: bool = False
    before_is_gone: bool = False
    held: frozenset[str] = frozenset()


def without_history(move: Move) -> Drift | None:
    """The answer where the remote's list of heads is enough to give it."""
    if move.after is None:
        return Drift(move, "deleted" if move.before else None)
    if move.before == move.after and move.claimed <= {move.after}:
        return Drift(move, None, held=move.claimed)
    return None
