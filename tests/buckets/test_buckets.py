"""From a bucket of JPEG panoramas to weights in it, with a kill in the build and in training."""

import io
import json
import logging
import signal

import numpy as np
import pytest
from gcp_storage_emulator.server import create_server
from PIL import Image

from tests.buckets.emulator import BUCKET, NAME, Emulator
from tests.data.folders import textured
from tests.training.runs import free_port, losses, real


@pytest.fixture
def bucket(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    port, log = free_port(), logging.getLogger("gcp_storage_emulator.server")
    emulator = Emulator(port, tmp_path)
    caplog.set_level(logging.INFO, log.name)
    monkeypatch.setattr(log, "handlers", [emulator])
    monkeypatch.setattr(log, "propagate", False)
    with create_server("127.0.0.1", port, in_memory=True, default_bucket=NAME):
        yield emulator


def jpeg(seed):
    file = io.BytesIO()
    Image.fromarray(np.uint8(255 * np.clip(textured(seed) / 3, 0, 1))).save(file, "JPEG")
    return file.getvalue()


def test_a_build_and_a_run_are_killed_and_resume(bucket, tmp_path):
    for number in range(8):
        bucket.put(f"panoramas/day one/{number}.jpg", jpeg(number))
    bucket.put("panoramas/manifest.csv", b"file,split\n7.jpg,val\n")
    data, workdir = f"{BUCKET}/data", f"{BUCKET}/run"
    build = ["dataset", "build", f"{BUCKET}/panoramas", f"--out={data}", "--height=32", "--val=0"]
    build.append("--workers=1")
    train = real("predictor", data, workdir, "steps=4", "save_every=1", "device_data_gb=0")

    def reads(name):
        return lambda request: "/download/" in request and name in request

    status, output = bucket.run(build, kill_at=reads("5.jpg"))
    assert status == -signal.SIGKILL, output
    assert not any(name.endswith("index.json") for name in bucket.names())

    def is_saving(request):
        return "POST" in request and "checkpoints/3/" in request and "ocdbt" in request

    status, output = bucket.run(build, train, kill_at=is_saving)
    assert status == -signal.SIGKILL, output
    assert "Kept the records of 4 files" in output
    assert "train: 7 panoramas from 7 locations, 7 lifted" in output and "val: 1" in output
    assert not any(map(reads("0.jpg"), bucket.requests))

    # The same run on disk, never killed, is the oracle.
    on_disk = real("predictor", data, tmp_path / "run", "steps=4")
    merge = ["weights", "shipped", f"{workdir}/weights.safetensors", f"--out={BUCKET}/final.st"]
    missing = real("predictor", f"{BUCKET}/nothing", tmp_path / "other")
    status, output = bucket.run(train, on_disk, merge, missing)
    assert "Resuming from step 2" in output, output
    assert status == 1 and f"{BUCKET}/nothing: holds no dataset" in output, output
    expected = (tmp_path / "run" / "weights.safetensors").read_bytes()
    assert bucket.get("run/weights.safetensors") == expected
    logged = map(json.loads, bucket.get("run/predictor/metrics.jsonl").splitlines())
    assert [(line["step"], line["loss"]) for line in logged] == [*losses(tmp_path / "run").items()]
    names = bucket.names()
    assert "final.st" in names and any("tfevents" in name for name in names)
    assert {name.split("/")[3] for name in names if "/checkpoints/" in name} - {""} == {"3", "4"}
