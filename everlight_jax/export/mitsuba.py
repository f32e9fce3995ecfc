"""Mitsuba 3: Y is up, and the photo looks along +Z, where Mitsuba puts a map's centre."""

import functools
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from everlight_jax.export import ground
from everlight_jax.export.lamps import clusters
from everlight_jax.export.scene import Description, Scene, Target, lamps_of, template, write_texts
from everlight_jax.geometry.sphere import solid_angles


def rows_on_edges(envmap: np.ndarray) -> np.ndarray:
    """The map with one more row, since Mitsuba's first and last rows lie on the poles.

    Each texel's flux is shared between its two edges as linear interpolation will weigh them, so
    that a sun at the zenith keeps its strength.
    """
    height = len(envmap)
    edges = np.linspace(0, np.pi, height + 1)[:, None, None]
    upper = np.cos(edges[:-1]) * np.pi / height - np.diff(np.sin(edges), axis=0)
    lower = solid_angles(height) - upper
    weights = np.concatenate([upper, [[[0]]]]) + np.concatenate([[[[0]]], lower])
    rows = np.zeros((height + 1, *envmap.shape[1:]), np.float32)
    np.multiply(envmap, (upper / weights[:-1]).astype(np.float32), out=rows[:-1])
    rows[1:] += envmap * (lower / weights[1:]).astype(np.float32)
    return rows


def _write(folder: Path, scene: Scene, description: Description) -> None:
    scene.write_radiance(folder / description["map"], rows_on_edges(scene.radiance))
    ground.write_texture(folder, scene)
    script = template("mitsuba_render.py.tmpl")
    write_texts(folder, {"scene.xml": _scene_xml(description), "render.py": script})


def _scene_xml(scene: Description) -> str:
    root = Element("scene", version="3.0.0")
    camera = scene["camera"]
    defaults = {"spp": 64, "width": camera["width"], "height": camera["height"], "pixels": "rgb"}
    for name, value in defaults.items():
        SubElement(root, "default", name=name, value=str(value))
    _plugin(root, "integrator", "path", max_depth=("integer", 8))

    clipping = {"near_clip": ("float", camera["near"]), "far_clip": ("float", camera["far"])}
    view = {"fov": ("float", camera["fov_deg"]), "fov_axis": ("string", "x")}
    sensor = _plugin(root, "sensor", "perspective", **view, **clipping)
    target = np.add(camera["position"], np.multiply(camera["forward"], camera["far"]))
    aim = {"origin": _text(camera["position"]), "target": _text(target), "up": _text(camera["up"])}
    SubElement(SubElement(sensor, "transform", name="to_world"), "lookat", aim)
    _plugin(sensor, "sampler", "independent", sample_count=("integer", "$spp"))
    size = {"width": ("integer", "$width"), "height": ("integer", "$height")}
    film = _plugin(sensor, "film", "hdrfilm", **size, pixel_format=("string", "$pixels"))
    _plugin(film, "rfilter", "box")

    lamps = lamps_of(scene)
    _plugin(root, "emitter", "envmap", filename=("string", scene["map"]))
    total = sum(sum(light["irradiance"]) * len(light["directions"]) for light in lamps)
    for index, light in enumerate(lamps):
        root.append(ElementTree.Comment(f" Light {index} "))
        for direction in light["directions"]:
            _plugin(
                root,
                "emitter",
                "directional",
                direction=("vector", np.negative(direction)),
                irradiance=("rgb", light["irradiance"]),
                # Half the samples go to the map, and the rest to the lamps by their strength.
                sampling_weight=("float", sum(light["irradiance"]) / total),
            )
    for sphere in scene["spheres"]:
        size = {"center": ("point", sphere["centre"]), "radius": ("float", sphere["radius"])}
        shape = _plugin(root, "shape", "sphere", **size)
        albedo = "rgb", sphere["albedo"]
        if sphere["metallic"]:
            _plugin(shape, "bsdf", "conductor", specular_reflectance=albedo)
        elif sphere["roughness"] == 1:
            _plugin(shape, "bsdf", "diffuse", reflectance=albedo)
        else:
            lobe = {"distribution": ("string", "ggx"), "alpha": ("float", sphere["roughness"] ** 2)}
            _plugin(shape, "bsdf", "roughplastic", diffuse_reflectance=albedo, **lobe)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _plugin(parent: Element, tag: str, kind: str, **properties: tuple[str, Any]) -> Element:
    plugin = SubElement(parent, tag, type=kind)
    for name, (value_type, value) in properties.items():
        SubElement(plugin, value_type, name=name, value=_text(value))
    return plugin


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ", ".join(f"{x:.8g}" for x in np.ravel(value))


TARGET = Target(
    axes=np.diag([-1, 1, -1]),
    # Mitsuba's distant lamps have no size, so only a sun is left as one.
    lamps=functools.partial(clusters, widest=0.02, soft=False),
    write=_write,
    command=("python", "render.py"),
)
