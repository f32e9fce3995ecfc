import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from everlight_jax.errors import UsageError
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.lights.descent import BlurredObjective, Stop, descend, regularizer
from everlight_jax.lights.fit import PAPER, FitSettings, fit_light_map, fit_lights, fit_panorama
from everlight_jax.lights.gaussians import Lights, render_lights
from everlight_jax.lights.moments import Moments

HEIGHT = 128
SMOOTH = FitSettings(max_lights=6, max_sigma=0.5, steps=0)
render = jax.jit(render_lights, static_argnums=1)
error = jax.jit(irradiance_error)


def unit(azimuth, elevation):
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    level = np.cos(elevation)
    return np.stack([level * np.sin(azimuth), np.sin(elevation), -level * np.cos(azimuth)], -1)


def lobe(azimuth, elevation, sigma, flux, height=HEIGHT):
    """Eq. 3 at the texel centres, scaled to `flux`."""
    steps = (np.arange(2 * height) + 0.5) * 180 / height
    grid = unit(steps[None] - 180, 90 - steps[:height, None])
    shape = np.exp((grid @ unit(azimuth, elevation) - 1) / sigma**2)[..., None]
    return (shape * np.multiply(flux, np.ones(3)) / total(shape)).astype(np.float32)


def total(envmap):
    return np.sum(envmap * solid_angles(len(envmap)).astype(float), axis=(0, 1))


def listed(lights):
    """Direction, σ and flux of the slots in use."""
    direction, sigma, color = (
        np.asarray(field, float) for field in (lights.direction, lights.sigma, lights.color)
    )
    flux = color * (2 * np.pi * sigma**2 * -np.expm1(-2 / sigma**2))[:, None]
    lit = color.any(axis=1)
    return direction[lit], sigma[lit], flux[lit]


def degrees_apart(a, b):
    return np.degrees(2 * np.arcsin(np.linalg.norm(a - b, axis=-1) / 2))


def room(seed, lamps):
    random = np.random.default_rng(seed)
    envmap = random.uniform(0.1, 0.3, (HEIGHT, 2 * HEIGHT, 3)).astype(np.float32)
    envmap[40:60, 30:42] = 6, 7, 9
    for _ in range(lamps):
        place = random.uniform(-180, 180), random.uniform(-30, 80)
        envmap += lobe(*place, random.uniform(0.012, 0.02), random.uniform(0.05, 0.2, 3))
    return envmap


