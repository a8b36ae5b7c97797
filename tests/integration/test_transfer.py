import io
from pathlib import Path

import pytest

from domain.errors import Malformed
from eventlog.session import Session
from eventlog.transfer import export_log
from ops.database import restore
from ops.secrets import SecretStore
from ops.wiring import catalogue
from tests.support.databases import sql

EXPORT = (Path(__file__).parents[1] / "fixtures" / "format-1.jsonl").read_bytes()
LINES = EXPORT.splitlines(keepends=True)


def load(url, folder, content):
    return restore(url, catalogue(), SecretStore(folder), io.BytesIO(content), lambda done, total: None)


def test_an_export_saved_on_windows_imports_to_the_same_events(empty_database_url, tmp_path):
    assert not load(
        empty_database_url, tmp_path, b"\xef\xbb\xbf" + EXPORT.replace(b"\n", b"\r\n\r\n")
    ).problems
    with Session(empty_database_url) as session:
        export_log(session, again := io.BytesIO(), lambda done, total: None)
    assert again.getvalue().splitlines(keepends=True)[1:] == LINES[1:]


def test_a_damaged_export_names_the_line_and_leaves_nothing(empty_database_url, tmp_path):
    for lines, message in [
        ([], "line 1: the file is cut short"),
        (LINES[1:], "line 1: expected the header"),
        ([LINES[0].replace(b'"format":1', b'"format":999'), *LINES[1:]], "line 1: format 999"),
        ([EXPORT.decode().encode("utf-16")], "line 1: .*UTF-8"),
        (LINES[:9], "line 10: the file is cut short"),
        ([*LINES[:9], LINES[9][:50]], "line 10: expected event 9"),
        ([*LINES[:9], *LINES[10:]], "line 10: expected event 9, found event 10"),
        ([*LINES[:9], LINES[9].replace(b'"actor":"', b'"actor":"x'), *LINES[10:]], "line 10: the checksum"),
        ([*LINES[:9], b'{"x":' + b"[" * 100_000], "line 10: "),
        (LINES[:-1], f"line {len(LINES)}: the file is cut short"),
        ([*LINES[:-1], b'{"sha256":""}'], f"line {len(LINES)}: the digest"),
        (LINES * 2, f"line {len(LINES) + 1}: there is more"),
    ]:
        with pytest.raises(Malformed, match=message):
            load(empty_database_url, tmp_path, b"".join(lines))
        assert sql(empty_database_url, "SELECT to_regclass('stored_events')") == [(None,)]
    assert not (tmp_path / "secrets").exists()
