import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps

from everlight_jax.errors import EverLightError
from everlight_jax.io.photos import Photo, read_copy, read_full_size, read_photo
from tests.io.images import dual_fisheye, encoded, exif, gpano, mottled, sphere_picture, write_image

SCENE = mottled(120, 160)
GRAIN = np.random.default_rng(1).normal(0, 1.5, (240, 320, 1))


def framed(border, fill, scene=SCENE):
    return ImageOps.expand(Image.fromarray(scene), border, fill)


def screenshot(backdrop, ink):
    image = framed((0, 90, 0, 140), backdrop)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 160, 24), fill=(90, 90, 100))
    draw.text((8, 6), "9:41 Photos", fill=ink)
    draw.text((8, 222), "A long caption below it", fill=ink)
    image.paste(Image.fromarray(SCENE[:20]), (0, 325))
    return image


BORDERED = {
    "letterbox": framed((0, 21), "black"),
    "pillarbox": framed((27, 0), (16, 16, 16)),
    "frame": framed(7, "white"),
    "instant print": framed((9, 9, 9, 40), (245, 240, 230)),
    "caption strip": framed((0, 0, 0, 20), "white"),
    "framed letterbox": framed(12, "white", np.asarray(framed((0, 21), "black"))),
    "dark screenshot": screenshot("black", "white"),
    "light screenshot": screenshot((242, 242, 247), "black"),
}


@pytest.mark.parametrize("name", BORDERED)
def test_the_photo_is_the_picture_inside_its_border(name):
    for source in (encoded(BORDERED[name], "png"), np.asarray(BORDERED[name])):
        np.testing.assert_array_equal(read_photo(source).values, SCENE)
    lossy = read_photo(encoded(BORDERED[name], quality=85))
    assert lossy.shape == (120, 160, 4) and lossy.aspect == 4 / 3


def test_a_bar_that_meets_a_black_sky_is_as_high_as_the_other():
    night = SCENE.copy()
    night[:40] = 0
    night[30:40, ::7] = 200
    night[:60, 50:] = 0
    np.testing.assert_array_equal(read_photo(framed((0, 21), "black", night)).values, night)


def test_the_field_of_view_is_that_of_the_picture():
    photo = read_photo(encoded(BORDERED["pillarbox"], exif=exif(focal_mm=26)))
    assert photo.fov_deg == pytest.approx(67.3, abs=0.05)


def test_a_plates_bars_go_and_its_highlights_stay():
    plate = np.pad(SCENE / np.float32(160), ((20, 20), (0, 0), (0, 0)))
    assert Photo.from_linear(plate).shape == (120, 160, 4)
    assert Photo.from_linear(np.where(plate > 0, plate / 5, 9)).shape == (160, 160, 4)


def unbordered():
    rows, columns = np.indices((240, 320))[..., None]
    large, is_disc = mottled(240, 320), np.hypot(rows - 120, columns - 160) < 90
    is_panel = (abs(rows - 120) < 70) & (abs(columns - 160) < 100)
    return {
        "a subject on a plain wall": np.where(is_disc, large, 200),
        "a subject on white": np.where(is_disc, large, 255),
        "a subject on black": np.where(is_disc, large, 0),
        "a painting on a wall": np.where(is_panel, large, 180 + GRAIN + columns / 40),
        "a lamp in the dark": np.where(is_panel, 255, 0 * large),
        "a white sky over the sea": np.where(rows < 50, 255, large),
        "a black sky over the sea": np.where(rows < 120, 0, large),
        "a vignette": large
        * np.clip(1.6 - np.maximum(abs(rows - 120), abs(columns - 160)) / 60, 0, 1),
    }


@pytest.mark.parametrize("name", unbordered())
def test_plain_parts_of_the_scene_stay(name):
    assert read_photo(unbordered()[name].astype(np.uint8)).shape == (240, 320, 4)


def test_stored_photos_keep_the_frame_that_their_result_has(tmp_path):
    BORDERED["letterbox"].save(path := tmp_path / "a.png")
    assert read_copy(path).shape == read_full_size(path, 160 / 162).shape == (162, 160, 4)
    assert read_full_size(path).shape == read_full_size(path, 4 / 3).shape == (120, 160, 4)


def apple_sweep():
    tags = Image.Exif()
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.CustomRendered: 6}
    return tags


PARTIAL = gpano(
    CroppedAreaImageWidthPixels=160, CroppedAreaImageHeightPixels=120, FullPanoWidthPixels=800
)


@pytest.mark.parametrize(
    "pixels, tags, words",
    [
        (mottled(64, 128), {"xmp": gpano()}, "360° panorama.*everlight fit"),
        (sphere_picture(128), {}, "360° panorama.*everlight fit"),
        (dual_fisheye(128), {}, "fisheye"),
        (SCENE, {"xmp": PARTIAL}, "partial panorama"),
        (SCENE, {"xmp": gpano(ProjectionType="cylindrical")}, "swept"),
        (SCENE, {"exif": apple_sweep()}, "swept"),
        (mottled(64, 256), {"exif": exif(focal_mm=26, size=(256, 64))}, "swept"),
        (sphere_picture(256)[96:160], {}, "swept"),
    ],
    ids=["tagged", "bare", "fisheye", "partial", "cylinder", "apple", "other makes", "bare sweep"],
)
def test_a_panorama_is_no_photo(pixels, tags, words):
    with pytest.raises(EverLightError, match=words):
        read_photo(encoded(pixels, **tags))


def test_an_hdr_map_is_no_photo(tmp_path):
    with pytest.raises(EverLightError, match="everlight fit"):
        read_photo(write_image(tmp_path / "a.exr", sphere_picture(128) * 10.0))


@pytest.mark.parametrize(
    "pixels, tags",
    [
        (mottled(128, 256), {}),
        (np.hstack([mottled(128, 128), mottled(128, 128)[:, ::-1]]), {}),
        (np.full((128, 256, 3), 99, np.uint8), {}),
        (mottled(64, 512), {}),
        (mottled(64, 256), {"exif": exif(focal_mm=26, size=(4000, 3000))}),
        (SCENE, {"xmp": gpano()}),
    ],
    ids=["2:1", "symmetric", "plain", "strip", "cropped", "reframed"],
)
def test_a_wide_photo_is_no_panorama(pixels, tags):
    assert read_photo(io.BytesIO(encoded(pixels, **tags))).shape[:2] == pixels.shape[:2]
