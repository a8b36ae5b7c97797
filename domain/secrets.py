"""Secrets are passed around by name, and resolved only where they are used."""

import re
from base64 import b64encode
from collections.abc import Sequence
from secrets import token_bytes
from typing import Protocol

from domain.decoding import has_control_characters
from domain.errors import Invalid, Refusal

_PLAIN_NAME = re.compile(r"(?=.{1,40}\Z)[a-z]+[0-9]{0,3}([-_.][a-z]*[0-9]{0,3})*")


class SecretMissing(Refusal):
    """A ref resolves to nothing. The message leaves the ref out, since it may be a pasted secret."""

    code = "secret_missing"

    def __init__(self) -> None:
        super().__init__("names no secret: set HOOKLEDGER_SECRET_<NAME> or add a file to the secrets folder")


class Secrets(Protocol):
    def resolve(self, ref: str) -> tuple[str, ...]:
        """The current value, then the `-previous` one during a rotation.

        Raises `SecretMissing`, or `Unavailable` where the machine cannot say now.
        """

    def every_value(self) -> set[str]:
        """All that any ref can reach, for masking."""

    def is_reserved(self, ref: str) -> bool:
        """Whether the ref reaches one of the service's own secrets, or one that the settings name."""

    def make(self, ref: str, value: str | None = None) -> bool:
        """Whether it was missing, and is now a file on this node. Raises `StartupError`."""

    def discard(self, ref: str) -> None:
        """Takes back what `make` has just made."""

    def place(self, ref: str) -> str:
        """Where the value is, for a person to look it up."""


def is_plain_name(ref: str) -> bool:
    """A ref that does not read as a name may be a pasted secret."""
    return _PLAIN_NAME.fullmatch(ref) is not None


def may_be_made(ref: str) -> bool:
    """One that ends in `previous` would become a second key of the secret that it is named after."""
    return is_plain_name(ref) and not ref.endswith("previous")


def new_signing_secret() -> str:
    """In the form that Standard Webhooks' libraries take."""
    return f"whsec_{b64encode(token_bytes(32)).decode()}"


def authorization(secrets: Sequence[str]) -> str:
    """The header that a secret stands for."""
    if has_control_characters(secrets[0]):
        raise Invalid("the secret is more than one line; look for a blank line at its end")
    return secrets[0]
