"""From one crop's true map and its estimates to renders and scores."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from everlight_jax.errors import EverLightError
from everlight_jax.evaluation.crops import Crop
from everlight_jax.evaluation.main_light import find_main_light, main_light_errors, peak_blur
from everlight_jax.evaluation.metrics import (
    brightest_share,
    compress_map,
    nine_sphere_errors,
    single_sphere_errors,
)
from everlight_jax.evaluation.protocols import SPHERES
from everlight_jax.geometry.camera import Camera
from everlight_jax.render.ball import ball_mask, render_three_spheres, three_spheres_transport
from everlight_jax.render.nine_spheres import Transport, precompute_transport, render_nine_spheres
from everlight_jax.render.sources import Sources, split_sources

BALL_SIZE = 256
# Far above any sun, and low enough that a render's square fits a float.
MAX_RADIANCE = 1e15


class Estimate(NamedTuple):
    envmap: Float[ArrayLike, "H W 3"]  # Any size, level, centred on the photo and in its units.
    camera: Camera | None = None  # The method's own estimate, if it makes one.


class Scored(NamedTuple):
    scores: dict[str, dict[str, float]]  # By method. Metrics that do not apply are left out.
    renders: Float[np.ndarray, "maps h w 3"]  # The truth's, then each method's.


def score_crop(crop: Crop, truth: Array, estimates: Mapping[str, Estimate]) -> Scored:
    """`truth` is `crop.align` of the panorama."""
    protocol = crop.shot.protocol
    maps = [truth, *(_checked(each.envmap, name, crop) for name, each in estimates.items())]
    if protocol.scene == "nine spheres":
        renders = _nine_spheres(precompute_transport(), [_split(each) for each in maps])
        found = jax.device_get(_nine_sphere_errors(renders))
        errors = [{key: found[key][index] for key in found} for index in range(len(estimates))]
    else:
        balls = [_three_spheres(_ball_transport(), each) for each in maps]
        errors = [_three_sphere_errors(balls[0], each) for each in balls[1:]]
        renders = np.concatenate(np.stack(balls, axis=1), axis=2)
    if protocol.measures("sun_direction_deg"):
        true_light, *lights = (_main_light(each, _peak_blur()) for each in maps)
        for error, light in zip(errors, lights, strict=True):
            error |= _light_errors(true_light, light, crop.shot.panorama.environment == "outdoor")
    if protocol.measures("concentration"):
        true_share, *shares = jax.device_get([_brightest_share(each) for each in maps])
        for error, share in zip(errors, shares, strict=True):
            error["concentration"] = share / true_share

    scores = {}
    for (name, estimate), error in zip(estimates.items(), jax.device_get(errors), strict=True):
        if estimate.camera is not None:
            error |= _camera_errors(crop.shot.camera, estimate.camera)
        found = {each.key: float(error.get(each.key, math.nan)) for each in protocol.metrics}
        scores[name] = {key: value for key, value in found.items() if not math.isnan(value)}
    return Scored(scores, np.asarray(renders))


def prepare_scenes(scenes: Sequence[str]) -> None:
    """Precomputes transport ahead, so that threads do not each do so."""
    if "nine spheres" in scenes:
        precompute_transport()
    if "three spheres" in scenes:
        _ball_transport()


def _checked(envmap: ArrayLike, method: str, crop: Crop) -> Array:
    shape = np.shape(envmap)
    if len(shape) != 3 or shape[1:] != (2 * shape[0], 3):
        raise EverLightError(
            f"{crop.name}: {method} gave a map of shape {list(shape)}. Give one of [H, 2H, 3]."
        )
    clamped, sound = _clamp(envmap)
    if not sound:
        raise EverLightError(
            f"{crop.name}: {method} gave a map with NaN or values over {MAX_RADIANCE:g}. "
            "Give finite radiance in the photo's units."
        )
    return clamped


@jax.jit
def _clamp(envmap: Array) -> tuple[Array, Array]:
    return jnp.maximum(envmap.astype(jnp.float32), 0), jnp.all(jnp.abs(envmap) < MAX_RADIANCE)


def _camera_errors(truth: Camera, estimate: Camera) -> dict[str, float]:
    fov_error = abs(float(estimate.fov_deg) - float(truth.fov_deg))
    return {
        "pitch_error_deg": abs(float(estimate.pitch_deg) - float(truth.pitch_deg)),
        "roll_error_deg": abs((float(estimate.roll_deg) - float(truth.roll_deg) + 180) % 360 - 180),
        "fov_error_deg": fov_error,
        "fov_error_percent": 100 * fov_error / float(truth.fov_deg),
    }


@jax.jit
def _nine_spheres(transport: Transport, sources: list[Sources]) -> Array:
    return render_nine_spheres(transport, jax.tree.map(lambda *each: jnp.stack(each), *sources))


@jax.jit  # Apart from the render, which XLA would otherwise repeat inside each sum.
def _nine_sphere_errors(renders: Array) -> dict[str, Array]:
    return jax.vmap(nine_sphere_errors, (None, 0))(renders[0], renders[1:])


@jax.jit
def _three_spheres(transport: Array, envmap: Array) -> Array:
    return render_three_spheres(transport, compress_map(envmap), BALL_SIZE)


@jax.jit
def _three_sphere_errors(truth: Array, prediction: Array) -> dict[str, Array]:
    found = jax.vmap(functools.partial(single_sphere_errors, mask=ball_mask(BALL_SIZE)))(
        truth, prediction
    )
    return {f"{sphere}_{key}": found[key][i] for key in found for i, sphere in enumerate(SPHERES)}


_split, _main_light, _light_errors = map(
    jax.jit, (split_sources, find_main_light, main_light_errors)
)
_brightest_share = jax.jit(brightest_share)
_ball_transport = functools.cache(jax.jit(three_spheres_transport))
_peak_blur = functools.cache(jax.jit(peak_blur))
