"""Errors between two renders, a reference G and a prediction P, as the published code has them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.geometry.resize import resize_map
from everlight_jax.geometry.sphere import angle_between, flux, luminance
from everlight_jax.lights.components import sphere_percentile

# Keeps a black prediction's errors, and a perfect one's PSNR, finite.
TINY = 1e-10
# Concentration is judged on this share of the sphere, on a map of this many rows.
BRIGHTEST, CONCENTRATION_HEIGHT = 0.01, 128


def rmse(truth: Array, prediction: Array) -> Array:
    return jnp.sqrt(jnp.mean((truth - prediction) ** 2))


def si_rmse(truth: Array, prediction: Array) -> Array:
    """RMSE after the one gain that minimises it."""
    prediction = prediction / jnp.maximum(prediction.max(), TINY**3)
    gain = jnp.sum(truth * prediction) / jnp.maximum(jnp.sum(prediction**2), TINY)
    return rmse(truth, gain * prediction)


def angular_error(truth: Float[Array, "*b 3"], prediction: Float[Array, "*b 3"]) -> Array:
    """The mean angle between colours, in degrees. Black is 90° from any colour."""
    unmatched = (truth.sum(axis=-1) > 0) != (prediction.sum(axis=-1) > 0)
    truth, prediction = (each / jnp.maximum(each.max(), TINY**3) for each in (truth, prediction))
    return jnp.mean(jnp.where(unmatched, 90, angle_between(truth, prediction)))


def psnr(truth: Array, prediction: Array) -> Array:
    """The peak is the brighter of the two images' brightest values."""
    peak = jnp.maximum(truth.max(), prediction.max())
    return -20 * jnp.log10(jnp.maximum(rmse(truth, prediction) / jnp.maximum(peak, TINY), TINY))


def stops_apart(truth: Array, prediction: Array) -> Array:
    return jnp.abs(jnp.log2(jnp.maximum(prediction / jnp.maximum(truth, TINY), TINY)))


def nine_sphere_errors(truth: Array, prediction: Array) -> dict[str, Array]:
    scale_free = si_rmse(truth, prediction)
    return {
        "si_rmse": scale_free,
        "rmse": rmse(truth, prediction),
        "angular_deg": angular_error(truth, prediction),
        "psnr_db": psnr(truth, prediction),
        "relative_si_rmse": scale_free / jnp.maximum(truth.mean(), TINY),
        "exposure_stops": stops_apart(truth.mean(), prediction.mean()),
    }


def brightest_share(envmap: Float[Array, "H W 3"]) -> Float[Array, ""]:
    """The share of the flux in the brightest 1% of the sphere: 0.01 for even light, 0 for none."""
    brightness = resize_map(luminance(envmap)[..., None], CONCENTRATION_HEIGHT)
    edge = sphere_percentile(brightness[..., 0], 100 * (1 - BRIGHTEST))
    # Texels that tie at the edge count for just as much area as is missing.
    held = flux(jnp.maximum(brightness - edge, 0)) + edge * BRIGHTEST * 4 * np.pi
    return (held / jnp.maximum(flux(brightness), TINY**3))[0]


def compress_map(envmap: Float[Array, "H W 3"]) -> Float[Array, "128 256 3"]:
    """What the three-sphere protocol uses as radiance: gamma 2.4, then a median of a half."""
    compressed = resize_map(envmap, 128) ** (1 / 2.4)
    return compressed * 0.5 / jnp.maximum(quantile(compressed, 0.5), 1e-4 * compressed.max() + TINY)


def single_sphere_errors(truth: Array, prediction: Array, mask: np.ndarray) -> dict[str, Array]:
    """That protocol sums over channels where the others average, so its RMSEs are √3 larger."""
    truth, prediction = truth[mask], prediction[mask]
    normalized = (each / jnp.maximum(quantile(each, 0.992), TINY) for each in (truth, prediction))
    return {
        "si_rmse": np.sqrt(3) * si_rmse(truth, prediction),
        "angular_deg": angular_error(truth, prediction),
        "normalized_rmse": np.sqrt(3) * rmse(*normalized),
    }


def quantile(values: Array, share: float) -> Array:
    """Of values that are not negative, by bisection: XLA's sort is ten times slower on a CPU."""
    bits, rank = values.astype(jnp.float32).view(jnp.int32), share * (values.size - 1)

    def settle_bit(step: Array, found: Array) -> Array:
        trial = found | (1 << (30 - step))
        return jnp.where(jnp.sum(bits < trial) <= round(rank), trial, found)

    return jax.lax.fori_loop(0, 31, settle_bit, jnp.int32(0)).view(jnp.float32)
