"""Every interface on a small and a large input: python benchmarks/interfaces.py

Each row runs in a fresh process, so the first call includes compiling.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from estimators import planted
from measure import duration, heading, isolated, peak_megabytes, row, timed

import jaxftrl as jf

ROUNDS = 1000


def library_call(interface, n):
    import jax

    jax.config.update("jax_enable_x64", True)
    domain, losses = jf.domains.BoundedPSD(n, 1, 0.7 * n), jf.streams.planted_cut(n, ROUNDS, seed=7)
    rate = jf.bounds.sharper(domain, ROUNDS).learning_rate
    cost, rounds = np.random.default_rng(7).normal(size=(n, n)) / n**0.5, list(losses)

    def make(rate):
        return jf.FTRL(jf.regularizers.LogDet(), domain, rate)

    def steps():
        learner = make(rate)
        state = learner.init()
        for loss in rounds:
            state = learner.step(state, loss)

    gradient = jax.jit(jax.grad(lambda rate: jf.simulate(make(rate), losses).losses.sum()))
    return {
        "`argmin`, cold": lambda: jf.argmin(jf.regularizers.LogDet(), domain, cost),
        "`step`, 1,000 calls": steps,
        "`simulate`": lambda: jf.simulate(make(rate), losses),
        "`sweep`, 8 cells": lambda: jf.sweep(make, losses, rate=rate * np.geomspace(0.5, 4, 8)),
        "`hindsight`": lambda: jf.hindsight(domain, losses),
        "`grad` of `simulate`": lambda: gradient(rate).block_until_ready(),
    }[interface]


def estimator_call(_interface, rows):
    table, model = planted(rows // 20, rows // 50, 5, rows), jf.estimators.Ratings
    return lambda: model().test_then_train(*table)


def measure(make_call, interface, size):
    call = make_call(interface, size)
    first, warm = timed(call)[0], min(timed(call)[0] for _ in range(2))
    return duration(first), duration(warm), f"{peak_megabytes():.0f} MB"


def command(*arguments):
    line = [sys.executable, "-m", "jaxftrl", *arguments]
    took, _ = timed(lambda: subprocess.run(line, check=True, capture_output=True))
    return duration(took), "", f"{peak_megabytes(children=True):.0f} MB"


def main():
    heading("Interface", "Size", "First call", "Warm call", "Peak memory")
    for interface in (
        "`argmin`, cold", "`step`, 1,000 calls", "`simulate`", "`sweep`, 8 cells", "`hindsight`",
        "`grad` of `simulate`",
    ):  # fmt: skip
        for n in (12, 80):
            row(interface, f"N = {n}", *isolated(measure, library_call, interface, n))
    for rows in (10_000, 1_000_000):
        row(
            "`Ratings.test_then_train`",
            f"{rows:,} rows",
            *isolated(measure, estimator_call, "", rows),
        )
    for arguments in ("--help", "tune", "ratings --exact", "matches", "cut"):
        row(f"`jaxftrl {arguments}`", "built in", *isolated(command, *arguments.split()))
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10_000, 1_000_000):
            path, table = Path(folder, "ratings.csv"), planted(rows // 20, rows // 50, 5, rows)
            np.savetxt(
                path, np.transpose(table), "%d,%d,%.2f", header="user,item,rating", comments=""
            )
            row(
                "`jaxftrl ratings FILE`", f"{rows:,} rows", *isolated(command, "ratings", str(path))
            )


if __name__ == "__main__":
    main()
