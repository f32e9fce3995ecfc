"""Builds the odd files that the readers must handle."""

import io
import struct

import numpy as np
import OpenImageIO as oiio
from PIL import ExifTags, Image

# The D50-adapted XYZ of red, green and blue, as in the published profiles.
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
ADOBE_RGB = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]


def picture(rows=48, columns=64):
    """Smooth, in colour, and changed by every turn or flip."""
    v, u = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    return np.rint(np.dstack([40 + 180 * u, 60 + 150 * v, 200 - 120 * u * v])).astype(np.uint8)


def exif(orientation=None, focal_mm=None, size=None, gps=False):
    tags, camera = Image.Exif(), {}
    if orientation is not None:
        tags[ExifTags.Base.Orientation] = orientation
    if focal_mm is not None:
        camera[ExifTags.Base.FocalLengthIn35mmFilm] = focal_mm
    if size:
        camera[ExifTags.Base.ExifImageWidth], camera[ExifTags.Base.ExifImageHeight] = size
    if camera:
        tags[ExifTags.IFD.Exif] = camera
    if gps:
        tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "SECRET-PLACE"}
    return tags.tobytes()


def icc_profile(primaries, gamma, more=None):
    """A minimal matrix profile of ICC version 2, with any `more` tags."""

    def xyz(values):
        return b"XYZ " + bytes(4) + struct.pack(">3i", *(round(v * 65536) for v in values))

    white = xyz((0.9642, 1.0, 0.8249))
    curve = b"curv" + bytes(4) + struct.pack(">IH2x", 1, round(gamma * 256))
    tags = {b"wtpt": white} | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    tags |= dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), map(xyz, primaries), strict=True))
    tags |= more or {}
    table, data = b"", b""
    start = 132 + 12 * len(tags)
    for name, body in tags.items():
        table += name + struct.pack(">II", start + len(data), len(body))
        data += body
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + b"mntrRGB XYZ " + bytes(12)
    header = (header + b"acsp").ljust(68, b"\0") + white[8:]
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def write_image(path, pixels, dtype="float", attributes=(), **fields):
    """Writes through OpenImageIO with any of its `ImageSpec` fields and attributes."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], dtype)
    for name, value in fields.items():
        setattr(spec, name, value)
    for attribute in attributes:
        spec.attribute(*attribute)
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), spec) and output.write_image(pixels) and output.close()
    return path


def write_chroma_exr(path, rgb, rows, columns):
    """One colour as Y with RY and BY at half resolution, uncompressed. No library writes these."""
    luminance = np.dot(rgb, [0.2126, 0.7152, 0.0722])
    channels = {"BY": (rgb[2] / luminance - 1, 2), "RY": (rgb[0] / luminance - 1, 2)}
    channels["Y"] = (luminance, 1)
    listed = b"".join(
        name.encode() + struct.pack("<xi4xii", 1, step, step)
        for name, (_, step) in channels.items()
    )
    window = struct.pack("<4i", 0, 0, columns - 1, rows - 1)
    header = struct.pack("<ii", 20000630, 2)
    for name, kind, value in [
        ("channels", "chlist", listed + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", window),
        ("displayWindow", "box2i", window),
        ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)),
        ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)),
    ]:
        header += f"{name}\0{kind}\0".encode() + struct.pack("<i", len(value)) + value
    offsets, lines = b"", b""
    for row in range(rows):
        line = b"".join(
            np.full(columns // step, value, "<f2").tobytes()
            for value, step in channels.values()
            if row % step == 0
        )
        offsets += struct.pack("<Q", len(header) + 1 + 8 * rows + len(lines))
        lines += struct.pack("<ii", row, len(line)) + line
    path.write_bytes(header + b"\0" + offsets + lines)
    return path


def write_flat_jpeg(path, columns, rows, whole=True):
    """A mid-grey JPEG of any size, made without ever holding its pixels."""
    Image.new("RGB", (16, 16), (128, 128, 128)).save(path, subsampling=2)
    data = path.read_bytes()
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda") + 14
    # With the standard tables, a grey 16×16 unit takes exactly four bytes, so it can be repeated.
    unit = data[scan:-2]
    assert len(unit) == 4
    units = -(-columns // 16) * -(-rows // 16) if whole else 1
    head = data[: frame + 5] + struct.pack(">HH", rows, columns) + data[frame + 9 : scan]
    path.write_bytes(head + unit * units + data[-2:])
    return path


def mottled(rows, columns):
    """Colours with detail everywhere, and neither black nor white."""
    coarse = np.random.default_rng(0).integers(60, 200, (rows // 8, columns // 8, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((columns, rows), Image.Resampling.BILINEAR))


def sphere_directions(height):
    theta, phi = (np.indices((height, 2 * height)) + 0.5) * np.pi / height
    return np.dstack([-np.sin(theta) * np.sin(phi), np.cos(theta), np.sin(theta) * np.cos(phi)])


def sphere_picture(height, rotation=None):
    """A pattern that is continuous on the sphere, seen along the rotated directions."""
    directions = sphere_directions(height) @ (np.eye(3) if rotation is None else rotation.T)
    waves = np.sin(directions @ np.random.default_rng(0).normal(0, 6, (3, 12)) + np.arange(12))
    return np.uint8(128 + 25 * waves.reshape(height, -1, 3, 4).sum(axis=-1))


def dual_fisheye(height):
    rows, columns = np.indices((height, 2 * height)) + 0.5
    is_disc = np.hypot(rows - height / 2, columns % height - height / 2) < height / 2
    return mottled(height, 2 * height) * is_disc[..., None]


def gpano(as_elements=False, **fields):
    fields = {"ProjectionType": "equirectangular"} | fields
    form = "<GPano:{0}>{1}</GPano:{0}>" if as_elements else ' GPano:{0}="{1}"'
    text = "".join(form.format(*field) for field in fields.items())
    inner = f">{text}</rdf:Description>" if as_elements else f"{text}/>"
    return f"<x:xmpmeta><rdf:RDF><rdf:Description{inner}</rdf:RDF></x:xmpmeta>".encode()


def encoded(pixels, kind="jpeg", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), kind, **{"quality": 95} | options)
    return file.getvalue()
