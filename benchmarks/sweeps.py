"""A 32-cell sweep against a loop, and 1,000 hard cells: python benchmarks/sweeps.py"""

import itertools

import jax
import numpy as np
from measure import duration, heading, peak_megabytes, row, seconds, timed

import jaxftrl as jf

jax.config.update("jax_enable_x64", True)
LOSSES = jf.streams.planted_cut(20, 1000, seed=2027)


def make(learning_rate, epsilon, tau=10.0):
    return jf.FTRL(
        jf.regularizers.LogDet(epsilon), jf.domains.BoundedPSD(20, 1, tau), learning_rate
    )


def main():
    grid = {"learning_rate": np.geomspace(0.01, 1, 8), "epsilon": np.geomspace(0.25, 2, 4)}
    loop = seconds(
        lambda: [jf.simulate(make(*cell), LOSSES) for cell in itertools.product(*grid.values())]
    )
    heading(f"32 cells on the {jax.default_backend().upper()}", "Time", "Share of the loop's")
    row("Python loop over `simulate`", duration(loop), 1)
    for batching in ("auto", "vmap"):
        took = seconds(lambda b=batching: jf.sweep(make, LOSSES, batching=b, **grid))
        row(f'`batching="{batching}"`', duration(took), f"{took / loop:.2f}")
    grid = {"learning_rate": np.geomspace(1e-3, 1e3, 25), "epsilon": np.geomspace(1e-3, 1e3, 20)}
    took, table = timed(lambda: jf.sweep(make, LOSSES, **grid, tau=[10, 18]))
    print(
        f"\n{table.converged.sum():,} of {table.converged.size:,} hard cells converged, in "
        f"{duration(took)}, with a peak of {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    main()
