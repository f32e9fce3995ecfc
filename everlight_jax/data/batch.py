"""The batch that every training stage is handed."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from everlight_jax.lights.gaussians import Lights

# Black is stored as this radiance, so that its logarithm is finite.
DARKEST = 1e-9


@struct.dataclass
class Panoramas:
    """Panoramas in their files' own units and headings, with the lights fitted to each."""

    # Half floats hold a sun only as its logarithm, to within 0.4%.
    log_radiance: Float[Array, "*b H W 3"]
    valid: Bool[Array, "*b H W"]  # False where the file shows nothing, as under a tripod mask.
    lights: Lights
    threshold: Float[Array, "*b"]  # t: the residual is min(radiance, t).
    outdoor: Int[Array, "*b"]  # 1 outdoors, 0 indoors, -1 unknown.
    lifted: Bool[Array, "*b"]  # Whether the highlights were inferred from an LDR file.

    @property
    def radiance(self) -> Float[Array, "*b H W 3"]:
        return jnp.exp(self.log_radiance.astype(jnp.float32))
