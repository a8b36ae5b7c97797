"""Lists, paged by position in the log, so that a page costs the same however deep it lies."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from domain.aggregate import A
from domain.errors import NotFound
from eventlog.reader import Reader
from eventlog.views import Snapshots

T = TypeVar("T")
U = TypeVar("U")

UUID_PATTERN = "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
Id = Annotated[str, Meta(pattern=f"^{UUID_PATTERN}$")]


class Paging(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    cursor: Annotated[str, Meta(pattern="^[0-9]{1,18}$")] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    order: Literal["asc", "desc"] = "asc"

    def tail(self, column: str) -> str:
        """ORDER BY and LIMIT. One row more than asked for tells whether there is a next page."""
        return f"ORDER BY {column} {self.order} LIMIT {self.limit + 1}"

    def beyond(self, column: str) -> str:
        if self.cursor is None:
            return "true"
        return f"{column} {'>' if self.order == 'asc' else '<'} {int(self.cursor)}"


class Page(Struct, Generic[T]):
    items: list[T]
    next: str | None

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.next)


def cut(rows: list[T], paging: Paging, position: Callable[[T], int]) -> Page[T]:
    items = rows[: paging.limit]
    return Page(items, str(position(items[-1])) if len(rows) > len(items) else None)


def where(filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Joins the conditions whose value is not None. Each has `{}` in the place of its value."""
    given = {condition: value for condition, value in filters.items() if value is not None}
    conditions = [condition.format(f"${n}") for n, condition in enumerate(given, 1)]
    return " AND ".join(conditions) or "true", list(given.values())


async def page(reader: Reader, view: Snapshots[A], paging: Paging, filters: Mapping[str, Any]) -> Page[A]:
    conditions, args = where(filters)
    sql = f"SELECT doc::text FROM {view.name} WHERE {conditions} AND {paging.beyond('position')}"
    found = await reader.select(view.kind, f"{sql} {paging.tail('position')}", *args)
    return cut(found, paging, lambda aggregate: aggregate.position)


async def one(reader: Reader, kind: type[A], aggregate_id: str) -> A:
    return existing(next(iter(await reader.load(kind, [aggregate_id])), kind(aggregate_id)))


def existing(aggregate: A) -> A:
    if not aggregate.version or getattr(aggregate, "deleted", False):
        raise NotFound(f"id: there is no such {type(aggregate).__name__.lower()}")
    return aggregate
