"""Where a delivery's time goes at full load, and how much of it is spent under the log's lock."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg

from tests.bench.rig.load import load_rig, own_branches
from tests.bench.rig.relays import bench_cluster, hookledger
from tests.bench.rig.report import print_table

_HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'relation' AND mode = 'ExclusiveLock' AND granted"
_COLUMNS = ["subscribers", "deliveries/s", "event loop", "writer thread", "PostgreSQL", "under the lock"]


def run(quick):
    rows = []
    with bench_cluster() as cluster, load_rig() as load, psycopg.connect(cluster.url, autocommit=True) as db:
        for subscribers, pushes in {1: 640, 10: 128}.items() if quick else {1: 12_800, 10: 3_200}.items():
            with (
                hookledger(cluster, load.subscriber_urls(subscribers)) as relay,
                ThreadPoolExecutor(1) as pool,
            ):
                load.measure(relay, own_branches("live"), pushes // 10)
                before = _cpu(relay, cluster, db)
                running, held = pool.submit(load.measure, relay, own_branches("live"), pushes), []
                while not running.done():
                    held.append(db.execute(_HELD).fetchone()[0] > 0)
                    time.sleep(0.02)
                rate = running.result().rate
                spent = zip(_cpu(relay, cluster, db), before, strict=True)
                seconds = [*((a - b) / pushes / subscribers for a, b in spent), sum(held) / len(held) / rate]
                rows.append([str(subscribers), f"{rate:,.0f}", *(f"{1e6 * each:.0f}" for each in seconds)])
    print("µs for each delivery: CPU time, and then elapsed time by sampling pg_locks.\n")
    print_table(_COLUMNS, rows)


def _cpu(relay, cluster, sampler):
    loop, *others = (
        each.user_time + each.system_time for each in psutil.Process(relay.process.pid).threads()
    )
    backends = psutil.Process(cluster.postmaster_pid).children()
    return (
        loop,
        sum(others),
        sum(sum(p.cpu_times()[:2]) for p in backends if p.pid != sampler.info.backend_pid),
    )
