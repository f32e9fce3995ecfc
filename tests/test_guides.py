"""Guides: making them, lining them up, and choosing among them."""

import jax
import numpy as np
import pytest

from everlight_jax.configs.base import get_config
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, direction_from_angles
from everlight_jax.geometry.warp import panorama_to_photo, photo_to_panorama
from everlight_jax.guides import own_guide
from everlight_jax.inference.base import ranking
from everlight_jax.io.guides import decode
from everlight_jax.io.hdr import write_hdr
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.base.guide import decode_guide, line_up, line_up_lights, without_glare
from tests.scenes import synthetic_panorama, texel_directions

RANKING = ranking.Ranking(**get_config().predictor.model.ranking)
PANORAMA = synthetic_panorama(512, seed=3)


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    path = tmp_path_factory.mktemp("guide") / "yard.exr"
    write_hdr(path, PANORAMA)
    return own_guide(path)


def test_a_guide_keeps_the_ground_and_knows_the_sun(bank):
    ratio = decode_guide(bank.pixels()[0])[300:] / PANORAMA[300:]
    assert np.median(np.abs(ratio / np.median(ratio) - 1)) < 0.03
    brightest = texel_directions(512).reshape(-1, 3)[PANORAMA[..., 1].argmax()]
    assert angle_between(bank.params["sun"][0], brightest) < 1


@pytest.mark.parametrize("heading", [20.0, 250.0])
def test_a_panorama_from_the_same_spot_is_lined_up_with_the_photo(bank, heading):
    photo = panorama_to_photo(np.minimum(PANORAMA, 2), Camera(70.0, -20.0, yaw_deg=heading), 96, 96)
    view = photo_to_panorama(np.dstack([photo, np.ones((96, 96))]), Camera(70.0, -20.0), 128)
    index, ambient = ranking.Index(**bank.params), np.ones((16, 32, 3))
    scores = jax.jit(ranking.scene_scores, static_argnums=1)(
        index, RANKING, view, ambient, np.zeros(9), np.zeros(3)
    )
    best = ranking.best_guides(scores, 1)
    assert abs(best.yaw_deg[0] - heading) < 2 and not best.mirrored[0]


@pytest.mark.parametrize(("yaw", "mirrored"), [(45.0, 0.0), (135.0, 1.0)])
def test_lights_turn_with_their_map(yaw, mirrored):
    direction = direction_from_angles(np.float32([70]), np.float32([25]))
    lights = Lights(direction, np.float32([0.2]), np.ones((1, 3), np.float32))
    turned = render_lights(line_up_lights(lights, yaw, mirrored), 32)
    np.testing.assert_allclose(turned, line_up(render_lights(lights, 32), yaw, mirrored), atol=1e-4)


def test_a_guides_lamps_are_turned_to_where_the_light_is(bank):
    lamp = direction_from_angles(np.float32([[-60]]), np.float32([[30]]))
    index = ranking.Index(**bank.params)._replace(
        lamp_direction=lamp, lamp_sigma=np.full((1, 1), 0.1), lamp_share=np.ones((1, 1))
    )
    wanted = direction_from_angles(100.0, 30.0)
    light_map = np.exp(8 * texel_directions(16) @ wanted)[..., None] * np.ones(3)
    best = ranking.best_guides(ranking.lamp_scores(index, RANKING, light_map), 1)
    turned = line_up_lights(ranking.guide_lamps(index, 0), best.yaw_deg[0], best.mirrored[0])
    assert angle_between(turned.direction[0], wanted) < 7


def test_the_glare_of_a_guides_own_sun_is_taken_out():
    sun, grid = np.asarray(direction_from_angles(40.0, 30.0)), texel_directions(64)
    sky = (1 + 5 * np.exp((grid @ sun - 1) / 0.25**2))[..., None] * np.float32([0.4, 0.6, 1])
    even = jax.jit(without_glare)(sky, sun)[:28, :, 2]
    assert even.min() > 0.9 and even.max() < 1.25


def test_a_damaged_image_is_named(bank):
    with pytest.raises(EverLightError, match="damaged"):
        decode(bank.encoded(0)[:200])
