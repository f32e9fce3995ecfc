import jax
import numpy as np
import pytest
from hypothesis import settings

from everlight_jax.configs import smoke
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.weights import StageWeights, save_weights
from everlight_jax.training.config import plain
from everlight_jax.training.stages import make_stage
from tests.scenes import synthetic_panorama

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")


def random_stage(name, config):
    """Every parameter is random, so that layers which start at zero have an effect too."""
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(make_stage(name, config).init, jax.random.key(0))["params"]

    def draw(path, leaf):
        fan_in = np.prod(leaf.shape[:-1])
        is_equalized = name == "generator" and path[-1].key == "kernel"
        scale = 0.5 if is_equalized else 0.5 / np.sqrt(fan_in) if leaf.ndim > 1 else 0.1
        return random.normal(0, scale, leaf.shape).astype(np.float32)

    return StageWeights(plain(config.model), jax.tree.map_with_path(draw, shapes))


@pytest.fixture(scope="session")
def smoke_weights(tmp_path_factory):
    config, path = smoke.get_config(), tmp_path_factory.mktemp("smoke") / "weights.safetensors"
    stages = {name: random_stage(name, config[name]) for name in ("predictor", "generator")}
    save_weights(path, stages)
    return path


@pytest.fixture(scope="session")
def panorama_folder(tmp_path_factory):
    """Four panoramas to train on and two to validate on, indoors and out by turns."""
    folder = tmp_path_factory.mktemp("panoramas")
    rows = ["file,split,location,environment"]
    for seed in range(6):
        sunny = seed % 2 == 0
        write_hdr(folder / f"scene_{seed}.exr", synthetic_panorama(64, seed, sunny))
        split, environment = "train" if seed < 4 else "val", "outdoor" if sunny else "indoor"
        rows.append(f"scene_{seed}.exr,{split},place_{seed},{environment}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def pytest_collection_modifyitems(items):
    """The training tests are the longest, so they go first and the workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "training")
