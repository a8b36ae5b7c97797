"""The sections of the settings file that pushes and deliveries use."""

from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta, Struct

from domain.addresses import Network

_YEAR = 366 * 86400
Seconds = Annotated[float, Meta(ge=0, le=_YEAR)]
PositiveSeconds = Annotated[float, Meta(gt=0, le=_YEAR)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file. A `ValueError` from `__post_init__` is reported under its key."""


class OutboundSettings(Section, frozen=True):
    allow_networks: tuple[str, ...] = ()
    allow_file_remotes: bool = False
    ca_file: str | None = None
    known_hosts_file: str | None = None

    def __post_init__(self) -> None:
        try:
            self.networks()
        except ValueError as error:
            raise ValueError(f"allow_networks: {error}") from None

    def networks(self) -> tuple[Network, ...]:
        return tuple(ip_network(network.strip(), strict=False) for network in self.allow_networks)


class DeliverySettings(Section, frozen=True):
    timeout_seconds: PositiveSeconds = 15
    retry_seconds: tuple[Seconds, ...] = (1, 5, 30, 120, 600, 1800, 7200, 21600, 43200, 86400, 86400, 86400)


class GitSettings(Section, frozen=True):
    timeout_seconds: PositiveSeconds = 60
    max_scans: Annotated[int, Meta(ge=1, le=256)] = 8
    unreadable_seconds: Seconds = 10
    second_look_seconds: Seconds = 10
    verify_seconds: Seconds = 60


class ClusterSettings(Section, frozen=True):
    lease_seconds: Annotated[float, Meta(ge=0.5, le=3600)] = 15
