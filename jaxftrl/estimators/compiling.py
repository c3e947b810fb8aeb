"""Compile small programs quickly, and call them whatever JAX's global settings are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def jit(optimisation: int) -> Callable[..., Any]:
    """`jax.jit` at a lower optimisation level, for programs that compile longer than they run."""
    options = {"xla_backend_optimization_level": optimisation}
    return functools.partial(jax.jit, compiler_options=options)


def call_on_cpu(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a jitted function in float64 on the CPU, which suits small steps, and return NumPy."""
    with jax.enable_x64(True), jax.default_device("cpu"):
        return jax.tree.map(np.asarray, function(*arguments))
