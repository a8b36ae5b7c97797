"""The trace of a key in the archive, together with what the service still has of it."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from domain.errors import Refusal
from ops.cli.client.arguments import deleted_subscriptions, label
from ops.cli.client.connection import SUBSCRIPTIONS, Api, Json, Refused

_MAX_FOLLOWED = 50


def trace_with_archive(
    reach: Callable[[], Api], live_trace: Callable[[Api, str], Json], key: str, archive_dir: Path
) -> tuple[Json, list[str]]:
    """The story, and the problems of the archive. It needs no service, and says so where there is none."""
    from eventlog.archive.folder import Folder
    from ops.wiring import catalogue
    from projections.retention.search import ArchiveSearch

    def live(api: Api, key: str) -> list[Json]:
        try:
            return [live_trace(api, key)]
        except Refused as error:
            if error.code != "not_found":
                raise
            return []

    search = ArchiveSearch(Folder(archive_dir), catalogue())
    try:
        api = reach()
        names = {each["id"]: label(each) for each in api.items(SUBSCRIPTIONS)} | deleted_subscriptions(api)
        parts, notes = live(api, key), []
    except Refusal as error:
        api, names, parts, notes = None, {}, [], [f"Only the archive was searched ({error})."]
    stories = {step["correlation_id"] for part in parts for step in part["items"]}
    archived = msgspec.json.decode(msgspec.json.encode(search.trace(key, stories, names)))
    known = {step["id"] for part in (*parts, archived) for step in part["items"]}
    # A ref's first and last events stay in the live log when their deliveries leave.
    carried = {step["data"].get("event_id") for step in archived["items"]} - known - {None}
    for event_id in sorted(carried)[-_MAX_FOLLOWED:]:
        parts += live(api, event_id) if api else []
    return _merged([archived, *parts], notes), search.problems


def _merged(parts: list[Json], notes: list[str]) -> Json:
    def unique(field: str) -> list[Json]:
        return list(
            {(each["event_id"], each["detail"]): each for part in parts for each in part[field]}.values()
        )

    steps = {step["position"]: step for part in parts for step in part["items"]}
    notes = list(dict.fromkeys([*(part["note"] for part in parts if part["note"]), *notes]))
    return {
        "items": [step for _, step in sorted(steps.items())],
        "sent": unique("sent"),
        "not_sent": unique("not_sent"),
        "note": " ".join(notes) or None,
    }
