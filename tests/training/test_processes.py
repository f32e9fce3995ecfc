"""Hosts that validate and stop together, against one device. See test_real_stages.py too."""

import signal
from contextlib import ExitStack

import numpy as np
import pytest

from tests.training.runs import checkpoint, free_port, lines, losses, run_here, running, saved_steps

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


def test_two_hosts_save_when_one_is_terminated_and_one_device_resumes(dataset, reference, tmp_path):
    cluster = (f"--coordinator=127.0.0.1:{free_port()}", "--processes=2")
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
