"""A cube map as OpenGL, Direct3D and Unity lay it out: +X right, +Y up, and the photo along +Z."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Description, Scene, Target
from everlight_jax.geometry.sampling import sample_map

# Each face's outward, rightward and downward directions, in those left-handed axes.
FACES = {
    "px": ((1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "nx": ((-1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "py": ((0, 1, 0), (1, 0, 0), (0, 0, 1)),
    "ny": ((0, -1, 0), (1, 0, 0), (0, 0, -1)),
    "pz": ((0, 0, 1), (1, 0, 0), (0, -1, 0)),
    "nz": ((0, 0, -1), (-1, 0, 0), (0, -1, 0)),
}
_AXES = np.diag([1, 1, -1])
# Samples within a texel, on a Fibonacci lattice. On a square grid, a sun's flux would depend more
# on where it falls between them.
_OFFSETS = (np.outer(np.arange(13), [1, 8]) % 13 + 0.5) / 13


def cube_faces(envmap: np.ndarray) -> list[np.ndarray]:
    """In the order of `FACES`, each a quarter of the map's width."""
    # Interpolation gives the rows at the poles 13/12 of their solid angle, and so a sun there too.
    source, size = np.array(envmap), len(envmap) // 2
    source[[0, -1]] += (source[[1, -2]] - source[[0, -1]]) / 13
    source = jax.device_put(source)
    frames = (np.array(list(FACES.values())) @ _AXES).astype(np.float32)
    sums = (sum(_face(source, frame, *at, size) for at in _OFFSETS) for frame in frames)
    return [np.asarray(total) / np.float32(len(_OFFSETS)) for total in sums]


@functools.partial(jax.jit, static_argnames="size")
def _face(envmap: Array, frame: Array, x: float, y: float, size: int) -> Float[Array, "s s 3"]:
    across, down = (2 * (jnp.arange(size) + offset) / size - 1 for offset in (x, y))
    return sample_map(
        envmap, frame[0] + across[:, None] * frame[1] + down[:, None, None] * frame[2]
    )


def _write(folder: Path, scene: Scene, description: Description) -> None:
    faces = cube_faces(scene.radiance)
    for name, face in zip(FACES, faces, strict=True):
        scene.write_radiance(folder / f"{name}.{scene.options.format}", face)
    scene.write_radiance(folder / description["map"], np.concatenate(faces, axis=1))


TARGET = Target(axes=_AXES, lamps=clusters, write=_write, map_stem="cubemap")
