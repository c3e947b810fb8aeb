import jax
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    """Run the test in float64. Tests that do not ask for it get JAX's default, float32."""
    with jax.enable_x64(True):
        yield
