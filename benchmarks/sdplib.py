"""`hindsight` on SDPLIB's max-cut problems: python benchmarks/sdplib.py FILE.dat-s ..."""

import sys
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from measure import duration, heading, isolated, row, seconds, timed
from rounds import SETTINGS
from scipy import sparse

import jaxftrl as jf

PEER_LIMIT = 600
PUBLISHED = {"mcp100": 226.1574, "mcp124-1": 141.9905, "maxG11": 629.1648}


def read(path):
    """F₀ of "maximise F₀•X with unit diagonal", from SDPA's sparse format."""
    entries = np.loadtxt(path, skiprows=4)
    _, _, rows, cols, values = entries[entries[:, 0] == 0].T
    upper = np.zeros(2 * [int(entries[:, 2:4].max())])
    upper[rows.astype(int) - 1, cols.astype(int) - 1] = values
    return upper + np.triu(upper, 1).T


def peer(solver, form, matrix):
    if form == "primal":
        x = cp.Variable(matrix.shape, PSD=True)
        problem = cp.Problem(cp.Maximize(cp.sum(cp.multiply(matrix, x))), [cp.diag(x) == 1])
    else:  # The sparse dual lets Clarabel split the cone into small ones.
        y = cp.Variable(len(matrix))
        problem = cp.Problem(cp.Minimize(cp.sum(y)), [cp.diag(y) - sparse.csr_array(matrix) >> 0])
    problem.get_problem_data(solver)
    with warnings.catch_warnings(action="ignore"):
        return timed(lambda: problem.solve(solver, **SETTINGS[solver]))[0]


def main(paths):
    peers = [("SCS", "primal"), ("CLARABEL", "primal"), ("CLARABEL", "dual")]
    heading(
        "File",
        "N",
        "Optimum",
        "Relative error",
        "jaxftrl",
        *(f"{s}, {f}" for s, f in peers),
        "Speed-up",
    )
    for path in paths:
        matrix = read(path)
        n = len(matrix)
        # With a nonnegative diagonal in F₀, X_ii ≤ 1 holds with equality.
        shift = max(0, -np.floor(matrix.diagonal().min()))
        given = (jf.domains.BoundedPSD(n), -(matrix + shift * np.eye(n))[None])
        ours = seconds(lambda given=given: jf.hindsight(*given), 3 if n < 500 else 1)
        optimum = -float(jf.hindsight(*given).value) - shift * n
        error = abs(optimum / PUBLISHED.get(path.stem, np.nan) - 1)
        times = [
            # Clarabel's dense primal system would not fit in memory.
            np.inf
            if (solver, form) == peers[1] and n > 200
            else isolated(peer, solver, form, matrix, timeout=PEER_LIMIT)
            for solver, form in peers
        ]
        shown = [
            {None: f"over {PEER_LIMIT} s", np.inf: "not run"}.get(t) or duration(t) for t in times
        ]
        speed_up = min(t or np.inf for t in times) / ours
        row(
            path.stem,
            n,
            f"{optimum:.4f}",
            f"{error:.0e}",
            duration(ours),
            *shown,
            f"{speed_up:.2g}×",
        )


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
