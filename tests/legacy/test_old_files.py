"""Weights and a result that release 0.2.0 wrote: see record.py."""

import shutil
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import everlight_jax
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.sphere import angle_between
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import read_lights


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(Path(__file__).with_name("release-0.2.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def model(old):
    return everlight_jax.load(old / "weights.safetensors")


@pytest.fixture(scope="module")
def result(model, old):
    return model.estimate(old / "photo.png", fov_deg=30, seed=3, width=64)


def test_old_weights_estimate_as_they_did(result, old):
    stored = read_lights(old / "result/lights.json")
    assert result.camera == pytest.approx(stored.camera, abs=0.05)
    assert result.lights.strengths() == pytest.approx(stored.lights.strengths(), rel=0.01)
    assert angle_between(result.lights.direction, stored.lights.direction).max() < 0.5
    assert jax.jit(irradiance_error)(read_hdr(old / "result/envmap.exr"), result.envmap) < 0.02


def test_an_old_result_keeps_its_maps_when_saved_again(smoke_weights, old, tmp_path):
    folder = shutil.copytree(old / "result", tmp_path / "result")
    model = everlight_jax.load(smoke_weights)
    again = model.open(model.open(folder).save(folder))
    np.testing.assert_array_equal(again.envmap, read_hdr(old / "result/envmap.exr"))
    np.testing.assert_array_equal(again.residual, read_hdr(old / "result/residual.exr"))
    assert again.lights.listed() == read_lights(old / "result/lights.json").lights.listed()


def test_an_old_result_edits_as_a_new_one_does(model, result, old):
    opened = model.open(old / "result")
    assert opened.sun == result.sun is not None
    edits = [each.with_lights(each.lights.move(0, 100, 20)).envmap for each in (opened, result)]
    np.testing.assert_allclose(*edits, rtol=0.02, atol=1e-3)


def test_an_old_result_edits_under_new_weights(smoke_weights, old, tmp_path):
    model = everlight_jax.load(smoke_weights)
    opened = model.open(old / "result")
    with pytest.warns(UserWarning, match="other weights"):
        edited = opened.with_lights(opened.lights.move(opened.sun, 100, 20))
    again = model.open(edited.save(tmp_path / "edited"))
    assert again.camera == opened.camera
    assert again.lights.listed()[again.sun].azimuth_deg == 100


def test_the_sun_can_be_told_and_switched(model, result, old):
    told = model.estimate(old / "photo.png", fov_deg=30, sun="no")
    assert told.sun is None and told.lights.sigma.min(initial=1) > 0.02
    sunny = told.with_sun(True)
    assert (
        angle_between(sunny.lights.direction[sunny.sun], result.lights.direction[result.sun]) < 0.1
    )
    moved = result.with_lights(result.lights.move(result.sun, -90, 10))
    assert moved.sun == result.sun
    overcast = moved.with_sun(False)
    assert (overcast.sun, len(overcast.lights)) == (None, len(result.lights) - 1)
    assert overcast.with_camera(fov_deg=40).sun is None


def test_an_old_result_gets_a_guide_from_the_shipped_weights_and_keeps_its_light(old):
    opened = everlight_jax.load().open(old / "result")
    assert opened.guide is None
    with pytest.warns(UserWarning, match="other weights"):
        edited = opened.with_seed(4)
    assert edited.guide == edited.guides[4]
    assert edited.lights.listed() == opened.lights.listed()
    assert jax.jit(irradiance_error)(opened.envmap, edited.envmap) < 0.1
