"""Each renderer behind two calls: views from the export's camera, and the light on white planes.

A turn is about the camera's own axis: X to its right, or Y up. All results are linear RGB.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np

from everlight_jax.geometry.srgb import linear_from_srgb
from everlight_jax.io.hdr import read_hdr
from tests.programs import chromium, require

NODE_MODULES = Path(__file__).parents[1] / "node_modules"
AHEAD, RIGHT, UP = ("X", 0), ("Y", -90), ("X", 90)


def run_blender(script, *arguments, ocio=None):
    """In the `blender` on the path, or in the Python that $BPY_PYTHON names, which has `bpy`."""
    if python := os.environ.get("BPY_PYTHON"):
        command = [python, script, *arguments]
    else:
        flags = "--background", "--factory-startup", "--python-exit-code", "1"
        program = require(shutil.which("blender"), "Blender")
        command = [program, *flags, "--python", script, "--", *arguments]
    environment = os.environ | ({"OCIO": str(ocio)} if ocio else {})
    done = subprocess.run(command, timeout=300, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def blender_version():
    """The major number."""
    python = os.environ.get("BPY_PYTHON")
    asked = [python, "-c", "import bpy; print('Blender', bpy.app.version_string)"]
    command = asked if python else [require(shutil.which("blender"), "Blender"), "--version"]
    return int(re.search(r"Blender (\d+)", subprocess.check_output(command, text=True))[1])


class Blender:
    def deliver(self, folder, ocio=None, **request):
        """Renders with the scene's own settings, as a user does, but with fewer samples."""
        self._run(folder, ocio, deliver=True, samples=24, **request)
        return folder / "render"

    def views(self, folder, turns):
        return self._probe(folder, len(turns), turns=turns, samples=16)

    def planes(self, folder, normals):
        images = self._probe(folder, len(normals), normals=normals.tolist(), samples=256)
        return images.mean(axis=(1, 2))

    def _probe(self, folder, count, **request):
        self._run(folder, **request)
        return np.stack([read_hdr(folder / f"probe{index}.exr") for index in range(count)])

    def _run(self, folder, ocio=None, **request):
        script = Path(__file__).with_name("blender_probe.py")
        run_blender(script, folder, json.dumps(request), ocio=ocio)


class Mitsuba:
    def __init__(self):
        import drjit
        import mitsuba

        mitsuba.set_variant("scalar_rgb")
        drjit.set_thread_count(2)  # With one, loading a map never ends.
        self.mi = mitsuba

    def views(self, folder, turns):
        scene = self.mi.load_file(str(folder / "scene.xml"))
        sensor = self.mi.traverse(scene.sensors()[0])
        start, images = self.mi.ScalarTransform4f(sensor["to_world"].matrix), []
        for axis, degrees in turns:
            # A Mitsuba camera's X points left.
            sensor["to_world"] = start.rotate([-1, 0, 0] if axis == "X" else [0, 1, 0], degrees)
            sensor.update()
            images.append(np.array(self.mi.render(scene, spp=16)))
        return np.stack(images)

    def planes(self, folder, normals):
        means = []
        for normal in normals * [-1, 1, -1]:
            emitters = self.mi.load_file(str(folder / "scene.xml")).emitters()
            facing = self.mi.ScalarTransform4f().look_at([0, 0, 0], normal, [0.3, 0.5, 0.1])
            white = {"type": "diffuse", "reflectance": {"type": "rgb", "value": 1}}
            parts = {
                "plane": {"type": "rectangle", "to_world": facing, "bsdf": white},
                "integrator": {"type": "direct"},
                "sensor": {
                    "type": "perspective",
                    "to_world": facing.translate([0, 0, 1]).rotate([0, 1, 0], 180),
                    "film": {"type": "hdrfilm", "width": 16, "height": 16},
                },
            }
            parts |= {f"emitter{index}": emitter for index, emitter in enumerate(emitters)}
            scene = self.mi.load_dict({"type": "scene", **parts})
            means.append(np.array(self.mi.render(scene, spp=1024)).mean(axis=(0, 1)))
        return np.array(means)


class Three:
    _READ = """
        const context = renderer.getContext(), { width, height } = renderer.domElement;
        const pixels = new Uint8Array(4 * width * height);
        renderer.render(scene, camera);
        context.readPixels(0, 0, width, height, context.RGBA, context.UNSIGNED_BYTE, pixels);
        return [height, width, Array.from(pixels)];
    """
    _TURN = """
        scene.userData.start ??= camera.quaternion.clone();
        camera.quaternion.copy(scene.userData.start);
        camera[`rotate${argument[0]}`](argument[1] * Math.PI / 180);
    """
    _PLANE = """
        const THREE = await import("three");
        const plane = scene.userData.plane ??= new THREE.Mesh(
            new THREE.PlaneGeometry(4, 4),
            new THREE.MeshPhysicalMaterial({ specularIntensity: 0 }));
        plane.material.color.setScalar(0.01);
        scene.add(plane);
        plane.position.set(0, 5, 0);
        camera.position.set(...argument).add(plane.position);
        plane.lookAt(camera.position);
        camera.lookAt(plane.position);
    """

    def views(self, folder, turns):
        return self._probe(folder, self._TURN, turns)

    def planes(self, folder, normals):
        """The plane is dark, so that a sun does not clip the canvas."""
        return 100 * self._probe(folder, self._PLANE, normals.tolist()).mean(axis=(1, 2))

    def load(self, folder, loading, turns):
        """Views of what `loading` puts in the scene of a three.js export, cleared beforehand."""
        prepare = f"""
            if (!scene.userData.start) {{
                const THREE = await import("three");
                scene.clear();
                scene.environment = scene.background = null;
                scene.backgroundRotation.y = scene.environmentRotation.y = 0;
                {loading}
            }}
            {self._TURN}
        """
        return self._probe(folder, prepare, turns)

    def _probe(self, folder, prepare, arguments):
        require((NODE_MODULES / "three").is_dir(), "three.js")
        if not (folder / "node_modules").exists():
            (folder / "node_modules").symlink_to(NODE_MODULES)
        opened = "const { renderer, scene, camera } = await window.everlight;"
        script = f"async (argument) => {{ {opened} {prepare} {self._READ} }}"
        with _served(folder) as address, chromium() as browser:
            page = browser.new_page()
            page.goto(address)
            frames = [page.evaluate(script, list(argument)) for argument in arguments]
        images = [np.reshape(data, (rows, columns, 4))[::-1] for rows, columns, data in frames]
        return np.asarray(linear_from_srgb(np.stack(images)[..., :3] / 255))


@contextmanager
def _served(folder):
    command = [sys.executable, folder / "serve.py"]
    with subprocess.Popen(command, stdout=PIPE, stderr=DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


RENDERERS = {"blender": Blender, "mitsuba": Mitsuba, "threejs": Three}
