"""The paper's pipeline around perfect networks: what it loses is then its own doing."""

import functools

import jax
import numpy as np
import pytest

from everlight_jax.configs import paper
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import flux
from everlight_jax.geometry.warp import panorama_to_photo
from everlight_jax.inference import pipeline
from everlight_jax.inference.promises import keep_off_photo
from everlight_jax.inference.stages import build_stage
from everlight_jax.inference.types import Inputs
from everlight_jax.lights.fit import fit_panorama
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.models import generator, predictor
from everlight_jax.training.config import plain
from tests.scenes import synthetic_panorama, texel_directions

CONFIG = paper.get_config()
HEIGHT = CONFIG.predictor.model.height
CAMERA = Camera(70.0, 10.0, 5.0)
render = jax.jit(render_lights, static_argnums=1)


@pytest.fixture(scope="module")
def estimate():
    """From a true map to the fit's own error, the estimate's error, and the estimated lights."""
    stages = (build_stage(name, plain(CONFIG[name].model)) for name in ("predictor", "generator"))
    networks = pipeline.Networks(*stages)

    @jax.jit
    def photograph(truth):
        color = panorama_to_photo(truth, CAMERA, HEIGHT, HEIGHT).clip(0, 1)
        return jax.numpy.pad(color, ((0, 0), (0, 0), (0, 1)), constant_values=1)

    jitted = jax.jit(pipeline.estimate, static_argnums=0)

    def run(truth):
        fit = fit_panorama(truth)
        answers = {"predictor": truth, "generator": np.minimum(truth, fit.threshold)}
        prediction, maps = jitted(
            networks, answers, Inputs(photograph(truth), CAMERA), np.uint32(3)
        )
        fitted = answers["generator"] + render(fit.lights, HEIGHT)
        errors = (jax.jit(irradiance_error)(truth, each) for each in (fitted, maps.envmap))
        return *errors, prediction.lights.listed()

    with pytest.MonkeyPatch.context() as patch:
        # Each network's parameters are the right answer.
        patch.setattr(predictor, "predict_light_map", lambda _, answer, *__: answer)
        patch.setattr(generator, "generate_texture", lambda _, answer, *__: answer)
        yield run


def lit_by(*lamps):
    """Each lamp is an azimuth and an elevation in degrees, a bandwidth and a flux."""
    envmap = np.minimum(synthetic_panorama(HEIGHT), 0.9).astype(float)
    for *place, sigma, power in lamps:
        azimuth, elevation = np.radians(place)
        centre = np.array([np.sin(azimuth), np.tan(elevation), -np.cos(azimuth)])
        cosine = texel_directions(HEIGHT) @ centre * np.cos(elevation)
        envmap += power * np.exp((cosine[..., None] - 1) / sigma**2) / (2 * np.pi * sigma**2)
    return envmap.astype(np.float32)


@pytest.mark.parametrize("place", [(140, 45), (180, 8), (15, 25)], ids=["behind", "seam", "shown"])
def test_a_sun_stays_sharp_and_the_pipeline_adds_under_a_point(estimate, place):
    own, error, (sun, *_) = estimate(lit_by((*place, 0.005, 20), (*place, 0.06, 0.3)))
    assert error < own + 0.01
    assert sun.sigma < 0.01
    assert abs((sun.azimuth_deg - place[0] + 180) % 360 - 180) < 0.5
    assert sun.elevation_deg == pytest.approx(place[1], abs=0.5)


def test_twelve_lamps_stay_twelve_and_the_pipeline_adds_under_a_point(estimate):
    lamps = [(30 * n, 20 + 15 * (n % 3), 0.015, 0.5 + 0.1 * n) for n in range(12)]
    own, error, lights = estimate(lit_by(*lamps))
    assert error < own + 0.01
    assert sum(light.sigma < 0.02 and min(light.color) > 100 for light in lights) == 12


def test_a_light_that_overlaps_a_wall_shrinks_into_its_window():
    """Dimming would keep it off the wall too, but at the cost of nearly all its light."""
    shown = np.ones((128, 256, 1), np.float32)
    shown[50:78, 128:156] = 0  # 39° square, from straight ahead to the right.
    wall = np.full((128, 256, 3), 0.1, np.float32)
    lights = Lights(np.float32([[0, 0, -1]]), np.float32([0.2]), np.full((1, 3), 50, np.float32))
    spill = plain(CONFIG.predictor.model)["spill"]
    kept = jax.jit(functools.partial(keep_off_photo, **spill))(lights, wall, shown)
    np.testing.assert_allclose(kept.flux, lights.flux, rtol=0.02)
    assert 0 < kept.listed()[0].azimuth_deg < 20
    added = np.maximum(render(kept, 128) - wall, 0)
    assert flux(added * shown).max() < 0.02 * flux(wall * shown).max()
