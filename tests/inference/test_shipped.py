"""What the shipped weights make of photos. Those in scenes/ are of places that they never saw."""

import io
import json
from pathlib import Path

import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image

import everlight_jax
from benchmarks.map_measures import glows
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import angle_between, direction_from_angles, flux
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.photos import read_photo
from tests.scenes import floor_light

SCENES = Path(__file__).with_name("scenes")
TRUTH = json.loads((SCENES / "truth.json").read_text())
FIELD = "rooitou_park"  # Its sun is in view.
change = jax.jit(irradiance_error)


def pixels(name):
    return np.asarray(Image.open(SCENES / f"{name}.jpg"))


def sun_error(result, name):
    true = direction_from_angles(*TRUTH[name]["sun"])
    return float(angle_between(result.lights.direction[result.sun], true))


@pytest.fixture(scope="module")
def model():
    return everlight_jax.load()


@pytest.fixture(scope="module")
def results(model):
    return {name: model.estimate(pixels(name), *true["camera"]) for name, true in TRUTH.items()}


def test_the_camera_is_found(model):
    found = np.array([model.estimate_lights(pixels(name)).camera[:3] for name in TRUTH])
    true = np.array([each["camera"] for each in TRUTH.values()])
    assert np.median(np.abs(found[:, 0] / true[:, 0] - 1)) < 0.13
    assert (np.median(np.abs(found - true)[:, 1:], axis=0) < [3, 1.5]).all()


def test_the_exposure_follows_the_scene(results):
    true = np.log2([each["floor"] for each in TRUTH.values()])
    found = np.log2([floor_light(each.envmap) for each in results.values()])
    # The best constant is 1.07 stops off at the median.
    assert np.median(np.abs(found - true)) < 0.9 and np.corrcoef(found, true)[0, 1] > 0.7


def test_a_room_gets_lights_that_cast_shadows_but_no_sun(results):
    rooms = [results[name] for name, true in TRUTH.items() if true["place"] == "indoor"]
    assert all(room.sun is None and len(room.lights) for room in rooms)
    assert np.median([room.lights.sigma[0] for room in rooms]) < 0.15


def test_a_sun_out_of_view_is_on_the_right_side(results):
    assert max(sun_error(results[name], name) for name in ("chinese_garden", "studio_garden")) < 40


@pytest.mark.parametrize("white", [255, 250, 200])
@pytest.mark.parametrize("name", [FIELD, "spaichingen_hill"])
def test_a_sun_in_view_is_one_light_where_it_shows(model, name, white):
    result = model.estimate(np.uint8(pixels(name) * (white / 255)), *TRUTH[name]["camera"])
    assert len(result.lights) == 1 and sun_error(result, name) < 3


def test_a_plates_sun_is_measured_and_can_be_moved(model, tmp_path):
    camera = Camera(*TRUTH[FIELD]["camera"], 4 / 3)
    rays, towards = camera.rays(192, 256), direction_from_angles(*TRUTH[FIELD]["sun"])
    disc = np.exp(-np.sum((rays - towards) ** 2, axis=-1) / (2 * 0.006**2))
    sun = 3.0 * disc[..., None] / (2 * np.pi * 0.006**2)
    write_hdr(tmp_path / "plate.exr", np.float32(read_photo(pixels(FIELD)).rgba[..., :3] + sun))
    model.estimate(tmp_path / "plate.exr", *camera[:3]).save(tmp_path / "result")
    result = model.open(tmp_path / "result")
    assert len(result.lights) == 1 and sun_error(result, FIELD) < 0.5
    np.testing.assert_allclose(result.lights.flux, 3, rtol=0.05)
    assert result.with_lights(result.lights.move(0, 180.0)).envmap[:, 256:768].max() < 5


def test_the_sun_can_be_told(model):
    assert model.estimate(pixels("chinese_garden"), sun="no").sun is None
    assert model.estimate(pixels("canary_wharf"), sun="yes").sun is not None


def test_the_bright_sky_moves_with_the_sun(results):
    before = results["chinese_garden"]
    sun = before.lights.listed()[before.sun]
    after = before.with_lights(before.lights.move(before.sun, -sun.azimuth_deg))
    places = [sun.azimuth_deg, -sun.azimuth_deg], sun.elevation_deg
    left, came = np.subtract(glows(after.residual, *places), glows(before.residual, *places))
    assert left < -0.3 and came > 0.3


def test_a_seed_changes_the_guide_and_not_the_lighting(results):
    for result in list(results.values())[::2]:
        other = result.with_seed(1)
        assert other.guide != result.guide
        assert change(result.envmap, other.envmap) < 0.02


def test_a_jpeg_copy_is_lit_alike(model, results):
    def change_of(name):
        Image.fromarray(pixels(name)).save(copy := io.BytesIO(), "JPEG", quality=70)
        result = model.estimate(copy.getvalue(), *TRUTH[name]["camera"])
        return change(results[name].envmap, result.envmap)

    # These photos are tiny and soft, so the copy's blocks are as large as their detail.
    assert np.median([change_of(name) for name in list(TRUTH)[::2]]) < 0.16


def test_a_red_subject_does_not_make_the_light_red(model):
    def redness(photo):
        red, green, _ = flux(model.estimate(photo, 45, -10, 0).envmap[:192])
        return np.log(red / green)

    photo = skimage.data.stereo_motorcycle()[0].copy()
    is_red = photo[..., 0] > 1.8 * photo[..., 1].astype(float)
    red = redness(photo)
    photo[is_red] = photo[is_red][:, [1, 0, 2]]
    assert is_red.mean() > 0.05 and abs(red - redness(photo)) < 0.15


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("camera", [(60, 0, 0), (150, -89, 180), (5, 80, 90)])
def test_a_blank_photo_gets_modest_light_through_any_camera(model, value, camera):
    result = model.estimate(np.full((48, 64, 3), value, np.uint8), *camera)
    level = flux(result.envmap).max() / (4 * np.pi)
    assert 0 <= result.envmap.min() <= level < 0.01 + 100 * value / 255
    assert value or result.sun is None
