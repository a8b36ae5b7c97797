from tests.support.terminal import Terminal

FILE = """
[[watches]]
repo_id = "app"
branch = "main"
repository = "example/demo"

[[watches]]
repo_id = "app"
branch = "release/*"
repository = "example/demo"

[[subscriptions]]
name = "ci"
url = "http://127.0.0.1:9/hook"
secret_ref = "nomadcode"
"""


def test_the_service_follows_a_file(service, tmp_path):
    cli, path = Terminal(service.data_dir), tmp_path / "hooks.toml"

    def apply(text, *flags, code=0):
        path.write_text(text)
        return cli("apply", path, *flags, code=code)

    def watches(*fields):
        return [tuple(each[name] for name in fields) for each in service.items("/api/listeners/branches")]

    # What only the service can know is also checked before the first change, and all of it is told.
    said = apply(FILE.replace("nomadcode", "pasted-value").replace("release/*", "refs/heads/x"), code=1)
    assert "[[subscriptions]] entry 1 (ci): secret_ref: names no secret" in said
    assert "[[watches]] entry 2 (app refs/heads/x): branch: " in said
    assert "pasted-value" not in said
    assert "Would make 3 changes" in apply(FILE, "--dry-run")
    assert service.events() == []

    assert "Made 3 changes" in apply(FILE)
    cli("pause", "ci")
    logged = service.events()
    assert "Nothing to change" in apply(FILE, "--prune")
    assert "Nothing to change" in apply("\ufeff" + FILE.replace("\n", "\r\n").replace("/demo", "/Demo"))
    assert "delete everything" in apply("# cut short\n", "--prune", code=1)
    assert service.events() == logged

    # Shared fields change on several watches, while one is replaced by another.
    moved = FILE.replace('"example/demo"', '"example/moved"\nsecret_ref = "nomadcode"').replace("main", "dev")
    assert "repository: example/demo -> example/moved" in apply(moved)
    assert watches("branch") == [("main",), ("release/*",), ("dev",)]
    assert set(watches("repository", "secret_ref")) == {("example/moved", "nomadcode")}
    unnamed = service.subscribe("http://127.0.0.1:9/other")
    assert f"delete subscription {unnamed['id']}" in apply(moved, "--prune")
    assert watches("branch") == [("release/*",), ("dev",)]

    # A repository passes to another repo_id only where the old watches may go.
    renamed = moved.replace('"app"', '"shop"').replace('/hook"\nsecret_ref = "nomadcode"', '/new"')
    assert "belongs to the repo_id app; use --prune" in apply(renamed, code=1)
    apply(renamed, "--prune")
    assert watches("repo_id", "branch") == [("shop", "dev"), ("shop", "release/*")]
    [ci] = service.items("/api/webhook-subscriptions")
    assert (ci["url"], ci["secret_ref"], ci["paused"]) == ("http://127.0.0.1:9/new", None, True)
    assert cli.json("apply", path, "--prune") == {"dry_run": False, "changes": []}
