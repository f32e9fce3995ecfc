from pathlib import Path

import numpy as np
import pytest

from everlight_jax.errors import EverLightError
from everlight_jax.evaluation.baselines import mean_map
from everlight_jax.evaluation.crops import cut_crop, find_panoramas, plan_shots
from everlight_jax.evaluation.protocols import CAMERA, NINE_SPHERES, OURS, PROTOCOLS, THREE_SPHERES
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.panorama_folders import PanoramaEntry
from tests.scenes import synthetic_panorama


def shots(protocol, environment="indoor", seed=0, name="hall"):
    entry = PanoramaEntry(Path(f"{name}.exr"), name, "", name, environment)
    return list(plan_shots(entry, [protocol], seed))


def test_the_papers_rules_give_ten_crops_indoors_and_three_outdoors():
    assert len(shots(NINE_SPHERES)) == 10
    cameras = [shot.camera for shot in shots(NINE_SPHERES, "outdoor")]
    np.testing.assert_allclose(np.diff([each.yaw_deg for each in cameras]), [120, 120], atol=0.36)
    assert {each[:3] for each in cameras} == {(50, 0, 0)}


def test_the_three_sphere_crop_is_60_degrees_high():
    (shot,) = shots(THREE_SPHERES)
    assert shot.size == (192, 256)
    assert shot.camera.frame_size()[1] == pytest.approx(2 * np.tan(np.pi / 6), 1e-3)


def test_yaw_follows_the_seed_and_the_panorama():
    def yaws(**changes):
        return [shot.camera.yaw_deg for shot in shots(OURS, **changes)]

    assert yaws() == yaws()
    assert yaws() != yaws(seed=1) and yaws() != yaws(name="barn")


def test_tilted_crops_span_their_ranges_and_hide_their_camera():
    planned = [shot for seed in range(30) for shot in shots(CAMERA, seed=seed)]
    angles = np.array([shot.camera[:3] for shot in planned])
    np.testing.assert_allclose(angles.min(axis=0), [10, -45, -15], atol=2)
    np.testing.assert_allclose(angles.max(axis=0), [110, 45, 15], atol=2)
    assert {shot.camera.aspect for shot in planned} == {4 / 3, 3 / 4}
    assert cut_crop(synthetic_panorama(), planned[0]).camera is None


def test_exposure_follows_each_protocol():
    grey = np.full((64, 128, 3), 5.0, np.float32)
    # 0.45 under gamma 2.4; 0.9 after gamma; 0.18 in sRGB.
    for protocol, byte in ((NINE_SPHERES, 183), (THREE_SPHERES, 229.5), (OURS, 118)):
        image = cut_crop(grey, shots(protocol)[0]).image
        assert np.abs(image - float(byte)).max() <= 0.5


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_a_panoramas_scale_changes_no_crop(protocol):
    envmap, shot = synthetic_panorama(), shots(protocol)[0]
    plain, scaled = cut_crop(envmap, shot), cut_crop(1000 * envmap, shot)
    assert np.abs(plain.image.astype(int) - scaled.image).max() <= 1
    assert plain.exposure == pytest.approx(1000 * scaled.exposure, 1e-4)


def test_the_true_map_shows_the_crop_at_its_centre():
    envmap, shot = np.ones((512, 1024, 3), np.float32), shots(OURS)[3]
    column = int((shot.camera.yaw_deg + 20 + 180) % 360 / 360 * 1024)
    envmap[256, column] = 4
    crop = cut_crop(envmap, shot)
    x = np.argmax(crop.photo[120, :, 0]) + 0.5
    assert x == pytest.approx(160 * (1 + np.tan(np.radians(20)) / np.tan(np.pi / 6)), abs=2)
    truth = np.asarray(crop.align(envmap))
    assert np.argmax(truth[256, :, 0]) == int(200 / 360 * 1024)
    assert truth[0, 0, 0] == pytest.approx(crop.photo[0, 0, 0], 0.01)


def test_a_black_panorama_is_refused():
    with pytest.raises(EverLightError, match="hall.exr: is black"):
        cut_crop(np.zeros((64, 128, 3), np.float32), shots(OURS)[0])


def test_labels_and_splits_choose_panoramas(panorama_folder):
    found = find_panoramas(panorama_folder, split="val", environment="indoor")
    assert [(each.name, each.environment) for each in found] == [
        ("scene_4", "outdoor"),
        ("scene_5", "indoor"),
    ]
    with pytest.raises(EverLightError, match="whose split is 'test'"):
        find_panoramas(panorama_folder, split="test")


def test_the_mean_map_is_a_geometric_mean_in_units_of_the_photo(tmp_path):
    for name, wall, ceiling in (("dim", 1, 2), ("bright", 50, 400)):
        envmap = np.full((64, 128, 3), wall, np.float32)
        envmap[:16] = ceiling
        write_hdr(tmp_path / f"{name}.exr", envmap)
    rows = mean_map(find_panoramas(tmp_path))
    assert rows[0] / rows[16] == pytest.approx([4] * 3, 1e-3)
    # The ceiling gives half of a floor's light: (2 + 1) / 2 in one room, (8 + 1) / 2 in the other.
    assert (rows[0] + rows[16]) / 2 == pytest.approx([np.sqrt(1.5 * 4.5)] * 3, 0.01)
