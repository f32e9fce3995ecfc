import jax
import numpy as np
import pytest

from everlight_jax.render.nine_spheres import (
    precompute_transport,
    render_nine_spheres,
    transport_matrix,
)
from everlight_jax.render.sources import split_sources
from tests.render import oracle
from tests.scenes import synthetic_panorama, texel_directions

HEIGHT = 256
_render = jax.jit(
    lambda transport, maps: render_nine_spheres(transport, jax.vmap(split_sources)(maps))
)


def render(envmap):
    return np.asarray(_render(precompute_transport(), np.float32(envmap)[None]))[0]


def overcast():
    up = texel_directions(HEIGHT)[..., 1:2]
    return np.where(up > 0, (1 + 2 * up) * [0.9, 0.95, 1.0], [0.3, 0.25, 0.2])


def room():
    envmap = synthetic_panorama(HEIGHT, 1, sunny=False)
    envmap[85:125, 60:120] += [20, 24, 30]  # A window.
    envmap[40:42, 300:303] += [3000, 2000, 1000]  # A bulb.
    return envmap


@pytest.mark.parametrize("scene", ["sunny", "overcast", "room"])
def test_matches_a_path_tracer_within_two_percent(scene):
    envmap = {"sunny": synthetic_panorama(HEIGHT, 2), "overcast": overcast(), "room": room()}[scene]
    traced = [oracle.nine_spheres(envmap, 256, 16, seed) for seed in (0, 1)]
    assert oracle.relative_rms(render(envmap), *traced) < 0.02
    if scene == "sunny":
        # So the bound above pins the shadows: turning the sun by 1.4° breaks it.
        assert oracle.relative_rms(render(np.roll(envmap, 2, axis=1)), *traced) > 0.02


def test_a_white_scene_in_an_even_light_disappears():
    image = render(np.ones((HEIGHT, 2 * HEIGHT, 3)))
    # Only the plane's black underside is missing, and nothing in view can see it.
    np.testing.assert_allclose(image, 1, atol=0.03)
    assert abs(image.mean() - 1) < 0.003


def test_corner_spheres_fall_on_the_published_pixels():
    transport = precompute_transport()
    covered = np.asarray(transport.coverage).reshape(256, 256)
    rows, columns = np.mgrid[:256, :256] + 0.5
    for x, y in [(126, 28), (228, 126), (130, 228), (28, 130)]:
        near = covered * (np.hypot(columns - x, rows - y) < 30)
        centre = [np.average(each, weights=near) for each in (columns, rows)]
        np.testing.assert_allclose(centre, (x, y), atol=0.6)


def test_the_loss_matrix_is_the_render_of_a_soft_map():
    envmap = synthetic_panorama(32, 3, sunny=False)
    expected = render(np.kron(envmap, np.ones((8, 8, 1)))).reshape(16, 16, 16, 16, 3).mean((1, 3))
    found = np.einsum("yxhw,hwc->yxc", transport_matrix(16), envmap)
    np.testing.assert_allclose(found, expected, rtol=0.02)
