import os
import resource
import signal
import struct
import sys

import numpy as np
import OpenImageIO as oiio
import pytest

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.decoding import decode
from everlight_jax.io.hdr import read_hdr, write_hdr
from tests.io.images import write_chroma_exr, write_image

RGB = np.random.default_rng(0).uniform(0.1, 4, (32, 64, 3)).astype(np.float32)
XYZ_FROM_709 = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
# From the ACES reference configuration, with its Bradford adaptation.
AP0_FROM_709 = [[0.4396, 0.3830, 0.1774], [0.0898, 0.8134, 0.0968], [0.0175, 0.1115, 0.8709]]
AP1_FROM_709 = [[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]]


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, ::2, ::-1]])
def test_exr_round_trip_is_exact_for_any_strides_and_a_sun_past_half_range(tmp_path, view):
    image = RGB.copy()
    image[3, 4] = 2e5
    write_hdr(tmp_path / "é a.EXR", image[view])
    np.testing.assert_array_equal(read_hdr(tmp_path / "é a.EXR"), image[view])


@pytest.mark.parametrize(
    "colorspace, name, matrix",
    [("rec709", "lin_rec709_scene", np.eye(3)), ("acescg", "lin_ap1_scene", AP1_FROM_709)],
)
@pytest.mark.parametrize("dtype, stored", [(np.float32, "float"), (np.float16, "half")])
def test_an_exr_declares_its_colour_space(tmp_path, colorspace, name, matrix, dtype, stored):
    write_hdr(path := tmp_path / "a.exr", RGB.astype(dtype), "piz", colorspace)
    image = oiio.ImageBuf(str(path))
    assert image.spec().getattribute("colorInteropID") == name
    assert str(image.spec().format) == stored
    np.testing.assert_allclose(image.get_pixels(), RGB @ np.transpose(matrix), atol=4e-3)
    np.testing.assert_allclose(read_hdr(path), RGB, atol=6e-3)


def test_radiance_round_trip_is_within_its_eight_bits(tmp_path):
    write_hdr(tmp_path / "a.hdr", RGB * 1e5)
    error = np.abs(read_hdr(tmp_path / "a.hdr") / 1e5 - RGB)
    assert np.all(error <= RGB.max(axis=-1, keepdims=True) / 127)


@pytest.mark.parametrize("suffix", ["exr", "hdr"])
@pytest.mark.parametrize("missing", [1, 4000])
def test_a_disk_that_fills_is_an_error_and_leaves_no_file(tmp_path, suffix, missing):
    path = tmp_path / f"a.{suffix}"
    write_hdr(path, RGB)
    size = path.stat().st_size
    path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - missing, limits[1]))
    try:
        with pytest.raises(EverLightError, match=f"a.{suffix}: cannot be written"):
            write_hdr(path, RGB)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == []


def test_a_suffix_that_would_clip_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.exr"):
        write_hdr(tmp_path / "a.png", RGB)


def test_bad_values_are_repaired_and_counted_and_an_overflowed_sun_stays_a_sun(tmp_path):
    image = np.ones((8, 16, 3), np.float32)
    image[1, 1, 0], image[2, 0], image[5, 5] = -0.01, np.nan, np.inf
    pixels = decode(write_image(tmp_path / "a.exr", image, "half"), 10**6)
    expected = np.ones_like(image)
    expected[1, 1, 0], expected[5, 5] = 0, 65504
    np.testing.assert_array_equal(pixels.values, expected)
    assert pixels.repaired == 7


def test_infinities_of_both_signs_are_damage_and_make_no_sun(tmp_path):
    image = RGB.copy()
    image[1, 1], image[2, 2], image[8:12, 8:12] = np.inf, -np.inf, np.nan
    rgb = read_hdr(write_image(tmp_path / "a.exr", image))
    assert rgb.min() == 0 and rgb.max() <= RGB.max()


@pytest.mark.parametrize(
    "pixels, fields",
    [
        (np.dstack([RGB, RGB[..., :1] / 4]), {}),
        (RGB, {"tile_width": 16, "tile_height": 16}),
        (
            np.dstack([RGB * 2, RGB]),
            {"channelnames": [f"View.{p}.{c}" for p in ("Albedo", "Combined") for c in "RGB"]},
        ),
    ],
    ids=["alpha", "tiled", "layers"],
)
def test_exr_layouts_give_the_same_rgb(tmp_path, pixels, fields):
    np.testing.assert_array_equal(read_hdr(write_image(tmp_path / "a.exr", pixels, **fields)), RGB)


