"""The paper's predictor and generator across devices, hosts, kills and releases."""

import os
import shutil
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from everlight_jax.cli import main
from everlight_jax.io.weights import load_weights
from tests.training.runs import (
    checkpoint,
    free_port,
    lines,
    losses,
    python,
    real,
    run_real,
    saved_steps,
)

EVERLIGHT = ("-m", "everlight_jax")
WEIGHTS = "weights.safetensors"
pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module", params=["predictor", "generator"])
def stage(request):
    return request.param


@pytest.fixture(scope="module")
def reference(stage, dataset, tmp_path_factory):
    workdir = tmp_path_factory.mktemp(stage)
    run_real(stage, dataset, workdir)
    return workdir


def test_two_hosts_of_two_devices_resume_as_one_device_would(stage, dataset, reference, tmp_path):
    workdir = shutil.copytree(reference, tmp_path / "run")
    shutil.rmtree(workdir / stage / "checkpoints" / "8")
    settings = "shard_state=true", "device_data_gb=0"
    command = [*EVERLIGHT, *real(stage, dataset, workdir, *settings), "--platform=cpu"]
    command += ["--devices=2", f"--coordinator=127.0.0.1:{free_port()}", "--processes=2"]
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(
                python(
                    *command,
                    f"--process-id={number}",
                    env=os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{tmp_path}/cache{number}"},
                )
            )
            for number in range(2)
        ]
        first, second = (host.communicate(timeout=900)[0] for host in hosts)
    assert [host.returncode for host in hosts] == [0, 0]
    assert "4 × cpu" in first and "Resuming from step 4" in first and "step" not in second
    # A program that only the first host had cached would leave the others waiting for it.
    assert not list(tmp_path.glob("cache*/*"))

    assert saved_steps(workdir, stage) == [4, 8]
    assert losses(workdir, stage) == pytest.approx(losses(reference, stage), rel=1e-3)
    arrays, expected = checkpoint(workdir, stage), checkpoint(reference, stage)
    for part in ("state.params.", "state.ema.", "state.discriminator."):
        names = [name for name in expected if name.startswith(part)]
        # Adam moves a value by its whole rate, even for a gradient that is only rounding.
        close = [np.isclose(arrays[name], expected[name], atol=2e-5).ravel() for name in names]
        assert not close or np.concatenate(close).mean() > 0.99, part


def test_a_run_killed_while_saving_ends_bit_identical(stage, dataset, reference, tmp_path):
    folder = tmp_path / stage / "checkpoints"

    def is_saving():
        return folder.exists() and saved_steps(tmp_path, stage) and any(folder.glob("*tmp*"))

    # Streamed, and saved often: neither may change a bit.
    command = real(stage, dataset, tmp_path, "save_every=1", "device_data_gb=0")
    with python(*EVERLIGHT, *command) as process:
        while process.poll() is None:
            if is_saving():
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.05)
                process.send_signal(signal.SIGKILL if is_saving() else signal.SIGCONT)
            time.sleep(0.01)
    assert process.returncode == -signal.SIGKILL and is_saving()

    run_real(stage, dataset, tmp_path)
    assert not is_saving()
    np.testing.assert_equal(checkpoint(tmp_path, stage), checkpoint(reference, stage))
    assert (tmp_path / WEIGHTS).read_bytes() == (reference / WEIGHTS).read_bytes()
    assert [line["step"] for line in lines(tmp_path, stage=stage)] == list(range(1, 9))
    assert losses(tmp_path, stage) == losses(reference, stage)


@pytest.fixture
def old(tmp_path):
    """A dataset and a workdir at step 4, which release 0.2.0 wrote with the settings of `real`."""
    shutil.unpack_archive(Path(__file__).with_name("release_0_2_0.zip"), tmp_path)
    return tmp_path / "data", tmp_path / "run"


def test_a_generator_of_0_2_0_resumes_on_its_dataset(old, dataset, capsys):
    data, workdir = old
    before, weights = checkpoint(workdir, "generator"), load_weights(workdir / WEIGHTS)
    assert main(real("generator", dataset, workdir)) == 2
    assert "the dataset was" in capsys.readouterr().err

    run_real("generator", data, workdir, "steps=5")
    assert "Resuming from step 4" in capsys.readouterr().out
    assert list(losses(workdir, "generator")) == [1, 2, 3, 4, 5]
    after = checkpoint(workdir, "generator")
    moved = [np.abs(after[key] - before[key]).max() for key in before if "state.params." in key]
    assert 0 < max(moved) < 0.01  # One step of Adam at 0.002, and no new start.
    stages = load_weights(workdir / WEIGHTS).stages
    assert stages["generator"].config["kind"] == "paper"
    np.testing.assert_equal(stages["predictor"].params, weights.stages["predictor"].params)


def test_a_predictor_of_0_2_0_gives_the_weights_of_its_checkpoint(old, capsys):
    data, workdir = old
    expected = load_weights(workdir / WEIGHTS).stages["predictor"]
    (workdir / WEIGHTS).unlink()
    # With a key that went with the network.
    assert main(real("predictor", data, workdir, "model.map_height=16")) == 2
    assert f"weights of step 4 are in {workdir / WEIGHTS}" in capsys.readouterr().err
    given = load_weights(workdir / WEIGHTS).stages["predictor"]
    assert given.config == expected.config
    np.testing.assert_equal(given.params, expected.params)
    assert saved_steps(workdir) == [4]
