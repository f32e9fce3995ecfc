"""glTF 2.0: Y is up, and the photo looks along +X, where viewers put a map's centre.

The format has no environment of its own, so the map lies beside it, named in the scene's `extras`.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from everlight_jax.export import ground
from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import (
    Description,
    Scene,
    Target,
    camera_frame,
    frame_facing,
    lamps_of,
    write_texts,
)

_LIGHTS, _SPECULAR = "KHR_lights_punctual", "KHR_materials_specular"
_FLOAT, _UNSIGNED_SHORT, _VERTICES, _INDICES = 5126, 5123, 34962, 34963
_CLAMP_TO_EDGE = 33071
_RINGS = 48


class _Document:
    def __init__(self) -> None:
        self.json: dict[str, Any] = {"asset": {"version": "2.0", "generator": "EverLight-JAX"}}
        self.data = b""

    def add(self, kind: str, **item: Any) -> int:
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def accessor(self, rows: Any, is_index: bool = False) -> int:
        values = np.reshape(rows, (-1, 1)).astype("<u2") if is_index else np.asarray(rows, "<f4")
        place = {"buffer": 0, "byteOffset": len(self.data), "byteLength": values.nbytes}
        self.data += values.tobytes() + bytes(-values.nbytes % 4)
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", **place, target=_INDICES if is_index else _VERTICES),
            componentType=_UNSIGNED_SHORT if is_index else _FLOAT,
            count=len(values),
            type="SCALAR" if is_index else f"VEC{values.shape[1]}",
            min=values.min(axis=0).tolist(),
            max=values.max(axis=0).tolist(),
        )

    def shape(self, triangles: Any, **attributes: Any) -> dict[str, Any]:
        accessors = {name: self.accessor(rows) for name, rows in attributes.items()}
        return {"attributes": accessors, "indices": self.accessor(triangles, is_index=True)}

    def mesh(self, name: str, shape: dict[str, Any], **surface: Any) -> int:
        material: dict[str, Any] = {"name": name, "pbrMetallicRoughness": surface}
        if surface["roughnessFactor"] == 1:
            material["extensions"] = {_SPECULAR: {"specularFactor": 0}}
        primitive = shape | {"material": self.add("materials", **material)}
        return self.add("meshes", name=name, primitives=[primitive])


def _write(folder: Path, scene: Scene, description: Description) -> None:
    scene.write_radiance(folder / description["map"], scene.radiance)
    ground.write_texture(folder, scene)
    document = _Document()
    document.json["extensionsUsed"] = [_SPECULAR]
    _add_camera(document, description["camera"])
    _add_ground(document, ground.corners(scene, TARGET.axes))
    _add_balls(document, description["spheres"])
    _add_lamps(document, lamps_of(description))
    extras = {"environment": description["map"], "backplate": description["backplate"]}
    nodes = list(range(len(document.json["nodes"])))
    document.json["scene"] = document.add("scenes", name="EverLight", nodes=nodes, extras=extras)
    document.add("buffers", uri="scene.bin", byteLength=len(document.data))
    (folder / "scene.bin").write_bytes(document.data)
    write_texts(folder, {"scene.gltf": json.dumps(document.json, indent=1) + "\n"})


def _add_camera(document: _Document, camera: Description) -> None:
    aspect = camera["width"] / camera["height"]
    vertical = 2 * math.atan(math.tan(math.radians(camera["fov_deg"]) / 2) / aspect)
    lens = {"aspectRatio": aspect, "yfov": vertical, "znear": camera["near"], "zfar": camera["far"]}
    index = document.add("cameras", name="Photo camera", type="perspective", perspective=lens)
    matrix = _matrix(camera_frame(camera), camera["position"])
    document.add("nodes", name="Photo camera", camera=index, matrix=matrix)


def _add_ground(document: _Document, corners: np.ndarray) -> None:
    shape = document.shape(
        [0, 1, 2, 0, 2, 3],
        POSITION=corners,
        NORMAL=[[0, 1, 0]] * 4,
        TEXCOORD_0=[[0, 1], [1, 1], [1, 0], [0, 0]],
    )
    sampler = document.add("samplers", wrapS=_CLAMP_TO_EDGE, wrapT=_CLAMP_TO_EDGE)
    image = document.add("images", uri=ground.TEXTURE)
    texture = {"index": document.add("textures", source=image, sampler=sampler)}
    mesh = document.mesh(
        "Ground", shape, baseColorTexture=texture, metallicFactor=0, roughnessFactor=1
    )
    document.add("nodes", name="Ground", mesh=mesh)


def _add_balls(document: _Document, spheres: list[Description]) -> None:
    if not spheres:
        return
    points, triangles = _unit_sphere()
    shape = document.shape(triangles, POSITION=points, NORMAL=points)
    for sphere in spheres:
        name = f"{sphere['name'].title()} ball"
        mesh = document.mesh(
            name,
            shape,
            baseColorFactor=[*[sphere["albedo"]] * 3, 1],
            metallicFactor=sphere["metallic"],
            roughnessFactor=sphere["roughness"],
        )
        place = {"translation": sphere["centre"], "scale": [sphere["radius"]] * 3}
        document.add("nodes", name=name, mesh=mesh, **place)


def _add_lamps(document: _Document, lights: list[Description]) -> None:
    lamps = []
    for index, light in enumerate(lights):
        name, peak = f"Light {index}", max(light["irradiance"])
        color = [channel / peak for channel in light["irradiance"]]
        lamps.append({"name": name, "type": "directional", "color": color, "intensity": peak})
        matrix = _matrix(frame_facing(light["centre"]))
        document.add("nodes", name=name, matrix=matrix, extensions={_LIGHTS: {"light": index}})
    if lamps:
        document.json["extensionsUsed"].append(_LIGHTS)
        document.json["extensions"] = {_LIGHTS: {"lights": lamps}}


def _unit_sphere() -> tuple[np.ndarray, np.ndarray]:
    """Points, and triangles that wind anticlockwise from outside."""
    around = np.arange(2 * _RINGS) * np.pi / _RINGS
    turn, polar = np.meshgrid(around, np.linspace(0, np.pi, _RINGS + 1))
    points = np.sin(polar) * np.sin(turn), np.cos(polar), np.sin(polar) * np.cos(turn)
    here = np.arange(turn.size).reshape(turn.shape)
    beside = np.roll(here, -1, axis=1)
    # Of each quad's two triangles, one has no area at a pole.
    lower = np.stack([here[:-2], here[1:-1], beside[1:-1]], axis=-1)
    upper = np.stack([here[1:-1], beside[2:], beside[1:-1]], axis=-1)
    return np.stack(points, axis=-1).reshape(-1, 3), np.concatenate([lower, upper])


def _matrix(axes: np.ndarray, position: Any = (0, 0, 0)) -> list[float]:
    """Column by column."""
    return [*np.pad(axes, ((0, 0), (0, 1))).ravel().tolist(), *position, 1]


# As in three.js, each lamp costs in real time, so a light stays one lamp however wide.
TARGET = Target(axes=np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]]), lamps=clusters, write=_write)
