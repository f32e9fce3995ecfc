import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import everlight_jax
from everlight_jax import EverLightError, Lights, Photo
from everlight_jax.io.hdr import read_hdr, write_hdr
from everlight_jax.io.weights import StageWeights, load_weights, save_weights
from everlight_jax.lights.gaussians import render_lights
from everlight_jax.runtime.programs import Programs
from tests.io.images import exif, picture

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


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_the_files_hold_the_result_and_nothing_private(result, folder):
    np.testing.assert_array_equal(read_hdr(folder / "envmap.exr"), result.envmap)
    np.testing.assert_array_equal(read_hdr(folder / "residual.exr"), result.residual)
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
    np.testing.assert_array_equal(*edits)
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
    np.testing.assert_array_equal(opened.envmap, result.envmap)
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
    np.testing.assert_array_equal(read_hdr(folder / "envmap.exr"), opened.residual)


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
    rewrite(folder / "result.json", lambda document: document.update(version=2))
    with pytest.raises(EverLightError, match="format 2.*Upgrade"):
        model.open(folder)
