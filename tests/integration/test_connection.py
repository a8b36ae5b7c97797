from datetime import UTC, datetime, timedelta

import pytest

from domain.errors import Refusal, StartupError, Unavailable
from ops.cli.client.arguments import moment
from ops.cli.client.connection import connect


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/admin-token").write_text("local-value\n")
    (tmp_path / "address").write_text("http://0.0.0.0:8470\n")
    return tmp_path


@pytest.mark.parametrize("url", [None, "http://127.0.0.1:8470/", "http://localhost:8470"])
def test_the_local_service_is_found_by_its_folder(folder, url):
    assert connect(url, folder).url == "http://127.0.0.1:8470"


@pytest.mark.parametrize("url", ["http://127.0.0.1:8471", "https://example.com", "http://127.0.0.1:8470/x"])
def test_the_local_token_is_not_used_for_another_address(folder, url):
    with pytest.raises(StartupError, match="HOOKLEDGER_TOKEN"):
        connect(url, folder)


@pytest.mark.parametrize(
    ("url", "token"),
    [("https://me:hunter2@example.com", "t"), ("file:///hunter2", "t"), (None, "hunter2\nX: y")],
)
def test_a_bad_url_or_token_is_refused_without_being_repeated(folder, monkeypatch, url, token):
    monkeypatch.setenv("HOOKLEDGER_TOKEN", token)
    with pytest.raises(StartupError) as refusal:
        connect(url, folder)
    assert "hunter2" not in str(refusal.value)


def test_the_token_follows_no_redirect_and_no_proxy(folder, consumers, monkeypatch):
    other = consumers()
    service = consumers((302, {"Location": other.url}), 502)
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", "")
    (folder / "address").write_text(service.url)
    api = connect(None, folder)
    with pytest.raises(Refusal, match="HTTP 302"):
        api.call("POST", "/api", {})
    with pytest.raises(Unavailable, match="502"):
        api.call("POST", "/api", {})
    assert service.received[0].headers["Authorization"] == "Bearer local-value"
    assert other.received == []


@pytest.mark.parametrize(
    "text", ["2026-03-01", "2026-03-01 00:00:00Z", "2026-03-01t00:00z", " 2026-03-01T02:00+02:00"]
)
def test_a_time_is_taken_as_people_type_it(text):
    assert datetime.fromisoformat(moment(text)) == datetime(2026, 3, 1, tzinfo=UTC)


def test_an_age_counts_back_from_now():
    before = datetime.now(UTC)
    assert before <= datetime.fromisoformat(moment("1.5H")) + timedelta(minutes=90) <= datetime.now(UTC)
