"""From a browser's form to an operation's input, and back into the form when it is refused."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import QueryParams
from starlette.requests import Request

from api.context import Context
from api.inputs import API_BYTES, S, from_strings, read_body
from domain.errors import Invalid, Malformed

MAX_FIELDS = 100

_CREDENTIALS = re.compile(r"^https?://.*@|:[^/]*@", re.IGNORECASE)


async def read_form(request: Request) -> QueryParams:
    body = await read_body(request, API_BYTES)
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS)
    except ValueError:
        raise Malformed(f"the form is not UTF-8, or has more than {MAX_FIELDS} fields") from None
    return QueryParams([(name, value.strip()) for name, value in pairs])


def fields_of(form: QueryParams) -> dict[str, Any]:
    return {name: value for name, value in form.items() if name != "csrf"}


def as_patch(fields: Mapping[str, Any], shape: type[S]) -> S:
    """A field that was emptied is cleared."""
    return from_strings({name: None if value == "" else value for name, value in fields.items()}, shape)


def moment(field: str, text: str) -> datetime:
    """A browser's date and time has no zone. The console says UTC beside every such field."""
    try:
        parsed = datetime.fromisoformat(text)
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Invalid(f"{field}: give a date and time such as 2030-01-31T09:00") from None


def without_secrets(fields: Mapping[str, Any], context: Context) -> dict[str, Any]:
    """What may be shown again. A ref that does not resolve may be a pasted secret, and a URL may hold one."""
    shown = dict(fields)
    for name, value in fields.items():
        if name.endswith("url") and _CREDENTIALS.search(value[:4096]):
            shown[name] = ""
        elif name.endswith("_ref"):
            try:
                context.check_ref(name, value)
            except Invalid:
                shown[name] = ""
    return shown
