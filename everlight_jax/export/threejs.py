"""three.js: its axes are ours. The page takes the library from node_modules, or else a CDN."""

import json
from pathlib import Path

import numpy as np

from everlight_jax.export import ground
from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Description, Scene, Target, template, write_texts

THREE_VERSION = "0.188.0"


def _write(folder: Path, scene: Scene, description: Description) -> None:
    scene.write_radiance(folder / description["map"], scene.radiance)
    ground.write_texture(folder, scene)
    package = {"private": True, "type": "module", "dependencies": {"three": THREE_VERSION}}
    texts = {
        "index.html": template("threejs_index.html").replace("THREE_VERSION", THREE_VERSION),
        "scene.js": template("threejs_scene.js"),
        "package.json": json.dumps(package, indent=2) + "\n",
        "serve.py": template("threejs_serve.py.tmpl"),
    }
    write_texts(folder, texts)


TARGET = Target(
    axes=np.eye(3),
    # Each lamp adds to every pixel's cost in real time, so a light stays one lamp however wide.
    lamps=clusters,
    write=_write,
    command=("python", "serve.py"),
)
