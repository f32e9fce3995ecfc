"""Changing one set of lights (§5.3). Each function is also a method of `Lights`.

An edit returns new lights and leaves every other light as it was, to the bit. Lights are numbered
from zero, and keep their order. All work under `jit`, `vmap` and `grad`, where the lights and the
arguments may be traced, but for the indices of `remove`. A traced value's range is not checked.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import angles_from_direction, direction_from_angles
from everlight_jax.lights.colors import hue, rgb_luminance
from everlight_jax.lights.tracing import array_module, eager_jit, is_traced, number

if TYPE_CHECKING:
    from everlight_jax.lights.gaussians import Lights

MAX_LIGHTS = 64
# A million times the sun's peak in a photo's units, and far from where float32 overflows.
MAX_RADIANCE = 1e12
SIGMA_RANGE = (1e-4, 100.0)
# About π, at which a white surface that faces the light is rendered white.
DEFAULT_STRENGTH = 3.0
DEFAULT_SIGMA = 0.05

_direction, _angles = eager_jit(direction_from_angles), eager_jit(angles_from_direction)
_flux = eager_jit(lambda lights: lights.flux)


@dataclasses.dataclass(frozen=True)
class Light:
    """One light as people write it. A value out of range is refused."""

    azimuth_deg: float  # To the right of the photo's heading.
    elevation_deg: float  # Above the horizon.
    sigma: float  # The bandwidth σ, in radians.
    color: tuple[float, ...]  # The peak radiance, in linear RGB.

    def __post_init__(self) -> None:
        check_range("azimuth_deg", self.azimuth_deg, -3600, 3600)
        check_range("elevation_deg", self.elevation_deg, -90, 90)
        check_range("sigma", self.sigma, *SIGMA_RANGE)
        if len(self.color) != 3:
            raise UsageError(f"color has {len(self.color)} values; give red, green and blue")
        for value in self.color:
            check_range("color", value, 0, MAX_RADIANCE)


def check_range(field: str, value: float, lowest: float, highest: float) -> None:
    if not is_traced(value) and not lowest <= value <= highest:
        raise UsageError(f"{field} is {value:g}; give a number from {lowest:g} to {highest:g}")


def shortest(value: Any) -> float:
    """The number with the fewest digits that is the same float32."""
    return float(str(np.float32(value)))


def as_arrays(entries: Iterable[Light]) -> tuple[Any, Any, Any]:
    """The fields of `Lights` for these entries."""
    rows = [(_towards(entry), entry.sigma, entry.color) for entry in entries]
    xp = array_module(rows)
    direction, sigma, color = (xp.array([row[i] for row in rows], np.float32) for i in range(3))
    return direction.reshape(-1, 3), sigma, color.reshape(-1, 3)


def listed(lights: Lights) -> list[Light]:
    """Each light in degrees, to a ten-thousandth, which float32 directions hold exactly."""
    return [_in_degrees(*row) for row in zip(*_fields(lights), strict=True)]


def strengths(lights: Lights) -> list[float]:
    """The luminance of each light's flux: for a small light, the irradiance that it gives."""
    return [
        rgb_luminance(entry.color) * _unit_flux(lights, entry.sigma) for entry in listed(lights)
    ]


def add(
    lights: Lights,
    azimuth_deg: float,
    elevation_deg: float,
    sigma: float = DEFAULT_SIGMA,
    color: Sequence[float] | None = None,
    *,
    kelvin: float | None = None,
    strength: float | None = None,
) -> Lights:
    """Appends a light. `strength` is the luminance of its flux.

    A `color` given alone is the peak radiance; with a `strength` it is only the hue.
    """
    if len(lights) >= MAX_LIGHTS:
        raise UsageError(f"there are {len(lights)} lights, which is the limit; remove one first")
    if color is None or kelvin is not None or strength is not None:
        strength = DEFAULT_STRENGTH if strength is None else strength
        check_range("strength", strength, 0, MAX_RADIANCE)
        check_range("sigma", sigma, *SIGMA_RANGE)
        tone = np.ones(3) if color is None and kelvin is None else hue(color, kelvin)
        color = [c * strength / _unit_flux(lights, sigma) for c in tone]
    new = as_arrays([Light(azimuth_deg, elevation_deg, sigma, tuple(color))])
    join = array_module(lights, new).concatenate
    return type(lights)(*(join(pair) for pair in zip(_fields(lights), new, strict=True)))


def remove(lights: Lights, *indices: int) -> Lights:
    """The lights without these. Those after them move down in number."""
    if is_traced(indices):
        raise UsageError("remove changes the lights' shape, so its indices cannot be traced")
    for index in indices:
        _entry(lights, index)
    kept = np.delete(np.arange(len(lights)), list(indices))
    return type(lights)(*(field[kept] for field in _fields(lights)))


