"""How people and their cameras turn a scene into a photo, drawn at random."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.fft import dctn, idctn
from jaxtyping import Array, Float

from everlight_jax.data.draws import Draws
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.resize import gaussian_blur
from everlight_jax.geometry.sphere import luminance
from everlight_jax.geometry.srgb import linear_from_srgb, srgb_from_linear

ASPECTS = (4 / 3, 4 / 3, 4 / 3, 3 / 2, 3 / 2, 16 / 9, 1, 3 / 4, 3 / 4, 2 / 3, 9 / 16)
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])


def random_camera(draws: Draws) -> Camera:
    """Half are near a phone held level; the rest cover 25° to 110° and pitch to ±45°."""
    fov = jnp.where(draws.chance(0.5), 60 + 10 * draws.normal(), draws.uniform(25, 110))
    pitch = jnp.where(draws.chance(0.55), 7 * draws.normal(), draws.uniform(-45, 45))
    roll = jnp.where(draws.chance(0.65), 2 * draws.normal(), draws.uniform(-20, 20))
    is_tilted = draws.chance(0.88)
    aspect = jnp.array(ASPECTS)[draws.uniform(0, len(ASPECTS) - 1e-3).astype(int)]
    return Camera(fov, pitch * is_tilted, roll * is_tilted, aspect, jnp.zeros(()))


def close_up_camera(draws: Draws) -> Camera:
    """As for a product or a pet: a longer lens, mostly looking down at it."""
    pitch = jnp.where(draws.chance(0.6), draws.uniform(-30, -3), draws.uniform(-80, -25))
    return random_camera(draws)._replace(fov_deg=draws.log_uniform(12, 70), pitch_deg=pitch)


def macro_camera(draws: Draws) -> Camera:
    """Nothing but ground is in its frame."""
    fov, pitch = draws.log_uniform(15, 55), draws.uniform(-80, -35)
    return random_camera(draws)._replace(fov_deg=fov, pitch_deg=pitch)


def dye(radiance: Float[Array, "h w 3"], draws: Draws) -> Float[Array, "h w 3"]:
    """Blotches of two vivid colours over all the frame, as on a leaf or a fabric seen close."""
    hues = draws.normal(3) + 0.5 * draws.normal(2, 3) + jnp.array([0.6, 0.0, -0.8])
    hues = 2 * jnp.exp(draws.uniform(0.5, 1.4) * (hues - hues.max(axis=-1, keepdims=True)))
    hues *= jnp.stack([1.0, draws.log_uniform(0.3, 1.0)])[:, None]
    blotches = jax.image.resize(draws.normal(6, 6, 1), (*radiance.shape[:2], 1), "cubic")
    detail = jnp.log(luminance(radiance)[..., None] / (luminance(radiance).mean() + 1e-20) + 0.02)
    second = jax.nn.sigmoid(2 * blotches - 3 * detail)
    return radiance * (hues[0] + second * (hues[1] - hues[0]))


def exposure(radiance: Float[Array, "h w 3"], draws: Draws) -> Array:
    """A gain that puts the median anywhere from well under to well over middle grey."""
    samples = luminance(radiance[7::14, 7::14])
    median = jnp.maximum(jnp.median(samples), 0.02 * samples.mean())
    usual = draws.log_uniform(0.08, 0.55)
    return jnp.where(draws.chance(0.8), usual, draws.log_uniform(0.015, 0.2)) / (median + 1e-12)


def develop(linear: Float[Array, "h w 3"], draws: Draws, share: float) -> Float[Array, "h w 3"]:
    """Clips at white. A `share` of photos also get a phone's tone curve, sharpening and noise."""
    plain = jnp.minimum(linear, 1)
    if not share:
        return plain
    grey = luminance(linear)[..., None] + 1e-6
    pivot = luminance(plain).mean() + 1e-6
    # Phones flatten the scene's broad contrast and keep its detail.
    broad = gaussian_blur(jnp.log(jnp.minimum(grey, 4) / pivot + 0.02), 16.0)
    image = linear * jnp.exp(-draws.uniform(0, 0.3) * broad)
    image = pivot * (image / pivot + 1e-6) ** draws.uniform(0.9, 1.35)
    knee = draws.uniform(1.5, 6)
    image = jnp.minimum(image, 30)
    image = jnp.minimum(1.04 * image / (1 + image**knee) ** (1 / knee), 1)

    encoded = jnp.sqrt(image)
    detail = encoded - gaussian_blur(encoded, draws.uniform(0.6, 1.8))
    grain = draws.uniform(0, 0.02) * jax.random.uniform(draws.key, grey.shape, minval=-1)
    encoded += draws.uniform(-1, 1.5) * detail + grain * (encoded < 0.98)
    return jnp.where(draws.chance(share), jnp.clip(encoded, 0, 1) ** 2, plain)


def defocus(image: Float[Array, "h w 3"], draws: Draws, share: float | Array) -> Array:
    """Blurs a `share` of images, so that a soft picture need not mean a long lens."""
    return gaussian_blur(image, draws.chance(share) * draws.log_uniform(0.7, 9.0))


def saved_as_jpeg(photo: Float[Array, "h w 3"], draws: Draws) -> Float[Array, "h w 3"]:
    """What a small JPEG of quality 60 to 92 loses: half its chroma, and its faint cosines."""
    coarseness, frequency = draws.uniform(0.16, 0.8), jnp.arange(8)[:, None] + jnp.arange(8)

    def quantized(planes: Array, steps: Array) -> Array:
        blocks = planes.reshape(len(planes) // 8, 8, -1, 8, planes.shape[-1])
        steps = coarseness / 255 * jnp.minimum(steps, 99)[:, None, :, None]
        cosines = jnp.round(dctn(blocks, axes=(1, 3), norm="ortho") / steps) * steps
        return idctn(cosines, axes=(1, 3), norm="ortho").reshape(planes.shape)

    def resized(image: Array, rows: int, columns: int) -> Array:
        return jax.image.resize(image, (rows, columns, image.shape[-1]), "linear")

    planes = resized(srgb_from_linear(photo), 256, 320) @ _YCBCR.T
    luma = quantized(planes[..., :1], 10 + 1.3 * frequency**2)
    chroma = quantized(resized(planes[..., 1:], 128, 160), 17 + 4 * frequency**2)
    saved = jnp.concatenate([luma, resized(chroma, 256, 320)], axis=-1) @ np.linalg.inv(_YCBCR).T
    return linear_from_srgb(resized(jnp.clip(saved, 0, 1), *photo.shape[:2]))


def retouch(photo: Float[Array, "h w 3"], draws: Draws, share: float) -> tuple[Array, Array]:
    """Dims a `share` of photos after clipping, and adds a white caption. Also gives the gain."""
    is_retouched = draws.chance(share)
    gain = jnp.where(is_retouched, draws.log_uniform(0.25, 1.0), 1.0)
    down, across = (
        jnp.abs(jnp.linspace(0, 1, size) - draws.uniform(0, 1)) < draws.uniform(0.01, reach)
        for size, reach in zip(photo.shape[:2], (0.05, 0.2), strict=True)
    )
    return jnp.where((is_retouched & down[:, None] & across)[..., None], 1, gain * photo), gain
