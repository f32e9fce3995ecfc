"""Guides, through the shipped weights."""

import json

import jax
import numpy as np
import pytest
from PIL import Image

import everlight_jax
from everlight_jax import EverLightError, OwnGuide, UsageError
from everlight_jax.cli import main
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.warp import panorama_to_photo
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.weights import load_weights, save_weights
from everlight_jax.render.tonemap import srgb_bytes
from tests.scenes import synthetic_panorama

CAMERA, HEADING = (70, -20, 0), 90


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A panorama with fine random patches, and a photo from the same spot."""
    folder = tmp_path_factory.mktemp("surroundings")
    patches = np.random.default_rng(0).uniform(0.3, 1.5, (32, 64, 1)).repeat(16, 0).repeat(16, 1)
    panorama = np.float32(synthetic_panorama(512, seed=3) * patches)
    write_hdr(folder / "yard.exr", panorama)
    photo = jax.jit(panorama_to_photo, static_argnums=(2, 3))(
        panorama, Camera(*map(float, CAMERA), 1.0, float(HEADING)), 200, 200
    )
    Image.fromarray(srgb_bytes(np.asarray(photo))).save(folder / "photo.png")
    return folder, np.roll(patches[..., 0], -1024 * HEADING // 360, axis=1)


@pytest.fixture(scope="module")
def model():
    return everlight_jax.load()


@pytest.fixture(scope="module")
def result(model, home):
    return model.estimate(home[0] / "photo.png", *CAMERA)


def likeness(result, patches):
    """How the steps between patches behind the camera go with the panorama's."""
    ours, true = (
        np.diff(np.log(each[264:400:16, 8:200:16])) for each in (result.residual[..., 1], patches)
    )
    return np.corrcoef(ours.ravel(), true.ravel())[0, 1]


def test_each_seed_takes_the_next_guide_and_moving_a_light_keeps_it(model, result, home):
    assert len(set(result.guides)) == len(result.guides) > 1
    assert result.guide == result.guides[0] and result.own_guide is None
    assert result.with_seed(len(result.guides) + 1).guide == result.guides[1]
    other = result.with_seed(2)
    assert other.with_lights(other.lights.add(90, 30)).guide == result.guides[2]
    direct = model.estimate(home[0] / "photo.png", *CAMERA, seed=2)
    np.testing.assert_array_equal(direct.envmap, other.envmap)


def test_an_own_guide_is_lined_up_and_keeps_the_lighting(result, home):
    folder, patches = home
    guided = result.with_guide(folder / "yard.exr")
    assert likeness(guided, patches) > 0.9 > 0.4 > likeness(result, patches)
    assert guided.lights.listed() == result.lights.listed()
    assert jax.jit(irradiance_error)(result.envmap, guided.envmap) < 0.02
    assert guided.with_guide(OwnGuide.from_bytes(guided.own_guide.to_bytes())) is guided
    assert guided.with_seed(1).guide == guided.with_camera(fov_deg=65).guide == "yard"
    np.testing.assert_array_equal(guided.with_guide(None).envmap, result.envmap)


def test_the_command_keeps_the_guide_in_the_result_and_a_rerun_tells_guides_apart(
    model, result, home, tmp_path, capsys
):
    folder, patches = home
    guide = tmp_path / "mine.exr"
    guide.write_bytes((folder / "yard.exr").read_bytes())
    command = ["estimate", str(folder / "photo.png"), "--out", str(tmp_path)]
    command += ["--fov=70", "--pitch=-20", "--roll=0"]
    for extra, tally in (([], 1), (["--guide", str(guide)], 1), (["--guide", str(guide)], 0)):
        assert main(command + extra) == 0
        assert f"{tally} written" in capsys.readouterr().out
    guide.unlink()
    assert json.loads((tmp_path / "photo/lights.json").read_text())["guide"] == "mine"
    edit = ["edit", str(tmp_path / "photo"), "--out", str(tmp_path / "edited")]
    assert main([*edit, "--add=-90,30"]) == 0
    edited = model.open(tmp_path / "edited")
    assert likeness(edited, patches) > 0.9 and edited.guides == result.guides
    assert main([*edit, "--seed=1"]) == 0
    assert model.open(tmp_path / "edited").guide == result.guides[1]


def test_a_result_keeps_its_guide_under_weights_with_another_bank(result, tmp_path):
    shipped = load_weights().stages
    bank = shipped["guides"]
    renamed = type(bank)({"names": [f"x{name}" for name in bank.config["names"]]}, bank.params)
    save_weights(tmp_path / "other.safetensors", shipped | {"guides": renamed})
    opened = everlight_jax.load(tmp_path / "other.safetensors").open(result.save(tmp_path / "r"))
    lights = result.lights.add(90, 30)
    with pytest.warns(UserWarning, match="other weights"):
        edited = opened.with_lights(lights)
    assert edited.guide == result.guide
    np.testing.assert_allclose(edited.envmap, result.with_lights(lights).envmap, 0.01, 1e-4)
    assert edited.with_seed(1).guide == f"x{result.guides[1]}"


def test_a_guide_that_cannot_be_used_is_refused_by_name(result, smoke_weights, home):
    with pytest.raises(EverLightError, match="photo.png.*2:1"):
        result.with_guide(home[0] / "photo.png")
    with pytest.raises(EverLightError, match="damaged"):
        OwnGuide.from_bytes(b"not a guide")
    with pytest.raises(UsageError, match="take no guide"):
        everlight_jax.load(smoke_weights).estimate(home[0] / "photo.png", guide="yard.exr")
