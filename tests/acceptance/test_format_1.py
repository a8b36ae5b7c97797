"""What the first release stored. Later releases keep this passing, and never change its fixtures."""

import json
import subprocess
from pathlib import Path

from ops.postgres_programs import find_programs
from tests.support.history import SUBSCRIPTIONS
from tests.support.service import hookledger

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "format-1.expected.json").read_bytes())


def within(actual, expected):
    """`actual` without the fields that a later release has added."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: within(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [within(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def opens_whole(service, consumer):
    for path, expected in EXPECTED["answers"].items():
        assert within(service.get(path), expected) == expected, path
    assert {event["type"] for event in service.events()} == set(EXPECTED["event_types"])
    [paused] = [each for each in service.items(SUBSCRIPTIONS) if each["paused"]]
    service.call("PATCH", f"{SUBSCRIPTIONS}/{paused['id']}", url=consumer.url, paused=False)
    assert sorted(each.body.decode() for each in consumer.wait(len(EXPECTED["bodies"]))) == EXPECTED["bodies"]
    assert service.push("B", "C")["outcome"] == "superseded"
    assert service.push("D", "E")["outcome"] == "recorded"
    assert hookledger("verify", "--database-url", service.database_url).returncode == 0


def test_a_format_1_database_opens_whole(serve, empty_database_url, consumer):
    psql = [find_programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", empty_database_url]
    subprocess.run([*psql, "--file", FIXTURES / "format-1.sql"], check=True, capture_output=True)
    opens_whole(serve(database_url=empty_database_url), consumer)


def test_a_format_1_export_opens_whole(serve, empty_database_url, consumer, tmp_path):
    with (FIXTURES / "format-1.jsonl").open("rb") as export:
        flags = ["--database-url", empty_database_url, "--data-dir", tmp_path / "elsewhere"]
        assert hookledger("import", *flags, stdin=export).returncode == 0
    opens_whole(serve(database_url=empty_database_url), consumer)
