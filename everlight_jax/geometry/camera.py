"""The pinhole camera of §3.1: a centred principal point, square pixels and no skew."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from everlight_jax.geometry.sphere import direction_from_angles, normalize


class Camera(NamedTuple):
    """One camera; `vmap` for more. Its heading is azimuth 0 unless `yaw_deg` turns it right."""

    fov_deg: float | Array  # Across the width of the upright photo.
    pitch_deg: float | Array = 0.0  # Positive looks up.
    roll_deg: float | Array = 0.0  # Positive dips the frame's right edge.
    aspect: float | Array = 4 / 3  # Width over height.
    yaw_deg: float | Array = 0.0

    def completed_by(self, guess: "Camera") -> "Camera":
        """With the guess's field of view, pitch and roll in place of those that are NaN."""
        fov, pitch, roll = (
            jnp.where(jnp.isnan(given), other, given)
            for given, other in zip(self[:3], guess[:3], strict=True)
        )
        return Camera(fov, pitch, roll, self.aspect, jnp.zeros_like(fov))

    def axes(self) -> Float[Array, "3 3"]:
        """The frame's right, up and forward directions, as rows."""
        forward = direction_from_angles(self.yaw_deg, self.pitch_deg)
        right = direction_from_angles(self.yaw_deg + 90, 0.0)
        up = jnp.cross(right, forward)
        cosine, sine = jnp.cos(jnp.radians(self.roll_deg)), jnp.sin(jnp.radians(self.roll_deg))
        return jnp.stack([cosine * right - sine * up, cosine * up + sine * right, forward])

    def frame_size(self) -> tuple[Array, Array]:
        """The width and height of the frame at distance one."""
        width = 2 * jnp.tan(jnp.radians(self.fov_deg) / 2)
        return width, width / self.aspect

    def rays(self, rows: int, columns: int) -> Float[Array, "rows columns 3"]:
        """The direction through each cell of a grid laid over the frame."""
        right, up, forward = self.axes()
        width, height = self.frame_size()
        x = ((jnp.arange(columns) + 0.5) / columns - 0.5) * width
        y = (0.5 - (jnp.arange(rows) + 0.5) / rows) * height
        return normalize(forward + x[None, :, None] * right + y[:, None, None] * up)

    def project(self, direction: Float[Array, "*b 3"]) -> tuple[Array, Array, Array]:
        """Where a direction meets the frame: u rightwards, v downwards, and whether it does."""
        axes = jax.lax.optimization_barrier(self.axes())
        # Written out, the products fuse with what follows; as a matrix product they do not.
        x, y, z = (sum(axis[i] * direction[..., i] for i in range(3)) for axis in axes)
        width, height = self.frame_size()
        depth = jnp.maximum(z, 1e-4)
        u, v = 0.5 + x / (depth * width), 0.5 - y / (depth * height)
        return u, v, (z > 0) & (jnp.abs(u - 0.5) <= 0.5) & (jnp.abs(v - 0.5) <= 0.5)
