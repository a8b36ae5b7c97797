import pytest

from domain.errors import Invalid
from ops.cli.client.manifest import MAX_BYTES, read_manifest
from ops.cli.client.plan import plan

WATCH = '[[watches]]\nrepo_id = "app"\nbranch = "main"\n'
OTHER = WATCH.replace("main", "dev")
SUBSCRIPTION = '[[subscriptions]]\nname = "ci"\nurl = "https://ci.example.com"\n'


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "hooks.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(tmp_path / "hooks.toml")

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WATCH + "Poll-Seconds = 5", "entry 1 (app main): Poll-Seconds: is not a key of a watch; try poll_s"),
        (WATCH + 'poll_seconds = "5"', "entry 1 (app main): poll_seconds: Expected `float`"),
        (WATCH + "poll_seconds = nan", "poll_seconds: "),
        (WATCH.replace('"app"', "7"), "entry 1 (7 main): repo_id: Expected `str`"),
        (WATCH + WATCH, "entry 2 (app main): repo_id and branch: the same as in [[watches]] entry 1"),
        (WATCH + OTHER + 'verify = "always"', "entry 2 (app dev): verify: must be as in"),
        (WATCH + OTHER.replace("app", "b") + 'repository = "APP"', "entry 2 (b dev): repository: belongs to"),
        (SUBSCRIPTION * 2, "entry 2 (ci): name: the same as in"),
        (SUBSCRIPTION.replace('name = "ci"', ""), "[[subscriptions]] entry 1: name: is needed"),
        (SUBSCRIPTION + 'events = ["push"]', "entry 1 (ci): events[0]: "),
        (WATCH.replace("watches", "watch"), "watch: is unknown"),
        (WATCH.replace("[[watches]]", "[watches]"), "double brackets"),
    ],
)
def test_a_fault_is_named_by_its_entry_and_key(read, text, expected):
    [problem] = read(text)[1]
    assert expected in problem


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (WATCH.encode("utf-16"), "UTF-8"),
        (WATCH + "verify = always", "line 4"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * (MAX_BYTES + 1), "1 MiB"),
    ],
    ids=["utf-16", "unquoted", "deep", "large"],
)
def test_a_file_that_is_not_toml_is_refused_with_the_cause(read, content, expected):
    with pytest.raises(Invalid, match=expected):
        read(content)


def live(entries):
    return [{**entry.fields, "id": entry.title, "forge_name": None} for entry in entries]


def test_nothing_is_deleted_before_its_successor_exists(read):
    watch, subscription = live(read(WATCH + SUBSCRIPTION)[0])
    changes, _ = plan(read(OTHER + SUBSCRIPTION.replace('"ci"', '"cd"'))[0], [watch], [subscription], True)
    assert [f"{each.action} {each.subject}" for each in changes] == [
        "create subscription cd",
        "create watch app dev",
        "delete subscription ci",
        "delete watch app main",
    ]


def test_the_order_of_events_is_no_change(read):
    current = live(read(SUBSCRIPTION)[0])
    entries, _ = read(SUBSCRIPTION + 'events = ["branch.deleted", "branch.updated"]')
    assert plan(entries, [], current, True) == ([], [])


def test_a_swap_of_repositories_is_refused_before_any_change(read):
    text = WATCH + 'repository = "{}"\n' + WATCH.replace("app", "shop") + 'repository = "{}"'
    _, problems = plan(read(text.format("b", "a"))[0], live(read(text.format("a", "b"))[0]), [], True)
    assert len(problems) == 2
    assert "in a run of its own" in problems[0]
