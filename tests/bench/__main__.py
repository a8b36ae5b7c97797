"""Runs the benchmarks: every `bench_NAME.py` here has `run(quick)`, which prints Markdown tables."""

import argparse
import importlib
import os
import platform
from pathlib import Path

import psutil


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description="Measure Hookledger.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; default: all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that it runs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(known)}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}")
    for name in options.names or known:
        print(f"\n## {name}\n", flush=True)
        psutil.cpu_times_percent()
        importlib.import_module(f"tests.bench.bench_{name}").run(options.quick)
        stolen = getattr(psutil.cpu_times_percent(), "steal", 0)
        print(f"CPU time taken by the hypervisor meanwhile: {stolen:.0f}%", flush=True)


if __name__ == "__main__":
    main()
