import jax
import pytest

from tests.data.folders import ROWS, build, write_folder


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    build(write_folder(root / "panoramas", ROWS), root / "data")
    return root / "data"


@pytest.fixture(scope="module")
def unoptimised():
    """A few tiny steps take far less time than optimising them would."""
    jax.clear_caches()  # An optimised program from an earlier test would round differently.
    jax.config.update("jax_disable_most_optimizations", True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()
