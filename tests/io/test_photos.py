import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.geometry.srgb import linear_from_srgb
from everlight_jax.io import decoding
from everlight_jax.io.photos import Photo, read_photo
from everlight_jax.jobs import plan_jobs
from everlight_jax.runtime.options import Options
from tests.io import images
from tests.io.images import exif, picture, write_image

PICTURE = picture()
LINEAR = np.asarray(linear_from_srgb(PICTURE / 255))


def saved(path, pixels=PICTURE, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return read_photo(path)


def assert_close(photo, linear, mean_error):
    assert photo.rgba.shape == (*linear.shape[:2], 4)
    assert np.abs(photo.rgba[..., :3] - linear).mean() <= mean_error
    assert np.all(photo.rgba[..., 3] == 1)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", range(9))
def test_orientation_is_applied_once_and_before_the_field_of_view(tmp_path, suffix, orientation):
    tags = exif(orientation, focal_mm=26)
    stored = Image.fromarray(PICTURE)
    stored.info["exif"] = tags
    upright = np.asarray(linear_from_srgb(np.asarray(ImageOps.exif_transpose(stored)) / 255))
    quality = {} if suffix == "tif" else {"quality": 95}
    photo = saved(tmp_path / f"a.{suffix}", exif=tags, **quality)
    assert_close(photo, upright, 0.01)
    np.testing.assert_allclose(photo.resized(*photo.shape[:2]), photo.rgba, atol=1e-6)
    assert photo.fov_deg == pytest.approx(53.1 if orientation >= 5 else 67.3, abs=0.05)


@pytest.mark.parametrize(
    "tags, sound",
    [
        (exif(), False),
        (exif(focal_mm=0), False),
        (exif(focal_mm=1), False),
        (exif(focal_mm=65535), False),
        (exif(focal_mm=26, size=(4032, 2268)), False),
        (exif(focal_mm=26, size=(4032, 3024)), True),
        (exif(focal_mm=26, size=(3024, 4032)), True),
        (b"Exif\0\0not a directory", False),
    ],
    ids=["none", "zero", "1 mm", "junk", "cropped", "resized", "turned", "damaged"],
)
def test_only_a_sound_focal_length_is_used(tmp_path, tags, sound):
    assert (saved(tmp_path / "a.jpg", exif=tags).fov_deg is not None) == sound


P3_FROM_709 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
ADOBE_FROM_709 = [[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]


@pytest.mark.parametrize("suffix", ["png", "heic", "16.tif", "16.png"])
@pytest.mark.parametrize(
    "primaries, matrix", [(images.DISPLAY_P3, P3_FROM_709), (images.ADOBE_RGB, ADOBE_FROM_709)]
)
def test_colours_are_converted_through_the_profile(tmp_path, suffix, primaries, matrix):
    encoded = (LINEAR @ np.transpose(matrix)) ** (1 / 2.2)
    path, profile = tmp_path / f"a.{suffix}", images.icc_profile(primaries, 2.2)
    if suffix.startswith("16"):
        attribute = "ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8)
        photo = read_photo(write_image(path, encoded, "uint16", [attribute]))
    else:
        eight_bit = np.rint(encoded * 255).astype(np.uint8)
        photo = saved(path, eight_bit, icc_profile=profile, quality=-1, chroma=444)
    assert_close(photo, LINEAR, 0.003)
    assert np.abs(np.asarray(linear_from_srgb(encoded)) - LINEAR).mean() > 0.008


@pytest.mark.parametrize(
    "name, dtype", [("a.jpg", "uint8"), ("a.png", "uint16"), ("a.exr", "half")]
)
def test_bytes_and_open_files_equal_the_path(tmp_path, name, dtype):
    path = write_image(tmp_path / name, PICTURE / 255, dtype)
    expected = read_photo(path)
    assert expected.is_linear == (dtype == "half")
    with path.open("rb") as file:
        for source in (path.read_bytes(), bytearray(path.read_bytes()), file):
            np.testing.assert_array_equal(read_photo(source).values, expected.values)
        with pytest.raises(EverLightError, match=f"{name}: is empty.*seek"):
            read_photo(file)
    with pytest.raises(EverLightError, match="^the data: .*damaged"):
        read_photo(path.read_bytes()[:-300])
    with path.open() as file, pytest.raises(UsageError, match="'rb'"):
        read_photo(file)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [[0], [0, 1, 2]], ids=["grey", "colour"])
def test_sixteen_bits_are_scaled_and_kept(tmp_path, suffix, channels):
    deep = PICTURE[..., channels].astype(np.uint16) * 256 + 77
    photo = read_photo(write_image(tmp_path / f"a.{suffix}", deep, "uint16"))
    assert_close(photo, np.asarray(linear_from_srgb(deep / 65535)), 1e-6)


def test_a_sixteen_bit_tiff_is_turned_upright(tmp_path):
    path = write_image(tmp_path / "a.tif", PICTURE / 255, "uint16", [("Orientation", 6)])
    assert_close(read_photo(path), np.rot90(LINEAR, -1), 1e-4)


@pytest.mark.parametrize(
    "mode, suffix",
    [("L", "jpg"), ("LA", "png"), ("1", "png"), ("P", "png"), ("P", "gif"), ("RGBA", "png")]
    + [("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "bmp"), ("RGB", "JPG")],
)
def test_every_mode_gives_the_same_as_rgb(tmp_path, mode, suffix):
    image = Image.fromarray(PICTURE).convert(mode)
    photo = saved(tmp_path / f"é a.{suffix}", image)
    assert_close(photo, read_photo(np.asarray(image.convert("RGB"))).rgba[..., :3], 0.01)


@pytest.mark.parametrize("name", ["8.png", "16.png", "8.webp", "linear.exr"])
def test_transparent_pixels_are_unobserved_whatever_colour_they_hide(tmp_path, name):
    alpha = np.full((48, 64, 1), 255, np.uint8)
    alpha[:, :16], alpha[:, 16:32] = 0, 51
    expected, path = np.dstack([LINEAR * alpha, alpha]) / 255, tmp_path / name
    if name == "linear.exr":
        write_image(path, expected)
    elif name == "16.png":
        straight = np.dstack([PICTURE, alpha]) / 255
        write_image(path, straight, "uint16", [("oiio:UnassociatedAlpha", 1)])
    else:
        Image.fromarray(np.dstack([PICTURE, alpha])).save(path, lossless=True)
    np.testing.assert_allclose(read_photo(path).rgba, expected, atol=1e-4)


@pytest.mark.parametrize("suffix", ["exr", "tif"])
def test_a_float_plate_is_linear_and_keeps_its_range(tmp_path, suffix):
    assert_close(read_photo(write_image(tmp_path / f"a.{suffix}", LINEAR * 30)), LINEAR * 30, 0)


def test_a_plate_beyond_any_real_brightness_is_refused():
    with pytest.raises(EverLightError, match="Scale it"):
        Photo.from_linear(LINEAR * 1e30)


def test_the_content_decides_the_format(tmp_path):
    assert_close(saved(tmp_path / "upload", format="PNG"), LINEAR, 1e-6)
    path = write_image(tmp_path / "a.exr", LINEAR).rename(tmp_path / "a.jpg")
    assert_close(read_photo(path), LINEAR, 0)


def test_arrays_and_pillow_images_equal_the_file():
    for source in (PICTURE, PICTURE / 255, PICTURE.astype(np.uint16) * 257):
        assert_close(read_photo(source), LINEAR, 1e-6)
    assert_close(read_photo(Image.fromarray(PICTURE)), LINEAR, 1e-6)
    assert_close(Photo.from_linear(LINEAR * 5), LINEAR * 5, 0)


@pytest.mark.parametrize(
    "array",
    [PICTURE * 1.0, PICTURE.astype(int), PICTURE.transpose(2, 0, 1), PICTURE[None], PICTURE[:0]]
    + [LINEAR * np.nan, None],
)
def test_an_ambiguous_array_is_refused(array):
    with pytest.raises(UsageError):
        read_photo(array)


def test_shrinking_averages_light_and_not_codes():
    stripes = np.zeros((6, 4096, 3), np.uint8)
    stripes[:, ::2] = 255
    photo = read_photo(stripes)
    assert photo.shape == (3, 2048, 4) and photo.aspect == 4096 / 6
    np.testing.assert_allclose(photo.rgba[..., :3], 0.5, atol=0.004)


@pytest.mark.parametrize("rows, columns", [(7, 9), (48, 5), (100, 131)])
def test_resizing_is_an_exact_area_average(rows, columns):
    fine = np.repeat(LINEAR, rows, axis=0).reshape(rows, 48, 64, 3).mean(axis=1)
    expected = np.repeat(fine, columns, axis=1).reshape(rows, columns, 64, 3).mean(axis=2)
    np.testing.assert_allclose(read_photo(PICTURE).resized(rows, columns)[..., :3], expected, 1e-4)


@pytest.mark.parametrize("size", [(48, 64), (900, 1200)], ids=["png", "jpeg"])
def test_the_copy_has_the_pixels_and_no_metadata(tmp_path, size):
    tags = exif(6, 26, gps=True)
    photo = saved(tmp_path / "a.jpg", picture(*size), exif=tags, comment=b"SECRET-PLACE")
    copy = photo.write_copy(tmp_path)
    assert b"SECRET" in (tmp_path / "a.jpg").read_bytes() and b"SECRET" not in copy.read_bytes()
    with Image.open(copy) as image:
        assert not image.getexif()
    assert_close(read_photo(copy), photo.rgba[..., :3], 0.003)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_two_hundred_megapixels_are_read_in_little_memory(tmp_path):
    path = images.write_flat_jpeg(tmp_path / "a.jpg", 16320, 12240)
    script = (
        "import re, sys; from everlight_jax.io.photos import read_photo\n"
        "photo = read_photo(sys.argv[1]); status = open('/proc/self/status').read()\n"
        r"print(*photo.shape, photo.values.min(), re.search(r'VmHWM:\s*(\d+)', status)[1])"
    )
    command = [sys.executable, "-W", "error", "-c", script, path]
    *facts, peak_kib = map(int, subprocess.check_output(command).split())
    assert facts == [1530, 2040, 4, 128] and peak_kib < 200_000


@pytest.mark.parametrize("side", [17400, 30000, 65000])
@pytest.mark.filterwarnings("error")
def test_a_file_that_claims_too_much_is_refused_unread(tmp_path, side):
    with pytest.raises(EverLightError, match="limit of 300 megapixels"):
        read_photo(images.write_flat_jpeg(tmp_path / "a.jpg", side, side, whole=False))
    assert Image.MAX_IMAGE_PIXELS < 1e8  # The host program keeps Pillow's guard.


@pytest.mark.parametrize("name", ["a.DNG", "a.nef", "renamed.tif"])
def test_a_raw_file_is_refused_and_its_thumbnail_not_returned(tmp_path, name):
    with pytest.raises(EverLightError, match=f"{name}: is a camera raw"):
        saved(tmp_path / name, format="TIFF", tiffinfo={50706: bytes([1, 4, 0, 0])})


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.8])
def test_an_empty_or_cut_off_file_is_one_line(tmp_path, capfd, suffix, kept):
    path = tmp_path / f"a.{suffix}"
    saved(path, np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(EverLightError, match=rf"^\S+a.{suffix}: .*$"):
        read_photo(path)
    assert capfd.readouterr().err == ""


def test_each_unusable_input_names_its_cause(tmp_path):
    (tmp_path / "text.jpg").write_text("not a photo")
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    causes = {"absent.jpg": "No such file", "text.jpg": "not an image", "": "folder"}
    for name, cause in (causes | {"clear.png": "transparent"}).items():
        with pytest.raises(EverLightError, match=cause):
            read_photo(tmp_path / name)


def test_a_jpeg_with_a_raw_files_name_is_read(tmp_path):
    assert_close(saved(tmp_path / "a.dng", format="JPEG", quality=95), LINEAR, 0.01)


def test_a_search_finds_every_kind_of_image_and_no_thumbnails(tmp_path):
    (tmp_path / "@eaDir" / "a.jpg").mkdir(parents=True)
    saved(tmp_path / "@eaDir" / "a.jpg" / "SYNOPHOTO_THUMB_M.jpg")
    for name in "a.tga", "b.jxl", "c.dpx", "d.jp2":
        write_image(tmp_path / name, PICTURE, "uint8")
    (tmp_path / "e.psd").write_bytes(b"8BPS" + bytes(30))
    tga, jxl, *unread = (job.path for job in plan_jobs([tmp_path], Options()).jobs)
    assert_close(read_photo(tga), LINEAR, 1e-6)
    assert_close(read_photo(jxl), LINEAR, 0.01)
    for path, cause in zip(unread, ["log curve", ".jp2 files", ".psd files"], strict=True):
        with pytest.raises(EverLightError, match=cause):
            read_photo(path)


def test_an_anamorphic_plate_is_stretched(tmp_path):
    path = write_image(tmp_path / "a.exr", LINEAR, attributes=[("PixelAspectRatio", 2.0)])
    assert_close(read_photo(path), LINEAR.repeat(2, axis=1), 1e-6)
    assert read_photo(path).aspect == 128 / 48


def test_heic_without_its_package_says_what_to_install(tmp_path, monkeypatch):
    saved(tmp_path / "a.heic")
    monkeypatch.setattr(decoding, "pillow_heif", None)
    monkeypatch.setattr(decoding, "FORMATS", decoding.FORMATS[:-1])
    with pytest.raises(EverLightError, match="pip install pillow-heif"):
        read_photo(tmp_path / "a.heic")
