import json
import shlex
from pathlib import Path

import numpy as np
import OpenImageIO
import PyOpenColorIO
import pytest
from PIL import Image

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.export import Options, export
from everlight_jax.export.folder import RENDERERS, quoted
from everlight_jax.geometry.ground import Placement
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import read_lights
from everlight_jax.lights.gaussians import Lights
from tests.export.shots import CAMERA, COLUMNS, ROWS, shot


@pytest.fixture(scope="module")
def sunny():
    return shot(0.2, Lights.of().add(30, 40, 0.01, strength=200))


def test_a_radiance_file_keeps_the_sun(sunny, tmp_path):
    assert export(sunny, "hdr", tmp_path) is None
    np.testing.assert_allclose(read_hdr(tmp_path / "envmap.hdr"), sunny.envmap, rtol=0.01)


def test_a_map_with_lamps_is_the_residual_and_the_lights(sunny, tmp_path):
    export(sunny, "exr", tmp_path, Options(lamps=True))
    np.testing.assert_array_equal(read_hdr(tmp_path / "residual.exr"), sunny.residual)
    assert read_lights(tmp_path / "lights.json").lights.listed() == sunny.lights.listed()


def test_an_edited_file_is_replaced_only_on_request(sunny, tmp_path):
    for scene in shot(0.5), sunny:
        export(scene, "mitsuba", tmp_path)
    with pytest.raises(EverLightError, match="belongs to another kind of export"):
        export(sunny, "blender", tmp_path)
    (tmp_path / "scene.xml").write_text("my work")
    with pytest.raises(EverLightError, match="scene.xml was edited"):
        export(sunny, "mitsuba", tmp_path)
    assert (tmp_path / "scene.xml").read_text() == "my work"
    export(sunny, "mitsuba", tmp_path, overwrite=True)
    assert (tmp_path / "scene.xml").read_text().startswith("<scene")


def test_another_photos_export_is_replaced_only_on_request(sunny, tmp_path):
    export(sunny, "exr", tmp_path)
    with pytest.raises(EverLightError, match="another photo's export"):
        export(shot(0.5, photo_hash="b"), "exr", tmp_path)
    np.testing.assert_array_equal(read_hdr(tmp_path / "envmap.exr"), sunny.envmap)


def test_the_command_quotes_its_folder_for_each_system(sunny, tmp_path):
    folder = tmp_path / "Ann's $hot"
    command = export(sunny, "blender", folder)
    assert shlex.split(command) == ["blender", "--python", str(folder / "scene.py")]
    assert quoted(Path("-a/scene.py")) == "./-a/scene.py"
    assert quoted(Path(r"C:\shots\scene.py"), windows=True) == r"C:\shots\scene.py"
    for word in r"C:\my shot\scene.py", r"R&D\scene.py":
        assert quoted(Path(word), windows=True) == f'"{word}"'


@pytest.mark.parametrize("target", RENDERERS)
def test_every_scene_has_the_balls_where_they_were_placed(target, tmp_path):
    export(shot(0.2, placement=Placement(0.3, 0.7, 2.5, size=0.1)), target, tmp_path)
    scene = json.loads((tmp_path / "scene.json").read_text())
    camera, (grey, glossy, chrome) = scene["camera"], scene["spheres"]
    assert (grey["albedo"], chrome["metallic"]) == (0.18, 1)
    up = RENDERERS[target].axes[:, 1]
    assert camera["position"] @ up == pytest.approx(2.5)
    np.testing.assert_allclose(glossy["centre"], glossy["radius"] * up, atol=1e-6)
    frame = np.array([camera[axis] for axis in ("right", "up", "forward")])
    x, y, depth = frame @ np.negative(camera["position"])
    width = 2 * depth * np.tan(np.radians(camera["fov_deg"]) / 2)
    height = width * ROWS / COLUMNS
    seen = 0.5 + x / width, 0.5 - y / height, glossy["radius"] / height
    np.testing.assert_allclose(seen, (0.3, 0.7, 0.1), atol=1e-5)
    assert np.subtract(chrome["centre"], grey["centre"]) @ frame[0] > 0


