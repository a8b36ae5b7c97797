"""The sections of the settings file that say what an incident is and who hears of it."""

import re
from collections.abc import Mapping
from email.utils import parseaddr
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, field

from domain.settings import PositiveSeconds, Seconds, Section

Labels = dict[str, str]
Text = Annotated[str, Meta(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
Recipients = Annotated[tuple[str, ...], Meta(max_length=100)]

_ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9.-]{1,253}")
_HOST = re.compile(r"[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*")
_SEVERITIES = "emergency fatal page critical p1 high error major p2 warning warn medium p3 minor low p4 info"
UNLISTED_RANK = 100


def labels_match(match: Labels, labels: Mapping[str, str]) -> bool:
    """As in Prometheus, a missing label equals the empty string."""
    return all(labels.get(name, "") == value for name, value in match.items())


@lru_cache(maxsize=4096)  # the parser is slow, and every mail asks about the same few
def mail_address(key: str, text: str) -> str:
    """The bare address in `a@example.com` or `Name <a@example.com>`, with its domain in lower case."""
    address = parseaddr(text)[1]
    if not _ADDRESS.fullmatch(address) or not text.strip().isprintable() or text.count("@") != 1:
        raise ValueError(f"{key}: {text!r} is not one mail address in ASCII")
    local, _, domain = address.partition("@")
    return f"{local}@{domain.lower()}"


def _addresses(recipients: tuple[str, ...]) -> list[str]:
    return [mail_address("recipients", recipient) for recipient in recipients]


class SmtpSettings(Section, frozen=True):
    host: str
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    tls: Literal["starttls", "implicit", "none"] = "starttls"
    ca_file: str | None = None
    helo_name: Annotated[str, Meta(pattern=r"^[!-~]+\Z")] | None = None
    username: str | None = None
    password_ref: str | None = None
    sender: str = "Hookledger <hookledger@localhost>"
    timeout_seconds: PositiveSeconds = 5

    def __post_init__(self) -> None:
        if not _HOST.fullmatch(self.host):
            raise ValueError("host: give a name or an address alone; the port goes in `port`")
        self.sender_address()
        if (self.username is None) != (self.password_ref is None):
            raise ValueError("username and password_ref go together")

    def sender_address(self) -> str:
        return mail_address("sender", self.sender)

    def effective_port(self) -> int:
        return self.port or {"starttls": 587, "implicit": 465, "none": 25}[self.tls]


class Route(Section, frozen=True):
    recipients: Recipients
    match: Labels = field(default_factory=dict)

    def __post_init__(self) -> None:
        _addresses(self.recipients)


class NotificationSettings(Section, frozen=True):
    recipients: Recipients = ()
    routes: tuple[Route, ...] = ()
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    backoff_seconds: tuple[Seconds, ...] = (1, 5)
    max_age_seconds: Seconds = 60
    max_updates: Annotated[int, Meta(ge=0, le=100)] = 1
    queue_capacity: Annotated[int, Meta(ge=1, le=1000)] = 50

    def __post_init__(self) -> None:
        _addresses(self.recipients)

    def recipients_for(self, labels: Labels) -> list[str]:
        routes = (route.recipients for route in self.routes if labels_match(route.match, labels))
        return _addresses(next(routes, self.recipients))

    def wait_after(self, attempt: int) -> float:
        """The last wait repeats where there are more attempts than waits."""
        return self.backoff_seconds[:attempt][-1] if self.backoff_seconds else 0


class IncidentSettings(Section, frozen=True):
    ignore_labels: tuple[str, ...] | None = None
    group_by: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    severities: Annotated[tuple[str, ...], Meta(max_length=UNLISTED_RANK)] = tuple(_SEVERITIES.split())
    rediagnose_seconds: Seconds = 60
    echo_seconds: Seconds = 120
    stale_seconds: PositiveSeconds = 86400
    max_open: Annotated[int, Meta(ge=1)] = 10000
    bundled_rules: bool = True

    def __post_init__(self) -> None:
        if self.group_by is not None and self.ignore_labels is not None:
            raise ValueError("give ignore_labels or group_by, not both")
        if "..." in (self.group_by or ()):
            raise ValueError('group_by: leave it out in place of "..."; all labels but severity then count')

    def identity(self, labels: Labels) -> Labels:
        """The labels that the alerts of one incident share."""
        # An alert with none of `group_by` is grouped as by default, or unrelated ones would share one mail.
        if named := {name: labels[name] for name in self.group_by or () if name in labels}:
            return named
        ignored = ("severity",) if self.ignore_labels is None else self.ignore_labels
        return {name: value for name, value in labels.items() if name not in ignored}

    def ranks(self) -> dict[str, int]:
        """By severity in lower case. Rank 0 is the most severe."""
        return {severity.lower(): rank for rank, severity in enumerate(self.severities)}
