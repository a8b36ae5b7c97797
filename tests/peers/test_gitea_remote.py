"""A private repository on a real Gitea, as both the sender of webhooks and the remote."""

import shutil
from itertools import pairwise

from tests.support.forge import SECRET, ZERO
from tests.support.waiting import eventually


def test_every_move_arrives_with_gits_diff_though_webhooks_are_short_or_lost(gitea, serve, consumer):
    repo = gitea.create_repo()
    first = repo.commit({"kept": "1", "edited": "1"})
    repo.push()
    eventually(lambda: not repo.api("GET")["empty"])  # Gitea has dealt with the push, and sent no webhook
    service = serve(
        "[git]\nsecond_look_seconds = 1", secrets={"read": gitea.create_token(), "wrong": "0" * 40}
    )
    service.subscribe(consumer.url)
    fields = {"repository": repo.full_name, "remote_url": repo.clone_url, "verify": "always"}
    path = f"/api/listeners/branches/{service.watch(token_ref='wrong', poll_seconds=0, **fields)['id']}"
    assert eventually(lambda: service.get(path)["scan"]["last_error_code"]) == "authentication"
    service.call("PATCH", path, token_ref="read")
    eventually(lambda: service.get(path)["scan"]["last_success_at"])
    hook = repo.add_hook(f"{service.url}/callbacks/forgejo/push", SECRET)

    def heard(branch, after):
        def found():
            return [
                b for each in consumer.received if ((b := each.json)["branch"], b["after"]) == (branch, after)
            ]

        return eventually(found, 60)[0]

    def files(body):
        assert body["changed_files_exact"]
        return {each["path"]: each["status"] for each in body["changed_files"]}

    thirty = [repo.commit({f"file-{n}": "1"}) for n in range(30)][-1]
    repo.push()
    body = heard("main", thirty)
    assert (body["source"], files(body)) == ("webhook", {f"file-{n}": "added" for n in range(30)})

    repo.git("reset", "--hard", "HEAD~2")
    forced = repo.commit({"edited": "2"})
    repo.push("--force", "HEAD")
    assert files(heard("main", forced)) == {"edited": "modified", "file-28": "removed", "file-29": "removed"}

    repo.push("HEAD:refs/heads/feature/old")
    heard("feature/old", forced)
    eventually(lambda: "feature/old" in [branch["name"] for branch in repo.api("GET", "/branches")])
    repo.api("PATCH", "/branches/feature/old", {"name": "feature/new"})
    assert heard("feature/old", ZERO)["type"] == "branch.deleted"
    assert heard("feature/new", forced)["before"] == ZERO
    repo.push("--delete", "feature/new")
    assert heard("feature/new", ZERO)["before"] == forced

    service.call("PATCH", path, verify="when_in_doubt", poll_seconds=1)
    service.stop()
    repo.api("DELETE", f"/hooks/{hook}")  # Gitea sends from a queue, so a webhook could outlast the stop
    shutil.rmtree(service.data_dir / "git-cache")  # so Gitea is asked for a commit that is on no branch
    repo.git("reset", "--hard", "HEAD~")
    for name in ("while", "stopped"):
        last = repo.commit({name: "1"})
        repo.push("--force", "HEAD")
    service.start()
    assert files(heard("main", last)) == {"edited": "modified", "while": "added", "stopped": "added"}

    chain = [
        (e["data"]["before"], e["data"]["after"]) for e in service.events("branch.updated", branch="main")
    ]
    assert chain == list(pairwise([first, thirty, forced, last]))
    assert len(service.events("branch.deleted")) == 2

    # A head that Gitea does not have is told apart from a remote that cannot be read.
    service.call("PATCH", path, poll_seconds=0)
    forge_id = repo.api("GET")["id"]
    unknown = service.push(last, "unknown", repository={"id": forge_id, "full_name": repo.full_name})
    assert unknown["outcome"] == "recorded"
    eventually(lambda: len(service.events("branch.updated", branch="main")) == 5)
    corrected = service.events("branch.updated", branch="main")[-1]["data"]
    assert (corrected["after"], corrected["changed_files_exact"]) == (last, False)
