"""One HTTP attempt. Whatever the consumer does is an ordinary outcome, never an exception."""

import asyncio
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import aiohttp
from yarl import URL

from domain.addresses import AddressRefused
from domain.delivery import Reply
from processors.guard import Guard

# A reply's body is read only so that its connection can be used again.
_DRAIN_BYTES = 64 * 1024
_DRAIN_SECONDS = 0.5
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError)


@dataclass(slots=True)
class _Dialling:
    """What the guard saw during one attempt. Neither is set where a kept-alive connection served."""

    allowed: bool = False
    refused: bool = False


_dialling: ContextVar[_Dialling] = ContextVar("dialling")


class WebhookClient:
    def __init__(self, guard: Guard, tls: ssl.SSLContext, timeout_seconds: float) -> None:
        self._guard = guard
        self._timeout_seconds = timeout_seconds
        self._kept_alive = self._session(tls, force_close=False)
        self._one_off = self._session(tls, force_close=True)

    async def close(self) -> None:
        await self._kept_alive.close()
        await self._one_off.close()

    async def post(self, url: URL, headers: Mapping[str, str], body: bytes) -> Reply:
        _dialling.set(dialling := _Dialling())
        try:
            async with asyncio.timeout(self._timeout_seconds):
                try:
                    response = await self._kept_alive.post(
                        url, data=body, headers=headers, allow_redirects=False
                    )
                except _DROPPED as error:
                    if dialling.allowed or isinstance(error, aiohttp.ClientConnectorError):
                        raise
                    # The consumer had closed the idle connection, which says nothing of its health.
                    response = await self._one_off.post(
                        url, data=body, headers=headers, allow_redirects=False
                    )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            refused = dialling.refused and not dialling.allowed
            return Reply(error_code="address_refused" if refused else _code(error))
        try:
            if not response.content.is_eof():
                await _drain(response)
        finally:
            response.release()
        wait = response.headers.get("Retry-After") if response.status > 299 else None
        return Reply(response.status, None, retry_after_seconds(wait) if wait else 0)

    def _session(self, tls: ssl.SSLContext, *, force_close: bool) -> aiohttp.ClientSession:
        # The lanes bound the connections. A limit here would make attempts queue with their clocks running.
        connector = aiohttp.TCPConnector(limit=0, ssl=tls, force_close=force_close, socket_factory=self._dial)
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        )

    def _dial(self, address: tuple[Any, ...]) -> socket.socket:
        """Guards the very address that is about to be connected to, however it was resolved."""
        family, kind, protocol, _, target = address
        try:
            self._guard.check(target[0])
        except AddressRefused:
            _dialling.get().refused = True
            raise PermissionError("refused by the address guard") from None
        _dialling.get().allowed = True
        return socket.socket(family, kind, protocol)


async def _drain(response: aiohttp.ClientResponse) -> None:
    with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            left = _DRAIN_BYTES
            while left > 0 and (chunk := await response.content.readany()):
                left -= len(chunk)


def _code(error: Exception) -> str:
    codes: tuple[tuple[type[Exception], str], ...] = (
        (TimeoutError, "timeout"),
        (aiohttp.ClientConnectorDNSError, "dns"),
        (aiohttp.ClientSSLError, "tls"),
        (aiohttp.ClientConnectorError, "connect"),
        (aiohttp.ClientResponseError, "protocol"),
        (ValueError, "invalid_url"),
    )
    return next((code for kind, code in codes if isinstance(error, kind)), "reset")


def retry_after_seconds(retry_after: str) -> float:
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0, mktime_tz(date) - time.time() if date else float(retry_after))
    return 0
