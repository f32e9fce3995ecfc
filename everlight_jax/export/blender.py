"""Blender: Z is up, and the photo looks along +Y."""

import functools
from pathlib import Path

import numpy as np

from everlight_jax.export import ground
from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Description, Scene, Target, template, write_texts


def _write(folder: Path, scene: Scene, description: Description) -> None:
    scene.write_radiance(folder / description["map"], scene.radiance)
    ground.write_maps(folder, scene)
    write_texts(folder, {"scene.py": template("blender_scene.py.tmpl")})


TARGET = Target(
    axes=np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    # Blender 4 changed how a sun's size affects its strength. Up to here, the two agree to 1%.
    lamps=functools.partial(clusters, widest=0.1),
    write=_write,
    command=("blender", "--python", "scene.py"),
)