def test_separate_lobes_are_recovered_brightest_first():
    truth = [(30, 40, 0.05, (9, 8, 7)), (-100, 10, 0.12, (2, 3, 5)), (150, -20, 0.03, (1, 0.5, 0))]
    direction, sigma, flux = listed(fit_lights(sum(lobe(*each) for each in truth)))
    azimuths, elevations, sigmas, fluxes = zip(*truth, strict=True)
    assert degrees_apart(direction, unit(azimuths, elevations)).max() < 0.2
    np.testing.assert_allclose(sigma, sigmas, rtol=0.05)
    np.testing.assert_allclose(flux, fluxes, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("place", [(180, 10), (179, -35), (0, 90), (70, -89)])
@pytest.mark.parametrize("sigma", [0.015, 0.06])
def test_a_light_on_the_seam_or_a_pole_is_one_light(place, sigma):
    direction, _, flux = listed(fit_panorama(0.1 + lobe(*place, sigma, 5)).lights)
    assert len(flux) == 1
    assert degrees_apart(direction[0], unit(*place)) < 0.3
    np.testing.assert_allclose(flux[0], 5, rtol=0.02)


def test_a_sun_is_kept_apart_from_its_aureole_and_clouds():
    sky = 0.2 + lobe(36, 40, 0.12, 3) + lobe(50, 35, 0.06, 1) + lobe(20, 44, 0.05, 1)
    envmap = sky + lobe(36, 40, 0.008, (10, 9, 8))
    fit = fit_panorama(envmap)
    direction, sigma, flux = listed(fit.lights)
    assert sigma[0] <= 0.02 < sigma[1:].min()
    assert degrees_apart(direction[0], unit(36, 40)) < 0.3
    np.testing.assert_allclose(flux[0], (10, 9, 8), rtol=0.02)


def test_a_one_texel_sun_beyond_half_float_keeps_its_flux():
    envmap = np.full((HEIGHT, 2 * HEIGHT, 3), 0.5, np.float32)
    envmap[30, 200] = 2e5
    _, sigma, flux = listed(fit_panorama(envmap).lights)
    assert len(sigma) == 1 and sigma[0] <= 0.02
    np.testing.assert_allclose(flux[0], total(envmap - 0.5), rtol=1e-4)


@pytest.mark.parametrize("lamps", [3, 15, 90])
def test_lights_and_residual_make_the_panorama_however_many_lamps(lamps):
    envmap = room(lamps, lamps)
    fit = fit_panorama(envmap)
    threshold = float(fit.threshold)
    assert threshold <= np.percentile(envmap @ (0.2126, 0.7152, 0.0722), 99.5)
    np.testing.assert_array_equal(fit.residual(envmap), np.minimum(envmap, threshold))
    lost = total(np.maximum(envmap - threshold, 0))
    np.testing.assert_allclose(listed(fit.lights)[2].sum(0), lost, rtol=1e-3)
    assert error(envmap, fit.residual(envmap) + render(fit.lights, HEIGHT)) < 0.01


@pytest.mark.parametrize("scale", [2.0**-60, 1e-3, 1e3, 2.0**60])
def test_scaling_the_map_scales_the_lights(scale):
    envmap = room(0, 5)
    plain, scaled = (listed(fit_panorama(envmap * each).lights) for each in (1.0, scale))
    for ours, expected in zip(scaled, (*plain[:2], plain[2] * scale), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0.01, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("value", [0, -1, 0.3, 1, 7e4])
def test_a_constant_map_has_no_lights(value):
    fit = jax.device_get(fit_panorama(np.full((HEIGHT, 2 * HEIGHT, 3), value, np.float32)))
    assert fit.threshold == pytest.approx(max(value, 0))
    assert not fit.lights.color.any() and (fit.lights.sigma > 0).all()
    np.testing.assert_allclose(np.linalg.norm(fit.lights.direction, axis=-1), 1, rtol=1e-5)


def test_a_smooth_map_gets_a_light_on_each_mode():
    modes = [(0, 50, 0.25, 20), (120, 10, 0.2, 2), (-110, -5, 0.2, 1)]
    light_map = 0.002 + sum(lobe(*mode, height=32) for mode in modes)
    direction, sigma, flux = listed(fit_lights(light_map, SMOOTH))
    assert degrees_apart(direction, np.array([unit(*mode[:2]) for mode in modes])).max() < 2
    assert sigma.max() <= SMOOTH.max_sigma
    np.testing.assert_allclose(flux.sum(0), total(light_map), rtol=1e-4)


def test_even_light_keeps_its_flux():
    _, _, flux = listed(fit_lights(np.ones((32, 64, 3), np.float32), SMOOTH))
    np.testing.assert_allclose(flux.sum(0), 4 * np.pi, rtol=1e-4)


def test_a_batch_gives_what_each_map_gives_alone():
    maps = np.stack(
        [lobe(40, 20, 0.2, 3, 32) + lobe(-90, 0, 0.1, 1, 32), np.zeros((32, 64, 3), "f")]
    )
    batch = jax.device_get(fit_light_map(maps[None], SMOOTH))
    alone = fit_lights(maps[0], SMOOTH)
    np.testing.assert_allclose(batch.lights.color[0, 0], alone.color, rtol=1e-4)
    np.testing.assert_allclose(batch.lights.direction[0, 0], alone.direction, atol=1e-5)
    assert batch.stop.tolist() == [[Stop.STEP_LIMIT, Stop.EMPTY]]
    rendered = render(batch.lights, 32)
    np.testing.assert_allclose(total(rendered[0, 0]), 4, rtol=1e-4)
    assert not rendered[0, 1].any()


def test_a_fit_gives_its_loss_and_why_it_stopped():
    settings = FitSettings(max_lights=2, steps=4000, halvings=2, percentile=90)
    envmap = 0.1 + lobe(40, 20, 0.3, 3, 16) + lobe(70, 30, 0.15, 1, 16)
    overflowing = np.where(envmap == envmap.max(), np.inf, envmap)
    maps = np.stack([envmap, 1024 * envmap, 0 * envmap, overflowing])
    fit = jax.device_get(fit_panorama(maps, settings))
    assert fit.stop.tolist() == [Stop.CONVERGED, Stop.CONVERGED, Stop.EMPTY, Stop.NOT_FINITE]
    assert 2 * 21 <= fit.steps[0] < 4000 and fit.steps[2] == 0
    assert fit.loss[1] == pytest.approx(fit.loss[0], rel=1e-3) and fit.loss[2] == 0
    start = fit_panorama(envmap, dataclasses.replace(settings, steps=0))
    assert start.loss > fit.loss[0] > 0


def test_the_default_takes_all_its_steps():
    fit = fit_panorama(room(0, 5))
    assert (fit.reason, fit.steps) == (Stop.STEP_LIMIT, FitSettings().steps)


def test_the_papers_gradient_needs_under_a_gigabyte():
    gradient = jax.jit(jax.grad(lambda envmap: fit_panorama(envmap, PAPER).lights.flux.sum()))
    compiled = gradient.lower(np.zeros((256, 512, 3), np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1e9


def test_gradient_through_the_fit_matches_finite_differences():
    settings = FitSettings(max_lights=3, steps=3, percentile=90)
    # An odd height, which the fit has to resize.
    envmap = lobe(0, 90, 1, 1, 100) + lobe(40, 20, 0.02, 3, 100) + lobe(-90, 0, 0.1, 2, 100)
    change = lobe(-82, 5, 0.05, (1, 2, 1), 100) + lobe(40, 21, 0.02, 1, 100)

    @jax.jit
    @jax.value_and_grad
    def measure(envmap):
        lights = fit_panorama(envmap, settings).lights
        return jnp.sum(lights.flux * lights.direction * (1 + lights.sigma[:, None]))

    (above, _), (below, _) = (measure(envmap + step * change) for step in (0.01, -0.01))
    slope = np.sum(measure(envmap)[1] * change)
    assert slope == pytest.approx(float(above - below) / 0.02, rel=0.03)
    assert np.isfinite(measure(0 * envmap)[1]).all()


def test_descent_finds_a_light_and_fuses_the_two_that_reach_it():
    light_map = lobe(20, 30, 0.15, (4, 3, 2), 32)
    start = Lights(unit([0, 42], [25, 38]).astype("f"), np.full(2, 0.15, "f"), np.ones((2, 3), "f"))

    @jax.jit
    def refine(light_map, lights):
        objective = BlurredObjective(Moments.of_map(light_map))
        return descend(
            lights, objective, FitSettings(steps=300, regularization=0), (0.01, 1)
        ).lights

    direction, sigma, flux = listed(refine(light_map, start))
    assert len(flux) == 1 and degrees_apart(direction[0], unit(20, 30)) < 0.5
    assert sigma[0] == pytest.approx(0.15, rel=0.1)
    np.testing.assert_allclose(flux[0], (4, 3, 2), rtol=1e-3)


def test_the_papers_preset_narrows_its_start_onto_a_broad_light():
    light_map = lobe(-60, 20, 0.3, 5)
    direction, sigma, flux = listed(fit_lights(light_map, dataclasses.replace(PAPER, max_lights=1)))
    assert len(flux) == 1 and degrees_apart(direction[0], unit(-60, 20)) < 1
    assert sigma[0] == pytest.approx(0.3, rel=0.05)
    np.testing.assert_allclose(flux[0], 5, rtol=0.05)


def test_regularizer_has_the_supplements_terms():
    color = np.array([[2, -1, 2], [1, 1, 1]], "f")
    lights = Lights(np.array([[0, 3, 0], [1, 0, 0]], "f"), np.array([0.5, 0.01], "f"), color)
    expected = 0.2 + 10 + 0.01 * np.sqrt(2) + 0.4, 0.8 * 0.0631
    np.testing.assert_allclose(jax.jit(regularizer)(lights), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_lights", 0), ("max_lights", 2.5), ("max_lights", 65), ("steps", -1)),
        *(("steps", True), ("percentile", 99.9), ("percentile", "98"), ("method", "papr")),
        *(("learning_rate", 0), ("learning_rate", np.nan), ("blur", -1), ("saddle", 2)),
        *(("max_sigma", np.inf), ("regularization", -1), ("negligible", None), ("halvings", 0)),
    ],
)
def test_impossible_settings_are_refused(name, value):
    with pytest.raises(UsageError, match=name):
        FitSettings(**{name: value})


@pytest.mark.parametrize("shape", [(8, 8, 3), (8, 16), (8, 16, 4), (3, 8, 16), (0, 0, 3)])
def test_what_is_no_panorama_is_refused(shape):
    with pytest.raises(UsageError, match="H, 2H, 3"):
        fit_panorama(np.zeros(shape))


@pytest.mark.parametrize("settings", [PAPER, FitSettings(np.int64(4), np.float32(97))])
def test_settings_survive_json(settings):
    assert FitSettings(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings
