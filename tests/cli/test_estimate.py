import errno
import json
import os
import shutil
import subprocess
import sys
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from PIL import Image

import everlight_jax
from everlight_jax.cli import main
from everlight_jax.geometry.blur import irradiance_error
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import parse_lights
from everlight_jax.io.weights import StageWeights, load_weights, save_weights
from everlight_jax.results.result import Result
from everlight_jax.runtime.requests import Request
from tests.io.images import picture, write_flat_jpeg


@pytest.fixture
def estimate(smoke_weights, tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds a.jpg, with results in out/."""
    monkeypatch.chdir(tmp_path)
    add_photo("a.jpg")

    def run(*arguments):
        status = main(["estimate", "--out", "out", "--weights", str(smoke_weights), *arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, errors=err.splitlines())

    return run


def add_photo(name, rows=48):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(rows)).save(name)


def results():
    whole = (path.parent.relative_to("out") for path in Path("out").glob("**/result.json"))
    return sorted(path.as_posix() for path in whole if ".partial" not in str(path))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf8_is_estimated_skipped_and_exported(estimate):
    name = os.fsdecode(b"caf\xe9")
    add_photo(f"{name}.jpg")
    assert estimate(f"{name}.jpg").status == 0
    assert "1 skipped" in estimate(f"{name}.jpg").out
    assert main(["export", f"out/{name}", "--to", "exr", "--out", name]) == 0
    assert read_hdr(f"{name}/envmap.exr").any()


def test_a_bad_file_is_named_and_the_rest_finish(estimate):
    add_photo("a/x.png", rows=100)
    Path("a/bad.jpg").write_bytes(Path("a.jpg").read_bytes()[:700])
    run = estimate(".")
    assert run.status == 1 and len(run.errors) == 1 and "a/bad.jpg: is cut off" in run.errors[0]
    assert "Devices: " in run.out and "2 written, 0 skipped as finished, 1 failed" in run.out
    assert results() == ["a", "a/x"] and not Path("out/a/bad").exists()


@pytest.mark.parametrize("name", ["absent.jpg", "empty.jpg", "text.jpg", "huge.jpg"])
def test_a_lone_bad_file_is_one_line_and_leaves_nothing(estimate, name):
    Path("empty.jpg").touch()
    Path("text.jpg").write_text("not a photo")
    write_flat_jpeg(Path("huge.jpg"), 20000, 20000, whole=False)
    run = estimate(name)
    assert (run.status, run.out, len(run.errors)) == (1, "", 1) and name in run.errors[0]
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "wrong", ["--fov 200", "--fov wide", "--width 0", "--shard 3/2", "--device fast", "--out a.jpg"]
)
def test_a_wrong_call_is_one_line_and_status_two(estimate, wrong):
    run = estimate("a.jpg", *wrong.split())
    assert (run.status, len(run.errors)) == (2, 1) and not Path("out").exists()


def test_a_table_and_shards_give_each_photo_its_camera(estimate):
    add_photo("b.jpg")
    Path("cameras.csv").write_text("File;FOV;Pitch\r\na.jpg;62,5;\r\nb.jpg;;-9\r\n")
    run = estimate("cameras.csv", "--fov", "40", "--shard", "0/2")
    assert results() == ["a"] and "fov 62.5° (given), pitch 0.0° (assumed)" in run.out
    estimate("cameras.csv", "--fov", "40", "--shard", "1/2")
    camera = json.loads(Path("out/b/lights.json").read_text())["camera"]
    assert (camera["fov_deg"], camera["pitch_deg"]) == (40, -9)


def test_a_rerun_skips_only_the_same_photo_options_and_weights(estimate, smoke_weights):
    def skipped(*arguments):
        run = estimate("a.jpg", *arguments)
        assert run.status == 0
        return "1 skipped" in run.out

    assert not skipped() and skipped()
    first = Path("out/a/envmap.exr").read_bytes()
    Path("out/a/envmap.exr").write_bytes(first[:-100])
    assert not skipped() and Path("out/a/envmap.exr").read_bytes() == first
    add_photo("a.jpg", rows=50)
    assert "another photo" in estimate("a.jpg").errors[0]
    assert not skipped("--overwrite") and not skipped("--seed", "1")
    save_weights(
        "other", load_weights(smoke_weights).stages | {"lifter": StageWeights({}, {"a": 0})}
    )
    assert not skipped("--seed", "1", "--weights", "other")


def test_edits_and_other_photos_results_are_replaced_only_on_request(estimate, smoke_weights):
    estimate("a.jpg")
    add_photo("elsewhere/a.jpg", rows=50)
    assert "another photo" in estimate("elsewhere/a.jpg").errors[0]

    lights = Path("out/a/lights.json")
    lights.write_text(typed := '{"lights": []}')
    assert estimate("a.jpg").status == 0
    assert "lights.json was edited" in estimate("a.jpg", "--seed", "1").errors[0]
    assert lights.read_text() == typed

    everlight_jax.load(smoke_weights).open("out/a").with_seed(4).save("out/a")
    assert "edited result" in estimate("a.jpg", "--seed", "1").errors[0]
    assert estimate("a.jpg", "--overwrite").status == 0
    assert json.loads(lights.read_text())["seed"] == 0


def test_a_full_disk_stops_the_job_and_keeps_the_earlier_result(estimate, monkeypatch):
    estimate("a.jpg")
    before = {path: path.read_bytes() for path in Path("out/a").iterdir()}
    add_photo("b.jpg")

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", fail)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    run = estimate(".", "--seed", "1")
    assert run.status == 1 and "No space" in run.errors[0] and "disk is full" in run.errors[1]
    assert {path: path.read_bytes() for path in Path("out").glob("*/*")} == before


def test_only_a_few_photos_are_ever_in_memory(estimate, monkeypatch):
    for number in range(15):
        add_photo(f"{number}.jpg")
    alive, counts, read = weakref.WeakSet(), [], Request.read

    def counted(*arguments):
        request = read(*arguments)
        alive.add(request.photo)
        counts.append(len(alive))
        return request

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    monkeypatch.setattr(Request, "read", counted)
    monkeypatch.setattr(Result, "save", lambda *_: time.sleep(0.2))
    assert estimate(".").status == 0
    assert len(counts) == 16 and max(counts) <= 6


def test_a_killed_job_on_two_devices_resumes_and_agrees_with_single_photos(estimate, smoke_weights):
    for number in range(4):
        add_photo(f"{number}.jpg", rows=30 + 20 * number)
    arguments = ["estimate", ".", "--out", "out", "--weights", smoke_weights, "--batch-size", "2"]
    # The process dies in the middle of its fourth result.
    dying = (
        "import itertools, os; from everlight_jax import Photo, cli\n"
        "calls, copy = itertools.count(), Photo.write_copy\n"
        "Photo.write_copy = lambda *a: os.kill(os.getpid(), 9) if next(calls) == 3 else copy(*a)\n"
        "cli.main()"
    )
    devices = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}

    def run(*program):
        command = [sys.executable, *program, *arguments]
        return subprocess.run(command, env=devices, capture_output=True, text=True, check=False)

    assert run("-c", dying).returncode == -9
    finished = results()
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == finished
    second = run("-m", "everlight_jax")
    assert (second.returncode, second.stderr) == (0, "")
    assert "2 × cpu" in second.stdout and f"{len(finished)} skipped" in second.stdout
    assert len(finished) < 5 and len(results()) == len(os.listdir("out")) == 5

    model, error = everlight_jax.load(smoke_weights), jax.jit(irradiance_error)
    for name in results():
        alone = model.estimate(f"{name}.jpg").envmap
        assert error(alone, read_hdr(f"out/{name}/envmap.exr")) < 0.02
        assert np.median(np.abs(read_hdr(f"out/{name}/envmap.exr") / alone - 1)) < 0.02


def lines():
    return [json.loads(line) for line in Path("out/lights.jsonl").read_text().splitlines()]


def test_lights_alone_go_to_one_file_that_shards_share(estimate, smoke_weights):
    add_photo("day/b.png", rows=60)
    Path("bad.jpg").write_text("no photo")
    runs = [estimate(".", "--lights-only", "--shard", f"{part}/2") for part in (0, 1)]
    assert sorted(run.status for run in runs) == [0, 1]
    assert os.listdir("out") == ["lights.jsonl"]
    line = {line["name"]: line for line in lines()}["day/b"]
    expected = everlight_jax.load(smoke_weights).estimate_lights("day/b.png")
    assert parse_lights(json.dumps(line).encode()).lights.listed() == expected.lights.listed()
    np.testing.assert_allclose(line["harmonics"], expected.harmonics(), rtol=1e-6)
    assert line["camera"]["fov_deg"] == 60 and len(lines()) == 2


def test_lights_alone_resume_after_a_kill_and_keep_one_line_a_photo(estimate):
    add_photo("b.jpg", rows=60)
    estimate(".", "--lights-only")
    path, whole = Path("out/lights.jsonl"), lines()
    path.write_bytes(path.read_bytes()[:-40])
    assert "1 written, 1 skipped" in estimate(".", "--lights-only").out and lines() == whole
    assert "1 written" in estimate("a.jpg", "--lights-only", "--fov", "30").out
    assert [(line["name"], line["camera"]["fov_deg"]) for line in lines()] == [("b", 60), ("a", 30)]

    add_photo("a.jpg", rows=50)
    assert "another photo" in estimate("a.jpg", "--lights-only").errors[0]
    path.write_text("mine\n")
    assert "not one of ours" in estimate("a.jpg", "--lights-only").errors[0]
    assert path.read_text() == "mine\n"
