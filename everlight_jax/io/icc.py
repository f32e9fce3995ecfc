"""ICC profiles. Pillow applies them to eight bits only, so deeper files need their curves."""

import functools
import io
import re
import struct

import numpy as np
from PIL import Image, ImageCms

from everlight_jax.io import encodings
from everlight_jax.io.encodings import Curve, Encoding, UnreadableError
from everlight_jax.io.primaries import REC709_FROM_D50

_SPACES = {"RGB": b"RGB ", "L": b"GRAY", "CMYK": b"CMYK"}
_DAMAGED = "its ICC colour profile is damaged"


def applies(profile: bytes | None, mode: str) -> bool:
    """Not if it is no profile, or was left over from before a change of mode. Grey is also RGB."""
    if not isinstance(profile, bytes) or profile[36:40] != b"acsp":
        return False
    return profile[16:20] == _SPACES[mode] or (mode == "L" and profile[16:20] == _SPACES["RGB"])


@functools.lru_cache(maxsize=16)
def encoding_of(profile: bytes) -> Encoding | None:
    """None for a profile made of look-up tables, which only `transform` can apply."""
    try:
        (count,) = struct.unpack_from(">I", profile, 128)
        entries = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * min(count, 200)])
        tags = {name: profile[start : start + size] for name, start, size in entries}
        if b"cicp" in tags:
            return encodings.from_cicp(tags[b"cicp"][8], tags[b"cicp"][9])
        # Before that tag, an HDR profile held a tone map, and said what it was in its name alone.
        title = tags.get(b"desc", b"").replace(b"\0", b"").replace(b"_", b" ")
        if found := re.search(rb"\b(PQ|HLG)\b", title):
            transfer = encodings.PQ if found[1] == b"PQ" else encodings.HLG
            return encodings.from_cicp(12 if b"P3" in title else 9, transfer)
        if b"kTRC" in tags:
            return Encoding(_curve(tags[b"kTRC"]))
        if b"A2B0" in tags or b"A2B1" in tags:
            return None
        colorants = [_numbers(tags[name + b"XYZ"], 8, 3) for name in (b"r", b"g", b"b")]
        curves = [tags[name + b"TRC"] for name in (b"r", b"g", b"b")]
        curve = _curve(curves[0]) if len(set(curves)) == 1 else _by_channel(curves)
        return Encoding.of(curve, REC709_FROM_D50 @ np.array(colorants, np.float32).T)
    except (struct.error, LookupError, ValueError) as error:
        raise UnreadableError(_DAMAGED) from error


@functools.lru_cache(maxsize=16)
def transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    """The conversion of an 8-bit image to sRGB."""
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # Without its one-pixel cache, threads can share the transform.
            ImageCms.Flags.NOCACHE | ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except (OSError, ImageCms.PyCMSError) as error:
        raise UnreadableError(_DAMAGED) from error


def apply(profile: bytes, image: Image.Image) -> np.ndarray:
    """Eight-bit sRGB from an image in L, RGB or CMYK to which the profile `applies`."""
    if image.mode == "L" and profile[16:20] == _SPACES["RGB"]:
        image = image.convert("RGB")
    return np.asarray(transform(profile, image.mode).apply(image))


def _by_channel(tags: list[bytes]) -> Curve:
    curves = [_curve(tag) or np.asarray for tag in tags]
    return lambda codes: np.stack([curve(codes[..., c]) for c, curve in enumerate(curves)], -1)


def _curve(tag: bytes) -> Curve | None:
    """The usual curves are recognised, which spares a conversion and extends them beyond 1."""
    curve, ramp = (_parametric if tag[:4] == b"para" else _sampled)(tag), np.linspace(0, 1, 64)
    if np.allclose(curve(ramp), ramp, atol=1e-4):
        return None
    return encodings.srgb if np.allclose(curve(ramp), encodings.srgb(ramp), atol=1e-3) else curve


def _sampled(tag: bytes) -> Curve:
    table = np.frombuffer(tag, ">u2", struct.unpack_from(">I", tag, 8)[0], 12)
    if len(table) < 2:
        exponent = float(table[0]) / 256 if len(table) else 1
        return lambda codes: codes**exponent
    nodes, levels = np.linspace(0, 1, len(table)), table / 65535
    # Floats may pass the table's end, and go on by the power that it ends with.
    exponent = np.log(max(np.interp(0.9, nodes, levels), 1e-6)) / np.log(0.9)
    return lambda codes: np.interp(codes, nodes, levels) * np.maximum(codes, 1) ** exponent


def _parametric(tag: bytes) -> Curve:
    """ICC.1, table 68: (ax + b)^g + e from x = d upwards, and cx + f below."""
    kind = tag[9]
    given = _numbers(tag, 12, (1, 3, 4, 5, 7)[kind])
    g, a, b, c, d, e, f = (*given, *(1, 1, 0, 0, 0, 0, 0)[len(given) :])
    if kind == 2:
        c, e = 0, c
    return lambda x: np.where(x >= d, np.maximum(a * x + b, 0) ** g + e, c * x + f)


def _numbers(tag: bytes, start: int, count: int) -> list[float]:
    return [number / 65536 for number in struct.unpack_from(f">{count}i", tag, start)]
