"""USD, glTF and the cube map, each through its own validator or an importer."""

import json
import os
import subprocess

import numpy as np
import pytest
from pxr import Gf, Usd, UsdGeom, UsdLux, UsdShade, UsdValidation

from everlight_jax.export import Options, export
from everlight_jax.export.cubemap import FACES, cube_faces
from everlight_jax.geometry.ground import Placement
from everlight_jax.geometry.sphere import angle_between, flux
from everlight_jax.io.hdr import read_hdr
from everlight_jax.lights.gaussians import Lights
from tests.export.renderers import AHEAD, NODE_MODULES, RIGHT, UP, Blender, Three
from tests.export.shots import CAMERA, COLUMNS, GRID, ROWS, direction_error, shot
from tests.programs import require

TURNS = [AHEAD, RIGHT, UP, ("Y", 90), ("Y", 180), ("X", -90)]
EMPTY, LAMPS = Options(spheres=False), Options(lamps=True)
SUN, PLACE = Lights.of().add(20, 8, 0.01, kelvin=4000, strength=2), Placement(0.3, 0.7)
# In a camera's own axes, which look along −Z.
SUN_FROM_CAMERA = np.asarray(CAMERA.axes() @ SUN.direction[0]) * [1, 1, -1]


@pytest.mark.parametrize("options", [EMPTY, Options(lamps=True, colorspace="acescg")])
def test_usd_passes_openusds_validators(options, tmp_path):
    export(shot(0.2, SUN.add(-60, 30, 0.3)), "usd", tmp_path, options)
    stage = Usd.Stage.Open(str(tmp_path / "scene.usda"))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    errors = UsdValidation.ValidationContext(validators).Validate(stage)
    assert validators and [error.GetMessage() for error in errors] == []
    name = Usd.ColorSpaceAPI.ComputeColorSpaceName(stage.GetDefaultPrim(), None)
    assert name == {"rec709": "lin_rec709_scene", "acescg": "lin_ap1_scene"}[options.colorspace]


def test_usd_has_the_dome_lamp_and_balls_where_the_camera_saw_them(tmp_path):
    export(shot(0.3 + 0.25 * GRID, SUN, placement=PLACE), "usd", tmp_path, LAMPS)
    stage = Usd.Stage.Open(str(tmp_path / "scene.usda"))
    names = "Camera", "Dome", "Light0/Lamp0", "GlossyBall"
    camera, dome, lamp, ball = (stage.GetPrimAtPath(f"/EverLight/{name}") for name in names)
    frustum, to_world = UsdGeom.Camera(camera).GetCamera().frustum, UsdGeom.XformCache()
    view = frustum.ComputeViewMatrix()

    def from_camera(prim, direction):
        world = to_world.GetLocalToWorldTransform(prim) * view
        return np.array(world.TransformDir(Gf.Vec3d(*direction)))

    assert angle_between(from_camera(lamp, (0, 0, 1)), SUN_FROM_CAMERA) < 0.01
    light = UsdLux.DistantLight(lamp)
    irradiance = light.GetIntensityAttr().Get() * np.array(light.GetColorAttr().Get())
    np.testing.assert_allclose(irradiance, SUN.flux[0], rtol=1e-3)

    # By the dome's specification, longitude falls from π at the left edge, and 0 is +Z.
    texture = read_hdr(UsdLux.DomeLight(dome).GetTextureFileAttr().Get().resolvedPath)
    longitude, latitude = np.pi * (1 - 40.5 / 128), np.pi * (0.5 - 30.5 / 128)
    texel = np.sin(longitude), np.tan(latitude), np.cos(longitude)
    marked = np.asarray(CAMERA.axes()) @ (texture[30, 40] - 0.3) * [1, 1, -1]
    assert angle_between(from_camera(dome, texel), marked) < 0.01

    contact = Gf.Vec3d(0, -UsdGeom.Sphere(ball).GetRadiusAttr().Get(), 0)
    to_frame = to_world.GetLocalToWorldTransform(ball) * view * frustum.ComputeProjectionMatrix()
    np.testing.assert_allclose(np.array(to_frame.Transform(contact))[:2], -0.4, atol=1e-4)
    assert UsdShade.MaterialBindingAPI(ball).ComputeBoundMaterial()[0]


@pytest.mark.skipif("BPY_PYTHON" not in os.environ, reason="Debian's Blender has no USD importer")
def test_blender_imports_the_usd_dome_in_line_with_the_camera(tmp_path):
    export(shot(0.3 + 0.25 * GRID), "usd", tmp_path, EMPTY)
    (tmp_path / "scene.py").write_text(f"""
import bpy
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
scene.world = bpy.data.worlds.new("World")
bpy.ops.wm.usd_import(filepath={str(tmp_path / "scene.usda")!r})
scene.camera, scene.render.engine = scene.objects["Camera"], "CYCLES"
scene.objects["Ground"].hide_render = True
scene.render.resolution_x, scene.render.resolution_y = {COLUMNS}, {ROWS}
""")
    assert direction_error(Blender().views(tmp_path, TURNS), TURNS) < 1


