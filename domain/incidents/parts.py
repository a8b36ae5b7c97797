"""Splits a large body of alerts into the steps in which it is recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from domain.incidents.alerts import Notice


def in_parts(notices: Sequence[Notice], size: int) -> Iterator[list[Notice]]:
    """An incident's notices stay together. Resolves come first, as they make room under `max_open`."""
    by_incident = defaultdict(list)
    for notice in notices:
        by_incident[notice.incident_key].append(notice)
    part: list[Notice] = []
    for group in sorted(by_incident.values(), key=lambda each: min(map(_urgency, each))):
        if part and len(part) + len(group) > size:
            yield part
            part = []
        part += group
    if part:
        yield part


def _urgency(notice: Notice) -> tuple[bool, int]:
    return notice.alert.status == "firing", notice.alert.rank
