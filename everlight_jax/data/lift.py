"""LDR to HDR (§4.3): restoring a panorama's clipped highlights, at its own resolution."""

import functools
import os
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from everlight_jax.geometry.resize import resize_map, upsample_map
from everlight_jax.geometry.sphere import luminance, solid_angles
from everlight_jax.geometry.srgb import linear_from_srgb, srgb_from_linear
from everlight_jax.io.buckets import as_path, in_bucket
from everlight_jax.io.colors import strips
from everlight_jax.io.panoramas import Panorama, read_panorama
from everlight_jax.io.resampling import resize_sphere
from everlight_jax.io.weights import SHIPPED, StageWeights, load_weights
from everlight_jax.lights.components import sphere_percentile
from everlight_jax.models.lifter import (
    Evidence,
    Highlights,
    LifterNetwork,
    clipped_share,
    gather_evidence,
)

MIDDLE_GREY = 0.18
# Strided layers see each heading differently, so several are averaged, each also mirrored.
TURNS = (0, 5, 10, 15)
# Of a taller map, the device sees only a copy of this height.
DEVICE_HEIGHT = 1024


class Lifter:
    """Call it on a linearised LDR panorama, in 0..1, for an HDR one of the same size and scale."""

    def __init__(self, weights: StageWeights) -> None:
        self._network = LifterNetwork(**weights.config)
        self._params = jax.device_put(weights.params)

    def __call__(self, ldr: Float[np.ndarray, "H W 3"]) -> Float[np.ndarray, "H W 3"]:
        return self.in_place(np.array(ldr, np.float32))

    def in_place(self, ldr: Float[np.ndarray, "H W 3"]) -> Float[np.ndarray, "H W 3"]:
        """Needs no second copy of a large map."""
        height = self._network.height
        # Three programs, so that a new size of file does not compile the network again.
        if len(ldr) <= DEVICE_HEIGHT:
            excess = _predict(self._network, self._params, _gather_evidence(ldr, height))
            ldr[:] = restore(ldr, excess)
            return ldr
        clipped = resize_sphere(ldr, DEVICE_HEIGHT, _clipped_share)
        evidence: Any = resize_sphere(ldr, height), resize_sphere(clipped, height)
        gain = np.asarray(
            _gain(clipped, _predict(self._network, self._params, Evidence(*evidence)))
        )
        rows, columns = (
            (2 * np.arange(n) + 1) * len(gain) // (2 * len(ldr)) for n in ldr.shape[:2]
        )
        for strip in strips(*ldr.shape[:2]):
            ldr[strip] += np.asarray(_clipped_share(ldr[strip])) * gain[rows[strip]][:, columns]
        return ldr


def load_lifter(weights: str | os.PathLike[str] | None = None) -> Lifter:
    """The lifter in a weights file, or the shipped one."""
    path = as_path(weights or SHIPPED)
    is_local = not in_bucket(path) and path.is_file()
    return _cached_lifter(path, path.stat().st_mtime_ns if is_local else None)


def read_lifted(
    path: Path, height: int | None = None, weights: str | os.PathLike[str] | None = None
) -> Panorama:
    """`read_panorama`, with an LDR file lifted before it is shrunk. Its `is_hdr` stays false."""
    panorama = read_panorama(path, height)
    if panorama.is_hdr:
        return panorama
    ldr = (panorama if height is None else read_panorama(path)).radiance
    lifted = load_lifter(weights).in_place(ldr)
    return panorama._replace(radiance=resize_sphere(lifted, height) if height else lifted)


def expose(hdr: Float[Array, "H W 3"], valid: Bool[Array, "H W"]) -> Float[Array, "H W 3"]:
    """Brings the median to middle grey, as a 360° camera's meter roughly does."""
    brightness = resize_map(luminance(hdr)[..., None], min(len(hdr), 64))[..., 0]
    shown = resize_map(valid[..., None].astype(jnp.float32), len(brightness))[..., 0] > 0.5
    # Hidden texels go to the two ends in turn, which leaves the median where it is.
    ends = jnp.where(jnp.arange(brightness.shape[1]) % 2, jnp.inf, 0)
    median = sphere_percentile(jnp.where(shown, brightness, ends), 50)
    return hdr * MIDDLE_GREY / jnp.maximum(median, 1e-6 * brightness.max() + 1e-30)


def quantize(linear: Array) -> Array:
    """What is left after saving as 8-bit sRGB and reading back."""
    return linear_from_srgb(jnp.round(srgb_from_linear(linear) * 255) / 255)


@jax.jit
def restore(ldr: Float[Array, "H W 3"], excess: Float[Array, "h w 3"]) -> Float[Array, "H W 3"]:
    """Shares each cell's excess among the clipped pixels around it, keeping its flux."""
    height, cells = len(ldr), len(excess)
    if height <= cells:
        return ldr + resize_map(excess, height) * (clipped_share(ldr) > 0)
    clipped = clipped_share(ldr)
    return ldr + clipped * _gain(clipped, excess)


@jax.jit
def _gain(clipped: Float[Array, "H W 3"], excess: Float[Array, "h w 3"]) -> Float[Array, "H W 3"]:
    height, cells = len(clipped), len(excess)
    # The transpose of upsampling gives the clipped area under each cell's share of the bilinear
    # filter. A gain that is bilinear shows no blocks.
    upsample = functools.partial(upsample_map, height=height)
    (reach,) = jax.linear_transpose(upsample, excess)(clipped * solid_angles(height))
    return upsample(excess * solid_angles(cells) / jnp.maximum(reach, 1e-12))


@functools.lru_cache(maxsize=2)
def _cached_lifter(path: Path, modified: int | None) -> Lifter:
    return Lifter(load_weights(path).require("lifter"))


_clipped_share = jax.jit(clipped_share)
_gather_evidence = jax.jit(gather_evidence, static_argnums=1)


@functools.partial(jax.jit, static_argnums=0)
def _predict(network: LifterNetwork, params: dict, evidence: Evidence) -> Float[Array, "h w 3"]:
    width = 2 * network.height
    views = np.stack([(way * np.arange(width) + turn) % width for way in (1, -1) for turn in TURNS])
    batch = Evidence(*(each[:, views].swapaxes(0, 1) for each in evidence))
    excess = cast(Highlights, network.apply({"params": params}, batch)).excess
    return jnp.take_along_axis(excess, np.argsort(views)[:, None, :, None], axis=2).mean(0)
