import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

import everlight_jax
from everlight_jax import EverLightError, Photo, UsageError
from everlight_jax.geometry.srgb import linear_from_srgb
from tests.io.images import exif, picture
from tests.scenes import texel_directions


@pytest.fixture(scope="module")
def model(smoke_weights):
    return everlight_jax.load(smoke_weights)


def texel_means(linear, fov, pitch, roll, height):
    """Each pixel is dropped into the texel that it lies in, with none of the package's geometry."""
    rows, columns, _ = linear.shape
    focal = columns / 2 / np.tan(np.radians(fov) / 2)
    up, right = np.meshgrid(
        rows / 2 - 0.5 - np.arange(rows), np.arange(columns) + 0.5 - columns / 2, indexing="ij"
    )
    level = (right + 1j * up) * np.exp(-1j * np.radians(roll))
    tilted = (focal + 1j * level.imag) * np.exp(1j * np.radians(pitch))
    azimuth = np.arctan2(level.real, tilted.real)
    elevation = np.arctan2(tilted.imag, np.hypot(level.real, tilted.real))
    texel = ((0.5 - elevation / np.pi) * height).astype(int), (azimuth / np.pi + 1) * height
    texel = texel[0], texel[1].astype(int)
    sums, counts = np.zeros((height, 2 * height, 3)), np.zeros((height, 2 * height))
    np.add.at(sums, texel, linear)
    np.add.at(counts, texel, 1)
    return sums / np.maximum(counts, 1)[..., None], counts > 0


def test_the_map_matches_a_busy_photo_within_two_percent(model):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(1500, 2000, 3)), (1, 1, 0))
    photo = np.clip(130 + 20 * noise / noise.std(), 20, 240).astype(np.uint8)
    result = model.estimate(photo, fov_deg=70, pitch_deg=-20, roll_deg=10)
    expected, seen = texel_means(np.asarray(linear_from_srgb(photo / 255)), 70, -20, 10, 512)
    assert result.envmap.shape == (512, 1024, 3) and result.envmap.dtype == np.float32
    assert np.median(np.abs(result.envmap[seen] / expected[seen] - 1)) < 0.02


