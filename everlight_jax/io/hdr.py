"""Images of more than eight bits, through OpenImageIO: EXR, Radiance, deep PNG and TIFF."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import OpenImageIO

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.atomic import atomic_file
from everlight_jax.io.files import require_size
from everlight_jax.io.primaries import ACESCG, REC709, rec709_from
from everlight_jax.io.sources import Source, utf8_path

oiio: Any = OpenImageIO  # Its stubs leave out most of the calls used here.
_choosing_reader = threading.Lock()

HDR_SUFFIXES = (".exr", ".hdr")
MAX_PIXELS = 600_000_000  # A 32K panorama has 537 million.
HALF_MAX = 65504.0
COLORSPACES = {"rec709": ("lin_rec709_scene", REC709), "acescg": ("lin_ap1_scene", ACESCG)}


class LinearImage(NamedTuple):
    rgb: np.ndarray  # [H, W, 3] float32 in Rec.709, finite and not negative.
    alpha: np.ndarray | None  # [H, W]. EXR's colours are already multiplied by it.
    repaired: int  # The number of values that were negative, NaN or infinite.


def read_hdr(path: str | os.PathLike) -> np.ndarray:
    """`[H, W, 3]` linear Rec.709 in float32, with bad values repaired."""
    return read_linear(Path(path)).rgb


def write_hdr(
    path: str | os.PathLike,
    array: Any,
    codec: Literal["zip", "piz", "none"] = "zip",
    colorspace: str = "rec709",
) -> None:
    """Writes linear Rec.709 `[H, W, 3]` atomically, as EXR (alpha allowed) or Radiance, by suffix.

    An EXR is converted to `colorspace`, one of `COLORSPACES`, and declares it. It has half floats
    only if the array has, and the codecs are lossless: DWA turns a bright sun into infinity.
    """
    path, array = Path(path), np.asarray(array)
    kind = path.suffix.lower()[1:]
    if f".{kind}" not in HDR_SUFFIXES:
        raise UsageError(f"{path}: is not an HDR format. End the name in .exr or .hdr.")
    if array.ndim != 3 or array.shape[2] not in (3, 4):
        raise UsageError(f"{path}: an image has the shape [H, W, 3], not {list(array.shape)}.")
    if colorspace not in (COLORSPACES if kind == "exr" else ["rec709"]):
        raise UsageError(f"{path}: cannot hold '{colorspace}'. Use rec709, or acescg in an EXR.")
    interop_id, primaries = COLORSPACES[colorspace]
    is_half = array.dtype == np.float16
    if primaries != REC709:
        array = np.dstack(
            [array[..., :3] @ np.linalg.inv(rec709_from(primaries)).T, array[..., 3:]]
        )
    # The binding scrambles an array that is not contiguous, without a word.
    pixels = np.ascontiguousarray(array, np.float16 if is_half else np.float32)
    height, width, channels = pixels.shape
    spec = oiio.ImageSpec(width, height, channels, "half" if is_half else "float")
    spec.attribute("compression", "zip:1" if codec == "zip" else codec)
    # Newer programs read the name, and older ones the primaries.
    spec.attribute("colorInteropID", interop_id)
    spec.attribute("chromaticities", "float[8]", primaries)
    # The writer would stamp the present time, and equal maps should be equal files.
    spec.attribute("DateTime", "1970:01:01 00:00:00")
    with atomic_file(path) as draft, utf8_path(draft) as name:
        output = oiio.ImageOutput.create(kind)
        written = output.open(name, spec) and output.write_image(pixels)
        # A full disk that is met on closing goes unreported, so the end is read back.
        if not (output.close() and written and is_whole(draft)):
            raise OSError(_first_line(output.geterror()).rpartition('". ')[2] or "cut short")


def read_linear(path: Path | Source, max_pixels: int = MAX_PIXELS) -> LinearImage:
    """The display window of an image that holds linear values."""
    with open_image(path, max_pixels) as image:
        spec = image.spec()
        colour, alpha = _choose_channels(path, list(spec.channelnames))
        wanted = [*colour, *alpha]
        first = min(wanted)
        pixels = read_pixels(path, image, "float", first, max(wanted) + 1)
        chromaticities = spec.getattribute("chromaticities")
        if [index - first for index in wanted] != list(range(pixels.shape[2])):
            pixels = pixels[..., [index - first for index in wanted]]
        pixels = _display_window(pixels, spec)
    rgb = np.ascontiguousarray(pixels[..., :3])
    repaired = repair(rgb)
    if chromaticities and not np.allclose(
        matrix := rec709_from(chromaticities), np.eye(3), 0, 1e-3
    ):
        rgb = np.maximum(rgb @ matrix.T, 0)
    return LinearImage(rgb, np.nan_to_num(pixels[..., 3]).clip(0, 1) if alpha else None, repaired)


@contextmanager
def open_image(path: Path | Source, max_pixels: int = MAX_PIXELS) -> Iterator[Any]:
    """An `ImageInput` whose size is within the limit. Alpha is left as the file has it."""
    with Source.of(path).on_disk() as name, _open_named(str(path), name, max_pixels) as image:
        yield image


@contextmanager
def _open_named(path: str, name: str, max_pixels: int) -> Iterator[Any]:
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)
    with _choosing_reader:
        image, reason = oiio.ImageInput.open(name, options), oiio.geterror()
        # Only the older EXR reader takes luminance-chroma, but it prints its errors itself.
        if "Subsampled" in reason:
            oiio.attribute("openexr:core", 0)
            image, reason = oiio.ImageInput.open(name, options), oiio.geterror()
            oiio.attribute("openexr:core", 1)
    if image is None:
        if "exceeds" in reason or "header claims" in reason:
            raise EverLightError(
                f"{path}: is cut off, or over the limit of {max_pixels // 10**6} megapixels. "
                "Export it again, smaller if need be."
            )
        raise EverLightError(f"{path}: is damaged, or is not an image. Export it again.")
    try:
        spec = image.spec()
        width, height = max(spec.width, spec.full_width), max(spec.height, spec.full_height)
        require_size(path, width, height, max_pixels)
        yield image
    finally:
        image.close()


def read_pixels(path: Path | Source, image: Any, dtype: str, first: int, end: int) -> np.ndarray:
    """`[H, W, C]` for the channels from `first` up to `end`."""
    pixels = None if image.spec().deep else image.read_image(0, 0, first, end, dtype)
    if pixels is None:
        image.geterror()  # Unless it is taken, the library prints it.
        raise EverLightError(f"{path}: is cut off or damaged. Copy or export it again.")
    return pixels


def repair(rgb: np.ndarray) -> int:
    """Makes every value finite and not negative, in place, and counts those that it changed."""
    if rgb.min() >= 0 and rgb.max() < np.inf:
        return 0
    count = int(np.count_nonzero(~((rgb >= 0) & (rgb < np.inf))))
    if (overflowed := rgb == np.inf).any():
        brightest = rgb.max(initial=0, where=np.isfinite(rgb))
        # Infinity is a sun that overflowed a half float. Overflow never gives −∞, so in a file
        # with that too it is damage, which should not become the scene's main light.
        rgb[overflowed] = brightest if (rgb == -np.inf).any() else max(brightest, HALF_MAX)
    np.maximum(rgb, 0, out=rgb)
    rows, columns, channels = np.nonzero(np.isnan(rgb))
    height, width, _ = rgb.shape
    around = np.stack(
        [
            rgb[np.clip(rows + down, 0, height - 1), (columns + across) % width, channels]
            for down, across in ((-1, 0), (1, 0), (0, -1), (0, 1))
        ]
    )
    known = np.maximum(np.isfinite(around).sum(axis=0), 1)
    rgb[rows, columns, channels] = np.nansum(around / known, axis=0)
    return count


def _choose_channels(path: Path | Source, names: list[str]) -> tuple[list[int], list[int]]:
    """The indices of red, green and blue, and of alpha if there is one.

    A render with several layers gives its unnamed layer, or else Blender's combined pass.
    """
    layers: dict[str, dict[str, int]] = {}
    for index, name in enumerate(names):
        layer, _, channel = name.rpartition(".")
        layers.setdefault(layer, {})[channel.upper()] = index
    for layer in sorted(layers, key=lambda name: (name != "", not name.endswith("Combined"))):
        channels = layers[layer]
        alpha = [channels.pop("A")] if "A" in channels else []
        if channels.keys() >= set("RGB"):
            return [channels[name] for name in "RGB"], alpha
        if len(channels) == 1 and (channels.keys() == {"Y"} or len(layers) == 1):
            return 3 * list(channels.values()), alpha
    raise EverLightError(
        f"{path}: has no colour among its channels ({', '.join(names)}). Export it as RGB."
    )


def _display_window(pixels: np.ndarray, spec: Any) -> np.ndarray:
    """The frame that the file means to show: overscan is cut, and where data is missing, zero."""
    top, left = spec.y - spec.full_y, spec.x - spec.full_x
    if (top, left, spec.height, spec.width) == (0, 0, spec.full_height, spec.full_width):
        return pixels
    frame = np.zeros((spec.full_height, spec.full_width, pixels.shape[2]), pixels.dtype)
    target, source = frame[max(top, 0) :, max(left, 0) :], pixels[max(-top, 0) :, max(-left, 0) :]
    rows, columns = np.minimum(target.shape[:2], source.shape[:2])
    target[:rows, :columns] = source[:rows, :columns]
    return frame


def is_whole(path: Path) -> bool:
    """Whether the last row can be read."""
    with utf8_path(path) as name:
        image = oiio.ImageInput.open(name)
    if image is None:
        oiio.geterror()
        return False
    spec = image.spec()
    if spec.tile_width:
        whole = image.read_image("float") is not None
    else:
        whole = image.read_scanline(spec.y + spec.height - 1, 0, "float") is not None
    image.geterror()
    image.close()
    return whole


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0]
