"""Linear images: reading any as RGB, and writing EXR and Radiance."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.io.atomic import atomic_file
from everlight_jax.io.colors import linearize
from everlight_jax.io.decoding import decode
from everlight_jax.io.deep import oiio
from everlight_jax.io.pixels import HALF_MAX as HALF_MAX
from everlight_jax.io.primaries import ACESCG, REC709, rec709_from
from everlight_jax.io.sources import utf8_path

HDR_SUFFIXES = (".exr", ".hdr")
MAX_PIXELS = 600_000_000  # A 32K panorama has 537 million.
COLORSPACES = {"rec709": ("lin_rec709_scene", REC709), "acescg": ("lin_ap1_scene", ACESCG)}


def read_hdr(path: str | os.PathLike) -> np.ndarray:
    """`[H, W, 3]` linear Rec.709 in float32, with bad values repaired."""
    return np.ascontiguousarray(linearize(decode(path, MAX_PIXELS).values)[..., :3])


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