def test_a_wide_map_shows_detail_that_the_usual_one_cannot_under_the_same_light(model):
    stripes = np.where(np.arange(1024) // 8 % 2, 200, 60).astype(np.uint8)
    photo = np.broadcast_to(stripes[:, None], (768, 1024, 3))
    usual = model.estimate(photo, fov_deg=30, pitch_deg=0, roll_deg=0)
    wide = usual.with_width(2048)
    assert wide.envmap.shape == wide.residual.shape == (1024, 2048, 3)
    assert wide.envmap[512, 960:1088].std() > 1.6 * usual.envmap[256, 480:544].std()
    shrunk = wide.envmap.reshape(64, 16, 128, 16, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(shrunk, usual.envmap.reshape(64, 8, 128, 8, 3).mean((1, 3)), 0.1)


def test_the_field_of_view_is_the_flag_then_exif_then_the_models(model, tmp_path):
    Image.fromarray(picture()).save(tmp_path / "a.jpg", exif=exif(focal_mm=26))
    cases = [(tmp_path / "a.jpg", 40, 40, "given"), (tmp_path / "a.jpg", None, 67.3, "exif")]
    for photo, flag, fov, source in [*cases, (picture(), None, 60, "default")]:
        result = model.estimate(photo, fov_deg=flag, pitch_deg=0)
        assert result.camera.fov_deg == pytest.approx(fov, abs=0.05)
        assert list(result.camera_source.values()) == [source, "given", "default"]


def test_transparent_pixels_have_no_effect(model):
    photo = np.dstack([picture(), np.full((48, 64), 255, np.uint8)])
    photo[:, :32] = 0
    other = photo.copy()
    other[:, :32, :3] = 255
    first, second = model.estimate_batch([photo, other], fov_deg=90)
    np.testing.assert_array_equal(first.envmap, second.envmap)
    assert first.envmap[240:270, 440:490].min() > 0


def test_a_plates_sun_keeps_its_flux(model):
    plate = np.full((200, 200, 3), 0.2, np.float32)
    plate[98:102, 98:102] = 2e5
    envmap = model.estimate(Photo.from_linear(plate), fov_deg=60).envmap
    pixel, texel = (2 * np.tan(np.pi / 6) / 200) ** 2, (np.pi / 512) ** 2
    found = envmap[246:266, 502:522, 1].sum() * texel
    assert found == pytest.approx(16 * 2e5 * pixel, rel=0.05)


def test_one_photo_and_seed_give_one_result_and_no_size_compiles_again(model):
    alone, compiled = model.estimate(picture(), seed=3), []

    def listen(event, *_, **__):
        compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    photos = [picture(300, 17), picture(5, 2500)[..., 0], picture(), picture()]
    batch = model.estimate_batch(iter(photos), fov_deg=[20, 120.5, None, None], seed=[0, 0, 3, 4])
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled
    np.testing.assert_array_equal(batch[2].envmap, alone.envmap)
    assert not np.array_equal(batch[3].envmap, alone.envmap)
    assert [result.camera.fov_deg for result in batch] == [20, 120.5, 60, 60]


@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 300), st.integers(1, 4)),
    camera=st.tuples(st.floats(0.1, 179), st.floats(-90, 90), st.floats(-180, 180)),
    level=st.sampled_from([0, 1e-30, 1e-4, 1, 1e4, 9e5]),
    share=st.sampled_from([0.001, 0.5, 1]),
)
@example(size=(1, 1, 3), camera=(60, 0, 0), level=0, share=1)
@example(size=(300, 1, 3), camera=(179, 90, 180), level=1, share=1)
@example(size=(1, 300, 3), camera=(0.1, -90, 0), level=9e5, share=1)
@example(size=(300, 300, 3), camera=(60, 0, 0), level=1e38, share=3e-5)
def test_every_photo_and_camera_give_a_finite_result(model, size, camera, level, share):
    pixels = level * (np.random.default_rng(0).random(size) < share)
    if size[2] in (2, 4):
        pixels[..., -1] = pixels[..., -1] > 0
        pixels[0, 0, -1] = 1
    result = model.estimate(Photo.from_linear(pixels), *camera)
    for array in (result.envmap, result.residual, result.lights.color):
        assert np.isfinite(array).all() and (array >= 0).all()
    result.lights.listed()  # Refuses what lights.json could not hold.


def test_a_light_goes_where_it_is_put(model):
    result = model.estimate(picture())
    envmap = result.with_lights(everlight_jax.Lights.of().add(-100, 30, 0.02, strength=50)).envmap
    brightest = texel_directions(512).reshape(-1, 3)[envmap.sum(axis=-1).argmax()]
    np.testing.assert_allclose(brightest, [-0.853, 0.5, 0.150], atol=0.01)


@pytest.mark.parametrize(
    "wrong",
    [{"fov_deg": 0}, {"fov_deg": 180}, {"pitch_deg": np.nan}, {"seed": -1}, {"seed": 1.5}]
    + [{"width": 1023}, {"width": 16384}],
)
def test_a_wrong_option_is_refused_by_name(model, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        model.estimate(picture(), **wrong)


def test_a_batch_refuses_one_photo_and_lists_of_another_length(model):
    assert model.estimate_batch([]) == []
    for photos, options in [("a.jpg", {}), (picture(), {}), ([picture()], {"seed": [1, 2]})]:
        with pytest.raises(UsageError):
            model.estimate_batch(photos, **options)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine without a GPU")
def test_an_absent_accelerator_is_an_error(smoke_weights):
    with pytest.raises(EverLightError, match="no gpu device"):
        everlight_jax.load(smoke_weights, device="gpu")
