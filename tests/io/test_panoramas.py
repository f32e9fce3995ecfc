import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.srgb import linear_from_srgb
from everlight_jax.io.panoramas import read_panorama
from everlight_jax.io.resampling import levelled
from tests.io import images
from tests.io.images import encoded, gpano, picture, sphere_picture, write_image

SCENE = np.random.default_rng(0).uniform(0.2, 1, (96, 192, 3)).astype(np.float32)


def flux(envmap):
    """By the midpoint rule, apart from the package's own solid angles."""
    height = len(envmap)
    sines = np.sin((np.arange(height) + 0.5) * np.pi / height)
    return np.einsum("hwc,h->c", envmap.astype(float), sines) * (np.pi / height) ** 2


@pytest.mark.parametrize("height", [None, 32, 40])
@pytest.mark.parametrize("texel", [(30, 50), (0, 7), (47, 191)], ids=["sky", "pole", "seam"])
def test_a_one_texel_sun_keeps_its_flux_at_any_height(tmp_path, height, texel):
    scene = SCENE.copy()
    scene[texel] = 2e5
    panorama = read_panorama(write_image(tmp_path / "a.exr", scene), height)
    assert panorama.radiance.shape == (height or 96, 2 * (height or 96), 3)
    assert panorama.is_hdr and panorama.valid.all() and panorama.radiance.min() > 0
    np.testing.assert_allclose(flux(panorama.radiance), flux(scene), rtol=0.002)


def test_bad_texels_do_not_spread_when_shrinking(tmp_path):
    scene = SCENE.copy()
    scene[10, 10], scene[20, 20] = np.nan, -1
    panorama = read_panorama(write_image(tmp_path / "a.exr", scene), 32)
    assert panorama.repaired == 6 and panorama.radiance.min() > 0.1


@pytest.mark.parametrize("scale", [1e-6, 1, 1000])
def test_the_black_nadir_is_masked_at_any_scale_and_dark_objects_are_not(tmp_path, scale):
    scene = SCENE.copy()
    scene[76:] = 1e-6  # As a lossy codec leaves it.
    scene[55:60, 20:40] = 0
    path = write_image(tmp_path / "a.exr", scene * scale)
    panorama = read_panorama(path)
    np.testing.assert_allclose(panorama.radiance, scene * scale, rtol=1e-6)
    assert panorama.valid[:76].all() and not panorama.valid[76:].any()
    small = read_panorama(path, 32).valid  # Row 25 is partly black.
    assert small[:25].all() and not small[25:].any()


def test_another_shape_is_refused_with_the_reason(tmp_path):
    with pytest.raises(EverLightError, match=r"1.5:1.*is 2:1"):
        read_panorama(write_image(tmp_path / "a.exr", SCENE[:, :144]))


def test_an_eight_bit_panorama_is_linearised_and_marked(tmp_path):
    Image.fromarray(picture(32, 64)).save(tmp_path / "a.png")
    panorama = read_panorama(tmp_path / "a.png")
    np.testing.assert_allclose(panorama.radiance, linear_from_srgb(picture(32, 64) / 255), 1e-5)
    assert not panorama.is_hdr


def test_a_large_jpeg_of_awkward_size_keeps_its_shape(tmp_path):
    Image.fromarray(picture(513, 1026)).save(tmp_path / "a.jpg")
    assert read_panorama(tmp_path / "a.jpg", 32).radiance.shape == (32, 64, 3)


@pytest.mark.parametrize(
    "pitch, roll, as_elements", [(0, 90, False), (20, -35, True), (-8, 0, False)]
)
def test_a_tilted_panorama_is_levelled(tmp_path, pitch, roll, as_elements):
    # Google's pose is about X and then the forward axis, which is our −Z.
    pose = Rotation.from_euler("XZ", [pitch, -roll], degrees=True).as_matrix()
    tags = gpano(as_elements, PosePitchDegrees=pitch, PoseRollDegrees=roll, PoseHeadingDegrees=70)
    (tmp_path / "a.webp").write_bytes(
        encoded(sphere_picture(128, pose), "webp", lossless=True, xmp=tags)
    )
    expected = linear_from_srgb(sphere_picture(128) / 255)
    assert np.abs(read_panorama(tmp_path / "a.webp").radiance - expected).mean() < 0.003


@pytest.mark.parametrize("roll", [3, 45, 77])
def test_levelling_keeps_a_one_texel_suns_flux(roll):
    scene = SCENE.copy()
    scene[30, 50] = 2e5
    np.testing.assert_allclose(flux(levelled(scene, 10, roll)), flux(scene), rtol=0.01)


HALF = {"CroppedAreaImageWidthPixels": 1024, "CroppedAreaImageHeightPixels": 512}
HALF |= {"FullPanoWidthPixels": 2048, "FullPanoHeightPixels": 1024}


@pytest.mark.parametrize(
    "pixels, tags, layout",
    [
        (sphere_picture(64), gpano(**HALF), "partial panorama"),
        (sphere_picture(64)[16:48], gpano(), "partial panorama"),
        (sphere_picture(64), gpano(ProjectionType="cylindrical"), "cylindrical"),
        (images.dual_fisheye(128), b"", "fisheye"),
        (images.dual_fisheye(128), gpano(), "fisheye"),
    ],
    ids=["partial", "band", "cylinder", "fisheye", "tagged fisheye"],
)
def test_another_layout_is_refused_by_name(tmp_path, pixels, tags, layout):
    (tmp_path / "a.jpg").write_bytes(encoded(pixels, xmp=tags))
    with pytest.raises(EverLightError, match=layout):
        read_panorama(tmp_path / "a.jpg")


def test_a_jpeg_takes_little_more_memory_than_its_floats(tmp_path):
    path = images.write_flat_jpeg(tmp_path / "a.jpg", 4096, 2048)
    tracemalloc.start()
    texels = read_panorama(path).valid.size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 17 * texels
