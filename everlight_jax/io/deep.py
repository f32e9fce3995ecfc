"""Decoding through OpenImageIO: EXR, Radiance, JPEG XL, and PNG and TIFF beyond eight bits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import OpenImageIO
from PIL import Image

from everlight_jax.errors import EverLightError
from everlight_jax.io import encodings, icc, primaries
from everlight_jax.io.colors import convert
from everlight_jax.io.encodings import Encoding, UnreadableError
from everlight_jax.io.files import require_size
from everlight_jax.io.formats import damaged_error
from everlight_jax.io.layers import Layer, choose_layer
from everlight_jax.io.pixels import Pixels, repair, upright
from everlight_jax.io.sources import Source

oiio: Any = OpenImageIO  # Its stubs leave out most of the calls used here.
_choosing_reader = threading.Lock()
_PROJECTIONS = {"LatLong Environment": "equirectangular", "CubeFace Environment": "cube map"}


class DeepImage(NamedTuple):
    source: Source
    reader: Any
    specs: list[Any]  # One for each part.
    layer: Layer

    def read(self, declared: Encoding | bytes | None = None, orientation: Any = None) -> Pixels:
        """`declared` is an encoding or a profile that only the caller could find."""
        spec, (_, part, colour, alpha) = self.specs[self.layer.part], self.layer
        is_float = str(spec.format) in ("half", "float", "double")
        is_exr = self.reader.format_name() == "openexr"
        dtype = "float" if is_float or is_exr else "uint8" if spec.format == "uint8" else "uint16"
        values = self._channels(part, colour + alpha, dtype)
        repaired = 0
        if dtype == "float":
            repaired = repair(values[..., : len(colour)])
            if alpha:
                values[..., -1] = np.nan_to_num(values[..., -1]).clip(0, 1)
                if not values[..., -1].any() and values.any():  # Compositors leave it empty.
                    values = values[..., :-1]
        # Of the other formats, only TIFF may hold colours that were multiplied by alpha.
        is_premultiplied = is_exr or (
            self.reader.format_name() == "tiff" and not spec.getattribute("oiio:UnassociatedAlpha")
        )
        values = to_standard(values, declared or self._declared(), is_premultiplied)
        if not is_exr:
            return Pixels(upright(values, orientation), repaired=repaired)
        projection = _PROJECTIONS.get(spec.getattribute("textureformat"))
        gpano = {"ProjectionType": projection} if projection else {}
        aspect = spec.get_float_attribute("PixelAspectRatio", 1)
        return Pixels(
            upright(_display_window(values, spec), spec.getattribute("Orientation")),
            gpano=gpano,
            repaired=repaired,
            pixel_aspect=aspect if 0.25 <= aspect <= 4 else 1,
        )

    def _channels(self, part: int, wanted: list[int], dtype: str) -> np.ndarray:
        if self.specs[part].deep:
            raise UnreadableError("it holds deep samples, and no flat picture")
        first = min(wanted)
        values = self.reader.read_image(part, 0, first, max(wanted) + 1, dtype)
        if values is None:
            self.reader.geterror()  # Unless it is taken, the library prints it.
            raise damaged_error(self.source)
        order = [index - first for index in wanted]
        return values if order == list(range(values.shape[2])) else values[..., order]

    def _declared(self) -> Encoding | bytes | None:
        def attribute(name: str) -> Any:
            """An EXR's first part speaks for those that say nothing."""
            own = self.specs[self.layer.part].getattribute(name)
            return self.specs[0].getattribute(name) if own is None else own

        if cicp := attribute("CICP"):
            return encodings.from_cicp(*cicp[:2])
        if (profile := attribute("ICCProfile")) is not None:
            return bytes(profile)
        name, points = attribute("colorInteropID"), attribute("chromaticities")
        if attribute("acesImageContainerFlag") == 1:
            name, points = None, primaries.ACES_AP0
        if name and name != "unknown":
            # A name of "data" in the first part is that part's alone, and reads as Rec.709.
            if encoding := encodings.from_interop_id(name):
                return encoding
            if not points:
                raise UnreadableError(f"its colour space '{name}' is not one that ACES defines")
        return encodings.from_chromaticities(points) if points else None


