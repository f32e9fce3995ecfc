"""Runs that span devices and processes, or are killed, against one that is neither."""

import signal
import socket
import time
from contextlib import ExitStack

import numpy as np
import pytest

from tests.training.runs import checkpoint, lines, losses, run_here, running, saved_steps

SETTINGS = ("steps=60", "save_every=20", "validate_every=30")


@pytest.fixture(scope="module")
def reference(dataset, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("reference")
    run_here(dataset, workdir, *SETTINGS)
    return workdir


def assert_close(workdir, reference):
    assert losses(workdir).keys() >= losses(reference).keys()
    for step in (2, 4, 6, 60):
        assert losses(workdir)[step] == pytest.approx(losses(reference)[step], rel=1e-4)
    expected = checkpoint(reference)
    for name, array in checkpoint(workdir).items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-3, atol=2e-5, err_msg=name)


def test_a_run_killed_while_saving_ends_bit_identical(dataset, reference, tmp_path):
    folder = tmp_path / "predictor" / "checkpoints"

    def is_saving():
        return folder.exists() and saved_steps(tmp_path) and any(folder.glob("*tmp*"))

    # Streamed, and saved often: neither may change a bit.
    with running(dataset, tmp_path, (*SETTINGS, "save_every=2", "device_data_gb=0")) as process:
        while process.poll() is None:
            if is_saving():
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.05)
                process.send_signal(signal.SIGKILL if is_saving() else signal.SIGCONT)
            time.sleep(0.005)
    assert process.returncode == -signal.SIGKILL and is_saving()

    run_here(dataset, tmp_path, *SETTINGS)
    assert not is_saving()
    np.testing.assert_equal(checkpoint(tmp_path), checkpoint(reference))
    weights = "weights.safetensors"
    assert (tmp_path / weights).read_bytes() == (reference / weights).read_bytes()
    assert [line["step"] for line in lines(tmp_path)] == list(range(2, 61, 2))
    assert losses(tmp_path) == losses(reference)
    assert lines(tmp_path, "validation.jsonl") == lines(reference, "validation.jsonl")


def test_four_devices_with_sharded_state_agree_with_one(dataset, reference, tmp_path):
    with running(dataset, tmp_path, (*SETTINGS, "shard_state=true"), "--devices=4") as process:
        assert "4 × cpu" in process.communicate(timeout=600)[0]
    assert process.returncode == 0
    assert_close(tmp_path, reference)


def test_two_hosts_save_when_one_is_terminated_and_one_device_resumes(dataset, reference, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = (f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2")
    # Validation holds both hosts at step 6 for long enough that the signal comes well before 60.
    settings = (*SETTINGS, "shard_state=true", "device_data_gb=0", "validate_every=6")
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(
                running(dataset, tmp_path, settings, *cluster, f"--process-id={n}", "--devices=2")
            )
            for n in range(2)
        )
        assert any(line.startswith("step 6/") for line in first.stdout)
        second.terminate()
        assert "step" not in second.communicate(timeout=600)[0]
        assert "The same command resumes" in first.communicate(timeout=600)[0]
    assert first.returncode == second.returncode == 128 + signal.SIGTERM
    assert 6 < saved_steps(tmp_path)[-1] == lines(tmp_path)[-1]["step"] < 60
    steps = [line["step"] for line in lines(tmp_path)]
    assert len(steps) == len(set(steps))

    run_here(dataset, tmp_path, *SETTINGS)
    assert_close(tmp_path, reference)