@pytest.mark.parametrize("options", [EMPTY, LAMPS])
def test_gltf_passes_khronos_validator(options, tmp_path):
    export(shot(0.2, SUN), "gltf", tmp_path, options)
    require((NODE_MODULES / "gltf-validator").is_dir(), "The glTF validator")
    script = """
        const read = async (name) => new Uint8Array(require("fs").readFileSync(name));
        read("scene.gltf")
            .then((bytes) => require(process.argv[1]).validateBytes(bytes, { externalResourceFunction: read }))
            .then((report) => console.log(JSON.stringify(report.issues.messages)));
    """  # noqa: E501
    command = ["node", "-e", script, NODE_MODULES / "gltf-validator"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=60)) == []


def test_three_js_imports_gltf_with_its_map_unturned(tmp_path):
    scene = shot(0.3 + 0.25 * GRID, SUN, placement=PLACE)
    export(scene, "threejs", tmp_path, Options(lamps=True, spheres=False))
    export(scene, "gltf", tmp_path / "gltf", LAMPS)
    loading = f"""
        const {{ GLTFLoader }} = await import("three/addons/loaders/GLTFLoader.js");
        const {{ EXRLoader }} = await import("three/addons/loaders/EXRLoader.js");
        const gltf = await new GLTFLoader().loadAsync("gltf/scene.gltf");
        const map = await new EXRLoader().loadAsync(`gltf/${{gltf.scene.userData.environment}}`);
        scene.background = Object.assign(map, {{ mapping: THREE.EquirectangularReflectionMapping }});
        gltf.scene.updateMatrixWorld();
        camera.copy(gltf.cameras[0]);
        const [lamp, ball] = ["Light_0", "Glossy_ball"].map((name) => gltf.scene.getObjectByName(name));
        const towards = new THREE.Vector3(0, 0, 1).transformDirection(lamp.matrixWorld);
        const sun = new THREE.Vector3(...{SUN_FROM_CAMERA.tolist()}).transformDirection(camera.matrixWorld);
        if (!(towards.angleTo(sun) < 1e-3)) throw new Error("The lamp is elsewhere");
        const contact = ball.localToWorld(new THREE.Vector3(0, -1, 0)).project(camera);
        if (!(Math.hypot(contact.x + 0.4, contact.y + 0.4) < 1e-3)) throw new Error("The ball is elsewhere");
    """  # noqa: E501
    assert direction_error(Three().load(tmp_path, loading, TURNS), TURNS) < 1


def test_three_js_imports_the_cube_map_without_a_mirror(tmp_path):
    scene = shot(0.3 + 0.25 * GRID)
    export(scene, "threejs", tmp_path, EMPTY)
    export(scene, "cubemap", tmp_path / "cube")
    loading = f"""
        const {{ EXRLoader }} = await import("three/addons/loaders/EXRLoader.js");
        const files = {[f"cube/{name}.exr" for name in FACES]};
        const faces = await Promise.all(files.map((file) => new EXRLoader().loadAsync(file)));
        const {{ type, colorSpace, minFilter }} = faces[0];
        // That loader puts the bottom row first, where a cube's face has the top row.
        const settings = {{ type, colorSpace, minFilter, flipY: true, needsUpdate: true }};
        scene.background = Object.assign(new THREE.CubeTexture(faces), settings);
        camera.rotateOnWorldAxis(new THREE.Vector3(0, 1, 0), Math.PI);
    """
    assert direction_error(Three().load(tmp_path, loading, TURNS), TURNS) < 1
    faces = [read_hdr(tmp_path / f"cube/{name}.exr") for name in FACES]
    np.testing.assert_array_equal(read_hdr(tmp_path / "cube/cubemap.exr"), np.hstack(faces))


def test_a_cube_map_keeps_a_suns_flux():
    steps = (np.arange(64) + 0.5) / 32 - 1
    solid_angles = (1 + steps**2 + steps[:, None] ** 2)[..., None] ** -1.5 / 32**2
    errors = []
    for azimuth, elevation in (0, 0), (45, 35.3), (13, 62), (-101, 7), (180, 21), (77, 88), (0, 90):
        envmap = shot(0, Lights.of().add(azimuth, elevation, 0.002)).envmap
        errors.append((cube_faces(envmap) * solid_angles).sum(axis=(0, 1, 2)) / flux(envmap) - 1)
    print(f"flux error: {np.abs(errors).max():.1%}")
    assert np.abs(errors).max() < 0.03
