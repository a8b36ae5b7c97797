"""A real bare repository that a test moves as it likes, and the callbacks a forge would send of it."""

import os
import subprocess
from hashlib import new as new_hash
from itertools import count
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_TERMINAL_PROMPT": "0",
}
STATUS = {"A": "added", "D": "removed", "M": "modified", "T": "modified"}


class Repo:
    def __init__(self, path, object_format="sha1"):
        self.path = Path(path)
        self.url = f"file://{self.path}"
        self.empty_tree = new_hash(object_format, b"tree 0\0").hexdigest()
        self.zero = "0" * len(self.empty_tree)
        self._serial = count(1)
        self.path.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        with (self.path / "config").open("a") as config:
            config.write("[uploadpack]\nallowFilter = true\n")

    def git(self, *arguments, stdin=None):
        command = ["git", f"--git-dir={self.path}", *arguments]
        done = subprocess.run(command, input=stdin, env=ENVIRONMENT, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def heads(self):
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in lines.split("\n") if line)

    def head(self, branch="main"):
        return self.heads().get(branch)

    def make(self, parent, files=None):
        """A commit on no branch. `files` maps each path to its text, or to None to remove it."""
        serial = next(self._serial)
        script = [
            "commit refs/scratch",
            "mark :1",
            f"committer Dev <dev@example.com> {serial} +0000",
            "data 0",
        ]
        script += [f"from {parent}"] if parent else []
        for path, text in ({f"file-{serial}.txt": "new"} if files is None else files).items():
            quoted = '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
            script += (
                [f"D {quoted}"] if text is None else [f"M 644 inline {quoted}", "data <<END", text, "END"]
            )
        script += ["", "get-mark :1", "reset refs/scratch", f"from {self.zero}", ""]
        return self.git("fast-import", "--quiet", stdin="\n".join(script).encode())

    def commit(self, branch="main", files=None):
        """Adds a commit to the branch, which is made if need be, and returns it."""
        return self.move(branch, self.make(self.head(branch), files))

    def move(self, branch, revision):
        self.git("update-ref", f"refs/heads/{branch}", revision)
        return revision

    def delete(self, branch):
        self.git("update-ref", "-d", f"refs/heads/{branch}")

    def tag(self, name, revision):
        self.git("update-ref", f"refs/tags/{name}", revision)

    def collect_garbage(self):
        self.git("gc", "--quiet", "--prune=now")

    def diff(self, before, after):
        """Git's net diff, as an event's `changed_files`."""
        base = self.empty_tree if before in (None, self.zero) else before
        fields = self.git("diff", "--name-status", "--no-renames", "-z", base, after).split("\0")[:-1]
        return [{"path": p, "status": STATUS[s]} for s, p in zip(fields[::2], fields[1::2], strict=True)]

    def push_body(self, repository, branch, before, after, *, listed=5):
        """The body of a forge's `push` callback, with the commit list cut to `listed` as a forge cuts it."""
        before = before or self.zero
        revisions = self.git("rev-list", "--parents", after, *([f"^{before}"] if before != self.zero else []))
        lineage = [[*line.split(), None][:2] for line in revisions.splitlines()]
        commits = []
        for revision, parent in lineage[:listed]:
            files = self.diff(parent, revision)
            lists = {s: [f["path"] for f in files if f["status"] == s] for s in set(STATUS.values())}
            commits.append({"id": revision, "message": "Change\n", **lists})
        return {
            "ref": f"refs/heads/{branch}",
            "before": before,
            "after": after,
            "commits": commits,
            "total_commits": len(lineage),
            **_envelope(repository),
        }

    def ref_body(self, repository, branch):
        """The body of a forge's `create` or `delete` callback."""
        return {"ref": branch, "ref_type": "branch", **_envelope(repository)}


def _envelope(repository):
    number = int(new_hash("sha1", repository.encode()).hexdigest()[:7], 16)
    user = {"login": "dev", "username": "dev"}
    return {"repository": {"id": number, "full_name": repository}, "pusher": user, "sender": user}
