"""Blender: Z is up, and the photo looks along +Y."""

import functools

import numpy as np

from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Target, template

TARGET = Target(
    axes=np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    # Blender 4 changed how a sun's size affects its strength. Up to here, the two agree to 1%.
    lamps=functools.partial(clusters, widest=0.1),
    files=lambda _: {"scene.py": template("blender_scene.py.tmpl")},
    command="blender --python {}/scene.py",
)