def write_parts(path, parts):
    """Each part is its name and its layers. The one called `*name` holds the picture."""
    specs, images = [], []
    for part, layers in parts.items():
        channels, planes = [], []
        for layer, names in layers.items():
            channels += [f"{layer.strip('*')}.{name}".strip(".") for name in names]
            planes += [RGB[..., : len(names)] / (1 if "*" in layer else 3)]
        specs.append(oiio.ImageSpec(64, 32, len(channels), "float"))
        specs[-1].channelnames = channels
        specs[-1].attribute("name", part)
        images.append(np.dstack(planes))
    output = oiio.ImageOutput.create("exr")
    for number, (spec, image) in enumerate(zip(specs, images, strict=True)):
        assert output.open(str(path), *((spec, "AppendSubimage") if number else (tuple(specs),)))
        assert output.write_image(image)
    assert output.close()
    return path


@pytest.mark.parametrize(
    "parts",
    [
        {"x": {"albedo": "RGB", "*beauty": "RGB"}},
        {"x": {"*": "RGB", "beauty": "RGB"}},
        {"x": {"N": "XYZ", "*rgba": ["red", "green", "blue"]}},
        {"x": {"normal": "RGB", "*shot12": "RGB"}},
        {"x": {"*Composite.Combined": "RGB", "A.Combined": "RGB"}},
        {"View.AO": {"View.AO": "RGB"}, "View.Combined": {"*View.Combined": "RGB"}},
        {"depth": {"depth": "Z"}, "rgba": {"*": "RGB"}},
        {"diffuse": {"": "RGB"}, "C": {"*": "RGB"}},
        {"rgba.left": {"*": "RGB"}, "rgba.right": {"": "RGB"}},
    ],
    ids=str,
)
def test_the_finished_picture_is_found_among_parts_and_layers(tmp_path, parts):
    np.testing.assert_array_equal(read_hdr(write_parts(tmp_path / "a.exr", parts)), RGB)


@pytest.mark.parametrize(
    "layers, cause",
    [({"diffuse": "RGB", "specular": "RGB"}, "diffuse, specular"), ({"": "Z"}, "no colour")],
)
def test_a_render_without_a_finished_picture_is_refused(tmp_path, layers, cause):
    with pytest.raises(EverLightError, match=cause):
        read_hdr(write_parts(tmp_path / "a.exr", {"x": layers}))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_path_that_is_not_utf8_is_written_and_read(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9") / os.fsdecode(b"\xff.exr")
    write_hdr(path, RGB)
    np.testing.assert_array_equal(read_hdr(path), RGB)


def test_luminance_becomes_grey(tmp_path):
    path = write_image(tmp_path / "a.exr", RGB[..., 0], channelnames=["Y"])
    np.testing.assert_array_equal(read_hdr(path), RGB[..., [0, 0, 0]])


def test_luminance_and_chroma_become_rgb(tmp_path):
    rgb = read_hdr(write_chroma_exr(tmp_path / "a.exr", (3.0, 1.0, 0.5), 32, 64))
    np.testing.assert_allclose(rgb, np.broadcast_to([3.0, 1.0, 0.5], RGB.shape), rtol=0.01)


def test_the_display_window_pads_and_cuts_the_data(tmp_path):
    window = {"x": 5, "y": -2, "full_width": 60, "full_height": 40}
    expected = np.zeros((40, 60, 3), np.float32)
    expected[:30, 5:] = RGB[2:, :55]
    np.testing.assert_array_equal(
        read_hdr(write_image(tmp_path / "a.exr", RGB, **window)), expected
    )


@pytest.mark.parametrize(
    "chromaticities, matrix",
    [
        ((1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3), XYZ_FROM_709),
        ((0.7347, 0.2653, 0, 1, 0.0001, -0.077, 0.32168, 0.33767), AP0_FROM_709),
        ((0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767), AP1_FROM_709),
    ],
    ids=["xyz", "aces", "acescg"],
)
def test_other_primaries_become_rec709(tmp_path, chromaticities, matrix):
    attribute = "chromaticities", "float[8]", tuple(map(float, chromaticities))
    path = write_image(tmp_path / "a.exr", RGB @ np.transpose(matrix), attributes=[attribute])
    np.testing.assert_allclose(read_hdr(path), RGB, atol=3e-3)


@pytest.mark.parametrize("suffix", ["exr", "hdr"])
@pytest.mark.parametrize("kept", [0, 20, 3000])
def test_a_cut_off_file_is_one_line(tmp_path, capfd, suffix, kept):
    path = write_image(tmp_path / f"a.{suffix}", RGB)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(EverLightError, match=rf"^\S+a.{suffix}: .*(empty|damaged).*$"):
        read_hdr(path)
    assert capfd.readouterr().err == ""


def test_a_header_that_claims_too_much_is_refused_unread(tmp_path):
    path = write_image(tmp_path / "a.exr", RGB)
    small, huge = (struct.pack("<4i", 0, 0, w - 1, w // 2 - 1) for w in (64, 36000))
    path.write_bytes(path.read_bytes().replace(small, huge) + bytes(20000))
    with pytest.raises(EverLightError, match="limit of 600 megapixels"):
        read_hdr(path)
