import json
import shutil

import jax
import numpy as np
import pytest
import scipy.special
from PIL import Image

import everlight_jax
from everlight_jax import EverLightError, Lights, Photo, Placement
from everlight_jax.geometry.sphere import flux, luminance
from everlight_jax.io.hdr import read_hdr, write_hdr
from everlight_jax.io.weights import StageWeights, load_weights, save_weights
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.runtime.programs import Programs
from tests.io.images import exif, picture
from tests.scenes import texel_directions

LAMPS = Lights.of().add(100, 20, 0.1, strength=1).add(-60, 45, 0.01, strength=9)


@pytest.fixture(scope="module")
def model(smoke_weights):
    return everlight_jax.load(smoke_weights)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    """An edited result and its folder. The photo is large enough to be copied as JPEG."""
    home = tmp_path_factory.mktemp("result")
    photo = home / "SECRET-name.jpg"
    Image.fromarray(picture(900, 1200)).save(photo, exif=exif(6, 26, gps=True))
    result = model.estimate(photo, pitch_deg=-9, seed=5).with_lights(LAMPS)
    photo.unlink()
    return result, result.save(home / "result")


@pytest.fixture
def result(saved):
    return saved[0]


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "moved")


def assert_as_stored(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2**-8, atol=1e-7)


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_the_files_hold_the_result_and_nothing_private(result, folder):
    assert_as_stored(read_hdr(folder / "envmap.exr"), result.envmap)
    assert_as_stored(read_hdr(folder / "residual.exr"), result.residual)
    document = json.loads((folder / "lights.json").read_text())
    assert [light["azimuth_deg"] for light in document["lights"]] == [-60, 100]
    assert (document["seed"], document["camera"]["pitch_deg"]) == (5, -9)
    assert document["weights_sha256"] == result.weights_hash
    assert (folder / "preview.png").is_file()
    assert not any(b"SECRET" in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("width", [1024, 256])
def test_the_map_is_the_residual_plus_the_lights(result, width):
    sized = result.with_width(width)
    lamps = jax.jit(render_lights, static_argnums=1)(LAMPS, width // 2)
    np.testing.assert_allclose(sized.envmap, sized.residual + lamps, rtol=1e-3)


def test_a_moved_folder_edits_as_the_original_does(model, result, folder):
    opened, lights = model.open(folder), LAMPS.move(0, azimuth_deg=-140)
    assert (opened.camera, opened.seed, opened.photo.shape) == (result.camera, 5, (1200, 900, 4))
    edits = [each.with_lights(lights).envmap for each in (opened, result)]
    np.testing.assert_allclose(*edits, rtol=1e-4, atol=1e-6)
    assert not np.allclose(edits[0], result.envmap)


def test_an_edit_that_changes_nothing_returns_the_stored_map(model, folder, tmp_path, monkeypatch):
    monkeypatch.delattr(Programs, "synthesize")
    opened = model.open(folder)
    same = opened.with_lights(LAMPS).with_seed(5).with_width(1024).with_camera(pitch_deg=-9)
    assert same.lights.listed() == LAMPS.listed()
    same.save(tmp_path / "again")
    for path in folder.iterdir():
        if path.name not in ("preview.png", "result.json"):
            assert (tmp_path / "again" / path.name).read_bytes() == path.read_bytes()


def test_other_weights_keep_the_stored_map_and_warn_of_a_change(
    smoke_weights, result, folder, tmp_path
):
    stages = load_weights(smoke_weights).stages
    config, params = vars(stages["generator"]).values()
    stages["generator"] = StageWeights(config, jax.tree.map(np.negative, params))
    save_weights(tmp_path / "other", stages)
    other = everlight_jax.load(tmp_path / "other")
    opened = other.open(folder).with_lights(LAMPS)
    assert_as_stored(opened.envmap, result.envmap)
    assert opened.weights_hash == result.weights_hash
    with pytest.warns(UserWarning, match="texture changes"):
        edited = opened.with_seed(6)
    assert edited.weights_hash == other.weights_hash != result.weights_hash
    assert edited.lights.listed() == LAMPS.listed()
    assert not np.allclose(edited.envmap, result.with_seed(6).envmap)


def test_a_new_camera_equals_an_estimate_with_it(model):
    changed = model.estimate(picture(), fov_deg=50).with_seed(1).with_camera(pitch_deg=25)
    fresh = model.estimate(picture(), fov_deg=50, pitch_deg=25, seed=1)
    np.testing.assert_array_equal(changed.envmap, fresh.envmap)
    assert changed.camera_source == fresh.camera_source


def test_lights_typed_by_hand_are_applied_and_never_lost_unread(model, result, folder):
    rewrite(folder / "lights.json", lambda document: document.update(lights=[], seed=8))
    with pytest.raises(EverLightError, match="lights.json was edited"):
        result.save(folder)
    opened = model.open(folder)
    assert (len(opened.lights), opened.seed) == (0, 8)
    opened.save(folder)
    assert_as_stored(read_hdr(folder / "envmap.exr"), opened.residual)


def test_a_painted_map_is_not_replaced_unasked(model, result, folder):
    write_hdr(folder / "envmap.exr", result.envmap * 2)
    with pytest.raises(EverLightError, match="envmap.exr was edited"):
        model.open(folder).with_seed(1).save(folder)


def test_another_photos_folder_is_refused_unless_asked_and_other_files_stay(model, folder):
    plate = model.estimate(Photo.from_linear(picture() / 50))
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(EverLightError, match="another photo"):
        plate.save(folder)
    plate.save(folder, overwrite=True)
    assert (folder / "notes.txt").exists() and len(list(folder.glob("photo*"))) == 1
    np.testing.assert_array_equal(model.open(folder).photo.rgba, plate.photo.rgba)


def test_a_users_own_map_is_not_replaced(result, tmp_path):
    (tmp_path / "envmap.exr").write_text("mine")
    with pytest.raises(EverLightError, match="is no result"):
        result.save(tmp_path)


@pytest.mark.parametrize("name", ["result.json", "state.safetensors", "envmap.exr"])
def test_a_cut_off_or_missing_file_is_named(model, folder, name):
    path = folder / name
    for spoil in (lambda: path.write_bytes(path.read_bytes()[:500]), path.unlink):
        spoil()
        with pytest.raises(EverLightError, match=name):
            model.open(folder)


def test_a_newer_format_is_refused(model, folder):
    rewrite(folder / "result.json", lambda document: document.update(version=3))
    with pytest.raises(EverLightError, match="format 3.*Upgrade"):
        model.open(folder)


def test_the_ambient_gain_scales_the_residual_outside_the_photo_and_nothing_else(result):
    gained, coverage = result.with_ambient_gain([2, 1, 0.25]), np.asarray(result.state.view)[..., 3]
    outside, inside = coverage == 0, coverage == 1
    np.testing.assert_allclose(
        gained.residual[outside], result.residual[outside] * [2, 1, 0.25], 1e-5
    )
    np.testing.assert_array_equal(gained.envmap[inside], result.envmap[inside])
    assert gained.lights.listed() == result.lights.listed()


def test_the_scene_takes_a_hue_and_a_brightness(result):
    outside = np.asarray(result.state.view)[..., 3:] == 0
    before = flux(result.residual * outside)
    changed = (
        result.with_lights_off(LAMPS).with_tint("scene", [4, 2, 1]).with_brightness("scene", 1)
    )
    after = flux(changed.residual * outside)
    # The generator answers the changed lights too.
    np.testing.assert_allclose(after / after[2], [4, 2, 1], rtol=0.2)
    np.testing.assert_allclose(luminance(after), 2 * luminance(before), rtol=0.2)
    for lights in (changed.lights, changed.lights_off):
        assert lights.strengths() == pytest.approx([2, 18], rel=1e-4)
        np.testing.assert_allclose(lights.color / lights.color[:, 2:], [[4, 2, 1]] * 2, rtol=1e-4)


def test_all_the_settings_are_saved_and_those_that_draw_nothing_keep_the_map(model, result, folder):
    placement, gained = Placement(0.3, 0.9, 1.1), result.with_ambient_gain(0.5)
    changed = gained.with_placement(placement).with_lights_off(LAMPS.remove(0))
    assert changed.envmap is gained.envmap
    opened = model.open(changed.save(folder))
    assert (opened.ambient_gain, opened.placement) == ((0.5, 0.5, 0.5), placement)
    assert opened.lights_off.listed() == LAMPS.listed()[1:]
    rewrite(folder / "lights.json", lambda document: document.update(ambient_gain=1))
    np.testing.assert_allclose(model.open(folder).envmap, result.envmap, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("strength", [3, 3e4], ids=["half", "float"])
def test_the_files_are_small_and_a_sun_keeps_its_flux(result, tmp_path, strength):
    sunny = result.with_lights(Lights.of().add(100, 30, 0.004, strength=strength))
    folder = sunny.save(tmp_path / "sunny")
    sun = flux(read_hdr(folder / "envmap.exr") - read_hdr(folder / "residual.exr"))
    np.testing.assert_allclose(sun, strength, rtol=1e-3)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 5e6


def test_a_dim_plate_is_stored_as_precisely_as_a_photo(model, tmp_path):
    dim = model.estimate(Photo.from_linear(picture() * 1e-8))
    stored = read_hdr(dim.save(tmp_path / "dim") / "envmap.exr")
    np.testing.assert_allclose(stored, dim.envmap, rtol=2**-8, atol=1e-30)


def test_harmonics_are_the_maps_projection_on_scipys_basis(result):
    x, y, z = np.moveaxis(texel_directions(512), -1, 0)
    polar, azimuth, basis = np.arccos(z), np.arctan2(y, x), []
    for degree in range(3):
        for order in range(-degree, degree + 1):
            value = (-1) ** order * scipy.special.sph_harm_y(degree, abs(order), polar, azimuth)
            basis.append((value.imag if order < 0 else value.real) * (np.sqrt(2) if order else 1))
    area = np.sqrt(1 - y**2) * (np.pi / 512) ** 2
    expected = np.einsum("khw,hwc->kc", np.array(basis) * area, result.envmap)
    np.testing.assert_allclose(result.harmonics(), expected, atol=1e-3 * expected.max())
