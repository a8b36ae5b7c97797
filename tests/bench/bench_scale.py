"""Whether Hookledger stays as fast and as small once its log, its backlog and one branch have grown."""

import socket
import time
from statistics import median

import psutil

from tests.bench.rig.load import load_rig, own_branches
from tests.bench.rig.relays import bench_cluster, hookledger
from tests.bench.rig.report import print_table, progress

# No delivery uses up its retries. The dead consumer is tried until idle is measured.
SETTINGS = "[delivery]\nretry_seconds = [7200]\n"
STEPS = 10


def run(quick):
    history, events, bystanders = (1_280, 13_000, 20) if quick else (100_000, 1_000_000, 1_000)
    rounds, pushes, idle_seconds = (1, 640, 2) if quick else (3, 12_800, 15)
    step = history // STEPS
    with bench_cluster() as cluster, load_rig() as load, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # Bound and not listening: it refuses, and nobody else can take the port.
        urls = load.subscriber_urls(1)
        with hookledger(cluster, urls, SETTINGS) as grown:
            service = psutil.Process(grown.process.pid)
            idle = {"empty": _idle_cpu(service, cluster, idle_seconds)}

            memory = {}
            for done in range(step, history + 1, step):
                load.measure(grown, ["live/old"], step)
                memory[done] = service.memory_info().rss / 1e6
                progress(f"{done:,} pushes on one branch, {memory[done]:.0f} MB")
            old, fresh = [], []
            for turn in range(rounds):
                old.append(load.measure(grown, ["live/old"], pushes).rate)
                fresh.append(load.measure(grown, [f"live/fresh-{turn}"], pushes).rate)

            down = grown.subscribe(f"http://127.0.0.1:{dead.getsockname()[1]}/", branch="dead/*")
            waiting = sum(len(load.send(grown, own_branches("dead"), step).recorded) for _ in range(STEPS))
            progress(f"{waiting:,} deliveries for a dead consumer")
            while _log_length(grown) < events:
                load.measure(grown, own_branches("live"), step)
            for number in range(bystanders):
                other = {"repo_id": f"other-{number}"} if number % 2 else {"branch": f"other-{number}/*"}
                grown.subscribe(urls[0], **other)
            state = f"{_log_length(grown):,} events, {waiting:,} waiting, {bystanders:,} other subscriptions"

            full, empty = [], []
            for _ in range(rounds):
                full.append(_warm_rate(load, grown, pushes))
                with hookledger(cluster, urls, SETTINGS) as new:
                    empty.append(_warm_rate(load, new, pushes))
                progress(f"grown {full[-1]:,.0f}/s, empty {empty[-1]:,.0f}/s")
            grown.api("PATCH", f"/webhook-subscriptions/{down}", {"paused": True})
            idle[state] = _idle_cpu(service, cluster, idle_seconds)
            final_memory = service.memory_info().rss / 1e6

    print_table(
        [f"deliveries/s, median of {rounds}", "grown", "fresh", "grown ÷ fresh"],
        [_compare(state, full, empty), _compare(f"one branch after {history:,} pushes", old, fresh)],
    )
    sizes = [[f"after {done:,} pushes", f"{memory[done]:.0f}"] for done in (step, history)]
    print_table(["the service's resident memory", "MB"], [*sizes, [state, f"{final_memory:.0f}"]])
    print_table(
        [f"idle for {idle_seconds} s, share of a core", "service", "PostgreSQL"],
        [[name, *(f"{share:.2%}" for share in shares)] for name, shares in idle.items()],
    )


def _warm_rate(load, relay, pushes):
    load.measure(relay, own_branches("live"), pushes // 10)
    return load.measure(relay, own_branches("live"), pushes).rate


def _compare(name, grown, fresh):
    return [name, f"{median(grown):,.0f}", f"{median(fresh):,.0f}", f"{median(grown) / median(fresh):.0%}"]


def _log_length(relay):
    return relay.api("GET", "/events?order=desc&limit=1")["items"][0]["position"]


def _idle_cpu(service, cluster, seconds):
    trees = [service, psutil.Process(cluster.postmaster_pid)]
    time.sleep(seconds)  # Autovacuum is still clearing up after the load.
    before = [_cpu_seconds(tree) for tree in trees]
    time.sleep(seconds)
    return [(_cpu_seconds(tree) - start) / seconds for tree, start in zip(trees, before, strict=True)]


def _cpu_seconds(parent):
    """Of a process and its children, living or ended."""
    while True:
        try:
            return sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children()))
        except psutil.NoSuchProcess:
            assert parent.is_running()
