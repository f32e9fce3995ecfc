import io

import pytest
from PIL import ExifTags, Image

from everlight_jax.io.photos import read_photo
from tests.io.images import picture

Tag, Gps = ExifTags.Base, ExifTags.GPS


def tagged(camera, gps=None, shape=(40, 60), orientation=1):
    tags = Image.Exif()
    tags[Tag.Orientation], tags[ExifTags.IFD.Exif] = orientation, camera
    if gps:
        tags[ExifTags.IFD.GPSInfo] = gps
    Image.fromarray(picture(*shape)).save(file := io.BytesIO(), "jpeg", exif=tags)
    return read_photo(file.getvalue())


# 200 mm on a sensor of 36 × 24 mm: 2 atan(18 / 200) across.
LENS = {Tag.FocalLength: 200.0, Tag.ExifImageWidth: 6000, Tag.ExifImageHeight: 4000}
INCHES = LENS | {Tag.FocalPlaneXResolution: 4233.333, Tag.FocalPlaneYResolution: 4233.333}
CENTIMETRES = LENS | {Tag.FocalPlaneXResolution: 1666.667, Tag.FocalPlaneResolutionUnit: 3}


@pytest.mark.parametrize(
    "camera, options, fov",
    [
        (INCHES, {}, 10.29),
        (CENTIMETRES, {}, 10.29),
        (INCHES, {"orientation": 6}, 6.87),
        (INCHES | {Tag.FocalLengthIn35mmFilm: 0}, {}, 10.29),
        (INCHES | {Tag.FocalLengthIn35mmFilm: 50}, {}, 39.6),
        (INCHES, {"shape": (40, 40)}, None),
        (INCHES | {Tag.FocalLength: 0.0}, {}, None),
        (LENS | {Tag.FocalPlaneXResolution: 72.0}, {}, None),
        (LENS | {Tag.FocalPlaneXResolution: 0.0}, {}, None),
        (LENS, {}, None),
        (INCHES | {Tag.ExifImageWidth: 3717, Tag.ExifImageHeight: 2478}, {}, 6.38),  # APS-C.
        (INCHES | {Tag.ExifImageWidth: 2048, Tag.ExifImageHeight: 1365}, {}, None),  # Resized.
        (INCHES | {Tag.ExifImageWidth: 1200, Tag.ExifImageHeight: 800}, {}, None),
    ],
)
def test_the_focal_plane_gives_the_field_of_view_if_it_is_sound(camera, options, fov):
    assert tagged(camera, **options).fov_deg == (fov and pytest.approx(fov, abs=0.02))


# At noon on the June solstice, the sun stands 90° − |latitude − 23.44°| high. At 30° W, that is
# at 14:02 UTC.
NORTH = {Gps.GPSLatitude: (51.0, 30.0, 0.0), Gps.GPSLatitudeRef: "N"}
NORTH |= {Gps.GPSLongitude: (30.0, 0.0, 0.0), Gps.GPSLongitudeRef: "W"}
FIX = {Gps.GPSDateStamp: "2021:06:21", Gps.GPSTimeStamp: (14.0, 2.0, 0.0)}
LOCAL = {Tag.DateTimeOriginal: "2021:06:21 12:02:00"}
ZONED = LOCAL | {Tag.OffsetTimeOriginal: "-02:00"}


@pytest.mark.parametrize(
    "camera, gps, elevation",
    [
        (ZONED, NORTH, 61.9),
        (LOCAL, NORTH | FIX, 61.9),
        (ZONED, NORTH | FIX | {Gps.GPSLatitudeRef: "S"}, 15.1),
        (LOCAL | {Tag.OffsetTimeOriginal: "+10:00"}, NORTH, -15.1),
        (LOCAL, NORTH, None),
        (ZONED, None, None),
        (ZONED, NORTH | FIX | {Gps.GPSTimeStamp: (9.0, 0.0, 0.0)}, None),
        (LOCAL, NORTH | FIX | {Gps.GPSDateStamp: "2021:06:01"}, None),
        (ZONED, NORTH | {Gps.GPSStatus: "V"}, None),
        (ZONED, NORTH | dict.fromkeys((Gps.GPSLatitude, Gps.GPSLongitude), (0.0, 0.0, 0.0)), None),
        (ZONED | {Tag.DateTimeOriginal: "0000:00:00 00:00:00"}, NORTH, None),
    ],
)
def test_time_and_place_give_the_suns_elevation_if_they_are_sound(camera, gps, elevation):
    found = tagged(camera, gps).sun_elevation_deg
    assert found == (elevation and pytest.approx(elevation, abs=0.2))
