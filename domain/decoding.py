"""Decodes JSON from outside, with errors that name the cause and the field."""

import re
from codecs import BOM_UTF8
from typing import TypeVar

import msgspec

from domain.errors import Malformed, Refusal

T = TypeVar("T")

MAX_VALUES = 500_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONE_SURROGATE = re.compile(
    rb"\\ud[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab][0-9a-f]{2})\\ud[c-f][0-9a-f]{2}", re.IGNORECASE
)


def decode_json(body: bytes, shape: type[T], misfit: type[Refusal] = Malformed) -> T:
    """Raises `Malformed` for what is not JSON, and `misfit` for JSON of another shape."""
    refuse_crowded(body)
    try:
        return msgspec.json.decode(body.removeprefix(BOM_UTF8), type=shape)
    except msgspec.ValidationError as error:
        raise misfit(describe(error)) from None
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None
    except ValueError as error:
        cause = "it holds a lone surrogate" if _LONE_SURROGATE.search(body) else error
        raise Malformed(f"the body is not valid JSON: {cause}") from None


def refuse_crowded(body: bytes) -> None:
    """A parsed value takes some 20 times the memory of its shortest JSON, so size alone is no bound."""
    if len(body) > MAX_VALUES and body.count(b",") + body.count(b"[") > MAX_VALUES:
        raise Malformed(f"the body holds more than {MAX_VALUES:,} values")


def describe(error: msgspec.ValidationError) -> str:
    """As `field: what is wrong`."""
    message, _, path = str(error).partition(" - at `$")
    field = path.strip(".`")
    return (f"{field}: {message}" if field else message)[:300]


def has_control_characters(text: str) -> bool:
    return _CONTROL.search(text) is not None
