"""Finds the machine's PostgreSQL programs and runs them on a cluster's folder."""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from domain.errors import StartupError

OLDEST_VERSION = 14

_INSTALL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
)
_OPEN_FILES = Path("/proc/self/fd")


def find_programs(version: int | None = None) -> Path:
    """The folder of the server of that major version; with none given, the one on PATH or else the newest.

    HOOKLEDGER_POSTGRES_BIN names the only folder to look in.
    """
    if chosen := os.environ.get("HOOKLEDGER_POSTGRES_BIN"):
        groups = [[Path(chosen).absolute()]]
    else:
        on_path = shutil.which("initdb")
        installed = [folder for pattern in _INSTALL_FOLDERS for folder in Path("/").glob(pattern)]
        groups = [[Path(on_path).resolve().parent] if on_path else [], installed]
    for folders in groups:
        for found, folder in sorted(((_version(folder), folder) for folder in folders), reverse=True):
            if found >= OLDEST_VERSION and version in (None, found):
                return folder
    wanted = f"{version}, which made this data folder," if version else f"{OLDEST_VERSION} or later"
    where = f" in HOOKLEDGER_POSTGRES_BIN ({chosen})" if chosen else ""
    raise StartupError(
        f"PostgreSQL {wanted} was not found{where}. Install it "
        f"(`apt install postgresql{f'-{version}' if version else ''}`, "
        f"`dnf install postgresql{version or ''}-server` or `brew install postgresql@{version or 17}`), "
        "set HOOKLEDGER_POSTGRES_BIN to the folder that holds its `initdb`, or pass --database-url."
    )


def _version(folder: Path) -> int:
    """Zero where the folder holds no working server, as with a client-only package."""
    try:
        said = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, check=False)
    except OSError:
        return 0
    match = re.search(r"\(PostgreSQL\) (\d+)", said.stdout)
    return int(match[1]) if match else 0


@contextmanager
def opened(path: Path) -> Iterator[int]:
    """A descriptor of a file or folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def launch(
    command: Sequence[str], folder: Path, *, holding: int, output: IO[bytes], stdin: int
) -> "subprocess.Popen[bytes]":
    """Starts a program on the cluster in `folder`. It and all its children inherit the lock `holding`."""
    with ExitStack() as stack:
        location, inherited = folder, [holding]
        account: dict[str, Any] = {}
        if os.geteuid() == 0:
            owner = _hand_over(folder)
            account = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
            if _OPEN_FILES.is_dir():
                # The owner may not pass through the folder's parents (/root), and their modes are not
                # ours to change. An inherited descriptor gives it this one folder and nothing above.
                inherited.append(stack.enter_context(opened(folder)))
                location = _OPEN_FILES / str(inherited[-1])
        kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        return subprocess.Popen(
            command,
            env={**kept, "PGDATA": str(location), "LC_ALL": "C", "TZ": "UTC"},
            cwd="/",
            stdin=stdin,
            stdout=output,
            stderr=output,
            pass_fds=inherited,
            # Ctrl-C goes to the terminal's whole process group; the service needs its database to drain.
            start_new_session=True,
            **account,
        )


def _hand_over(folder: Path) -> os.stat_result:
    """PostgreSQL refuses to run as root, so a cluster that root made or restored gets another owner."""
    if folder.stat().st_uid == 0:
        try:
            account = pwd.getpwnam("postgres")
        except KeyError:
            account = pwd.getpwnam("nobody")
        for path in (*folder.rglob("*"), folder):
            os.lchown(path, account.pw_uid, account.pw_gid)
    return folder.stat()
