"""Tables go to standard output and progress to standard error, so that the tables can be saved alone."""

import math
import sys


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def progress(text):
    print(f"  {text}", file=sys.stderr, flush=True)


def percentile(values, rank):
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]
