import pytest

from domain.errors import StartupError
from domain.secrets import SecretMissing
from ops.secrets import SecretStore
from ops.settings import load_settings

CLEAN = '[outbound]\nallow_networks = ["10.0.0.0/8"]\n\n[delivery]\nretry_seconds = [0.5, 2]\n'


def load(tmp_path, content):
    path = tmp_path / "hookledger.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + CLEAN.replace("\n", "\r\n")) == load(tmp_path, CLEAN)
    assert load(tmp_path, CLEAN).delivery.retry_seconds == (0.5, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[deliveries]", "`deliveries`"),
        ("[delivery]\nTimeout_Seconds = 1", "`Timeout_Seconds`"),
        ("[delivery]\ntimeout_seconds = 0", "delivery.timeout_seconds"),
        ("[delivery]\ntimeout_seconds = nan", "delivery.timeout_seconds"),
        ('[delivery]\nretry_seconds = [1, "5s"]', r"delivery.retry_seconds\[1\]"),
        ('[outbound]\nallow_networks = ["intranet"]', "allow_networks"),
        ('[outbound]\nca_file = "missing.pem"', "outbound.ca_file"),
        ("[delivery", "line 1|end of document"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_names_the_key_or_cause(tmp_path, content, cause):
    with pytest.raises(StartupError, match=cause):
        load(tmp_path, content)


def test_a_ref_reaches_its_variable_or_its_file_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "secrets").mkdir()
    for name, content in {
        "a-b": b"file",
        "unix": b"x \n\n",
        "windows": b"\xef\xbb\xbfx\r\n",
        "empty": b"\n",
    }.items():
        (tmp_path / "secrets" / name).write_bytes(content)
    (tmp_path / "outside").write_text("x")
    monkeypatch.setenv("HOOKLEDGER_SECRET_A_B", "variable")
    secrets = SecretStore(tmp_path, {"smtp.password_ref": "smtp-password"})
    assert [secrets.resolve(ref) for ref in ("a-b", "unix", "windows")] == [("variable",), ("x \n",), ("x",)]
    for ref in ("../outside", str(tmp_path / "outside"), "PATH", "empty", "", ".", "unix\n"):
        with pytest.raises(SecretMissing):
            secrets.resolve(ref)
    assert all(map(secrets.is_reserved, ("SMTP_password", "smtp-password-previous", "Admin_Token_Previous")))
    assert not secrets.is_reserved("unix")


@pytest.mark.parametrize("ref", ["admin-token", "forgejo-webhook", "read-token", "smtp-password"])
def test_a_token_saved_with_a_blank_line_stops_the_start(tmp_path, ref):
    secrets = SecretStore(tmp_path, {"smtp.password_ref": "smtp-password"})
    secrets.generate()
    (secrets.folder / "smtp-password").write_text("value\n")
    secrets.check()
    (secrets.folder / ref).write_text("value\n\n")
    with pytest.raises(StartupError, match="blank line"):
        secrets.check()
