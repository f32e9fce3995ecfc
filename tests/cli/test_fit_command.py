import json

import numpy as np
import pytest
from PIL import Image

from everlight_jax.cli import main
from everlight_jax.configs.lifter import lifter_config
from everlight_jax.data import fitted
from everlight_jax.data.records import Index, find_dataset
from everlight_jax.geometry.sphere import solid_angles
from everlight_jax.io.hdr import read_hdr, write_hdr
from everlight_jax.io.weights import save_weights
from everlight_jax.lights.fit import fit_panorama
from tests.conftest import random_stage
from tests.scenes import synthetic_panorama


def fit(*arguments):
    return main(["fit", *map(str, arguments)])


def lights(folder):
    return json.loads((folder / "lights.json").read_text())


def total(envmap):
    return np.sum(envmap * solid_angles(len(envmap)), axis=(0, 1))


@pytest.fixture
def maps(tmp_path):
    for seed, name in enumerate(["field.exr", "field.hdr", "rooms/café 1.EXR"]):
        write_hdr(tmp_path / "maps" / name, synthetic_panorama(128, seed, sunny=seed < 2))
    return tmp_path / "maps"


def test_a_folder_is_mirrored_and_its_light_is_all_there(maps, tmp_path):
    assert fit(maps, "--out", tmp_path / "out") == 0
    for name in "field.exr", "field.hdr", "rooms/café 1":
        files = sorted(path.name for path in (tmp_path / "out" / name).glob("[!.]*"))
        assert files == ["lights.json", "preview.png", "residual.exr"]
    envmap, result = read_hdr(maps / "field.exr"), tmp_path / "out" / "field.exr"
    document, residual = lights(result), read_hdr(result / "residual.exr")
    np.testing.assert_array_equal(residual, np.minimum(envmap, np.float32(document["threshold"])))
    flux = sum(
        2
        * np.pi
        * each["sigma"] ** 2
        * -np.expm1(-2 / each["sigma"] ** 2)
        * np.array(each["color"])
        for each in document["lights"]
    )
    np.testing.assert_allclose(flux + total(residual), total(envmap), rtol=1e-3)
    assert document["lights"][0]["sigma"] <= 0.02 and document["irradiance_error"] < 0.01


def test_bad_files_get_a_line_each_and_stop_nothing(maps, tmp_path, capsys):
    (maps / "empty.exr").touch()
    write_hdr(maps / "square.exr", np.ones((8, 8, 3), np.float32))
    write_hdr(maps / "black.exr", np.zeros((128, 256, 3), np.float32))
    assert fit(maps, tmp_path / "absent.exr", "--out", tmp_path / "out") == 1
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 3
    assert all(name in line for name, line in zip(("absent", "empty", "2:1"), lines, strict=True))
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"black", "field.exr", "field.hdr", "rooms"}
    assert lights(tmp_path / "out" / "black")["lights"] == []


def test_a_fit_beside_its_panoramas_can_be_repeated(maps):
    assert fit(maps / "rooms", "--out", maps / "rooms") == 0
    before = sorted(maps.rglob("*"))
    assert fit(maps / "rooms", "--out", maps / "rooms") == 0
    assert sorted(maps.rglob("*")) == before


def test_edited_lights_and_another_files_result_are_kept(maps, tmp_path, capsys):
    source, out = maps / "rooms" / "café 1.EXR", tmp_path / "out"
    assert fit(source, "--out", out) == 0
    document = lights(out / "café 1")
    document["lights"][0]["azimuth_deg"] += 1
    (out / "café 1" / "lights.json").write_text(json.dumps(document))
    assert fit(source, "--out", out) == 1 and "edited" in capsys.readouterr().err
    assert lights(out / "café 1") == document
    assert fit(source, "--out", out, "--overwrite") == 0
    other = (maps / "field.exr").rename(maps / "café 1.exr")
    assert fit(other, "--out", out) == 1 and "another file" in capsys.readouterr().err


def test_a_retouched_residual_is_kept(maps, tmp_path, capsys):
    source, residual = maps / "rooms" / "café 1.EXR", tmp_path / "café 1" / "residual.exr"
    assert fit(source, "--out", tmp_path) == 0
    write_hdr(residual, retouched := read_hdr(residual) / 2)
    assert fit(source, "--out", tmp_path) == 1
    assert "residual.exr was edited" in capsys.readouterr().err
    np.testing.assert_array_equal(read_hdr(residual), retouched)


@pytest.mark.parametrize("command", ["estimate", "edit", "fit", "export"])
def test_a_url_as_out_is_a_wrong_call(command, maps, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    target = ["--to", "exr"] if command == "export" else []
    assert main([command, str(maps), "--out", "gs://bucket/x", *target]) == 2
    assert "gs://bucket/x: is a URL" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [maps]


def test_ldr_files_are_lifted_and_marked(tmp_path):
    weights, folder = tmp_path / "lifter.safetensors", tmp_path / "maps"
    save_weights(weights, {"lifter": random_stage("lifter", lifter_config(smoke=True))})
    write_hdr(folder / "room.exr", synthetic_panorama(128, 1, sunny=False))
    pixels = np.minimum(synthetic_panorama(128) / 2, 1) ** (1 / 2.2) * 255
    Image.fromarray(pixels.astype(np.uint8)).save(folder / "field.jpg", quality=95)
    for out, options in ("lifted", ["--weights", weights]), ("plain", ["--no-lift"]):
        assert fit(folder / "field.jpg", "--out", tmp_path / out, *options) == 0
    lifted, plain = (lights(tmp_path / out / "field") for out in ("lifted", "plain"))
    assert lifted["panorama"]["lifted"] and not plain["panorama"]["lifted"]
    assert lifted["lights"][0]["color"][1] > 1.2 * plain["lights"][0]["color"][1]

    options = "--out", tmp_path / "data", "--height", 128, "--weights", weights
    assert main(["dataset", "build", *map(str, (folder, *options))]) == 0
    splits = Index.read(find_dataset(tmp_path / "data")).splits
    marks = {item.name: item.lifted for split in splits.values() for item in split}
    assert marks == {"field": True, "room": False}


@pytest.mark.parametrize("option", [("--percentile", 99.9), ("--max-lights", 0), ("--preset", "x")])
def test_a_wrong_option_is_a_wrong_call(maps, tmp_path, option):
    assert fit(maps, "--out", tmp_path / "out", *option) == 2
    assert not (tmp_path / "out").exists()


def test_a_map_that_outgrows_the_memory_fails_alone(maps, tmp_path, monkeypatch, capsys):
    def resize(values, *arguments, real=fitted.resize_sphere):
        if len(values) == 64:
            raise MemoryError
        return real(values, *arguments)

    write_hdr(maps / "rooms" / "big.exr", synthetic_panorama(64))
    monkeypatch.setattr(fitted, "resize_sphere", resize)
    assert fit(maps / "rooms", "--out", tmp_path / "out") == 1
    assert "big.exr: does not fit in memory" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["café 1"]


def test_the_command_gives_the_librarys_fit(maps, tmp_path):
    assert fit(maps / "field.exr", "--out", tmp_path) == 0
    expected, document = fit_panorama(read_hdr(maps / "field.exr")), lights(tmp_path / "field.exr")
    colors = [each["color"] for each in document["lights"]]
    assert document["threshold"] == pytest.approx(float(expected.threshold))
    np.testing.assert_allclose(colors, expected.lights.color[: len(colors)], rtol=0.01)
