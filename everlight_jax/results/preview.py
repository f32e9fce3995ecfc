"""`preview.png`: the photo, the map with its lights numbered, and three spheres lit by the map."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from PIL import Image, ImageDraw, ImageFont

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import luminance
from everlight_jax.io.colors import linearize
from everlight_jax.io.photos import Photo
from everlight_jax.lights.gaussians import Lights
from everlight_jax.render.showcase import COLUMNS, ROWS, render_showcase
from everlight_jax.render.tonemap import MIDDLE_GREY, srgb_bytes, tone_map
from everlight_jax.runtime.compiling import Program

MARGIN, CAPTION, PANEL_HEIGHT = 16, 28, 320
PHOTO_WIDTH = COLUMNS - 2 * PANEL_HEIGHT - MARGIN
BACKGROUND, WELL, TEXT, FAINT_TEXT, MARKER = "#17181b", "#202226", "#e8e8ea", "#8f939b", "#ffc53d"
# The spheres keep the map's exposure, unless the unshaded floor would leave this range.
FLOOR_LUMINANCE = 0.08, 0.4
_BADGE = 20


def draw_preview(
    envmap: Float[ArrayLike, "H W 3"], lights: Lights, photo: Photo | ArrayLike | None = None
) -> Image.Image:
    """Lights are numbered from 0, in their order. `photo` is linear RGB, or premultiplied RGBA.

    Beside a photo the map is shown in the photo's units. Alone, it may have any scale, and is
    exposed to middle grey.
    """
    drawn = _panels(jax.local_devices()[0], photo is None, np.asarray(envmap, np.float32))
    panorama, spheres, map_stops, sphere_stops = jax.device_get(drawn)
    top, middle = CAPTION + MARGIN // 2, 2 * CAPTION + PANEL_HEIGHT + MARGIN
    page = Image.new("RGB", (COLUMNS + 2 * MARGIN, middle + ROWS + MARGIN), BACKGROUND)
    draw = ImageDraw.Draw(page)
    lights = jax.device_get(lights)
    lit = np.flatnonzero(np.any(lights.color > 0, axis=-1))

    draw.rectangle((MARGIN, top, MARGIN + PHOTO_WIDTH - 1, top + PANEL_HEIGHT - 1), WELL)
    if photo is None:
        _caption(draw, MARGIN, top, "Lights", "azimuth, elevation, bandwidth")
        _list_lights(page, lights, lit, MARGIN, top)
    else:
        _caption(draw, MARGIN, top, "Photo", "")
        picture = _shrink_photo(photo.values if isinstance(photo, Photo) else np.asarray(photo))
        left, upper = (PHOTO_WIDTH - picture.width) // 2, (PANEL_HEIGHT - picture.height) // 2
        page.paste(picture, (MARGIN + left, top + upper))

    panel = Image.fromarray(panorama).resize(
        (2 * PANEL_HEIGHT, PANEL_HEIGHT), Image.Resampling.HAMMING
    )
    _mark_lights(panel, lights, lit)
    page.paste(panel, (2 * MARGIN + PHOTO_WIDTH, top))
    count = {0: "no lights", 1: "1 light"}.get(len(lit), f"{len(lit)} lights")
    _caption(draw, 2 * MARGIN + PHOTO_WIDTH, top, "Environment map", count + _exposure(map_stops))

    page.paste(Image.fromarray(spheres), (MARGIN, middle))
    detail = "diffuse, glossy and mirror, facing the centre of the map" + _exposure(sphere_stops)
    _caption(draw, MARGIN, middle, "Lit by the map", detail)
    return page


@Program
def _panels(expose_map: bool, envmap: Array) -> tuple[Array, Array, Array, Array]:
    """The map and the spheres as bytes, and the exposure of each in stops."""
    envmap = resize_map(envmap, min(envmap.shape[0], 512))
    spheres, floor = render_showcase(envmap)
    sparse = luminance(envmap[::4, ::4])
    typical = jnp.exp(jnp.nanmean(jnp.where(sparse > 0, jnp.log(sparse), jnp.nan)))
    map_stops = jnp.where(expose_map & (typical > 0), jnp.log2(MIDDLE_GREY / typical), 0)
    wanted = jnp.clip(floor * 2**map_stops, *FLOOR_LUMINANCE)
    sphere_stops = jnp.where(floor > 0, jnp.log2(wanted / floor), 0)
    panels = tone_map(envmap * 2**map_stops), tone_map(spheres * 2**sphere_stops)
    return *panels, map_stops, sphere_stops


def _shrink_photo(photo: np.ndarray) -> Image.Image:
    height, width = photo.shape[:2]
    scale = min(PHOTO_WIDTH / width, PANEL_HEIGHT / height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Two samples to a pixel each way are enough against aliasing, and far quicker than all.
    stride = max(1, int(0.5 / scale))
    sparse = srgb_bytes(linearize(photo[::stride, ::stride])[..., :3])
    return Image.fromarray(sparse).resize(size, Image.Resampling.HAMMING)


def _angles(lights: Lights) -> tuple[list[float], list[float]]:
    """`angles_from_direction` on the host, where a new count of lights costs no compilation."""
    x, y, z = np.asarray(lights.direction).T
    azimuth, elevation = np.degrees([np.arctan2(x, -z), np.arctan2(y, np.hypot(x, z))]).tolist()
    return azimuth, elevation


def _mark_lights(panel: Image.Image, lights: Lights, lit: np.ndarray) -> None:
    """A ring around each light with its number beside it; the first lights are drawn on top."""
    azimuth, elevation = _angles(lights)
    for index in lit[::-1].tolist():
        x, y = (
            (azimuth[index] / 360 + 0.5) * panel.width,
            (0.5 - elevation[index] / 180) * panel.height,
        )
        radius = int(np.clip(1.5 * lights.sigma[index] / np.pi * panel.height, 9, 36))
        for shift in (-panel.width, 0, panel.width):
            _stamp(panel, _ring(radius), x + shift, y)
        offset = 0.71 * (radius + _BADGE / 2 - 2)
        across = x + offset if x + offset < panel.width - _BADGE / 2 else x - offset
        down = y - offset if y - offset > _BADGE / 2 else y + offset
        _stamp(panel, _badge(index), across, down)


def _list_lights(page: Image.Image, lights: Lights, lit: np.ndarray, left: int, top: int) -> None:
    """The first sixteen lights, in two columns."""
    draw, (azimuth, elevation) = ImageDraw.Draw(page), _angles(lights)
    for place, index in enumerate(lit[:16]):
        x, y = left + 26 + place // 8 * PHOTO_WIDTH // 2, top + 34 + place % 8 * 36
        _stamp(page, _badge(int(index)), x, y)
        cells = f"{azimuth[index]:.0f}°", f"{elevation[index]:.0f}°", f"{lights.sigma[index]:.3f}"
        for right, cell in zip((60, 104, 160), cells, strict=True):
            draw.text((x + right, y), cell, TEXT, _font(14), anchor="rm")


def _stamp(canvas: Image.Image, stamp: Image.Image, x: float, y: float) -> None:
    canvas.paste(stamp, (round(x - stamp.width / 2), round(y - stamp.height / 2)), stamp)


@functools.cache
def _ring(radius: int) -> Image.Image:
    """Drawn at four times the size, as Pillow does not anti-alias shapes."""
    half = 4 * (radius + 2)
    stamp = Image.new("RGBA", (2 * half, 2 * half))
    draw = ImageDraw.Draw(stamp)
    draw.circle((half, half), 4 * radius + 4, outline=(0, 0, 0, 130), width=15)
    draw.circle((half, half), 4 * radius, outline=MARKER, width=7)
    return stamp.reduce(4)


@functools.cache
def _badge(number: int) -> Image.Image:
    half = 2 * _BADGE
    stamp = Image.new("RGBA", (2 * half, 2 * half))
    draw = ImageDraw.Draw(stamp)
    draw.circle((half, half), half - 1, fill=MARKER, outline=(0, 0, 0, 150), width=4)
    draw.text((half, half), str(number), BACKGROUND, _font(48), anchor="mm", stroke_width=1)
    return stamp.reduce(4)


def _caption(draw: ImageDraw.ImageDraw, left: int, above: int, title: str, detail: str) -> None:
    draw.text((left, above - 9), title, TEXT, _font(15), anchor="ls")
    left += round(_font(15).getlength(title)) + 12
    draw.text((left, above - 9), detail, FAINT_TEXT, _font(13), anchor="ls")


def _exposure(stops: float) -> str:
    return f", exposed {stops:+.1f} stops" if abs(stops) >= 0.05 else ""


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
