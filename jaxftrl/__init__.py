"""Online convex optimisation in JAX: log-determinant FTRL and the mirror-descent family."""

import lazy_loader

# Names load on first use, as listed in __init__.pyi, so that `jaxftrl --help` need not import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
