"""The plate: the photo that objects are composited into, at its own size and depth."""

from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO

from everlight_jax.errors import EverLightError
from everlight_jax.io.hdr import is_whole, write_hdr
from everlight_jax.io.photos import Photo, read_full_size
from everlight_jax.io.sources import utf8_path

oiio: Any = OpenImageIO


def read_plate(path: Path, photo: Photo) -> Photo:
    """Any picture of the photo's frame will do: the original, a graded one or a cleaned one."""
    values = read_full_size(path, photo.aspect).values
    rows, columns, _ = values.shape
    # Whichever of the two was reduced had its sides rounded to whole pixels.
    rounding = 1 / min(rows, columns, *photo.shape[:2])
    if abs(columns / rows / photo.aspect - 1) > 0.002 + rounding:
        raise EverLightError(
            f"{path}: is {columns}×{rows}, and the result's photo has another shape "
            f"({photo.shape[1]}×{photo.shape[0]}). Give its original, neither cropped nor turned."
        )
    return Photo(values, photo.aspect)


def plate_name(plate: Photo) -> str:
    return "backplate.exr" if plate.is_linear else "backplate.png"


def write_plate(folder: Path, plate: Photo) -> None:
    """The pixels without loss, and no metadata."""
    path, values = folder / plate_name(plate), plate.values
    if plate.is_linear:
        write_hdr(path, values)
    elif values.dtype == np.uint8:
        plate.to_image().save(path, compress_level=1)
    else:
        # Pillow writes no colour PNG of 16 bits.
        image = oiio.ImageBuf(np.ascontiguousarray(values))
        image.specmod().attribute("oiio:UnassociatedAlpha", 1)
        image.specmod().attribute("png:compressionLevel", 1)
        image.specmod().attribute("DateTime", "1970:01:01 00:00:00")
        with utf8_path(path) as name:
            if not (image.write(name) and is_whole(path)):
                raise OSError(image.geterror() or "cut short")
