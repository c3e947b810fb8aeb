"""Online convex optimisation in JAX."""
