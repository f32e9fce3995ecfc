"""New scenes from old for the lifter, which otherwise learns each scene's sun by heart.

Mixing keeps the physics that the lifter must rely on: the ground is as bright as its sky makes it,
and light adds up.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from everlight_jax.data.batch import Panoramas
from everlight_jax.data.lift import expose
from everlight_jax.geometry.sphere import directions, flux, luminance


def vary_panoramas(batch: Panoramas, key: Array, variety: ConfigDict) -> Float[Array, "b H W 3"]:
    """The batch warped, mixed within itself, and exposed as by many cameras. White is one."""
    count = len(batch.valid)
    warp_key, swap_key, blend_key, camera_key = jax.random.split(key, 4)
    hdr, valid = jax.vmap(_warp, (0, 0, 0, None))(
        batch.radiance, batch.valid, jax.random.split(warp_key, count), variety.warp
    )
    hdr = jax.vmap(expose)(hdr, valid)
    # Indoors mixes with indoors, and a captured panorama never with a lifted one.
    kind = 2 * batch.outdoor + batch.lifted
    chosen, partner, _ = _partners(kind, swap_key, variety.ground_swap * (batch.outdoor == 1))
    hdr = jnp.where(chosen, swap_ground(hdr, hdr[partner]), hdr)
    chosen, partner, amount = _partners(kind, blend_key, variety.blend)
    hdr += chosen * amount / 2 * (hdr[partner] - hdr)
    keys = jax.random.split(camera_key, count)
    return jax.vmap(functools.partial(_photograph, variety=variety))(hdr, valid, keys)


def swap_ground(
    sky: Float[Array, "*b H W 3"], ground: Float[Array, "*b H W 3"]
) -> Float[Array, "*b H W 3"]:
    """The upper half of `sky`, over the lower half of `ground` as that sky would light it."""
    up = directions(sky.shape[-3])[..., 1:2]
    ours, theirs = (flux(each * jnp.maximum(up, 0)) + 1e-6 for each in (sky, ground))
    below = jnp.clip(-10 * up - 0.25, 0, 1)
    return sky + below * (ground * (ours / theirs)[..., None, None, :] - sky)


def _partners(
    kind: Int[Array, " b"], key: Array, chance: Array | float
) -> tuple[Bool[Array, "b 1 1 1"], Int[Array, " b"], Float[Array, "b 1 1 1"]]:
    """For each panorama: whether it is mixed, with which of its kind, and a share in 0..1."""
    partner_key, key = jax.random.split(key)
    partner = jax.random.categorical(partner_key, jnp.where(kind[:, None] == kind, 0.0, -jnp.inf))
    luck, amount = jax.random.uniform(key, (2, len(kind)))
    return (luck < chance)[:, None, None, None], partner, amount[:, None, None, None]


def _warp(hdr: Array, valid: Array, key: Array, strength: float) -> tuple[Array, Array]:
    """Turns, mirrors, stretches and tilts. Texels are moved whole, so that a sun stays sharp."""
    height, width = valid.shape
    phase_key, size_key = jax.random.split(key)
    phase = jax.random.uniform(phase_key, (6,), maxval=2 * np.pi)
    size = strength * jax.random.normal(size_key, (5,))
    azimuth = (np.arange(width) + 0.5) * 2 * np.pi / width
    polar = (np.arange(height)[:, None] + 0.5) * np.pi / height
    stretch = sum(size[n] * jnp.sin((n + 1) * azimuth + phase[n]) / (n + 1) for n in range(3))
    turned = jnp.where(phase[3] < np.pi, 1, -1) * azimuth + phase[4] + 0.2 * stretch
    tilted = polar + 0.12 * jnp.sin(polar) * (size[3] + size[4] * jnp.sin(azimuth + phase[5]))
    rows = jnp.clip(tilted * height / np.pi, 0, height - 1).astype(int)
    columns = jnp.floor(turned * height / np.pi).astype(int) % width
    return hdr[rows, columns], valid[rows, columns]


def _photograph(hdr: Array, valid: Array, key: Array, variety: ConfigDict) -> Array:
    gain_key, key = jax.random.split(key)
    balance, slope = jax.random.normal(gain_key, (2, 3))
    stops, saturation = jax.random.uniform(key, (2,), minval=-1)
    shading = jnp.sum(directions(len(hdr)) * slope, axis=-1, keepdims=True)
    hdr *= jnp.exp(variety.shading * shading) * jnp.exp(variety.white_balance * balance)
    grey = luminance(hdr)[..., None]
    hdr = jnp.maximum(grey + (hdr - grey) * (1 + variety.saturation * saturation), 0)
    return expose(hdr, valid) * 2 ** (variety.exposure_stops * stops)