def test_the_cameras_height_overrides_the_placements(tmp_path):
    placed = shot(0.2, placement=Placement(0.3, 0.7, 2.5))
    export(placed, "cubemap", tmp_path, Options(camera_height=0.4))
    assert json.loads((tmp_path / "scene.json").read_text())["camera"]["position"][1] == 0.4


@pytest.mark.parametrize(
    ("dtype", "channels", "name"),
    [
        ("uint8", 3, "a.png"),
        ("uint16", 3, "a.tif"),
        ("float32", 3, "a.exr"),
        ("uint16", 4, "a.png"),
    ],
)
def test_a_plate_keeps_its_size_and_depth(dtype, channels, name, tmp_path):
    white = 4 if dtype == "float32" else np.iinfo(dtype).max
    row = white * np.random.default_rng(0).uniform(0.1, 1, (1, 2100, channels))
    values = row.astype(dtype).repeat(21, axis=0)
    source = OpenImageIO.ImageBuf(values)
    source.specmod().attribute("oiio:UnassociatedAlpha", 1)
    source.write(str(tmp_path / name))
    strip = shot(0.2, photo=np.zeros((1, 100, 3), np.uint8), camera=CAMERA._replace(aspect=100))
    export(strip, "cubemap", tmp_path / "scene", plate=tmp_path / name)
    scene = json.loads((tmp_path / "scene/scene.json").read_text())
    assert (scene["camera"]["width"], scene["camera"]["height"]) == (2100, 21)
    written = OpenImageIO.ImageBuf(
        str(tmp_path / "scene" / scene["backplate"]), 0, 0, source.spec()
    )
    np.testing.assert_array_equal(written.get_pixels(written.spec().format), values)


def test_a_plate_of_another_shape_is_refused(sunny, tmp_path):
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "crop.png")
    with pytest.raises(EverLightError, match="crop.png: is 400×300"):
        export(sunny, "blender", tmp_path / "scene", plate=tmp_path / "crop.png")
    assert not (tmp_path / "scene").exists()


def test_acescg_agrees_with_opencolorio_and_is_declared(tmp_path):
    scene = shot([0.8, 0.3, 0.1], Lights.of().add(30, 40, 0.01, kelvin=2500, strength=2))
    config = PyOpenColorIO.Config.CreateFromBuiltinConfig("cg-config-v1.0.0_aces-v1.3_ocio-v2.1")
    convert = config.getProcessor("Linear Rec.709 (sRGB)", "ACEScg").getDefaultCPUProcessor()
    export(scene, "usd", tmp_path, Options(lamps=True, colorspace="acescg"))
    image = OpenImageIO.ImageBuf(str(tmp_path / "residual.exr"))
    expected = convert.applyRGB([0.8, 0.3, 0.1])
    np.testing.assert_allclose(image.get_pixels()[0, 0], expected, rtol=1e-3)
    assert image.spec().getattribute("chromaticities")[0] == pytest.approx(0.713)
    (light,) = json.loads((tmp_path / "scene.json").read_text())["lights"]
    expected = convert.applyRGB(scene.lights.flux[0].tolist())
    np.testing.assert_allclose(light["irradiance"], expected, rtol=2e-3)


def test_wrong_calls_are_refused(sunny, tmp_path):
    with pytest.raises(UsageError, match="no target 'maya'"):
        export(sunny, "maya", tmp_path)
    with pytest.raises(UsageError, match="height is -1"):
        Options(camera_height=-1)
    with pytest.raises(UsageError, match="gltf takes only Rec.709"):
        export(sunny, "gltf", tmp_path, Options(colorspace="acescg"))
    with pytest.raises(UsageError, match="use exr for acescg"):
        Options(format="hdr", colorspace="acescg")
