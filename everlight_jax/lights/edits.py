"""Changing one set of lights (§5.3). Each function is also a method of `Lights`.

An edit returns new lights and leaves every other light as it was, to the bit. Lights are numbered
from zero, and keep their order. Edits run on the host and change shapes: they are not for `jit`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from everlight_jax.errors import UsageError
from everlight_jax.geometry.sphere import angles_from_direction, direction_from_angles
from everlight_jax.lights.colors import hue, rgb_luminance

if TYPE_CHECKING:
    from everlight_jax.lights.gaussians import Lights

MAX_LIGHTS = 64
# A million times the sun's peak in a photo's units, and far from where float32 overflows.
MAX_RADIANCE = 1e12
SIGMA_RANGE = (1e-4, 100.0)
# About π, at which a white surface that faces the light is rendered white.
DEFAULT_STRENGTH = 3.0
DEFAULT_SIGMA = 0.05

_direction, _angles = jax.jit(direction_from_angles), jax.jit(angles_from_direction)
_flux = jax.jit(lambda lights: lights.flux)


@dataclasses.dataclass(frozen=True)
class Light:
    """One light as people write it. A value out of range is refused."""

    azimuth_deg: float
    elevation_deg: float
    sigma: float
    color: tuple[float, ...]  # The peak radiance.

    def __post_init__(self) -> None:
        check_range("azimuth_deg", self.azimuth_deg, -3600, 3600)
        check_range("elevation_deg", self.elevation_deg, -90, 90)
        check_range("sigma", self.sigma, *SIGMA_RANGE)
        if len(self.color) != 3:
            raise UsageError(f"color has {len(self.color)} values; give red, green and blue")
        for value in self.color:
            check_range("color", value, 0, MAX_RADIANCE)


def check_range(field: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise UsageError(f"{field} is {value:g}; give a number from {lowest:g} to {highest:g}")


def shortest(value: Any) -> float:
    """The number with the fewest digits that is the same float32."""
    return float(str(np.float32(value)))


def as_arrays(entries: Iterable[Light]) -> tuple[Any, Any, Any]:
    """The fields of `Lights` for these entries."""
    entries = list(entries)
    # In float32 a right angle overshoots the pole, which would turn the azimuth half way round.
    direction = [
        _direction(float(e.azimuth_deg), min(max(float(e.elevation_deg), -89.99999), 89.99999))
        for e in entries
    ]
    return (
        np.array(direction, np.float32).reshape(-1, 3),
        np.array([entry.sigma for entry in entries], np.float32),
        np.array([entry.color for entry in entries], np.float32).reshape(-1, 3),
    )


def listed(lights: Lights) -> list[Light]:
    """Each light in degrees, to a ten-thousandth, which float32 directions hold exactly."""
    return [
        Light(
            round(float(azimuth), 4) + 0.0,
            round(float(elevation), 4) + 0.0,
            shortest(sigma),
            tuple(map(shortest, color)),
        )
        for direction, sigma, color in zip(*_fields(lights), strict=True)
        for azimuth, elevation in [_angles(direction)]
    ]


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
        color = list(tone * strength / _unit_flux(lights, sigma))
    new = as_arrays([Light(azimuth_deg, elevation_deg, sigma, tuple(color))])
    return type(lights)(*map(np.concatenate, zip(_fields(lights), new, strict=True)))  # pyright: ignore


def remove(lights: Lights, *indices: int) -> Lights:
    """The lights without these. Those after them move down in number."""
    for index in indices:
        _entry(lights, index)
    return jax.tree.map(lambda field: np.delete(np.asarray(field), list(indices), axis=0), lights)


def move(
    lights: Lights, index: int, azimuth_deg: float | None = None, elevation_deg: float | None = None
) -> Lights:
    """Puts a light at these angles. An angle that is left out stays as it is."""
    angles = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
    return _change(lights, index, **{k: v for k, v in angles.items() if v is not None})


def turn(lights: Lights, degrees: float) -> Lights:
    """Turns all the lights to the right about the vertical."""
    for index, entry in enumerate(listed(lights)):
        lights = move(lights, index, entry.azimuth_deg + degrees)
    return lights


def brighten(lights: Lights, index: int, stops: float) -> Lights:
    """Each stop doubles the light's flux, and each negative stop halves it."""
    check_range("stops", stops, -40, 40)
    return _change(lights, index, color=np.array(_entry(lights, index).color) * 2.0**stops)


def tint(
    lights: Lights, index: int, color: Sequence[float] | None = None, *, kelvin: float | None = None
) -> Lights:
    """Gives a light the hue of a linear RGB colour or of a black body, at the same luminance."""
    level = rgb_luminance(_entry(lights, index).color)
    return _change(lights, index, color=hue(color, kelvin) * level)


def resize(lights: Lights, index: int, sigma: float) -> Lights:
    """Changes a light's bandwidth at constant flux: shadows soften, and exposure stays."""
    entry = _entry(lights, index)
    check_range("sigma", sigma, *SIGMA_RANGE)
    gain = _unit_flux(lights, entry.sigma) / _unit_flux(lights, sigma)
    return _change(lights, index, sigma=sigma, color=np.array(entry.color) * gain)


def _fields(lights: Lights) -> list[np.ndarray]:
    return [np.array(field, np.float32) for field in (lights.direction, lights.sigma, lights.color)]


def _unit_flux(lights: Lights, sigma: float) -> float:
    """The flux of a light of this bandwidth whose peak is one."""
    unit = type(lights)(*as_arrays([Light(0, 0, sigma, (1, 1, 1))]))
    return float(np.asarray(_flux(unit))[0, 0])


def _entry(lights: Lights, index: int) -> Light:
    if not -len(lights) <= index < len(lights):
        known = f"use 0 to {len(lights) - 1}" if len(lights) else "add one first"
        raise UsageError(f"there is no light {index}; {known}")
    return listed(lights)[index]


def _change(lights: Lights, index: int, **values: Any) -> Lights:
    old = _entry(lights, index)
    try:
        new = dataclasses.replace(old, **values)
    except UsageError as error:
        raise UsageError(f"light {index}: {error}") from None
    direction, sigma, color = _fields(lights)
    (towards,), (sigma[index],), (color[index],) = as_arrays([new])
    if (new.azimuth_deg, new.elevation_deg) != (old.azimuth_deg, old.elevation_deg):
        direction[index] = towards
    return dataclasses.replace(lights, direction=direction, sigma=sigma, color=color)
