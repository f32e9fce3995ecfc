import jax
import numpy as np
import pytest

from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, direction_from_angles, flux, luminance
from everlight_jax.geometry.warp import photo_to_panorama
from everlight_jax.inference.compositing import composite, finish_texture
from everlight_jax.inference.placement import place_lights
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models.predictor import Lighting
from tests.scenes import synthetic_panorama, texel_directions

HEIGHT = 128
NO_LIGHTS = Lights(np.float32([[0, 1, 0]]), np.ones(1, np.float32), np.zeros((1, 3), np.float32))
finish = jax.jit(finish_texture)
place = jax.jit(place_lights, static_argnums=3)


def view_of(color):
    photo = np.concatenate([color, np.ones_like(color[..., :1])], axis=-1).astype(np.float32)
    return np.asarray(jax.jit(photo_to_panorama, static_argnums=2)(photo, Camera(60.0), HEIGHT))


@pytest.fixture(scope="module")
def view():
    return view_of(np.broadcast_to([0.3, 0.2, 0.1], (64, 64, 3)))


def texture(seed):
    return np.minimum(synthetic_panorama(HEIGHT, seed, sunny=False), 2)


def lighting(azimuth, elevation, presence=5.0):
    """A predictor that is sure of a sun, and of a broad light in the same place."""
    cosine = texel_directions(32) @ np.asarray(direction_from_angles(azimuth, elevation))
    peak = np.float32((cosine - 1) / 0.1**2)
    light_map = np.log(20 * np.exp(peak / 4) + 1e-6)[..., None] * np.ones(3)
    fields = np.zeros((32, 64, 3)), light_map, peak, presence, np.full(3, 3.0), np.log(0.01)
    return Lighting(*(np.asarray(field, np.float32) for field in fields))


def test_the_texture_hardly_changes_the_lighting(view):
    ambient = np.minimum(synthetic_panorama(32, 9, sunny=False), 1)
    maps = [
        composite(finish(texture(seed), view, NO_LIGHTS, ambient), view, NO_LIGHTS)[0]
        for seed in (0, 1)
    ]
    error = jax.jit(irradiance_error)
    assert error(texture(0), texture(1)) > 0.1
    assert error(*maps) < 0.02


def test_a_hot_spot_beside_the_photo_hardly_changes_the_lighting(view):
    ambient, spotted = np.minimum(synthetic_panorama(32, 9, sunny=False), 1), texture(0)
    spotted[60:64, 151:154] = 5000
    maps = [
        composite(finish(each, view, NO_LIGHTS, ambient), view, NO_LIGHTS)[0]
        for each in (texture(0), spotted)
    ]
    assert jax.jit(irradiance_error)(*maps) < 0.02


def test_the_texture_meets_the_photo(view):
    blue = np.broadcast_to(np.float32([0.1, 0.3, 0.9]), (HEIGHT, 2 * HEIGHT, 3))
    envmap, _ = composite(finish(blue, view, NO_LIGHTS, blue[:32, :64]), view, NO_LIGHTS)
    horizon = np.log(np.asarray(envmap)[HEIGHT // 2])
    assert np.abs(np.diff(horizon, axis=0)).max() < 0.15 * np.log(0.9 / 0.1)


def test_lights_and_residual_make_the_map_and_the_photo_survives(view):
    lights = Lights(np.float32([[0, 0, -1]]), np.float32([0.1]), np.float32([[2, 2, 2]]))
    envmap, residual = map(np.asarray, jax.jit(composite)(texture(0), view, lights))
    light_map, inside = np.asarray(render_lights(lights, HEIGHT)), view[..., 3] > 0.9999
    np.testing.assert_allclose(envmap, residual + light_map, atol=1e-5)
    expected = np.maximum(view[..., :3], light_map)
    np.testing.assert_allclose(envmap[inside], expected[inside], rtol=1e-3)


@pytest.mark.parametrize(("azimuth", "elevation"), [(100.7, 33.3), (180.0, 10.0), (-75.0, 62.0)])
def test_a_sun_comes_out_sharp_where_it_was_predicted(view, azimuth, elevation):
    lights, _ = place(lighting(azimuth, elevation), np.float32(0.2), view, True)
    assert angle_between(lights.direction[0], direction_from_angles(azimuth, elevation)) < 1
    assert lights.sigma[0] == pytest.approx(0.01)
    np.testing.assert_allclose(lights.flux[0], 0.2 * np.exp(3), rtol=0.02)


def test_no_sun_is_placed_when_none_is_predicted(view):
    lights, _ = place(lighting(100.0, 30.0, presence=-1.0), np.float32(0.2), view, True)
    assert np.asarray(lights.sigma)[np.asarray(lights.color[:, 0]) > 0].min() > 0.1


@pytest.mark.parametrize("azimuth", [0.0, 28.0, 36.0])
def test_estimated_lights_add_under_two_percent_to_the_photo(view, azimuth):
    lights, _ = place(lighting(azimuth, 5.0), np.float32(0.2), view, True)
    envmap, _ = jax.jit(composite)(texture(0), view, lights)
    inside = view[..., 3:] > 0.9999
    assert luminance(flux(envmap * inside)) < 1.02 * luminance(flux(view[..., :3] * inside))


def test_a_sun_in_view_moves_onto_the_clipped_disc():
    color = np.full((64, 64, 3), 0.3)
    color[20:44, 36:56] = 1
    lights, _ = place(lighting(0.0, 0.0), np.float32(0.2), view_of(color), True)
    u, v, _ = Camera(60.0).project(lights.direction[0])
    assert 36 < 64 * u < 56
    assert 20 < 64 * v < 44
    assert lights.flux[0, 0] > 0.5 * 0.2 * np.exp(3)


def test_the_ambient_light_bends_to_the_photo_only_near_it():
    dark = view_of(np.full((64, 64, 3), 0.05))
    _, ambient = place(lighting(180.0, -60.0, presence=-1.0), np.float32(0.2), dark, True)
    beside, behind = ambient[17, 38], ambient[17, 0]
    np.testing.assert_array_less(beside, 0.08)
    np.testing.assert_allclose(behind, 0.2, rtol=0.02)
