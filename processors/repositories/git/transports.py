"""The environments in which Git reaches a remote: pinned to guarded addresses, with its credentials."""

import os
import shlex
import ssl
import tempfile
from base64 import b64encode
from contextlib import ExitStack
from math import ceil

from domain.outbound import OutboundSettings
from domain.repositories.remote import RemoteAddress
from processors.repositories.git.failures import GitFailure
from processors.repositories.git.process import with_config

Route = dict[str, str]


def file_routes() -> list[Route]:
    return [{"GIT_ALLOW_PROTOCOL": "file"}]


def http_routes(
    address: RemoteAddress,
    ips: list[str],
    tokens: tuple[str, ...],
    outbound: OutboundSettings,
    timeout: float,
    proxy: str | None,
) -> list[Route]:
    """One for each token, the current one first."""
    config = {
        "http.followRedirects": "false",
        # Ends a transfer that outlives this process.
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(ceil(timeout) + 1),
    }
    if proxy:
        config |= {"http.proxy": proxy, "http.proxyAuthMethod": "basic"}
    elif ips != [address.host]:
        pinned = ",".join(f"[{ip}]" if ":" in ip else ip for ip in ips)
        config["http.curloptResolve"] = f"{address.host}:{address.port}:{pinned}"
    if address.transport == "https":
        system = ssl.get_default_verify_paths()
        if authorities := outbound.ca_file or system.cafile:
            config["http.sslCAInfo"] = authorities
        if outbound.ca_file and system.capath:
            config["http.sslCAPath"] = system.capath
    route = with_config({"GIT_ALLOW_PROTOCOL": address.transport}, config)
    return [with_config(route, {"http.extraHeader": _authorization(token)}) for token in tokens] or [route]


def ssh_routes(
    address: RemoteAddress,
    ips: list[str],
    keys: tuple[str, ...],
    outbound: OutboundSettings,
    timeout: float,
    files: ExitStack,
) -> list[Route]:
    """One for each address. The account's own keys, agent and ssh settings are never used."""
    options = [
        "BatchMode=yes",
        "StrictHostKeyChecking=yes",
        "CheckHostIP=no",
        "UpdateHostKeys=no",
        "IdentitiesOnly=yes",
        "IdentityAgent=none",
        "PreferredAuthentications=publickey",
        f"ConnectTimeout={ceil(timeout / len(ips)) + 1}",
        f"ServerAliveInterval={ceil(timeout)}",
        f"Port={address.port}",
        "HostKeyAlias=" + (address.host if address.port == 22 else f"[{address.host}]:{address.port}"),
        *(f"IdentityFile={path}" for path in [_key_file(key, files) for key in keys] or ["none"]),
    ]
    if outbound.known_hosts_file:
        options.append(f'UserKnownHostsFile="{outbound.known_hosts_file.replace("%", "%%")}"')
    command = ["ssh", "-F", os.devnull, *(f"-o{option}" for option in options)]
    return [
        {
            "GIT_ALLOW_PROTOCOL": "ssh",
            "GIT_SSH_VARIANT": "ssh",
            "GIT_SSH_COMMAND": shlex.join([*command, f"-oHostName={ip}"]),
        }
        for ip in ips
    ]


def _authorization(secret: str) -> str:
    token = secret.strip()
    if not token.isprintable():
        raise GitFailure("secret", "token_ref names a secret that is not one line of text")
    if ":" in token:
        return f"Authorization: Basic {b64encode(token.encode()).decode()}"
    return f"Authorization: token {token}"


def _key_file(key: str, files: ExitStack) -> str:
    """A path at which ssh finds the key. A file in memory leaves nothing after a crash."""
    if hasattr(os, "memfd_create"):  # on Linux, but not in conda-forge's Python
        descriptor = os.memfd_create("ssh-key")
        files.callback(os.close, descriptor)
        os.fchmod(descriptor, 0o600)
        path = f"/proc/{os.getpid()}/fd/{descriptor}"
    else:
        file = files.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        descriptor, path = file.fileno(), file.name
    # ssh refuses a key with CRLF line ends or without the last newline.
    os.write(descriptor, "".join(f"{line}\n" for line in key.strip().splitlines()).encode())
    return path
