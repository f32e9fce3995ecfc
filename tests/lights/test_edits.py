import jax
import numpy as np
import pytest

from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import angle_between, directions, flux, luminance
from everlight_jax.lights.colors import hue
from everlight_jax.lights.edits import MAX_LIGHTS, Light
from everlight_jax.lights.gaussians import Lights, render_lights

SUN, LAMP = Light(36, 41.5, 0.012, (9100, 8500, 7400)), Light(-120, 10, 0.3, (2, 3, 4))


@pytest.fixture
def lights():
    return Lights.of([SUN, LAMP])


def same(a, b):
    return all(map(np.array_equal, jax.tree.leaves(a), jax.tree.leaves(b)))


def test_degrees_survive_the_round_trip():
    angles = np.random.default_rng(0).uniform([-180, -90], [180, 90], (200, 2)).round(4)
    entries = [Light(a, e, 0.1, (1, 2, 3)) for a, e in [*angles, (70, 90), (-70, -90)]]
    assert Lights.of(entries).listed() == entries


def test_move_sets_the_angles_that_are_given(lights):
    assert lights.move(0, azimuth_deg=-40).listed() == [Light(-40, 41.5, 0.012, SUN.color), LAMP]
    np.testing.assert_allclose(lights.move(1, 90, 0).direction[1], [1, 0, 0], atol=1e-6)
    assert lights.listed() == [SUN, LAMP]


def test_turn_wraps_round(lights):
    assert [light.azimuth_deg for light in lights.turn(170).listed()] == [-154, 50]


def test_edits_that_change_nothing_keep_every_bit(lights):
    lights = lights.replace(direction=lights.direction + np.float32(1e-7))
    for edited in lights.move(0), lights.brighten(0, 0), lights.resize(1, 0.3), lights.turn(0):
        assert same(edited, lights)


def test_a_stop_doubles_one_light(lights):
    np.testing.assert_allclose(lights.brighten(1, -2).flux, lights.flux * np.array([[1], [0.25]]))


@pytest.mark.parametrize("sigma", [1e-4, 0.05, 3.0])
def test_resize_keeps_flux(lights, sigma):
    resized = lights.resize(0, sigma)
    assert resized.listed()[0].sigma == sigma
    np.testing.assert_allclose(resized.flux, lights.flux, rtol=1e-5)


def test_tint_keeps_luminance(lights):
    red = lights.tint(0, (4, 2, 0))
    np.testing.assert_allclose(red.color[0] / red.color[0, 0], [1, 0.5, 0])
    for tinted in red, lights.tint(0, kelvin=2700):
        np.testing.assert_allclose(luminance(tinted.color), luminance(lights.color), rtol=1e-6)


def test_a_black_body_at_2856_kelvin_is_illuminant_a():
    xyz_from_rgb = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    xyz = xyz_from_rgb @ hue(kelvin=2856)
    np.testing.assert_allclose(xyz[:2] / xyz.sum(), [0.44757, 0.40745], atol=5e-4)


def test_add_takes_a_peak_or_a_strength(lights):
    assert Lights.of().add(36, 41.5, 0.012, SUN.color).listed() == [SUN]
    added = lights.add(0, 0, 0.4, kelvin=3000, strength=5)
    assert luminance(added.flux)[2] == pytest.approx(5, rel=1e-5)
    assert same(added.remove(2), lights)


def test_no_lights_render_black(lights):
    assert not np.any(jax.jit(render_lights, static_argnums=1)(lights.remove(0, 1), 8))


@pytest.mark.parametrize("angles", [(180, 5), (-180, 5), (0, 90)])
def test_a_sun_on_the_seam_or_at_the_zenith_keeps_direction_and_flux(angles):
    sun = Lights.of().add(*angles, 0.005, (2e5, 2e5, 2e5))
    total, centroid = _moments(sun)
    np.testing.assert_allclose(total, 2e5 * 2 * np.pi * 0.005**2, rtol=0.01)
    assert angle_between(centroid, sun.direction[0]) < 0.2


@jax.jit
def _moments(lights):
    envmap = render_lights(lights, 128)
    return flux(envmap), flux(envmap * directions(128))


EDITS = {
    "move": lambda lights, index, x: lights.move(index, azimuth_deg=-40 * x),
    "turn": lambda lights, index, x: lights.turn(170 * x),
    "brighten": lambda lights, index, x: lights.brighten(index, x),
    "tint": lambda lights, index, x: lights.tint(index, (x, 2, 1)).tint(0, kelvin=2700 * x),
    "resize": lambda lights, index, x: lights.resize(index, 0.1 * x),
    "add": lambda lights, index, x: lights.add(20 * x, 10, 0.1 * x, kelvin=3000, strength=x),
    "remove": lambda lights, index, x: lights.remove(0),
    "strengths": lambda lights, index, x: lights.strengths(),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_under_jit_is_the_same_edit(lights, edit):
    @jax.jit
    def traced(given, index, x):
        """With everything traced, with the lights or the numbers alone, and with nothing."""
        cases = (given, index, x), (given, -1, 1.5), (lights, index, x), (lights, -1, 1.5)
        return [edit(*case) for case in cases]

    for found in traced(lights, -1, 1.5):
        for ours, expected in zip(
            *map(jax.tree.leaves, (found, edit(lights, 1, 1.5))), strict=True
        ):
            np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-6)


def test_edits_have_gradients_and_map_over_angles(lights):
    def rightwards(azimuth):
        return lights.move(0, azimuth, 0).turn(azimuth).direction[0, 0]

    slopes = jax.jit(jax.vmap(jax.grad(rightwards)))(np.float32([0, 30]))
    np.testing.assert_allclose(slopes, np.radians(2) * np.array([1, 0.5]), rtol=1e-4)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lights: lights.move(2, 0), "no light 2; use 0 to 1"),
        (lambda lights: lights.remove(0, 1).brighten(0, 1), "add one first"),
        (lambda lights: lights.move(1, elevation_deg=91), "light 1: elevation_deg is 91"),
        (lambda lights: lights.move(1, float("nan")), "azimuth_deg is nan"),
        (lambda lights: lights.brighten(0, 39), "light 0: color"),
        (lambda lights: jax.tree.map(lambda x: x[None], lights).turn(5), "a batch"),
        (lambda lights: lights.resize(0, 0), "sigma is 0"),
        (lambda lights: lights.tint(0, (0, 0, 0)), "not all zero"),
        (lambda lights: lights.tint(0, kelvin=50), "50 K"),
        (lambda lights: Lights.of([SUN] * MAX_LIGHTS).add(0, 0), "limit"),
    ],
)
def test_wrong_edits_are_refused(lights, edit, message):
    with pytest.raises(UsageError, match=message):
        edit(lights)
