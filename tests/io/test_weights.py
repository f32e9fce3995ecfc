import hashlib

import numpy as np
import pytest
import safetensors.numpy

from everlight_jax.cli import main
from everlight_jax.errors import EverLightError
from everlight_jax.io import weights as module
from everlight_jax.io.weights import StageWeights, load_weights, save_weights

NOISE = np.random.default_rng(0).standard_normal((64, 48), np.float32)
PARAMS = {
    "block": {"kernel": NOISE.T, "bias": NOISE[0], "gain": np.float32(0.1)},
    "huge": 1e6 * NOISE,
    "tiny": 1e-8 * NOISE,
}
STAGES = {"predictor": StageWeights({"channels": (8, 16), "name": "a"}, PARAMS)}


@pytest.fixture
def path(tmp_path):
    save_weights(tmp_path / "weights.safetensors", STAGES)
    return tmp_path / "weights.safetensors"


def test_half_floats_are_used_only_where_they_lose_little(path):
    stage = load_weights(path).require("predictor")
    assert stage.config == STAGES["predictor"].config
    assert safetensors.numpy.load_file(path)["predictor/block/kernel"].dtype == np.float16
    kernel = stage.params["block"].pop("kernel")
    assert kernel.dtype == np.float32
    np.testing.assert_allclose(kernel, NOISE.T, rtol=1e-3, atol=1e-7)
    rest = PARAMS | {"block": {"bias": NOISE[0], "gain": np.float32(0.1)}}
    np.testing.assert_equal(stage.params, rest)


def test_saving_what_was_loaded_keeps_the_hash(path, tmp_path):
    save_weights(tmp_path / "again", load_weights(path).stages)
    assert load_weights(tmp_path / "again").sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_missing_stage_can_be_merged_in_as_the_error_says(path, tmp_path, monkeypatch):
    with pytest.raises(EverLightError, match="train lifter.*everlight weights shipped"):
        load_weights(path).require("lifter")
    monkeypatch.setattr(module, "SHIPPED", tmp_path / "shipped")
    other = StageWeights({}, {"bias": NOISE[1]})
    save_weights(module.SHIPPED, {"predictor": other, "lifter": other})
    assert main(["weights", "shipped", str(path), "--out", str(tmp_path / "both")]) == 0
    stages = load_weights(tmp_path / "both").stages
    assert set(stages["predictor"].params) == set(PARAMS) and set(stages["lifter"].params) == {
        "bias"
    }


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:-10],
        lambda data: safetensors.numpy.save({"other": NOISE}),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(EverLightError, match="damaged, or not EverLight weights"):
        load_weights(path)


def test_a_newer_file_is_refused(path, monkeypatch):
    monkeypatch.setattr(module, "VERSION", 1)
    with pytest.raises(EverLightError, match="format 2.*Upgrade"):
        load_weights(path)


def test_snapshots_of_one_network_average_and_others_are_refused(tmp_path):
    for name, width, value in (("early", 2, 1.0), ("late", 2, 4.0), ("other", 3, 0.0)):
        stage = StageWeights({"width": width}, {"bias": np.full(width, value)})
        save_weights(tmp_path / name, {"generator": stage})
    early, late, other, out = (str(tmp_path / name) for name in ("early", "late", "other", "out"))
    assert main(["weights", early, late, "--average", "--out", out]) == 0
    assert main(["weights", early, other, "--average", "--out", out]) == 1
    np.testing.assert_array_equal(load_weights(out).require("generator").params["bias"], 2.5)


def test_a_stage_can_be_left_out_of_a_merge(path, tmp_path):
    other, out = tmp_path / "other", tmp_path / "out"
    save_weights(other, {"meter": STAGES["predictor"], "lifter": STAGES["predictor"]})
    arguments = ["weights", str(other), str(path), "--out", str(out), "--without"]
    assert main([*arguments, "metre"]) == 2
    assert not out.exists()
    assert main([*arguments, "meter"]) == 0
    assert set(load_weights(out).stages) == {"lifter", *STAGES}
