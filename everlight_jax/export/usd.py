"""OpenUSD, as text: Y is up, and the photo looks along +Z, where a dome puts a map's centre."""

import functools
import math
import textwrap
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
from everlight_jax.io.hdr import COLORSPACES

# A full-frame sensor's width, in tenths of the stage's unit, as USD measures lenses.
_APERTURE = 0.36
_ROOT = "/EverLight"


def _write(folder: Path, scene: Scene, description: Description) -> None:
    scene.write_radiance(folder / description["map"], scene.radiance)
    ground.write_texture(folder, scene)
    camera, (colorspace, _) = description["camera"], COLORSPACES[description["colorspace"]]
    root = _prim(
        'Xform "EverLight" (prepend apiSchemas = ["ColorSpaceAPI"])',
        f'uniform token colorSpace:name = "{colorspace}"',
        _camera(camera, description["backplate"]),
        _prim(
            'DomeLight "Dome"',
            f'asset inputs:texture:file = @./{description["map"]}@ (colorSpace = "{colorspace}")',
            'token inputs:texture:format = "latlong"',
            "float inputs:intensity = 1",
        ),
        *(_light(index, light) for index, light in enumerate(lamps_of(description))),
        *_ground(ground.corners(scene, TARGET.axes)),
        *(prim for sphere in description["spheres"] for prim in _ball(sphere)),
    )
    settings = _prim(
        'RenderSettings "Settings"',
        f"rel camera = <{_ROOT}/Camera>",
        f"uniform int2 resolution = ({camera['width']}, {camera['height']})",
    )
    metadata = (
        'defaultPrim = "EverLight"',
        "metersPerUnit = 1",
        'renderSettingsPrimPath = "/Render/Settings"',
        'upAxis = "Y"',
    )
    parts = f"#usda 1.0\n(\n{_indented(metadata)}\n)", root, _prim('Scope "Render"', settings)
    write_texts(folder, {"scene.usda": "\n\n".join(parts) + "\n"})


def _camera(camera: Description, backplate: str) -> str:
    return _prim(
        'Camera "Camera"',
        f"float focalLength = {_APERTURE / 2 / math.tan(math.radians(camera['fov_deg']) / 2):.8g}",
        f"float horizontalAperture = {_APERTURE}",
        f"float verticalAperture = {_APERTURE * camera['height'] / camera['width']:.8g}",
        f"float2 clippingRange = {_tuple([camera['near'], camera['far']])}",
        f"custom asset everlight:backplate = @./{backplate}@",
        *_transform(camera_frame(camera), camera["position"]),
    )


def _light(index: int, light: Description) -> str:
    peak = max(light["irradiance"])
    lamps = (
        _prim(
            f'DistantLight "Lamp{part}"',
            f"float inputs:angle = {math.degrees(light['diameter']):.8g}",
            f"color3f inputs:color = {_tuple(np.divide(light['irradiance'], peak))}",
            # With `normalize`, the intensity is the irradiance of a surface that faces the lamp.
            f"float inputs:intensity = {peak:.8g}",
            "bool inputs:normalize = 1",
            *_transform(frame_facing(direction)),
        )
        for part, direction in enumerate(light["directions"])
    )
    return _prim(f'Xform "Light{index}"', *lamps)


def _ground(corners: np.ndarray) -> tuple[str, str]:
    path = f"{_ROOT}/GroundMaterial"
    mesh = _bound(
        "Mesh",
        "Ground",
        f"float3[] extent = {_array([corners.min(axis=0), corners.max(axis=0)])}",
        "int[] faceVertexCounts = [4]",
        "int[] faceVertexIndices = [0, 1, 2, 3]",
        f"point3f[] points = {_array(corners)}",
        'texCoord2f[] primvars:st = [(0, 0), (1, 0), (1, 1), (0, 1)] (interpolation = "vertex")',
        'uniform token subdivisionScheme = "none"',
    )
    coordinates = _prim(
        'Shader "Coordinates"',
        'uniform token info:id = "UsdPrimvarReader_float2"',
        'string inputs:varname = "st"',
        "float2 outputs:result",
    )
    texture = _prim(
        'Shader "Albedo"',
        'uniform token info:id = "UsdUVTexture"',
        f'asset inputs:file = @./{ground.TEXTURE}@ (colorSpace = "srgb_rec709_scene")',
        'token inputs:sourceColorSpace = "sRGB"',
        f"float2 inputs:st.connect = <{path}/Coordinates.outputs:result>",
        "float3 outputs:rgb",
    )
    color = f".connect = <{path}/Albedo.outputs:rgb>"
    return mesh, _material("Ground", color, 0, 1, coordinates, texture)


def _ball(sphere: Description) -> tuple[str, str]:
    name, radius = f"{sphere['name'].title()}Ball", sphere["radius"]
    shape = _bound(
        "Sphere",
        name,
        f"float3[] extent = {_array([[-radius] * 3, [radius] * 3])}",
        f"double radius = {radius:.8g}",
        *_transform(np.eye(3), sphere["centre"]),
    )
    color = f" = {_tuple([sphere['albedo']] * 3)}"
    return shape, _material(name, color, sphere["metallic"], sphere["roughness"])


def _bound(kind: str, name: str, *body: str) -> str:
    head = f'{kind} "{name}" (prepend apiSchemas = ["MaterialBindingAPI"])'
    return _prim(head, f"rel material:binding = <{_ROOT}/{name}Material>", *body)


def _material(name: str, color: str, metallic: float, roughness: float, *shaders: str) -> str:
    surface = _prim(
        'Shader "Surface"',
        'uniform token info:id = "UsdPreviewSurface"',
        f"color3f inputs:diffuseColor{color}",
        f"float inputs:ior = {1 if roughness == 1 else 1.5}",
        f"float inputs:metallic = {metallic:g}",
        f"float inputs:roughness = {roughness:g}",
        "token outputs:surface",
    )
    output = f"token outputs:surface.connect = <{_ROOT}/{name}Material/Surface.outputs:surface>"
    return _prim(f'Material "{name}Material"', output, surface, *shaders)


def _transform(axes: np.ndarray, position: Any = (0, 0, 0)) -> tuple[str, str]:
    rows = [*([*axis, 0] for axis in axes), [*position, 1]]
    return (
        f"matrix4d xformOp:transform = ({', '.join(map(_tuple, rows))})",
        'uniform token[] xformOpOrder = ["xformOp:transform"]',
    )


def _prim(head: str, *body: str) -> str:
    return f"def {head}\n{{\n{_indented(body)}\n}}"


def _indented(lines: tuple[str, ...]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def _tuple(values: Any) -> str:
    return f"({', '.join(f'{value + 0.0:.8g}' for value in values)})"


def _array(rows: Any) -> str:
    return f"[{', '.join(map(_tuple, rows))}]"


TARGET = Target(
    axes=np.diag([-1, 1, -1]), lamps=functools.partial(clusters, widest=0.1), write=_write
)
