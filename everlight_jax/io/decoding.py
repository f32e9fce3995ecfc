"""Any image file to upright pixels in sRGB or linear Rec.709. Photos and panoramas share this."""

import functools
import math
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from everlight_jax.errors import EverLightError
from everlight_jax.io import encodings, formats, headers, icc
from everlight_jax.io.deep import open_deep, to_standard
from everlight_jax.io.encodings import Encoding, UnreadableError
from everlight_jax.io.exif import Exif
from everlight_jax.io.files import require_size
from everlight_jax.io.pixels import Pixels, gpano_fields, upright
from everlight_jax.io.sources import Source

try:
    import pillow_heif

    pillow_heif.register_heif_opener()
except ImportError:
    pillow_heif = None

Tag = ExifTags.Base
# Pillow knows more, but some of those start other programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", *(["HEIF"] if pillow_heif else []))
EXR_SIGNATURE, RADIANCE_SIGNATURE = b"\x76\x2f\x31\x01", b"#?"
JXL_SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, struct.error)


def decode(source: Any, max_pixels: int, enough: int | None = None) -> Pixels:
    """Goes by the file's content. A JPEG may come reduced, to a long side of `enough` or more."""
    with explained(source := Source.of(source)), ExitStack() as stack:
        return _open(source, max_pixels, enough, stack)()


def check_header(source: Any, max_pixels: int) -> None:
    """Refuses a file that is missing, too large or no image, without reading a pixel."""
    with explained(source := Source.of(source)), ExitStack() as stack:
        _open(source, max_pixels, None, stack)


def from_pillow(image: Image.Image) -> Pixels:
    """An image that the caller opened or made. Pillow drops colour codes, which its file has."""
    path = getattr(image, "filename", "")
    with explained(Source(os.fsdecode(path) or "the image", b"")), ExitStack() as stack:
        file = stack.enter_context(open(path, "rb")) if os.path.isfile(path) else None
        return _read_shallow(image, file or getattr(image, "fp", None), None)


@contextmanager
def explained(source: Source) -> Iterator[None]:
    """Turns a decoder's failure into one line."""
    try:
        yield
    except EverLightError:
        raise
    except UnreadableError as error:
        raise EverLightError(f"{source}: {error}. Export it as sRGB, or as an RGB EXR.") from error
    except Image.UnidentifiedImageError as error:
        raise formats.unknown_error(source, pillow_heif is not None) from error
    except MemoryError as error:
        raise EverLightError(f"{source}: does not fit in memory. Save a smaller copy.") from error
    except _DAMAGE as error:
        raise formats.damaged_error(source) from error


def _open(
    source: Source, max_pixels: int, enough: int | None, stack: ExitStack
) -> Callable[[], Pixels]:
    """Checks the header, and returns what reads the pixels while `stack` is open."""

    def deep(suffix: str, content: Source = source) -> Callable[..., Pixels]:
        return stack.enter_context(open_deep(content, suffix, max_pixels)).read

    start = source.start(32)
    if start.startswith(EXR_SIGNATURE):
        return deep(".exr")
    if start.startswith(JXL_SIGNATURES):
        return deep(".jxl")
    if start.startswith(RADIANCE_SIGNATURE):
        plain, encoding, orientation = headers.radiance(source)
        return functools.partial(deep(".hdr", plain), encoding, orientation)
    file = stack.enter_context(source.open())
    if start.startswith(TIFF_SIGNATURES):
        tags = headers.tiff_tags(file)
        _require_developed(source, start, tags)
        if _is_deep_tiff(tags):
            if tags.get(Tag.PhotometricInterpretation) == 0:  # Neither library inverts these.
                raise UnreadableError("it stores white as zero, in a layout that is not read")
            read, exif, xmp = deep(".tif"), Exif.of(tags), tags.get(Tag.XMLPacket)
            declared = tags.get(Tag.InterColorProfile) or _by_exif(exif)
            return lambda: _described(read(declared, exif.orientation), exif, xmp)
    stack.enter_context(_own_size_limit())
    # Targa has no signature, so anything could be taken for it.
    known = (*FORMATS, "TGA") if source.suffix == ".tga" else FORMATS
    image = stack.enter_context(Image.open(file, formats=known))
    require_size(source.name, *image.size, max_pixels)
    # Pillow would cut these two to eight bits.
    if image.format == "PNG" and start[24] == 16:
        return functools.partial(_read_deep_png, image, file, deep(".png"))
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8:
        return functools.partial(_read_deep_heif, image, source)
    return functools.partial(_read_shallow, image, file, enough)


def _require_developed(source: Source, start: bytes, tags: Image.Exif) -> None:
    """Most raw formats are TIFFs whose first page is a thumbnail."""
    is_thumbnail = tags.get(Tag.NewSubfileType) == 1
    is_raw = (
        Tag.DNGVersion in tags or start[8:11] == b"CR\2" or source.suffix in formats.RAW_SUFFIXES
    )
    if is_raw or (is_thumbnail and Tag.SubIFDs in tags):
        raise formats.raw_error(source)
    if is_thumbnail:
        raise UnreadableError("its first page is only a thumbnail")


