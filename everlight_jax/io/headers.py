"""The parts of headers that neither Pillow nor OpenImageIO hands over."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from PIL import Image, TiffImagePlugin

from everlight_jax.io import encodings, primaries
from everlight_jax.io.encodings import Encoding
from everlight_jax.io.sources import Source

Cicp = tuple[int, int, bool]  # Primaries, transfer, and whether the codes use their full range.
MAX_HEADER_BYTES = 1 << 20
# A Radiance file's axes, the slow one first, in the order of EXIF's orientations.
_AXES = (b"-Y+X", b"-Y-X", b"+Y-X", b"+Y+X", b"+X-Y", b"-X-Y", b"-X+Y", b"+X+Y")


class Radiance(NamedTuple):
    source: Source  # With the one header that OpenImageIO reads right.
    encoding: Encoding
    orientation: int


def radiance(source: Source) -> Radiance:
    pattern = rb"(.*?)\r?\n\r?\n([-+][XY]) +(\d+) +([-+][XY]) +(\d+)[ \r]*\n"
    if not (found := re.match(pattern, source.start(MAX_HEADER_BYTES), re.DOTALL)):
        raise ValueError("no resolution")
    header, slow, rows, fast, columns = found.groups()
    orientation = _AXES.index(slow + fast) + 1
    points = None
    if re.search(rb"(?m)^FORMAT=\s*32-bit_rle_xyze", header):
        points = primaries.XYZ
    elif lines := re.findall(rb"(?m)^PRIMARIES=(.*)", header):
        points = [float(number) for number in lines[-1].split()]
    if orientation != 1 or b"FORMAT=32-bit_rle_rgbe\n" not in found[0]:
        plain = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %b +X %b\n" % (rows, columns)
        source = Source(source.name, plain + source.start(-1)[found.end() :])
    return Radiance(source, encodings.from_chromaticities(points), orientation)


def tiff_tags(file: BinaryIO) -> Image.Exif:
    """Of the first page, whether or not Pillow could decode it. `file` must stay open."""
    start = file.read(16)
    is_big, tags = b"+" in start[2:4], Image.Exif()
    tags.bigtiff, tags.endian = is_big, "<" if start[:2] == b"II" else ">"
    first = TiffImagePlugin.ImageFileDirectory_v2(start if is_big else start[:8]).next
    tags.load_from_fp(file, first)
    return tags


def png_cicp(file: BinaryIO) -> Cicp | None:
    file.seek(8)
    while len(head := file.read(8)) == 8 and head[4:] != b"IDAT":
        if head[4:] == b"cICP":
            gamut, transfer, _, is_full_range = file.read(4)
            return gamut, transfer, bool(is_full_range)
        file.seek(int.from_bytes(head[:4]) + 4, 1)
    return None


def avif_cicp(file: BinaryIO) -> Cicp | None:
    """Of the primary image: a gain map or thumbnail has codes of its own."""
    file.seek(0)
    meta = dict(_boxes(dict(_boxes(file.read(MAX_HEADER_BYTES))).get(b"meta", b"")[4:]))
    groups = dict(_boxes(meta.get(b"iprp", b"")))
    codes = {
        number: struct.unpack_from(">HH", body, 4)
        for number, (kind, body) in enumerate(_boxes(groups.get(b"ipco", b"")), 1)
        if kind == b"colr" and body.startswith(b"nclx")
    }
    if not codes:
        return None
    own = _properties(groups[b"ipma"], int.from_bytes(meta[b"pitm"][4:]))
    # A grid may leave the codes to its tiles. The decoder has expanded a narrow range.
    gamut, transfer = codes[next((number for number in own if number in codes), min(codes))]
    return gamut, transfer, True


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 0
    while (size := int.from_bytes(data[start : start + 4])) >= 8:
        yield data[start + 4 : start + 8], data[start + 8 : start + size]
        start += size


def _properties(table: bytes, item: int) -> list[int]:
    """From an `ipma` box, whose version and flags give the widths of its numbers."""
    id_size, size, start = 4 if table[0] else 2, 2 if table[3] & 1 else 1, 8
    while start < len(table):
        first = start + id_size + 1
        end = first + size * table[first - 1]
        if int.from_bytes(table[start : first - 1]) == item:
            numbers = (int.from_bytes(table[at : at + size]) for at in range(first, end, size))
            return [number % (1 << 8 * size - 1) for number in numbers]
        start = end
    return []
