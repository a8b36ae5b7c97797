"""Adds to the parsers' own errors what the author of a settings file needs to mend it."""

import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches

import msgspec
from msgspec import inspect

_AT = re.compile(r" - at `\$\.?(.*)`$")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_NOT_A_CHOICE = ("Invalid enum value", "Invalid value")


def explain_toml(error: tomllib.TOMLDecodeError) -> str:
    said = str(error)
    if said.startswith(("Unescaped", "Invalid hex")):
        return f"{said}; put text with a backslash in single quotes"
    if said.startswith("Invalid value"):
        return f"{said}; use straight quotes for text, lower case for true and false, and plain spaces"
    if said.startswith(("Cannot declare", "Cannot overwrite")):
        return f"{said}; a key or a [table] may stand only once"
    return said


def explain_value(error: msgspec.ValidationError, root: type) -> str:
    found = _AT.search(str(error))
    cause, key = (str(error)[: found.start()], found[1]) if found else (str(error), "")
    hint = _hint(cause, re.sub(r"\[\d+\]", "", key), list(_keys(inspect.type_info(root))))
    return cause + (f" - at `{key}`" if key else "") + (f"; {hint}" if hint else "")


def _hint(cause: str, key: str, known: list[tuple[str, inspect.Type]]) -> str | None:
    types = [each for name, each in known if name == key]
    if unknown := _UNKNOWN.fullmatch(cause):
        return _meant(unknown[1], key, [name for name, _ in known])
    if cause.startswith(_NOT_A_CHOICE):
        choices = [value for each in types if isinstance(each, inspect.LiteralType) for value in each.values]
        return f"give one of {', '.join(map(str, choices))}" if choices else None
    if cause.startswith("Expected `array") and ", got `" in cause:
        if any(isinstance(each, inspect.StructType) for each in types) and "got `object`" in cause:
            return f"write [[{key}]], with two brackets"
        return "put it in square brackets, even where there is only one"
    if cause.startswith("Expected `object") and "got `array`" in cause:
        return f"write [{key}], with one bracket"
    if cause.startswith(("Expected `float", "Expected `int")) and "got `str`" in cause:
        return "give a number, without quotes or a unit"
    return None


def _meant(unknown: str, table: str, keys: list[str]) -> str | None:
    places = [key.rpartition(".")[::2] for key in dict.fromkeys(keys)]
    here = [name for parent, name in places if parent == table]
    name = unknown.lower().replace("-", "_")
    if f"{name}_ref" in here:
        return f"a secret does not go in this file: give its name as `{name}_ref`"
    homes = [parent for parent, each in places if each == name]
    if table and "" in homes and table not in homes:
        return "it belongs at the top of the file, before any [table]"
    longer = [each for each in here if each.startswith(f"{name}_")]
    if close := longer or get_close_matches(name, here, 1, 0.75):
        return f"did you mean `{close[0]}`?"
    if homes:
        return f"it belongs in {' or '.join(f'`{home}`' for home in homes)}"
    return f"the keys here are {', '.join(here)}"


def _keys(info: inspect.Type, key: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Each dotted key, with every type that its value or an item of it may have."""
    if isinstance(info, inspect.UnionType):
        for each in info.types:
            yield from _keys(each, key)
    elif isinstance(info, inspect.CollectionType):
        yield from _keys(info.item_type, key)
    elif key:
        yield key, info
    if isinstance(info, inspect.StructType):
        if info.tag_field and info.tag:
            yield f"{key}.{info.tag_field}", inspect.LiteralType((str(info.tag),))
        for field in info.fields:
            yield from _keys(field.type, f"{key}.{field.encode_name}".lstrip("."))
