"""Whatever becomes of the webhooks, each branch's events are an unbroken chain that ends at Git's head."""

from concurrent.futures import ThreadPoolExecutor
from random import Random
from uuid import uuid4

from tests.support.remotes import Watched
from tests.support.repos import Repo
from tests.support.waiting import eventually

BRANCHES = ("main", "a/main", "topic")
STEPS = 30


def change(random, repo, watched, history):
    """Moves one branch at random, and returns the callbacks that a forge would send."""
    branch = random.choice(BRANCHES)
    before = repo.head(branch)
    action = random.choice(("push", "push", "push", "force", "reset", "delete"))
    if before and action == "delete":
        repo.delete(branch)
        return [(repo.ref_body(watched.repository, branch), "delete")]
    after = before if before and action == "push" else random.choice(history)
    for _ in range(0 if action == "reset" else random.choice((1, 1, 3))):
        files = {f"{random.choice('abcdef')}.py": random.choice((None, "1", "2", "3")) for _ in range(2)}
        history.append(after := repo.make(after, files))
    if after == before:
        return []
    repo.move(branch, after)
    push = repo.push_body(watched.repository, branch, before, after, listed=2), "push"
    return [push] if before else [(repo.ref_body(watched.repository, branch), "create"), push]


def play(nodes, folder, seed):
    random = Random(seed)
    repo = Repo(folder / f"{seed}.git", random.choice(("sha1", "sha256")))
    history = [repo.commit()]
    watched = Watched(nodes[0], repo, f"seed-{seed}", poll_seconds=0.3)
    on_the_way = []
    for step in range(STEPS):
        for body, event in change(random, repo, watched, history):
            delivery = str(uuid4())
            copies = random.choice((0, 1, 1, 1, 2))
            on_the_way += [(body, event, random.choice((delivery, None))) for _ in range(copies)]
        while on_the_way and (step == STEPS - 1 or random.random() < 0.5):
            body, event, delivery = on_the_way.pop(random.choice((0, 0, random.randrange(len(on_the_way)))))
            watched.send(body, event, to=random.choice(nodes), delivery=delivery)
        if random.random() < 0.2:
            seen = watched.scan()["last_scan_at"]
            eventually(lambda seen=seen: watched.scan()["last_scan_at"] != seen)
    watched.patch(poll_seconds=0)
    watched.rest()
    return watched, history[0]


def test_events_chain_to_gits_head_and_exact_diffs_are_gits(serve, tmp_path):
    config = "[git]\nunreadable_seconds = 600\nsecond_look_seconds = 0.3\nverify_seconds = 0.6"
    nodes = [serve(config), serve(config)]
    with ThreadPoolExecutor(3) as pool:
        played = list(pool.map(lambda seed: play(nodes, tmp_path, seed), range(3)))
    exact = 0
    for watched, first in played:
        repo = watched.repo
        for branch in BRANCHES:
            head = first if branch == "main" else repo.zero
            if moves := watched.moves(branch):
                head = moves[0]["before"]  # a branch's first event may be that of a later push
            for sequence, move in enumerate(moves, 1):
                assert (move["before"], move["sequence"]) == (head, sequence), (watched.repo_id, branch)
                assert move["after"] != head
                head = move["after"]
                if move["changed_files_exact"]:
                    assert move["changed_files"] == repo.diff(move["before"], head)
                    exact += 1
            assert head == (repo.head(branch) or repo.zero), (watched.repo_id, branch)
    assert exact >= 5
    received = nodes[0].events("provider.webhook.received")
    doubted = sorted(each["id"] for each in received if each["data"]["outcome"] == "verifying")
    assert sorted(each["correlation_id"] for each in nodes[0].events("provider.webhook.settled")) == doubted
