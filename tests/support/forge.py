"""Callbacks as a forge sends them: real captures, and made-up pushes."""

import hashlib
import hmac
import json
from pathlib import Path
from uuid import uuid4

CAPTURES = Path(__file__).parents[1] / "payloads" / "gitea"
SECRET = "example-secret"
ZERO = "0" * 40


def capture(name):
    return json.loads((CAPTURES / f"{name}.headers.json").read_text()), (
        CAPTURES / f"{name}.body"
    ).read_bytes()


def sha(name):
    """A commit id for a short name; a full id stands for itself."""
    return name if len(str(name)) in (40, 64) else hashlib.sha1(str(name).encode()).hexdigest()


def repository(full_name="example/demo", forge_id=2):
    return {"id": forge_id, "full_name": full_name, "html_url": f"http://forge.example.com/{full_name}"}


def push(before, after, branch="main", **fields):
    commits = fields.get("commits", [{"id": sha(after), "added": [], "removed": [], "modified": ["a.py"]}])
    return {
        "ref": f"refs/heads/{branch}",
        "before": sha(before),
        "after": sha(after),
        "commits": commits,
        "total_commits": len(commits),
        "repository": repository(),
        "pusher": {"login": "example"},
        **fields,
    }


def headers(body, event="push", delivery=None, secret=SECRET):
    return {
        "Content-Type": "application/json",
        "X-Forgejo-Event": event,
        "X-Forgejo-Delivery": delivery or str(uuid4()),
        "X-Forgejo-Signature": hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
