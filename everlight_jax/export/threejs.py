"""three.js: its axes are ours. The page takes the library from node_modules, or else a CDN."""

import json
from typing import Any

import numpy as np

from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Target, template

THREE_VERSION = "0.188.0"


def _files(_: dict[str, Any]) -> dict[str, str]:
    package = {"private": True, "type": "module", "dependencies": {"three": THREE_VERSION}}
    return {
        "index.html": template("threejs_index.html").replace("THREE_VERSION", THREE_VERSION),
        "scene.js": template("threejs_scene.js"),
        "package.json": json.dumps(package, indent=2) + "\n",
    }


TARGET = Target(
    axes=np.eye(3),
    # Each lamp adds to every pixel's cost in real time, so a light stays one lamp however wide.
    lamps=clusters,
    files=_files,
    command="python -m http.server --bind 127.0.0.1 --directory {}",
)
