"""Makes the secret that a form names, where it asks for that."""

from collections.abc import Iterator
from contextlib import contextmanager

from api.console.fields import Field
from api.console.forms import Filled
from domain.errors import Invalid, Refusal, StartupError, Unavailable
from domain.secrets import Secrets, may_be_made, new_signing_secret

MAKE_SECRET = Field(
    "make_secret_ref",
    "Make a new secret under that name",
    "It is shown once, and kept in this node's secrets folder.",
    kind="check",
    asks=True,
)


class Made:
    """What to tell of the secrets that an action has made."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.values: dict[str, str] = {}
        self.facts: dict[str, str] = {}

    def make(self, ref: str, value: str | None = None) -> bool:
        is_new, place = self._secrets.make(ref, value), self._secrets.place(ref)
        if is_new:
            self.values[f"The secret {ref}"] = self._secrets.resolve(ref)[0]
            self.facts["Copy this file to any other node"] = place
        else:
            self.facts["The secret existed, and is unchanged"] = place
        return is_new


@contextmanager
def with_secret(secrets: Secrets, typed: Filled) -> Iterator[Made]:
    """A refusal takes the secret back. An outage does not, as what names it may have been stored."""
    made, ref, is_new = Made(secrets), typed.texts["secret_ref"], False
    if typed.to_make("secret_ref"):
        if not may_be_made(ref) or secrets.is_reserved(ref):
            raise Invalid(
                "secret_ref: give the new secret a name of its own in lower case, such as ci-signing"
            )
        try:
            is_new = made.make(ref, new_signing_secret())
        except StartupError as error:
            raise Invalid(f"secret_ref: the service {error}; put the secret there yourself") from None
    try:
        yield made
    except Refusal as error:
        if is_new and not isinstance(error, Unavailable):
            secrets.discard(ref)
        raise
