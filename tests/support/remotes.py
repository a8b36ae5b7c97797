"""A service that watches a real repository, as the tests of scans drive it."""

import json

from tests.support import forge
from tests.support.waiting import eventually

QUICK = """
[git]
unreadable_seconds = 30
second_look_seconds = 0.5
[cluster]
lease_seconds = 2
"""


class Watched:
    """Returns once the first scan is over. Polling is off unless `poll_seconds` is given."""

    def __init__(self, service, repo, repo_id="demo", **fields):
        self.service, self.repo, self.repo_id = service, repo, repo_id
        self.repository = f"example/{repo_id}"
        fields = {"remote_url": repo.url, "poll_seconds": 0, "repository": self.repository, **fields}
        self.path = f"/api/listeners/branches/{service.watch(repo_id, **fields)['id']}"
        eventually(lambda: self.scan()["last_scan_at"])

    def scan(self):
        return self.service.get(self.path)["scan"]

    def patch(self, **fields):
        self.service.call("PATCH", self.path, **fields)

    def rest(self):
        """Waits until no scan runs or is due. Polling must be off."""
        eventually(lambda: not (scan := self.scan())["scanning"] and not scan["next_scan_at"])

    def send(self, body, event="push", *, to=None, delivery=None):
        data = json.dumps(body).encode()
        response = (to or self.service).callback(forge.headers(data, event, delivery), data)
        assert response.status_code == 202, response.text
        return response.json()

    def push(self, before, after, branch="main", *, listed=5, to=None):
        return self.send(self.repo.push_body(self.repository, branch, before, after, listed=listed), to=to)

    def tell(self, event, branch):
        return self.send(self.repo.ref_body(self.repository, branch), event)

    def settled(self, answer):
        """What became of a `verifying` callback."""
        assert answer["outcome"] == "verifying"

        def found():
            steps = self.service.get(f"/api/trace/{answer['receipt_id']}")["items"]
            own = [step for step in steps if step["correlation_id"] == answer["receipt_id"]]
            return [step["data"] for step in own if step["type"] == "provider.webhook.settled"]

        [settled] = eventually(found)
        return settled

    def moves(self, branch=None):
        events = self.service.events(repo_id=self.repo_id, branch=branch)
        return [e["data"] for e in events if e["type"] in ("branch.updated", "branch.deleted")]

    def chain(self, branch="main"):
        return [(move["before"], move["after"]) for move in self.moves(branch)]

    def heads(self):
        return {b["branch"]: b["head"] for b in self.service.items("/api/branches", repo_id=self.repo_id)}

    def catch_up(self):
        eventually(lambda: self.heads() == self.repo.heads())

    def reconcile(self, branch="main", *, to=None, headers=None, **fields):
        body = {"repo_id": self.repo_id, "branch": branch, **fields}
        return (to or self.service).request("POST", "/api/reconciliations", json=body, headers=headers)

    def apply(self, key, branch="main", **fields):
        return self.reconcile(branch, dry_run=False, idempotency_key=key, **fields)
