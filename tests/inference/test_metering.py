import jax
import numpy as np
import pytest

from everlight_jax.geometry.sphere import angle_between, direction_from_angles, flux, luminance
from everlight_jax.inference.compositing import composite
from everlight_jax.inference.metering import INCIDENT_TRUST
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.models.meter import Reading, incident_light
from everlight_jax.models.survey import from_log_opponents, log_opponents
from tests.inference.test_compositing import lighting, place, texture, view_of

LEVEL = np.float32(0.2)


@pytest.fixture(scope="module")
def view():
    return view_of(np.full((64, 64, 3), 0.2))


def incident(lights, ambient):
    return np.asarray(incident_light(ambient + render_lights(lights, len(ambient))))


def reading(light, azimuth=100.0, chance=1.0):
    density = lighting(azimuth, 30.0).sun_density
    return Reading(log_opponents(light / LEVEL), density, np.float32(chance), np.float32(3))


def test_an_even_sky_reads_as_its_radiance():
    color = np.float32([0.5, 1, 4])
    np.testing.assert_allclose(incident_light(np.ones((32, 64, 1)) * color), color, rtol=2e-3)
    np.testing.assert_allclose(from_log_opponents(log_opponents(color)), color, rtol=1e-5)


def test_the_light_moves_towards_the_reading_and_the_ground_stays(view):
    predicted, gain = lighting(100.0, 30.0), np.float32([3, 2, 0.5])
    lights, ambient = place(predicted, LEVEL, view, True)
    metered = place(predicted, LEVEL, view, True, reading(incident(lights, ambient) * gain))
    ratio = incident(*metered) / incident(lights, ambient)
    # The sky beside the photo stays tied to it.
    np.testing.assert_allclose(ratio, gain**INCIDENT_TRUST, rtol=0.05)
    np.testing.assert_allclose(metered[1][20:, :12], ambient[20:, :12], rtol=1e-3)


@pytest.mark.parametrize(("presence", "chance", "has_sun"), [(9, 0.1, False), (-9, 0.9, True)])
def test_the_meter_has_the_last_word_on_a_sun(view, presence, chance, has_sun):
    predicted = lighting(100.0, 30.0, presence)
    lights, _ = place(predicted, LEVEL, view, True, reading(np.ones(3, np.float32), chance=chance))
    assert np.any((lights.sigma < 0.02) & (lights.color[:, 0] > 0)) == has_sun


def test_the_sun_goes_between_the_two_opinions(view):
    lights, _ = place(lighting(90.0, 30.0), LEVEL, view, True, reading(np.ones(3, "f4"), 110.0))
    assert angle_between(lights.direction[0], direction_from_angles(100.0, 30.4)) < 1


def test_a_bright_reading_adds_no_more_to_the_photo(view):
    bright = reading(np.full(3, 100, np.float32), 30.0)
    lights, _ = place(lighting(30.0, 5.0), LEVEL, view, True, bright)
    envmap, _ = jax.jit(composite)(texture(0), view, lights)
    inside = view[..., 3:] > 0.9999
    assert luminance(flux(envmap * inside)) < 1.02 * luminance(flux(view[..., :3] * inside))