def move(
    lights: Lights, index: int, azimuth_deg: float | None = None, elevation_deg: float | None = None
) -> Lights:
    """Puts a light at these angles. An angle that is left out stays as it is."""
    angles = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
    return _change(lights, index, **{k: v for k, v in angles.items() if v is not None})


def turn(lights: Lights, degrees: float) -> Lights:
    """Turns all the lights to the right about the vertical."""
    check_range("degrees", degrees, -3600, 3600)
    direction, sigma, color = _fields(lights)
    xp = array_module(lights, degrees)
    cosine, sine = xp.cos(xp.radians(degrees)), xp.sin(xp.radians(degrees))
    x, y, z = direction.T
    turned = xp.stack([cosine * x - sine * z, y, cosine * z + sine * x], axis=-1)
    return type(lights)(turned.astype(np.float32), sigma, color)


def brighten(lights: Lights, index: int, stops: float) -> Lights:
    """Each stop doubles the light's flux, and each negative stop halves it."""
    check_range("stops", stops, -40, 40)
    return _change(lights, index, color=[c * 2.0**stops for c in _entry(lights, index).color])


def tint(
    lights: Lights, index: int, color: Sequence[float] | None = None, *, kelvin: float | None = None
) -> Lights:
    """Gives a light the hue of a linear RGB colour or of a black body, at the same luminance."""
    level = rgb_luminance(_entry(lights, index).color)
    return _change(lights, index, color=[c * level for c in hue(color, kelvin)])


def resize(lights: Lights, index: int, sigma: float) -> Lights:
    """Changes a light's bandwidth at constant flux: shadows soften, and exposure stays."""
    entry = _entry(lights, index)
    check_range("sigma", sigma, *SIGMA_RANGE)
    gain = _unit_flux(lights, entry.sigma) / _unit_flux(lights, sigma)
    return _change(lights, index, sigma=sigma, color=[c * gain for c in entry.color])


def _towards(entry: Light) -> Any:
    # In float32 a right angle overshoots the pole, which would turn the azimuth half way round.
    elevation = array_module(entry.elevation_deg).clip(entry.elevation_deg, -89.99999, 89.99999)
    return _direction(number(entry.azimuth_deg), number(elevation))


def _in_degrees(direction: Any, sigma: Any, color: Any) -> Light:
    azimuth, elevation = (
        number(angle, lambda plain: round(float(plain), 4) + 0.0) for angle in _angles(direction)
    )
    return Light(
        azimuth, elevation, number(sigma, shortest), tuple(number(c, shortest) for c in color)
    )


def _fields(lights: Lights, *arguments: Any) -> list[Any]:
    """Copies of the fields: JAX's arrays if they or the arguments are traced, else NumPy's."""
    if np.ndim(lights.sigma) != 1:
        raise UsageError("these lights are a batch; take one set from it, or use jax.vmap")
    xp = array_module(lights, arguments)
    return [xp.array(field, np.float32) for field in (lights.direction, lights.sigma, lights.color)]


def _unit_flux(lights: Lights, sigma: float) -> float:
    """The flux of a light of this bandwidth whose peak is one."""
    unit = type(lights)(*as_arrays([Light(0, 0, sigma, (1, 1, 1))]))
    return number(_flux(unit)[0, 0])


def _entry(lights: Lights, index: int) -> Light:
    if not is_traced(index) and not -len(lights) <= index < len(lights):
        known = f"use 0 to {len(lights) - 1}" if len(lights) else "add one first"
        raise UsageError(f"there is no light {index}; {known}")
    return _in_degrees(*(field[index] for field in _fields(lights, index)))


def _change(lights: Lights, index: int, **values: Any) -> Lights:
    old = _entry(lights, index)
    try:
        new = dataclasses.replace(old, **values)
    except UsageError as error:
        raise UsageError(f"light {index}: {error}") from None
    angles = [(getattr(old, name), values[name]) for name in values if name.endswith("_deg")]
    has_moved = is_traced(angles) or any(before != after for before, after in angles)
    changed = has_moved, "sigma" in values, "color" in values
    xp, slots = array_module(lights, index, values), np.arange(len(lights))
    chosen = (index == slots) | (index == slots - len(lights))
    fields = [
        xp.where(chosen, row.T, field.T).T if is_changed else field
        for field, row, is_changed in zip(_fields(lights), as_arrays([new]), changed, strict=True)
    ]
    return type(lights)(*fields)
