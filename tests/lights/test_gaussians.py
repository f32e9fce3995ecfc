import jax
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.integrate import quad

from everlight_jax.geometry.sphere import direction_from_angles, flux
from everlight_jax.lights import gaussians
from everlight_jax.lights.gaussians import Lights, render_lights
from tests.scenes import texel_directions

render = jax.jit(render_lights, static_argnums=1)


def light(azimuth, elevation, sigma, peak=1.0):
    direction = direction_from_angles(azimuth, elevation)[None]
    return Lights(direction, np.float32([sigma]), np.full((1, 3), peak, np.float32))


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(0.002, 1), st.sampled_from([16, 128]))
@example(180, 0, 0.004, 128)
@example(0, 90, 0.004, 128)
def test_a_light_keeps_its_flux_anywhere_at_any_size(azimuth, elevation, sigma, height):
    def ring(angle):
        return 2 * np.pi * np.sin(angle) * np.exp((np.cos(angle) - 1) / sigma**2)

    expected = 2e5 * quad(ring, 0, min(np.pi, 12 * sigma))[0]
    rendered = render(light(azimuth, elevation, sigma, 2e5), height)
    np.testing.assert_allclose(flux(rendered), expected, rtol=1e-3)


def test_a_wide_light_is_equation_3():
    lights = light(40.0, 20.0, 0.3, 5.0)
    expected = 5 * np.exp((texel_directions(64) @ np.asarray(lights.direction[0]) - 1) / 0.09)
    np.testing.assert_allclose(render(lights, 64)[..., 1], expected, rtol=2e-3, atol=1e-6)


def test_lights_drawn_one_by_one_give_the_same_map(monkeypatch):
    lights = jax.tree.map(lambda *each: np.concatenate(each), light(40, 20, 0.3), light(0, 5, 0.01))
    expected = render(lights, 16)
    monkeypatch.setattr(gaussians, "TEXELS_AT_ONCE", 0)
    np.testing.assert_allclose(render_lights(lights, 16), expected, rtol=1e-4, atol=1e-9)