def to_standard(
    values: np.ndarray, declared: Encoding | bytes | None, is_premultiplied: bool = False
) -> np.ndarray:
    """`convert`, by an encoding or an ICC profile. With neither, only floats are linear."""
    is_float, colours = values.dtype.kind == "f", 3 if values.shape[2] >= 3 else 1
    if isinstance(declared, bytes):
        profile = declared
        if not icc.applies(profile, "RGB" if colours == 3 else "L"):
            declared = None
        elif (declared := icc.encoding_of(profile)) is None:
            if is_float and values.max() > 1.001:
                raise UnreadableError("its ICC profile is a table that ends below its highlights")
            # Such tables are coarser than eight bits.
            scale = np.float32(255 if is_float else 255 / np.iinfo(values.dtype).max)
            codes = values * scale
            if is_premultiplied and values.shape[2] > colours:
                codes[..., :colours] *= 255 / np.maximum(codes[..., colours:], 1)
            codes = np.rint(codes.clip(0, 255)).astype(np.uint8)
            image = Image.fromarray(codes[..., :3] if colours == 3 else codes[..., 0])
            return convert(
                np.dstack([icc.apply(profile, image), codes[..., colours:]]), encodings.SRGB
            )
    usual = encodings.LINEAR if is_float else encodings.SRGB
    return convert(values, declared or usual, is_premultiplied)


@contextmanager
def open_deep(source: Source, suffix: str, max_pixels: int) -> Iterator[DeepImage]:
    """Reads the header of a file whose content is of the kind `suffix`, and refuses a huge one."""
    with source.on_disk(suffix) as path:
        reader = _reader(source, path, max_pixels)
        try:
            specs = [oiio.ImageSpec(reader.spec())]
            if is_exr := reader.format_name() == "openexr":
                while reader.seek_subimage(len(specs), 0):
                    specs.append(oiio.ImageSpec(reader.spec()))
                reader.geterror()
            layer = _exr_layer(specs) if is_exr else _only_layer(specs[0])
            spec = specs[layer.part]
            width, height = max(spec.width, spec.full_width), max(spec.height, spec.full_height)
            require_size(source.name, width, height, max_pixels)
            yield DeepImage(source, reader, specs, layer)
        finally:
            reader.close()


def _reader(source: Source, path: str, max_pixels: int) -> Any:
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)  # Alpha is left as the file has it.
    with _choosing_reader:
        reader, reason = oiio.ImageInput.open(path, options), oiio.geterror()
        # Only the older EXR reader takes luminance-chroma, but it prints its errors itself.
        if "Subsampled" in reason:
            oiio.attribute("openexr:core", 0)
            reader, reason = oiio.ImageInput.open(path, options), oiio.geterror()
            oiio.attribute("openexr:core", 1)
    if reader is not None:
        return reader
    if "exceeds" in reason or "header claims" in reason:
        raise EverLightError(
            f"{source}: is cut off, or over the limit of {max_pixels // 10**6} megapixels. "
            "Export it again, smaller if need be."
        )
    raise damaged_error(source)


def _exr_layer(specs: list[Any]) -> Layer:
    names = [spec.get_string_attribute("name") if len(specs) > 1 else "" for spec in specs]
    return choose_layer(
        [(name, spec.channelnames) for name, spec in zip(names, specs, strict=True)]
    )


def _only_layer(spec: Any) -> Layer:
    """Further channels that are not marked as alpha are saved selections, infrared or the like."""
    is_grey = spec.nchannels < 3 or spec.getattribute("tiff:PhotometricInterpretation") in (0, 1)
    colour = [0] if is_grey else [0, 1, 2]
    return Layer("", 0, colour, [spec.alpha_channel] if spec.alpha_channel >= len(colour) else [])


def _display_window(values: np.ndarray, spec: Any) -> np.ndarray:
    """The frame that the file means to show. Overscan is cut, and what is missing is clear."""
    top, left = spec.y - spec.full_y, spec.x - spec.full_x
    if (top, left, spec.height, spec.width) == (0, 0, spec.full_height, spec.full_width):
        return values
    frame = np.zeros((spec.full_height, spec.full_width, 4), values.dtype)
    target, source = frame[max(top, 0) :, max(left, 0) :], values[max(-top, 0) :, max(-left, 0) :]
    rows, columns = np.minimum(target.shape[:2], source.shape[:2])
    target[:rows, :columns, 3] = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    target[:rows, :columns, : values.shape[2]] = source[:rows, :columns]
    return frame if (rows, columns) != frame.shape[:2] or values.shape[2] == 4 else frame[..., :3]
