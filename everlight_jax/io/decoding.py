"""Any image file to upright pixels in sRGB or linear Rec.709. Photos and panoramas share this."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from everlight_jax.errors import EverLightError
from everlight_jax.io import hdr
from everlight_jax.io.colors import as_color, linearize, profile_transform, to_srgb
from everlight_jax.io.exif import Exif
from everlight_jax.io.files import require_size
from everlight_jax.io.sources import Source

try:
    import pillow_heif

    pillow_heif.register_heif_opener()
except ImportError:
    pillow_heif = None

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
# Pillow knows more, but some of those start other programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", *(["HEIF"] if pillow_heif else []))
LINEAR_SIGNATURES = (b"\x76\x2f\x31\x01", b"#?")  # EXR and Radiance.
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
DNG_VERSION_TAG = 50706


class Pixels(NamedTuple):
    """An upright image, kept as compact as its file had it."""

    # [H, W, 3 or 4]. Integers are sRGB with straight alpha; floats are linear and premultiplied.
    values: np.ndarray
    exif: Exif = Exif()
    repaired: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def is_hdr(self) -> bool:
        return self.values.dtype.kind == "f"

    def linear(self) -> np.ndarray:
        return linearize(self.values)


def decode(source: Any, max_pixels: int, enough: int | None = None) -> Pixels:
    """Goes by the file's content. A JPEG may come reduced, to a long side of `enough` or more."""
    path = Source.of(source)
    with _opened(path, max_pixels) as (image, start):
        if image is None:
            rgb, alpha, repaired = hdr.read_linear(path, max_pixels)
            return Pixels(rgb if alpha is None else np.dstack([rgb, alpha]), repaired=repaired)
        return _decode_deep(path, image) if _is_deep(image, start) else from_pillow(image, enough)


def check_header(path: Path, max_pixels: int) -> None:
    """Refuses all that `decode` would refuse before it reads a pixel."""
    with _opened(Source.of(path), max_pixels) as (image, _):
        if image is None:
            with hdr.open_image(path, max_pixels):
                pass


@contextmanager
def _opened(path: Source, max_pixels: int) -> Iterator[tuple[Image.Image | None, bytes]]:
    """The image, or None if it is linear, and the file's first bytes. Explains decoders' errors."""
    if path.suffix in RAW_SUFFIXES:
        raise _raw_error(path)
    start = path.start(32)
    try:
        if start.startswith(LINEAR_SIGNATURES) or _is_float_tiff(path, start, max_pixels):
            yield None, start
            return
        with _own_size_limit(), path.open() as file, Image.open(file, formats=FORMATS) as image:
            require_size(path.name, *image.size, max_pixels)
            if image.format == "TIFF" and DNG_VERSION_TAG in image.getexif():
                raise _raw_error(path)
            yield image, start
    except Image.UnidentifiedImageError as error:
        if start[4:8] == b"ftyp" and path.suffix in HEIF_SUFFIXES and not pillow_heif:
            remedy = "HEIC needs an extra package. Run: pip install pillow-heif"
        else:
            remedy = "is not an image in a known format. Save it as JPEG, PNG, TIFF or EXR."
        raise EverLightError(f"{path}: {remedy}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise EverLightError(f"{path}: is cut off or damaged. Copy or export it again.") from error


def from_pillow(image: Image.Image, enough: int | None = None) -> Pixels:
    if enough:
        size = image.size
        scale = enough / max(size)
        image.draft(None, (math.ceil(size[0] * scale), math.ceil(size[1] * scale)))
    # The TIFF and HEIF readers turn the image as they load it, and then clear the tag.
    image.load()
    if image.mode.startswith("I"):
        return _upright(np.asarray(image).clip(0, 65535).astype(np.uint16)[..., None], image)
    # Other formats are reduced as JPEG is, though less, before copies of them fill the memory.
    factor = max(image.size) // (2 * enough) if enough and image.mode not in ("P", "1") else 1
    return _upright(to_srgb(image.reduce(factor) if factor > 1 else image, image), image)


_limits: list[int | None] = []  # Pillow's limit as each decode in progress found it.
_changing_limit = threading.Lock()


@contextmanager
def _own_size_limit() -> Iterator[None]:
    """Lifts Pillow's limit, which is below a phone's 200 megapixels, only while ours applies."""
    with _changing_limit:
        _limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = None
    try:
        yield
    finally:
        with _changing_limit:
            Image.MAX_IMAGE_PIXELS = _limits.pop()


def _is_float_tiff(path: Source, start: bytes, max_pixels: int) -> bool:
    if not start.startswith(TIFF_SIGNATURES):
        return False
    with hdr.open_image(path, max_pixels) as image:
        return str(image.spec().format) in ("half", "float", "double")


def _is_deep(image: Image.Image, start: bytes) -> bool:
    """Pillow would cut these to eight bits."""
    if image.format == "TIFF" and image.mode != "CMYK":
        return np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8
    return image.format == "PNG" and start[24] == 16


def _decode_deep(path: Source, image: Image.Image) -> Pixels:
    with hdr.open_image(path) as source:
        values = hdr.read_pixels(path, source, "uint16", 0, min(source.spec().nchannels, 4))
    profile = image.info.get("icc_profile")
    if profile_transform(profile, "RGB" if values.shape[2] >= 3 else "L"):
        # Pillow converts colours in eight bits only.
        rounded = ((np.arange(65536) + 128) // 257).astype(np.uint8)[values]
        shallow = Image.fromarray(rounded[..., 0] if values.shape[2] == 1 else rounded)
        values = to_srgb(shallow, image)
    return _upright(values, image)


def _upright(values: np.ndarray, image: Image.Image) -> Pixels:
    try:
        exif = Exif.of(image.getexif())
    except (SyntaxError, ValueError, OSError):
        exif = Exif()  # Damaged metadata does not spoil the picture.
    orientation = exif.orientation
    if orientation in (5, 6, 7, 8):
        values = values.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return Pixels(as_color(values), exif)


def _raw_error(path: Source) -> EverLightError:
    return EverLightError(
        f"{path}: is a camera raw file, and only its thumbnail could be read. "
        "Develop it to JPEG, TIFF or EXR first."
    )
