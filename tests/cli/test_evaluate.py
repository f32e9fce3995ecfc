import csv
import hashlib
import json
import re

import numpy as np
import pytest
from PIL import Image

from everlight_jax.cli import main
from everlight_jax.io.hdr import write_hdr
from tests.scenes import synthetic_panorama

# Names that would be a formula in a spreadsheet and a tag in a page.
SCENES = {"=park": "outdoor", "field": "outdoor", "<b>hall": "indoor"}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as handle:
        return list(csv.DictReader(handle))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Panoramas, their crops, and two methods' maps made from the crops' manifest alone."""
    root = tmp_path_factory.mktemp("study")
    maps = {
        name: synthetic_panorama(512, seed, SCENES[name] == "outdoor")
        for seed, name in enumerate(SCENES)
    }
    for name, envmap in maps.items():
        write_hdr(root / "panoramas" / f"{name}.exr", envmap)
    lines = ["file,environment", *(f"{name}.exr,{label}" for name, label in SCENES.items())]
    (root / "panoramas" / "manifest.csv").write_text("\n".join(lines))
    assert evaluate(root, "crops", "--crops-only") == 0
    for row in read_csv(root / "crops" / "crops.csv"):
        name, columns = row["file"].removesuffix(".png"), round(float(row["yaw_deg"]) / 360 * 1024)
        truth = np.roll(maps[row["panorama"].lstrip("'")], -columns, 1) * float(row["exposure"])
        write_hdr(root / "exact" / name / "envmap.exr", truth)
        write_hdr(root / "turned" / f"{name}.exr", 4 * np.roll(truth, 256, axis=1))
    return root


def evaluate(root, out, *options):
    folders = ["--panoramas", str(root / "panoramas"), "--out", str(root / out)]
    return main(["evaluate", *folders, "--crops", "1", *map(str, options)])


@pytest.fixture(scope="module")
def scoring(study, smoke_weights):
    folders = [f"--predictions={name}={study / name}" for name in ("exact", "turned")]
    return [*folders, "--yaw", "turned=90", "--weights", smoke_weights]


@pytest.fixture(scope="module")
def results(study, scoring):
    assert evaluate(study, "scores", *scoring) == 0
    return json.loads((study / "scores" / "results.json").read_text())


def values(results, protocol, method, group="outdoor"):
    cells = results["protocols"][protocol]["groups"][group]["methods"][method]
    return {key: cell["value"] for key, cell in cells.items()}


def test_crops_are_written_with_their_cameras(study):
    rows = read_csv(study / "crops" / "crops.csv")
    assert len(rows) == 4 * len(SCENES)
    for row in rows:
        with Image.open(study / "crops" / row["file"]) as image:
            assert image.size == ((256, 192) if row["protocol"] == "three-spheres" else (320, 240))


def test_the_true_maps_score_perfectly(results):
    for protocol in results["protocols"]:
        for key, value in values(results, protocol, "exact").items():
            perfect = {"psnr_db": value > 80, "sun_found": value == 1}
            perfect["concentration"] = abs(value - 1) < 1e-3
            assert perfect.get(key, value < 1e-3), (protocol, key, value)


def test_a_yaw_offset_is_undone_and_a_gain_costs_only_exposure(results):
    found = values(results, "ours", "turned")
    assert found["relative_si_rmse"] < 1e-4 and found["sun_direction_deg"] < 0.01
    assert (found["exposure_stops"], found["sun_strength_stops"]) == pytest.approx((2, 2), 1e-3)


def test_every_table_has_its_groups_and_baselines(results):
    for protocol in results["protocols"].values():
        assert list(protocol["groups"]) == ["indoor", "outdoor", "all"]
    fitted, flat = (values(results, "ours", name) for name in ("true map, fitted", "mean colour"))
    assert fitted["relative_si_rmse"] < 0.05 < 0.2 < flat["relative_si_rmse"]
    assert fitted["concentration"] > 0.95 > 0.05 > flat["concentration"]
    assert "sun_direction_deg" not in values(results, "ours", "exact", "indoor")


def test_the_model_is_told_the_camera_except_in_the_camera_protocol(results):
    # The smoke model estimates no camera, so it assumes a level one as the baselines do.
    model, assumed = (values(results, "camera", name) for name in ("everlight", "mean colour"))
    assert model["pitch_error_deg"] == pytest.approx(assumed["pitch_error_deg"])
    assert model["pitch_error_deg"] > 1


def test_the_field_of_views_error_is_also_given_relative_to_the_truth(results):
    found = results["protocols"]["camera"]
    true = np.array([crop["fov_deg"] for crop in found["crops"]])
    error = values(results, "camera", "mean colour", "all")["fov_error_percent"]
    assert error == pytest.approx(np.median(100 * np.abs(60 / true - 1)))


def test_results_record_what_is_needed_to_repeat_them(results, smoke_weights):
    digest = hashlib.sha256(smoke_weights.read_bytes()).hexdigest()
    assert results["methods"]["everlight"]["weights_sha256"] == digest
    assert (results["version"], results["seed"]) == (1, 0)
    assert len(results["protocols"]["ours"]["crops"]) == len(SCENES)


def test_a_second_run_writes_the_same_files(study, scoring, results):
    assert evaluate(study, "again", *scoring) == 0
    for name in ("results.json", "per_image.csv", "report.html", "tables.md"):
        assert (study / "again" / name).read_bytes() == (study / "scores" / name).read_bytes()


def test_names_stay_text(study, results):
    rows = read_csv(study / "scores" / "per_image.csv")
    assert len(rows) == 4 * len(SCENES) * 6
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    page = (study / "scores" / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;hall" in page


def test_the_report_is_self_contained_and_shows_the_worst_first(study, results):
    page = (study / "scores" / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    cases = page.split('id="ours-cases"')[1].split("<h2")[0]
    errors = [float(each) for each in re.findall(r"<figcaption>everlight: ([\d.]+)", cases)]
    assert len(errors) == len(SCENES) and errors == sorted(errors, reverse=True)


def test_maps_for_other_crops_are_an_error_and_nothing_is_written(study, capsys):
    assert (
        evaluate(study, "lost", "--no-model", f"--predictions=a={study / 'exact'}", "--seed", 1)
        == 1
    )
    assert re.fullmatch(
        r"error: .*exact: has no map for 12 of 12 crops.*\n", capsys.readouterr().err
    )
    assert not (study / "lost").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--protocol", "ten-spheres"],
        ["--predictions", "nameless"],
        ["--predictions", "a=x", "--predictions", "a=y"],
        ["--predictions", "mean colour=x"],
        ["--predictions", "a|b=x"],
        ["--predictions", "a=x", "--yaw", "a=left"],
        ["--yaw", "nobody=90"],
        ["--environment", "space"],
        ["--crops", "0"],
        ["--crops-only", "--weights", "w"],
    ],
)
def test_a_wrong_call_gets_one_line(study, capsys, options):
    assert evaluate(study, "refused", *options) == 2
    assert capsys.readouterr().err.count("\n") == 1
