import jax
import numpy as np
import pytest

from everlight_jax.evaluation import metrics
from everlight_jax.evaluation.main_light import (
    MainLight,
    find_main_light,
    main_light_errors,
    peak_blur,
)
from tests.scenes import texel_directions

nine_sphere_errors = jax.jit(metrics.nine_sphere_errors)
# Two pixels, small enough to work by hand.
TRUTH = np.array([[[1.0, 0, 0], [1, 1, 1]]])
GUESS = np.array([[[2.0, 2, 0], [4, 4, 4]]])


def test_nine_sphere_errors_on_a_case_worked_by_hand():
    # ΣGP = 14 and ΣPP = 56, so the gain is ¼ and leaves (½, −½, 0, 0, 0, 0).
    expected = {
        "si_rmse": (0.5 / 6) ** 0.5,
        "rmse": (32 / 6) ** 0.5,
        "angular_deg": 45 / 2,
        "psnr_db": 10 * np.log10(16 / (32 / 6)),
        "relative_si_rmse": (0.5 / 6) ** 0.5 / (4 / 6),
        "exposure_stops": 2,
    }
    assert jax.tree.map(float, nine_sphere_errors(TRUTH, GUESS)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("gain", [1e-12, 1e12])
def test_scale_free_errors_ignore_the_scale(gain):
    found, plain = nine_sphere_errors(TRUTH, gain * GUESS), nine_sphere_errors(TRUTH, GUESS)
    for key in ("si_rmse", "angular_deg"):
        assert found[key] == pytest.approx(float(plain[key]), 1e-4)


def test_a_black_prediction_scores_badly_and_a_perfect_one_finitely():
    black, perfect = nine_sphere_errors(TRUTH, 0 * GUESS), nine_sphere_errors(TRUTH, TRUTH)
    assert np.isfinite([*black.values(), *perfect.values()]).all()
    assert black["angular_deg"] == 90 and black["exposure_stops"] > 20
    assert black["si_rmse"] == pytest.approx((4 / 6) ** 0.5)


def test_single_sphere_errors_sum_over_channels_inside_the_mask():
    truth, guess = (np.concatenate([each, [[[9.0, 0, 5]]]], axis=1) for each in (TRUTH, GUESS))
    mask = np.array([[True, True, False]])
    found = jax.jit(lambda a, b: metrics.single_sphere_errors(a, b, mask))(truth, guess)
    # Both RMSEs leave (½, −½, 0) in one of two pixels.
    expected = {"si_rmse": 0.5, "angular_deg": 22.5, "normalized_rmse": 0.5}
    assert jax.tree.map(float, found) == pytest.approx(expected, 1e-5)


def test_compression_takes_a_root_and_sets_the_median():
    envmap = np.full((128, 256, 3), 7.0, np.float32)
    envmap[:10] *= 2**2.4
    compressed = np.asarray(jax.jit(metrics.compress_map)(envmap))
    np.testing.assert_allclose([compressed[0, 0, 0], compressed[64, 0, 0]], [1, 0.5], rtol=1e-5)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.992, 1.0])
def test_quantile_is_the_nearest_rank(share):
    values = np.random.default_rng(0).lognormal(0, 5, 1001).astype(np.float32)
    assert metrics.quantile(values, share) == np.quantile(values, share, method="nearest")


@pytest.mark.parametrize("gain", [1e-12, 1, 1e12])
def test_the_brightest_share_is_that_of_a_hundredth_of_the_solid_angle(gain):
    share = jax.jit(metrics.brightest_share)
    envmap = np.full((128, 256, 3), gain, np.float32)
    assert share(envmap) == pytest.approx(0.01, 1e-4)
    # The cap is 3% of the texels, and only 0.24% of the sphere.
    cap = (1 - np.cos(np.pi * 4 / 128)) / 2
    envmap[:4] *= 101
    assert share(envmap) == pytest.approx((0.01 + 100 * cap) / (1 + 100 * cap), 1e-4)
    assert share(0 * envmap) == 0


@jax.jit
def main_light(envmap):
    return find_main_light(envmap, peak_blur())


@pytest.mark.parametrize("row, column", [(70, 401), (100, 0), (1, 17), (250, 511)])
def test_a_sun_is_found_with_its_flux_anywhere(row, column):
    envmap = np.ones((256, 512, 3), np.float32)
    texel = (np.cos(np.pi * row / 256) - np.cos(np.pi * (row + 1) / 256)) * np.pi / 256
    envmap[row, column] += 30 / texel
    light = main_light(envmap)
    np.testing.assert_allclose(light.direction, texel_directions(256)[row, column], atol=1e-4)
    held = 30 + 2 * np.pi * (1 - np.cos(np.radians(5)))
    np.testing.assert_allclose([light.flux, light.share], [held, held / (30 + 4 * np.pi)], 1e-3)


def test_a_window_outweighs_a_brighter_speck():
    envmap = np.zeros((256, 512, 3), np.float32)
    envmap[100:110, 200:210], envmap[60, 30] = 10, 300
    centre = texel_directions(256)[104:106, 204:206].mean(axis=(0, 1))
    np.testing.assert_allclose(main_light(envmap).direction, centre, atol=1e-3)


@pytest.mark.parametrize(
    "outdoor, share, expected",
    [
        (True, 0.3, {"sun_direction_deg": 90, "sun_strength_stops": 3, "sun_found": 1}),
        (True, 0.2, {}),
        (True, 0.01, {"sun_invented": 1}),
        (False, 0.3, {}),
    ],
)
def test_sun_errors_apply_to_their_own_scenes(outdoor, share, expected):
    truth = MainLight(np.array([0.0, 1, 0]), np.float32(8), np.float32(share))
    guess = MainLight(np.array([1.0, 0, 0]), np.float32(1), np.float32(0.5))
    errors = jax.jit(main_light_errors)(truth, guess, outdoor)
    found = {key: float(value) for key, value in errors.items() if not np.isnan(value)}
    assert found == pytest.approx({"light_direction_deg": 90, **expected})
