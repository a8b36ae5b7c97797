"""A real Git remote over HTTP whose every webhook is dropped, so that only polls can follow it."""

from contextlib import ExitStack, contextmanager, suppress

from tests.chaos.checker import branches_end_at_git
from tests.chaos.history import Move
from tests.support.consumer import Consumer
from tests.support.git_servers import HttpGit
from tests.support.repos import Repo
from tests.support.waiting import eventually

REPO_ID = "polled"
GIT_SETTINGS = """
[git]
timeout_seconds = 3
second_look_seconds = 0.5
"""
_BRANCHES = ("trunk", "stable", "topic")


class Remote:
    def __init__(self, folder):
        self._repo = Repo(folder / "remote" / "polled.git")
        self._server, self._consumer = HttpGit(folder / "remote"), Consumer()
        self._root = self._repo.commit(_BRANCHES[0])

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self._server)
            stack.enter_context(self._consumer)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def register(self, node):
        node.subscribe(self._consumer.url, repo_id=REPO_ID)
        node.watch(
            REPO_ID, repository="example/polled", remote_url=self._server.url(self._repo), poll_seconds=2
        )
        eventually(lambda: node.items("/api/branches", repo_id=REPO_ID))
        self._repo.commit(_BRANCHES[0])  # a first scan only notes what is there

    def commit(self, random):
        branch = random.choice(_BRANCHES)
        self._repo.move(branch, self._repo.make(self._repo.head(branch) or self._root))

    def force(self, random):
        """Rewinds a branch, rewrites it or deletes it."""
        branch = random.choice(sorted(self._repo.heads()))
        way = random.choice(("rewind", "rewrite", "delete"))
        if way == "delete" and branch != _BRANCHES[0]:
            self._repo.delete(branch)
        elif way == "rewind" and self._repo.head(branch) != self._root:
            self._repo.move(branch, self._root)
        else:
            self._repo.move(branch, self._repo.make(self._root))

    @contextmanager
    def misbehaving(self, how):
        """`how` is hang or vanish."""
        self._server.hanging, self._server.canned = how == "hang", (404, {}, b"")
        self._server.requests.clear()
        try:
            yield
        finally:
            self._server.hanging, self._server.canned = False, None
            self._server.requests.clear()

    def was_asked(self):
        """Since it last began or ceased to misbehave."""
        return bool(self._server.requests)

    def follow(self, history, seconds):
        """Notes Git's heads and what the subscriber was told, once they agree or the time is up."""

        def agree():
            bodies = [each.json for each in self._consumer.received]
            history.moves = {Move(*(body[field] for field in Move._fields)) for body in bodies}
            return not any(branches_end_at_git(history))

        history.git_heads = self._repo.heads()
        with suppress(AssertionError):
            eventually(agree, seconds)
