"""Secrets are passed around by name, and resolved only where they are used."""

from typing import Protocol

from domain.errors import Refusal


class SecretMissing(Refusal):
    """A ref resolves to nothing. The message leaves the ref out, since it may be a pasted secret."""

    def __init__(self) -> None:
        super().__init__("names no secret: set HOOKLEDGER_SECRET_<NAME> or add a file to the secrets folder")


class Secrets(Protocol):
    def resolve(self, ref: str) -> tuple[str, ...]:
        """The current value, then the `-previous` one during a rotation. Raises `SecretMissing`."""

    def every_value(self) -> set[str]:
        """All that any ref can reach, for masking."""

    def is_reserved(self, ref: str) -> bool:
        """Whether the ref reaches one of the service's own secrets, or one that the settings name."""
