"""Timing and reporting that every benchmark shares."""

import multiprocessing
import resource
import sys
import time


def seconds(call, repeats=3):
    """The least time of `repeats` calls, after one that compiles. `call` waits for its result."""
    call()
    return min(timed(call)[0] for _ in range(repeats))


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def isolated(function, *arguments, timeout=None):
    """Call a function in a fresh process. Returns None after `timeout` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(function, arguments).get(timeout)
        except multiprocessing.TimeoutError:
            return None


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size or unit == "µs":
            return f"{float(f'{value / size:.3g}'):g} {unit}"


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
