"""The same scenes, described afresh to Mitsuba 3 and path traced."""

import mitsuba as mi
import numpy as np

mi.set_variant("scalar_rgb")
Transform = mi.ScalarTransform4f


def _emitter(envmap):
    # Mitsuba's first and last rows lie on the poles, so it is given our texels' edges.
    rows = np.repeat(envmap, 2, axis=0)
    rows = (np.concatenate([rows[:1], rows]) + np.concatenate([rows, rows[-1:]])) / 2
    bitmap = mi.Bitmap(np.ascontiguousarray(np.repeat(rows, 2, axis=1), np.float32))
    # Its map is centred on +Z and ours on −Z.
    return {"type": "envmap", "bitmap": bitmap, "to_world": Transform().rotate([0, 1, 0], 180)}


def _render(objects, sensor, envmap, size, samples, seed=0):
    film = {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}}
    sampler = {"type": "multijitter", "sample_count": samples}
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": -1, "rr_depth": 12},
        "sensor": {**sensor, "film": film, "sampler": sampler},
        "emitter": _emitter(envmap),
        **objects,
    }
    return np.array(mi.render(mi.load_dict(scene), seed=seed))[..., :3]


def nine_spheres(envmap, size, samples, seed=0):
    white = {"type": "diffuse", "reflectance": 1.0}
    turn = Transform().rotate([0, 1, 0], 46.3)
    plane = turn @ Transform().rotate([1, 0, 0], -90).scale(0.3)
    objects = {"plane": {"type": "rectangle", "to_world": plane, "bsdf": white}}
    for x in (-1, 0, 1):
        for z in (-1, 0, 1):
            centre = turn @ mi.ScalarPoint3f(0.1 * x, 0.035, 0.1 * z)
            objects[f"at{x}{z}"] = {"type": "sphere", "center": centre, "radius": 0.035, "b": white}
    pose = Transform().look_at([0, 0.54, 0], [0, 0, 0], [0, 0, -1])
    sensor = {"type": "perspective", "fov": 39.6, "to_world": pose}
    return _render(objects, sensor, envmap, size, samples, seed)


def ball(envmap, material, size, samples, seed=0):
    def metal(kind, reflectance, **more):
        return {"type": kind, "material": "none", "specular_reflectance": reflectance, **more}

    materials = {
        "mirror": metal("conductor", 0.8),
        "matte": metal("roughconductor", 0.8, distribution="ggx", alpha=0.327**2),
        "diffuse": {
            "type": "blendbsdf",
            "weight": 0.04,
            "base": {"type": "diffuse", "reflectance": 0.8},
            "coat": metal("roughconductor", 1.0, distribution="ggx", alpha=0.364**2),
        },
    }
    pitch = np.radians(7.1)
    pose = Transform().look_at([5 * np.cos(pitch), 5 * np.sin(pitch), 0], [0, 0, 0], [0, 1, 0])
    sphere = {"sphere": {"type": "sphere", "bsdf": materials[material]}}
    return _render(sphere, {"type": "orthographic", "to_world": pose}, envmap, size, samples, seed)


def relative_rms(image, first, second):
    """From two path-traced renders: their noise is independent, so it cancels in the product."""
    return np.sqrt(abs(np.mean((image - first) * (image - second))) / np.mean(first * second))
