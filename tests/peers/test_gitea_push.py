"""From `git push` to a consumer, through a real Gitea."""

import pytest
from standardwebhooks import Webhook

from tests.support.forge import SECRET, ZERO
from tests.support.service import CONSUMER_SECRET

BASE_PAYLOAD = {
    *("id", "type", "provider", "delivery_id", "repo_id", "branch", "before", "after"),
    *("changed_files", "observed_at", "created_at"),
}


def wake_up(received):
    """What a consumer that knows only the base payload makes of a delivery."""
    payload = Webhook(CONSUMER_SECRET.encode()).verify(received.body, received.headers)
    base = {field: payload[field] for field in BASE_PAYLOAD}
    assert base["delivery_id"] == received.headers["X-Gito-Delivery"] == received.headers["webhook-id"]
    assert base["type"] == received.headers["X-Gito-Event"]
    assert base["provider"] == "forgejo"
    return base["type"], f"{base['repo_id']}/{base['branch']}", base["before"], base["after"]


@pytest.mark.parametrize("content_type", ["json", "form"])
def test_git_push_wakes_the_consumer_of_its_branch(gitea, service, consumer, content_type):
    repo = gitea.create_repo()
    repo.add_hook(f"{service.url}/callbacks/forgejo/push", SECRET, content_type=content_type)
    service.watch("nomadcode", "develop", repository=repo.full_name)
    service.subscribe(consumer.url, repo_id="nomadcode", branch="develop")

    repo.commit({"README.md": "one", "old.txt": "old"})
    repo.push("main")
    repo.git("switch", "--create", "develop")
    first = repo.commit({"notes.txt": "notes"})
    repo.push("develop")
    assert wake_up(consumer.wait(1)[0]) == ("branch.updated", "nomadcode/develop", ZERO, first)

    repo.commit({"README.md": "two", "old.txt": None})
    second = repo.commit({"src/a b+é%20.py": "pass"})
    repo.push("develop")
    update = consumer.wait(2)[1]
    assert wake_up(update) == ("branch.updated", "nomadcode/develop", first, second)
    assert update.json["changed_files"] == [
        {"path": "README.md", "status": "modified"},
        {"path": "old.txt", "status": "removed"},
        {"path": "src/a b+é%20.py", "status": "added"},
    ]

    repo.push("--delete", "develop")
    assert wake_up(consumer.wait(3)[2]) == ("branch.deleted", "nomadcode/develop", second, ZERO)
    assert [each.json["sequence"] for each in consumer.received] == [1, 2, 3]
    assert len(service.deliveries()) == 3
