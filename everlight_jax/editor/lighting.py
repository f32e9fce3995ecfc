"""What the page is told about a result's light, beyond the lights that it draws itself."""

import io
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from everlight_jax.errors import UsageError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import directions, solid_angles
from everlight_jax.io.hdr import HALF_MAX
from everlight_jax.lights.colors import rgb_luminance
from everlight_jax.lights.edits import check_range
from everlight_jax.render.tonemap import tone_map
from everlight_jax.results.result import Result
from everlight_jax.runtime.options import DEFAULT_WIDTH

TEXTURE_HEIGHTS = (DEFAULT_WIDTH // 2, 32)
PICTURE_HEIGHT = 128
PATCH_RADIUS = 0.005  # Of a grey sample, as a share of the photo's longer side.
CLIPPED, DARKEST = 0.98, 0.004  # Linear values that no longer tell a colour.


def packed_texture(result: Result) -> tuple[bytes, list[float]]:
    """The residual map, small in float32 and then whole in float16; and the ambient flux."""
    small, whole, ambient = jax.device_get(_pack(result.residual, result.camera))
    return small.tobytes() + whole.tobytes(), ambient.tolist()


def small_picture(result: Result) -> bytes:
    """The map as a JPEG, to choose it by."""
    Image.fromarray(np.asarray(_shown(result.envmap))).save(
        file := io.BytesIO(), "jpeg", quality=90
    )
    return file.getvalue()


def white_balance(result: Result, point: Sequence[float]) -> list[float]:
    """The gain on the lights and the ambient light that gives a grey card the photo's colour.

    The card lies on the ground, and stays as bright as it is.
    """
    color = _sample(result, *point)
    whole, in_view = jax.device_get(_on_ground(result.envmap, result.residual, result.camera))
    adjustable = whole - in_view
    if adjustable.min() <= 0:
        raise UsageError("There is no light of some colour to balance. Reset the lights first.")
    wanted = color * rgb_luminance(whole) / rgb_luminance(color)
    # The photo's own pixels light the card too, and no edit changes them.
    return (np.maximum(wanted - in_view, 0.05 * wanted) / adjustable).tolist()


def _sample(result: Result, u: float, v: float) -> np.ndarray:
    check_range("the point's x", u, 0, 1)
    check_range("the point's y", v, 0, 1)
    rgba = result.photo.rgba
    radius = round(PATCH_RADIUS * max(rgba.shape))
    row, column = (min(int(at * n), n - 1) for at, n in zip((v, u), rgba.shape, strict=False))
    rows, columns = (slice(max(at - radius, 0), at + radius + 1) for at in (row, column))
    patch = rgba[rows, columns, :3].reshape(-1, 3)
    clipped = result.photo.values.dtype.kind != "f" and (patch.max(axis=1) > CLIPPED).mean() > 0.25
    if clipped or patch.mean(axis=0).min() < DARKEST:
        fault = "burnt out" if clipped else "too dark, or too strongly coloured"
        raise UsageError(f"That spot is {fault}, so it hides the light's colour. Click a mid grey.")
    return patch.mean(axis=0, dtype=float)


def _in_view(camera: Camera, height: int) -> jax.Array:
    return camera.project(directions(height))[2][..., None]


@jax.jit
def _pack(residual: Any, camera: Camera) -> tuple[Any, Any, Any]:
    height, shown = len(residual), residual.clip(max=HALF_MAX)
    ambient = (residual * solid_angles(height) * ~_in_view(camera, height)).sum(axis=(0, 1))
    return resize_map(shown, TEXTURE_HEIGHTS[1]), shown.astype(np.float16), ambient


@jax.jit
def _shown(envmap: Any) -> Any:
    return tone_map(resize_map(envmap, PICTURE_HEIGHT))


@jax.jit
def _on_ground(envmap: Any, residual: Any, camera: Camera) -> Any:
    """The irradiance of level ground from the map, and from the part of its residual in view."""
    height = len(envmap)
    weights = solid_angles(height) * jnp.maximum(directions(height)[..., 1:2], 0)
    maps = envmap, residual * _in_view(camera, height)
    return [(each * weights).sum(axis=(0, 1)) for each in maps]
