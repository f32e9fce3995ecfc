import json

import numpy as np
import pytest

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.export import Options, export
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import read_lights
from everlight_jax.lights.gaussians import Lights
from tests.export.shots import CAMERA, shot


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
    with pytest.raises(EverLightError, match="not from this kind of export"):
        export(sunny, "blender", tmp_path)
    (tmp_path / "scene.xml").write_text("my work")
    with pytest.raises(EverLightError, match="scene.xml: was edited"):
        export(sunny, "mitsuba", tmp_path)
    assert (tmp_path / "scene.xml").read_text() == "my work"
    export(sunny, "mitsuba", tmp_path, overwrite=True)
    assert (tmp_path / "scene.xml").read_text().startswith("<scene")


def test_the_command_quotes_its_folder(sunny, tmp_path):
    command = export(sunny, "blender", tmp_path / "my shot")
    assert command == f"blender --python '{tmp_path}/my shot'/scene.py"


@pytest.mark.parametrize("pitch", [-90, -20, 0, 60, 90])
def test_the_spheres_are_in_view_and_never_under_the_ground(pitch, tmp_path):
    camera = CAMERA._replace(pitch_deg=pitch)
    export(shot(0.2, camera=camera), "threejs", tmp_path)
    scene = json.loads((tmp_path / "scene.json").read_text())
    centres = np.array([sphere["centre"] for sphere in scene["spheres"]])
    assert camera.project(centres - scene["camera"]["position"])[2].all()
    clearance = centres[:, 1] - scene["spheres"][0]["radius"]
    assert (clearance > 0).all() if pitch > 0 else np.allclose(clearance, 0, atol=1e-5)


def test_wrong_calls_are_refused(sunny, tmp_path):
    with pytest.raises(UsageError, match="no target 'maya'"):
        export(sunny, "maya", tmp_path)
    with pytest.raises(UsageError, match="height is -1"):
        Options(camera_height=-1)
