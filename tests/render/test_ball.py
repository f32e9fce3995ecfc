import jax
import numpy as np
import pytest

from everlight_jax.render.ball import ball_mask, render_three_spheres, three_spheres_transport
from tests.render import oracle
from tests.scenes import synthetic_panorama

SIZE = 128


@pytest.fixture(scope="module")
def scene():
    envmap = synthetic_panorama(128, 4, sunny=False) ** (1 / 2.4)
    renders = jax.jit(lambda each: render_three_spheres(three_spheres_transport(), each, SIZE))
    return envmap, dict(
        zip(("diffuse", "matte", "mirror"), np.asarray(renders(envmap)), strict=True)
    )


@pytest.mark.parametrize("material", ["diffuse", "matte", "mirror"])
def test_matches_a_path_tracer_within_two_percent(scene, material):
    envmap, renders = scene
    traced = [oracle.ball(envmap, material, SIZE, 16, seed)[ball_mask(SIZE)] for seed in (0, 1)]
    assert oracle.relative_rms(renders[material][ball_mask(SIZE)], *traced) < 0.02
