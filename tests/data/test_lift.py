import jax
import numpy as np
import pytest
from PIL import Image

from everlight_jax.configs.lifter import lifter_config
from everlight_jax.data.lift import Lifter, expose, read_lifted, restore
from everlight_jax.data.lift_variety import swap_ground
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.io.weights import StageWeights, save_weights
from everlight_jax.training.lifter import LifterStage


def total(envmap):
    return np.sum(np.asarray(envmap) * solid_angles(len(envmap)), axis=(0, 1))


def lamp_on_the_seam(height):
    ldr = np.random.default_rng(0).uniform(0.05, 0.6, (height, 2 * height, 3)).astype(np.float32)
    ldr[height // 4 : height // 4 + 3, [-2, -1, 0, 1]] = 1
    return ldr


@pytest.fixture(scope="module")
def weights():
    config = lifter_config(smoke=True)
    shapes = jax.eval_shape(LifterStage(config).init, jax.random.key(0))["params"]
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda each: random.normal(0, 0.2, each.shape).astype("f"), shapes)
    return StageWeights(config.model.to_dict(), params)


@pytest.mark.parametrize("height", [10, 50, 64])
def test_only_clipped_pixels_change(weights, height):
    ldr = lamp_on_the_seam(height)
    hdr = Lifter(weights)(ldr)
    np.testing.assert_array_equal(hdr[ldr < 1], ldr[ldr < 1])
    assert (hdr[ldr == 1] > 1).all()


def test_half_a_turn_turns_the_result(weights):
    lifter, ldr = Lifter(weights), lamp_on_the_seam(64)
    np.testing.assert_allclose(lifter(np.roll(ldr, 64, 1)), np.roll(lifter(ldr), 64, 1), rtol=1e-4)


@pytest.mark.parametrize("value", [0, 1])
def test_black_and_white_maps_stay_finite(weights, value):
    hdr = Lifter(weights)(np.full((64, 128, 3), value, np.float32))
    assert np.isfinite(hdr).all() and (hdr >= value).all()


def test_restoring_keeps_the_flux_of_the_excess():
    ldr, excess = lamp_on_the_seam(50), np.zeros((16, 32, 3), np.float32)
    excess[4, 0], excess[4, -1] = (900, 800, 700), 50
    np.testing.assert_allclose(total(restore(ldr, excess) - ldr), total(excess), rtol=1e-4)


def test_exposure_ignores_scale_and_the_masked_nadir():
    hdr = np.full((32, 64, 3), 700, np.float32)
    hdr[:8], hdr[18:] = 9000, 0
    exposed = np.asarray(jax.jit(expose)(hdr, hdr[..., 0] > 0))
    np.testing.assert_allclose(exposed[12], 0.18, rtol=1e-5)


def test_a_swapped_ground_keeps_its_albedo():
    def scene(sky, albedo):
        return np.concatenate([np.full((16, 64, 3), each, "f") for each in (sky, sky * albedo)])

    swapped = np.asarray(jax.jit(swap_ground)(scene(np.array([2, 3, 5]), 0.1), scene(40, 0.3)))
    np.testing.assert_allclose(swapped[:16], np.broadcast_to([2, 3, 5], (16, 64, 3)))
    np.testing.assert_allclose(swapped[-1, 0], [0.6, 0.9, 1.5], rtol=1e-4)


def test_a_file_is_lifted_before_it_is_shrunk(weights, tmp_path):
    # Shrunk first, this lamp would be grey, and there would be nothing to lift.
    pixels = np.zeros((64, 128, 3), np.uint8) + 20
    pixels[20, 31] = 255
    Image.fromarray(pixels).save(tmp_path / "room.png")
    save_weights(tmp_path / "lifter.safetensors", {"lifter": weights})
    full, small = (
        read_lifted(tmp_path / "room.png", height, tmp_path / "lifter.safetensors")
        for height in (None, 16)
    )
    assert full.radiance.max() > 1 and not small.is_hdr
    np.testing.assert_allclose(total(small.radiance), total(full.radiance), rtol=1e-4)

    save_weights(tmp_path / "other.safetensors", {"predictor": weights})
    with pytest.raises(EverLightError, match="holds no lifter"):
        read_lifted(tmp_path / "room.png", 16, tmp_path / "other.safetensors")


def test_a_tall_map_is_lifted_in_strips_as_it_would_be_whole(weights, monkeypatch):
    lifter, ldr = Lifter(weights), lamp_on_the_seam(128)
    whole = lifter(ldr)
    monkeypatch.setattr("everlight_jax.data.lift.DEVICE_HEIGHT", 64)
    in_strips = lifter(ldr)
    assert total(whole - ldr).min() > 0
    np.testing.assert_allclose(total(in_strips - ldr), total(whole - ldr), rtol=0.01)
    np.testing.assert_array_equal(in_strips[ldr < 0.5], ldr[ldr < 0.5])
