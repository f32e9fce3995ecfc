"""From a file's colour space to sRGB, and between sRGB codes and linear light.

Integers are sRGB with straight alpha. Floats are linear Rec.709, premultiplied.
"""

import functools
import io

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageCms

from everlight_jax.errors import EverLightError
from everlight_jax.io.primaries import DISPLAY_P3, REC2020, rec709_from

CODED_PRIMARIES = {9: REC2020, 12: DISPLAY_P3}
PQ_CODE, HLG_CODE = 16, 18


def linearize(values: np.ndarray) -> np.ndarray:
    """An image, or any part of one, as linear premultiplied float32."""
    if values.dtype.kind == "f":
        return values
    white = np.iinfo(values.dtype).max
    linear = _srgb_table(white).take(values, mode="clip")
    if values.shape[-1] == 4:
        linear[..., 3] = 1
        linear *= values[..., 3:] / np.float32(white)
    return linear


def quantize(linear: np.ndarray, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """The inverse of `linearize`. Values above one are clipped."""
    white = np.iinfo(np.dtype(dtype).name).max
    alpha = linear[..., 3:]
    colour = linear[..., :3] / np.maximum(alpha, 1e-6) if alpha.size else linear
    values = _inverse_table(white)[(colour.clip(0, 1) * 65535 + 0.5).astype(np.uint16)].astype(
        dtype
    )
    return (
        np.dstack([values, np.rint(alpha.clip(0, 1) * white).astype(dtype)])
        if alpha.size
        else values
    )


def as_color(values: np.ndarray) -> np.ndarray:
    """Grey becomes RGB, and an alpha channel that hides nothing is dropped."""
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.shape[2] in (2, 4) and np.all(values[..., -1] == _white(values.dtype)):
        values = values[..., :-1]
    if values.shape[2] < 3:
        return values[..., [0, 0, 0, 1][: values.shape[2] + 2]]
    return values


def to_srgb(image: Image.Image, original: Image.Image) -> np.ndarray:
    """Eight bits a channel, converted from the colour space that `original` declares."""
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}.get(image.mode, "RGB")
    transform = profile_transform(original.info.get("icc_profile"), mode)
    if image.mode != mode:
        image = image.convert("RGBA").convert(mode) if alpha else image.convert(mode)
    if transform:
        image = transform.apply(image)
    elif mode == "CMYK":
        image = image.convert("RGB")
    values = np.atleast_3d(np.asarray(image))
    if (primaries := _coded_primaries(original)) and mode == "RGB":
        values = _from_primaries(values, primaries)
    return np.dstack([values, np.asarray(alpha)]) if alpha else values


@functools.lru_cache(maxsize=16)
def profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion to sRGB. None if it changes nothing, or the profile is unusable."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(
            source,
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # Without its one-pixel cache, threads can share the transform.
            ImageCms.Flags.NOCACHE | ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers show such a file as sRGB too.
    if mode == "RGB":
        levels = np.arange(0, 256, 51, dtype=np.uint8)
        probe = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe)), int) - probe).max() <= 1:
            return None
    return transform


def _coded_primaries(image: Image.Image) -> tuple[float, ...] | None:
    """HEIF may name its colour space by number (ITU-T H.273) instead of holding a profile."""
    codes = {} if image.info.get("icc_profile") else image.info.get("nclx_profile") or {}
    if codes.get("transfer_characteristics") in (PQ_CODE, HLG_CODE):
        name = getattr(image, "filename", None) or "the image"
        raise EverLightError(f"{name}: is HDR in the PQ or HLG encoding. Export it as EXR or JPEG.")
    return CODED_PRIMARIES.get(codes.get("color_primaries", 0))


def _from_primaries(values: np.ndarray, primaries: tuple[float, ...]) -> np.ndarray:
    matrix = rec709_from(primaries).T
    return np.stack([quantize(linearize(row) @ matrix) for row in values])


@functools.cache
def _srgb_table(white: int) -> np.ndarray:
    """In NumPy, so that reading a file neither waits for a compiler nor touches an accelerator."""
    encoded = np.arange(white + 1) / white
    curved = ((encoded + 0.055) / 1.055) ** 2.4
    return np.where(encoded <= 0.04045, encoded / 12.92, curved).astype(np.float32)


@functools.cache
def _inverse_table(white: int) -> np.ndarray:
    """The nearest code to each of 65,536 linear levels."""
    codes = np.interp(np.arange(65536) / 65535, _srgb_table(white), np.arange(white + 1))
    return np.rint(codes).astype(np.min_scalar_type(white))


def _white(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max
