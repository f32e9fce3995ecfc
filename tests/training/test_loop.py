import errno
import fcntl
import json
import shutil
import time

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from everlight_jax.data.dataset import open_splits
from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.weights import load_weights
from everlight_jax.training import checkpoints, ownership
from tests.data.folders import ROWS, build, textured, write_folder
from tests.training import toy
from tests.training.runs import checkpoint, lines, losses, run_here, saved_steps


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    run_here(dataset, workdir, "steps=24", "save_every=12", "log_every=4", "profile_steps=1")
    return workdir


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_learns_and_its_weights_are_the_average(finished):
    assert list(losses(finished)) == [4, 8, 12, 16, 20, 24]
    assert losses(finished)[24] < 0.7 * losses(finished)[4]
    weights, saved = load_weights(finished / "weights.safetensors"), checkpoint(finished)
    assert weights.require("predictor").config == {"width": 64}
    kernel = weights.require("predictor").params["last"]["kernel"]
    np.testing.assert_array_equal(kernel, saved["state.ema.last.kernel"])
    assert (kernel != saved["state.params.last.kernel"]).any()


def test_a_run_can_be_watched(finished):
    for line in lines(finished):
        assert line["images_per_second"] > 0 and 0 <= line["data_wait"] <= 1 and line["norm"] > 0
    folder = finished / "predictor"
    assert Image.open(folder / "samples" / "00000024.png").size == (32, 16)
    (events,) = (folder / "tensorboard").glob("events.*")
    for tag in (b"train/loss", b"train/data_wait", b"validation/loss", b"samples"):
        assert tag in events.read_bytes()
    assert list(folder.glob("tensorboard/plugins/profile/*/*.xplane.pb"))


def test_validation_reads_the_val_split_alone(finished, dataset):
    _, held_out = open_splits(dataset)
    scores = lines(finished, "validation.jsonl")
    assert [line["step"] for line in scores] == [6, 12, 18, 24]
    expected = np.mean([held_out[number].threshold for number in range(2)])
    np.testing.assert_allclose([line["threshold"] for line in scores], expected, rtol=1e-6)


def test_without_a_val_split_there_are_pictures_and_no_scores(copy, tmp_path):
    data = tmp_path / "data"
    build(write_folder(tmp_path / "panoramas", ROWS[:2]), data)
    run_here(data, tmp_path, "steps=1")
    assert (tmp_path / "predictor" / "samples" / "00000001.png").exists()
    assert not (tmp_path / "predictor" / "validation.jsonl").exists()
    with pytest.raises(UsageError, match="the dataset was"):
        run_here(data, copy)


def test_a_conflicting_config_is_refused_and_nothing_changes(dataset, copy):
    before = lines(copy), saved_steps(copy)
    with pytest.raises(UsageError, match="model.width was 64 and is now 32"):
        run_here(dataset, copy, "steps=30", "model.width=32")
    assert (lines(copy), saved_steps(copy)) == before


def test_a_newer_checkpoint_is_refused(dataset, copy, monkeypatch):
    monkeypatch.setattr(checkpoints, "VERSION", 1)
    with pytest.raises(EverLightError, match="format 2.*Upgrade"):
        run_here(dataset, copy)


def test_a_damaged_checkpoint_is_named(dataset, copy):
    shutil.rmtree(copy / "predictor" / "checkpoints" / "24" / "state")
    with pytest.raises(EverLightError, match="24: cannot be restored"):
        run_here(dataset, copy, "validate_every=0")


def test_a_finished_run_puts_its_lost_weights_back(dataset, copy):
    before = (copy / "weights.safetensors").read_bytes()
    (copy / "weights.safetensors").unlink()
    assert run_here(dataset, copy, "steps=24", "validate_every=0").step == 24
    assert (copy / "weights.safetensors").read_bytes() == before


def test_two_runs_cannot_share_a_folder(dataset, tmp_path):
    with ownership.sole_writer(tmp_path / "predictor"):  # noqa: SIM117
        with pytest.raises(EverLightError, match="another run is training here"):
            run_here(dataset, tmp_path)


def test_the_time_limit_counts_from_the_start_and_stages_share_a_file(dataset, copy):
    settings = ("minutes=1", "validate_every=0")
    outcome = run_here(dataset, copy, *settings, stage="generator", started=time.monotonic() - 60)
    assert (outcome.step, outcome.signal) == (1, None)
    assert set(load_weights(outcome.weights).stages) == {"predictor", "generator"}


def test_fine_tuning_starts_from_the_weights(dataset, finished, tmp_path):
    initial = load_weights(finished / "weights.safetensors")
    with pytest.raises(UsageError, match="not the network"):
        run_here(dataset, tmp_path, "model.width=32", initial=initial)
    run_here(dataset, tmp_path, "steps=1", "seed=5", "validate_every=0", initial=initial)
    start = initial.require("predictor").params["first"]
    # One step of Adam moves a value by its learning rate at most.
    assert 0 < np.abs(checkpoint(tmp_path)["state.params.first"] - start).max() <= 0.0101
    with pytest.raises(UsageError, match="--init was"):
        run_here(dataset, tmp_path, "seed=5")


def test_running_out_of_memory_is_explained(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(toy.ToyStage, "frozen", lambda self: jnp.zeros((2**30, 2**28)))
    with pytest.raises(EverLightError, match="out of memory.*batch_size"):
        run_here(dataset, tmp_path)


def test_steps_that_are_not_finite_are_skipped_and_counted(dataset, tmp_path):
    settings = ("spoiled_share=0.3", "max_skipped=9", "save_every=12", "validate_every=0")
    run_here(dataset, tmp_path, *settings)
    saved = checkpoint(tmp_path)
    assert 0 < saved["skipped"] == lines(tmp_path)[-1]["skipped"] == 12 - saved["state.count"]
    assert all(np.isfinite(array).all() for array in saved.values())


def test_a_diverged_run_stops_before_it_replaces_a_good_checkpoint(dataset, tmp_path):
    settings = ("poisoned=7", "keep_checkpoints=1", "validate_every=0")
    with pytest.raises(EverLightError, match="3 steps in a row.*step 4 is kept"):
        run_here(dataset, tmp_path, *settings)
    assert saved_steps(tmp_path) == [4]
    text = (tmp_path / "predictor" / "metrics.jsonl").read_text()
    assert json.loads(text.splitlines()[-1], parse_constant=pytest.fail)["loss"] is None


def test_without_locks_the_later_run_takes_over_and_the_earlier_stops(
    dataset, tmp_path, monkeypatch
):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "as on Lustre with noflock")

    def calibrate(self, state, *_):
        ownership.Claim(tmp_path / "predictor")  # Another run starts.
        return state

    monkeypatch.setattr(fcntl, "flock", no_locks)
    assert run_here(dataset, tmp_path / "alone", "steps=1", "validate_every=0").step == 1
    monkeypatch.setattr(toy.ToyStage, "calibrate", calibrate)
    with pytest.raises(UsageError, match="a later run has taken it over"):
        run_here(dataset, tmp_path, "validate_every=0")
    assert saved_steps(tmp_path) == []


def test_a_run_does_not_resume_on_other_pixels_under_the_same_names(copy, tmp_path):
    folder = write_folder(tmp_path / "panoramas", ROWS)
    write_hdr(folder / "field0.exr", textured(99))
    build(folder, tmp_path / "data")
    with pytest.raises(UsageError, match="the dataset was"):
        run_here(tmp_path / "data", copy)
