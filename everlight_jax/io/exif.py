"""What a photo's EXIF says about its lens and the sun. Time and place go no further than here."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

Tag, Gps = ExifTags.Base, ExifTags.GPS

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# Beyond these 35 mm equivalents, the tag is junk or the lens is a fisheye.
FOCAL_RANGE_MM = 9, 3000
# The sensors that cameras are built with, from compacts to medium format.
WIDTHS_3_BY_2_MM = (13.2, 20.7, 22.3, 23.6, 28.3, 36.0, 45.0)
WIDTHS_4_BY_3_MM = (4.6, 5.3, 5.76, 6.17, 6.4, 7.2, 7.6, 8.8, 9.8, 17.3, 18.7, 43.8, 49.0, 53.5)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
# The sun climbs at most 2.5° in this time.
CLOCK_TOLERANCE = datetime.timedelta(minutes=10)
# Cameras write tags of any type, zero denominators and blank dates.
_JUNK = (KeyError, TypeError, ValueError, ArithmeticError, AttributeError)


@dataclasses.dataclass(frozen=True)
class Exif:
    orientation: Any = None
    camera: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    is_adobe_rgb: bool = False
    sun_elevation_deg: float | None = None

    @classmethod
    def of(cls, tags: Image.Exif) -> "Exif":
        camera = _directory(tags, ExifTags.IFD.Exif)
        # DCF's mark for Adobe RGB is "uncalibrated" with the index R03. Some cameras write 2.
        index = _directory(tags, ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
        space = camera.get(Tag.ColorSpace)
        is_adobe_rgb = space == 2 or (space != 1 and str(index).startswith("R03"))
        elevation = _sun_elevation(camera, _directory(tags, ExifTags.IFD.GPSInfo))
        return cls(tags.get(Tag.Orientation), camera, is_adobe_rgb, elevation)

    def fov_deg(self, rows: int, columns: int) -> float | None:
        """Across an upright picture of this shape, if the tags are sound and describe all of it."""
        if self.is_cropped(rows, columns) or max(rows, columns) > 2.4 * min(rows, columns):
            return None
        for read in (self._equivalent_mm, self._focal_plane_mm):
            with suppress(*_JUNK):
                if FOCAL_RANGE_MM[0] <= (focal_mm := read()) <= FOCAL_RANGE_MM[1]:
                    focal_pixels = focal_mm * math.hypot(rows, columns) / FULL_FRAME_DIAGONAL_MM
                    return math.degrees(2 * math.atan(columns / 2 / focal_pixels))
        return None

    def is_cropped(self, rows: int, columns: int) -> bool:
        """Whether the tags record another shape: a crop keeps those of the whole frame."""
        elongation = max(rows, columns) / min(rows, columns)
        recorded = [self.camera.get(tag) for tag in (Tag.ExifImageWidth, Tag.ExifImageHeight)]
        sides = [side for side in recorded if isinstance(side, int) and side > 0]
        return len(sides) == 2 and abs(max(sides) / min(sides) / elongation - 1) > 0.02

    def _equivalent_mm(self) -> float:
        """It is defined on the diagonal, and already includes digital zoom."""
        return float(self.camera[Tag.FocalLengthIn35mmFilm])

    def _focal_plane_mm(self) -> float:
        """The equivalent by the sensor's size. The resolution counts the pixels that the camera
        recorded, so a resized copy that keeps both tags gives the same."""
        tags = self.camera
        unit = MM_PER_UNIT[tags.get(Tag.FocalPlaneResolutionUnit, 2)]
        across = float(tags[Tag.FocalPlaneXResolution])
        down = float(tags.get(Tag.FocalPlaneYResolution, across))
        sides = tags[Tag.ExifImageWidth] * unit / across, tags[Tag.ExifImageHeight] * unit / down
        width, is_three_by_two = max(sides), abs(max(sides) / min(sides) - 1.5) < 0.03
        # An editor that resizes may update the size and not the resolution. Then no sensor fits.
        known = WIDTHS_3_BY_2_MM if is_three_by_two else (*WIDTHS_3_BY_2_MM, *WIDTHS_4_BY_3_MM)
        if not any(abs(width / each - 1) < 0.03 for each in known):
            return math.nan
        return float(tags[Tag.FocalLength]) * FULL_FRAME_DIAGONAL_MM / math.hypot(*sides)


def _directory(tags: Image.Exif, name: int) -> dict[int, Any]:
    with suppress(SyntaxError, OSError, *_JUNK):  # Damaged metadata does not spoil the picture.
        return dict(tags.get_ifd(name))
    return {}


def _sun_elevation(camera: Mapping[int, Any], gps: Mapping[int, Any]) -> float | None:
    """As it appears, with refraction. A compass heading is too often wrong to give an azimuth."""
    with suppress(*_JUNK):
        latitude = _degrees(gps[Gps.GPSLatitude], gps[Gps.GPSLatitudeRef], "NS")
        longitude = _degrees(gps[Gps.GPSLongitude], gps[Gps.GPSLongitudeRef], "EW")
        # A receiver without a fix marks its tags as void, or writes zeros.
        has_fix = gps.get(Gps.GPSStatus) != "V" and (latitude or longitude)
        if has_fix and abs(latitude) <= 90 and abs(longitude) <= 180:
            moment = _moment(camera, gps)
            if moment and moment.year > 2000:  # A clock that was never set is earlier.
                from astral import Observer, sun

                return round(sun.elevation(Observer(latitude, longitude), moment), 1)
    return None


def _degrees(parts: Any, side: str, sides: str) -> float:
    size = sum(float(part) / 60**place for place, part in enumerate(parts))
    return size * {sides[0]: 1, sides[1]: -1}[side[:1].upper()]


def _moment(camera: Mapping[int, Any], gps: Mapping[int, Any]) -> datetime.datetime | None:
    """In UTC. None if no zone is known, or if the two clocks differ, as after a stale fix."""
    local = zoned = satellite = None
    with suppress(*_JUNK):
        taken = camera[Tag.DateTimeOriginal][:19]
        local = datetime.datetime.strptime(taken + "Z", "%Y:%m:%d %H:%M:%S%z")
        zoned = datetime.datetime.strptime(
            taken + camera[Tag.OffsetTimeOriginal][:6], "%Y:%m:%d %H:%M:%S%z"
        ).astimezone(datetime.UTC)
    with suppress(*_JUNK):
        hours, minutes, seconds = map(float, gps[Gps.GPSTimeStamp])
        day = datetime.datetime.strptime(gps[Gps.GPSDateStamp][:10] + "Z", "%Y:%m:%d%z")
        satellite = day + datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if zoned and satellite:
        return zoned if abs(zoned - satellite) <= CLOCK_TOLERANCE else None
    if local and satellite:
        # The camera's clock is then ahead by some zone's offset: whole or half hours, up to 14.
        step, offset = datetime.timedelta(minutes=30), local - satellite
        zone = round(offset / step) * step
        return (
            satellite if abs(offset - zone) <= CLOCK_TOLERANCE and abs(zone) <= 28 * step else None
        )
    return zoned or satellite
