"""Each file holds the same light, encoded by the formulas of the standard that it names."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from everlight_jax.errors import EverLightError
from everlight_jax.io.photos import read_photo
from tests.io import images
from tests.io.images import picture, write_image
from tests.io.test_hdr import AP0_FROM_709, AP1_FROM_709, XYZ_FROM_709
from tests.io.test_photos import ADOBE_FROM_709, LINEAR, P3_FROM_709

REC2020_FROM_709 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
BRIGHT = LINEAR * 4


def within(matrix, linear=LINEAR):
    return linear @ np.transpose(matrix)


def srgb(linear):
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def pq(linear):
    y = (linear * 203 / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375


def hlg(linear):
    scene = linear * 0.26496
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def codes(values, dtype=np.uint8):
    is_float = np.dtype(dtype).kind == "f"
    return (values if is_float else np.rint(values * np.iinfo(dtype).max)).astype(dtype)


def assert_light(source, linear, error, is_linear=None):
    photo = read_photo(source)
    assert photo.shape == (*linear.shape[:2], 4)
    assert np.abs(photo.rgba[..., : linear.shape[2]] - linear).mean() <= error * linear.mean()
    assert is_linear in (None, photo.is_linear)


def tiff(values, **options):
    options = {"photometric": "rgb"} | options
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(tmp_path, values, dtype, **chunks):
    """With exactly these chunks."""
    data = write_image(tmp_path / "a.png", codes(values, dtype), np.dtype(dtype).name).read_bytes()
    file = io.BytesIO()
    for name, body in chunks.items():
        PngImagePlugin.putchunk(file, name.encode(), body)
    return data[:33] + file.getvalue() + data[data.index(b"IDAT") - 4 :]


def avif(values, gamut, transfer):
    Image.fromarray(codes(values)).save(
        file := io.BytesIO(), "avif", quality=100, subsampling="4:4:4"
    )
    head, _, tail = file.getvalue().partition(b"nclx")
    return head + b"nclx" + struct.pack(">HH", gamut, transfer) + tail[4:]


def heic(values, gamut, transfer, dtype):
    mode = "RGB" if dtype == np.uint8 else "RGB;16"
    image = pillow_heif.from_bytes(mode, values.shape[1::-1], codes(values, dtype).tobytes())
    options = {"color_primaries": gamut, "transfer_characteristics": transfer}
    options |= {"matrix_coefficients": 6, "full_range_flag": 1, "quality": -1, "chroma": 444}
    image.save(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize("container", ["png8", "png16", "avif", "heic8", "heic10"])
@pytest.mark.parametrize(
    "gamut, transfer, values, linear",
    [
        (12, 13, srgb(within(P3_FROM_709)), LINEAR),
        (9, 14, 1.099 * within(REC2020_FROM_709) ** 0.45 - 0.099, LINEAR),
        (9, 16, pq(within(REC2020_FROM_709, BRIGHT)), BRIGHT),
        (9, 18, hlg(within(REC2020_FROM_709, BRIGHT)), BRIGHT),
    ],
    ids=["p3", "rec2020", "pq", "hlg"],
)
def test_colour_codes_are_obeyed_and_highlights_kept(
    tmp_path, container, gamut, transfer, values, linear
):
    dtype = np.uint16 if container in ("png16", "heic10") else np.uint8
    if container.startswith("png"):
        data = png(tmp_path, values, dtype, cICP=bytes([gamut, transfer, 0, 1]))
    else:
        data = (
            avif(values, gamut, transfer)
            if container == "avif"
            else heic(values, gamut, transfer, dtype)
        )
    # One 8-bit code of PQ is about 5% of the light.
    error = {"png16": 0.001, "heic10": 0.008}.get(container, 0.05 if transfer > 15 else 0.015)
    assert_light(data, linear, error, is_linear=transfer > 15)
    with Image.open(io.BytesIO(data)) as image:
        assert_light(image, linear, 0.05)


def test_a_narrow_range_is_expanded_and_an_unknown_code_refused(tmp_path):
    narrow = (16 + 219 * srgb(LINEAR)) / 255
    assert_light(png(tmp_path, narrow, np.uint16, cICP=bytes([1, 13, 0, 0])), LINEAR, 0.001)
    with pytest.raises(EverLightError, match="CICP 1/9"):
        read_photo(png(tmp_path, narrow, np.uint8, cICP=bytes([1, 9, 0, 1])))


@pytest.mark.parametrize("dtype, error", [(np.uint8, 0.008), (np.uint16, 0.001)])
def test_a_pngs_gamma_and_primaries_are_obeyed_unless_it_says_srgb(tmp_path, dtype, error):
    def numbers(*values):
        return struct.pack(f">{len(values)}I", *(round(value * 1e5) for value in values))

    p3 = numbers(0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
    for values, chunks in [
        (LINEAR, {"gAMA": numbers(1)}),
        (within(P3_FROM_709) ** (1 / 1.8), {"gAMA": numbers(1 / 1.8), "cHRM": p3}),
        (srgb(LINEAR), {"gAMA": numbers(1 / 2.2)}),
        (srgb(LINEAR), {"gAMA": numbers(1), "sRGB": b"\0"}),
    ]:
        assert_light(png(tmp_path, values, dtype, **chunks), LINEAR, error, is_linear=False)


def test_exifs_adobe_rgb_is_obeyed():
    tags = Image.Exif()
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    image = Image.fromarray(codes(within(ADOBE_FROM_709) ** (1 / 2.2)))
    image.save(file := io.BytesIO(), "jpeg", exif=tags, quality=100, subsampling=0)
    assert_light(file.getvalue(), LINEAR, 0.012)


def sampled_curves(exponents):
    tables = (codes(np.linspace(0, 1, 256) ** each, np.uint16).astype(">u2") for each in exponents)
    bodies = (b"curv" + struct.pack(">4xI", 256) + table.tobytes() for table in tables)
    return dict(zip((b"rTRC", b"gTRC", b"bTRC"), bodies, strict=True))


LINEAR_P3 = images.icc_profile(images.DISPLAY_P3, 1)
UNEVEN_P3 = images.icc_profile(images.DISPLAY_P3, 1, sampled_curves([1.8, 2.0, 2.4]))
PQ_PROFILE = images.icc_profile(images.DISPLAY_P3, 1, {b"cicp": b"cicp\0\0\0\0\x0c\x10\0\1"})


@pytest.mark.parametrize(
    "profile, values, dtype, linear, is_linear",
    [
        (LINEAR_P3, within(P3_FROM_709) / 16, np.uint16, LINEAR / 16, False),
        (LINEAR_P3, within(P3_FROM_709, BRIGHT), np.float32, BRIGHT, True),
        (SRGB_PROFILE, srgb(LINEAR), np.float32, LINEAR, False),
        (SRGB_PROFILE, srgb(BRIGHT), np.float16, BRIGHT, True),
        (UNEVEN_P3, within(P3_FROM_709) ** [1 / 1.8, 1 / 2, 1 / 2.4], np.uint16, LINEAR, False),
        (UNEVEN_P3, within(P3_FROM_709, BRIGHT) ** [1 / 1.8, 1 / 2, 1 / 2.4], "f4", BRIGHT, True),
        (PQ_PROFILE, pq(within(P3_FROM_709, BRIGHT)), np.uint16, BRIGHT, True),
        (b"not a profile", srgb(LINEAR), np.uint16, LINEAR, False),
    ],
    ids=["dark", "linear", "srgb", "extended", "tables", "extended tables", "pq", "junk"],
)
def test_a_profile_is_obeyed_at_any_depth(profile, values, dtype, linear, is_linear):
    assert_light(tiff(codes(values, dtype), iccprofile=profile), linear, 0.002, is_linear)


def test_a_profile_of_tables_is_obeyed_and_a_cut_off_one_refused():
    """Its table is the matrix profile's own mapping, at the corners of the cube."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T @ np.array(images.DISPLAY_P3)
    table = b"mft2" + struct.pack(
        ">4x4B9i2H", 3, 3, 2, 0, *np.eye(3, dtype=int).flat * np.int32(65536), 2, 2
    )
    ends = struct.pack(">6H", *[0, 65535] * 3)
    table += ends + np.rint(corners.clip(0) * 32768).astype(">u2").tobytes() + ends
    profile = images.icc_profile(images.ADOBE_RGB, 2.2, {b"A2B0": table})
    assert_light(tiff(codes(within(P3_FROM_709), np.uint16), iccprofile=profile), LINEAR, 0.015)
    with pytest.raises(EverLightError, match="profile is damaged"):
        read_photo(tiff(picture(), iccprofile=LINEAR_P3[:200]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("kind", ["assocalpha", "unassalpha", "unspecified"])
def test_a_tiffs_extra_channel_is_what_the_file_says(dtype, kind):
    alpha = np.broadcast_to(np.linspace(0.2, 1, 64)[:, None], (48, 64, 1))
    colour = LINEAR if dtype == np.float32 else srgb(LINEAR)
    stored = np.dstack([colour * alpha if kind == "assocalpha" else colour, alpha])
    seen = np.ones_like(alpha) if kind == "unspecified" else alpha
    data = tiff(codes(stored, dtype), extrasamples=[kind])
    assert_light(data, np.dstack([LINEAR * seen, seen]), 0.006 if dtype == np.uint8 else 1e-4)


def test_grey_with_saved_selections_is_grey():
    stored = codes(np.dstack([srgb(LINEAR[..., :1]), LINEAR]), np.uint16)
    options = {"photometric": "minisblack", "planarconfig": "contig", "bigtiff": True}
    data = tiff(stored, extrasamples=["unspecified"] * 3, **options)
    assert_light(data, LINEAR[..., [0, 0, 0]], 1e-4)


def test_a_tiff_of_jpeg_tiles_keeps_its_colours_beside_alpha():
    data = images.encoded(
        np.dstack([picture(), np.full((48, 64), 51, np.uint8)]), "tiff", compression="jpeg"
    )
    assert_light(data, LINEAR / 5, 0.02)


def test_white_as_zero_is_inverted_or_refused():
    negative = 1 - srgb(LINEAR[..., 0])
    assert_light(tiff(codes(negative), photometric="miniswhite"), LINEAR[..., [0, 0, 0]], 1e-4)
    with pytest.raises(EverLightError, match="white as zero"):
        read_photo(tiff(codes(negative, np.uint16), photometric="miniswhite"))


def test_an_exr_that_kept_a_photos_orientation_is_turned(tmp_path):
    path = write_image(tmp_path / "a.exr", np.rot90(LINEAR), attributes=[("Orientation", 6)])
    assert_light(path, LINEAR, 0)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_deep_tiff_is_turned_upright(dtype):
    stored = np.rot90(codes(LINEAR if dtype == np.float32 else srgb(LINEAR), dtype))
    assert_light(tiff(stored, extratags=[(274, "H", 1, 6)], byteorder=">"), LINEAR, 1e-4)


@pytest.mark.parametrize(
    "name, values",
    [
        ("lin_ap1_scene", within(AP1_FROM_709, BRIGHT)),
        ("lin_ap0_scene", within(AP0_FROM_709, BRIGHT)),
        ("lin_rec2020_scene", within(REC2020_FROM_709, BRIGHT)),
        ("srgb_rec709_scene", srgb(BRIGHT)),
        ("pq_rec2020_display", pq(within(REC2020_FROM_709, BRIGHT))),
        ("ocio:acescct_ap1_scene", (np.log2(within(AP1_FROM_709, BRIGHT)) + 9.72) / 17.52),
        ("unknown", BRIGHT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_exrs_named_colour_space_is_obeyed(tmp_path, name, values):
    path = write_image(tmp_path / "a.exr", values, attributes=[("colorInteropID", name)])
    assert_light(path, BRIGHT, 0.001, is_linear=True)


def test_a_studios_own_colour_space_is_refused(tmp_path):
    path = write_image(tmp_path / "a.exr", LINEAR, attributes=[("colorInteropID", "acme:log")])
    with pytest.raises(EverLightError, match="'acme:log'"):
        read_photo(path)


def radiance(values, lines=b"FORMAT=32-bit_rle_rgbe\n", axes=b"-Y %d +X %d"):
    exponent = np.frexp(values.max(axis=-1, keepdims=True))[1]
    texels = np.dstack([values * 256 / 2.0**exponent, exponent + 128]).astype(np.uint8)
    return b"#?RADIANCE\n" + lines + b"\n" + axes % values.shape[:2] + b"\n" + texels.tobytes()


@pytest.mark.parametrize("slow, fast", [("-Y", "+X"), ("+Y", "+X"), ("-Y", "-X"), ("+Y", "-X")])
@pytest.mark.parametrize("by_columns", [False, True])
def test_radiance_is_read_in_any_order_of_axes(slow, fast, by_columns):
    stored = LINEAR[:: 1 if slow == "-Y" else -1, :: 1 if fast == "+X" else -1]
    if by_columns:
        stored, slow, fast = stored.swapaxes(0, 1), fast, slow
    assert_light(radiance(stored, axes=f"{slow} %d {fast} %d".encode()), LINEAR, 0.01)


@pytest.mark.parametrize(
    "lines, matrix",
    [
        (b"FORMAT=32-bit_rle_xyze\n", XYZ_FROM_709),
        (b"PRIMARIES= .708 .292 .17 .797 .131 .046 .3127 .329\n", REC2020_FROM_709),
        (b"PRIMARIES=0 0 0 0 0 0 0 0\nFORMAT=32-bit_rle_rgbe\n", np.eye(3)),
    ],
    ids=["xyz", "rec2020", "zeros"],
)
def test_radiances_primaries_are_obeyed(lines, matrix):
    assert_light(radiance(within(matrix), lines), LINEAR, 0.012)