def _is_deep_tiff(tags: Image.Exif) -> bool:
    """Grey or RGB, with more bits or channels than Pillow reads."""
    colours = {0: 1, 1: 1, 2: 3}.get(tags.get(Tag.PhotometricInterpretation, 1))
    has_more = tags.get(Tag.SamplesPerPixel, 1) > (4 if colours == 3 else 1)
    return bool(colours) and (has_more or np.max(tags.get(Tag.BitsPerSample, 1)) > 8)


def _read_deep_png(image: Image.Image, file: BinaryIO, read: Callable[..., Pixels]) -> Pixels:
    exif = _exif(image)
    pixels = read(_declared(image, file, exif), exif.orientation)
    return _described(pixels, exif, image.info.get("xmp"))


def _read_deep_heif(image: Image.Image, source: Source) -> Pixels:
    assert pillow_heif
    heif, exif = pillow_heif.open_heif(source.start(-1), convert_hdr_to_8bit=False), _exif(image)
    values = np.atleast_3d(np.asarray(heif))
    values = values | values >> image.info["bit_depth"]  # The decoder pads with zeros.
    values = to_standard(values, _declared(image, None, exif), heif.premultiplied_alpha)
    return _described(Pixels(values), exif, image.info.get("xmp"))


def _read_shallow(image: Image.Image, file: Any, enough: int | None) -> Pixels:
    if enough:
        scale = enough / max(image.size)
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    cicp = _cicp(image, file)
    # The TIFF and HEIF readers turn the image as they load it, and then clear the tag.
    image.load()
    exif, xmp = _exif(image), image.info.get("xmp")
    declared = _by_priority(image, cicp, exif)
    if image.mode.startswith("I"):
        values = np.asarray(image).clip(0, 65535).astype(np.uint16)[..., None]
        values = to_standard(values, declared)
    else:
        # Other formats are reduced as JPEG is, though less, before copies of them fill the memory.
        factor = max(image.size) // (2 * enough) if enough and image.mode not in ("P", "1") else 1
        is_hdr = (encoding := _encoding(declared, image.mode)) is not None and encoding.is_hdr
        values = _eight_bits(image.reduce(factor) if factor > 1 and not is_hdr else image, declared)
    return _described(Pixels(upright(values, exif.orientation)), exif, xmp)


def _eight_bits(image: Image.Image, declared: Encoding | bytes) -> np.ndarray:
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    encoding, mode = _encoding(declared, image.mode), _plain_mode(image.mode)
    if image.mode != mode:
        image = image.convert("RGBA").convert(mode) if alpha else image.convert(mode)
    # Little CMS reads tables too, and is faster than NumPy.
    is_for_cms = encoding is None or not (encoding.is_hdr or encoding.equals(encodings.srgb))
    if isinstance(declared, bytes) and is_for_cms:
        values, encoding = icc.apply(declared, image), None
    else:
        values = np.atleast_3d(np.asarray(image.convert("RGB") if mode == "CMYK" else image))
    return to_standard(np.dstack([values, np.asarray(alpha)]) if alpha else values, encoding)


def _plain_mode(mode: str) -> str:
    return (
        "L"
        if mode in ("L", "LA", "La", "1") or mode[0] == "I"
        else mode
        if mode == "CMYK"
        else "RGB"
    )


def _encoding(declared: Encoding | bytes, mode: str) -> Encoding | None:
    if isinstance(declared, bytes):
        return None if mode == "CMYK" else icc.encoding_of(declared)
    return declared


def _declared(image: Image.Image, file: Any, exif: Exif) -> Encoding | bytes:
    return _by_priority(image, _cicp(image, file), exif)


def _cicp(image: Image.Image, file: Any) -> headers.Cicp | None:
    if codes := image.info.get("nclx_profile"):
        return codes["color_primaries"], codes["transfer_characteristics"], True
    find = {"PNG": headers.png_cicp, "AVIF": headers.avif_cicp}.get(image.format or "")
    return find(file) if find and file and not file.closed else None


def _by_priority(image: Image.Image, cicp: headers.Cicp | None, exif: Exif) -> Encoding | bytes:
    """Codes come before a profile in PNG, but in AVIF and HEIF only if they are HDR's."""
    profile = image.info.get("icc_profile")
    if cicp and (image.format == "PNG" or cicp[1] in (encodings.PQ, encodings.HLG)):
        return encodings.from_cicp(*cicp)
    if profile and icc.applies(profile, _plain_mode(image.mode)):
        return profile
    if cicp and cicp[:2] != (encodings.UNSPECIFIED,) * 2:
        return encodings.from_cicp(*cicp)
    return _by_exif(exif) or encodings.from_png(image.info)


def _by_exif(exif: Exif) -> Encoding | None:
    return encodings.ADOBE_RGB if exif.is_adobe_rgb else None


def _exif(image: Image.Image) -> Exif:
    with suppress(*_DAMAGE):  # Damaged metadata does not spoil the picture.
        return Exif.of(image.getexif())
    return Exif()


def _described(pixels: Pixels, exif: Exif, xmp: Any) -> Pixels:
    return pixels._replace(exif=exif, gpano=gpano_fields(xmp))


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
