"""`everlight edit` and `everlight export`, on a result that was moved away from its photo."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from everlight_jax.cli import main
from everlight_jax.geometry.sphere import angle_between, directions, flux
from everlight_jax.geometry.srgb import linear_from_srgb
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import read_lights, write_lights
from everlight_jax.lights.gaussians import Lights


@pytest.fixture(scope="module")
def result(smoke_weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edit")
    stripes = np.tile(np.repeat(np.uint8([40, 220]), 2), (192, 64))
    Image.fromarray(stripes).save(folder / "stripes.png")
    camera = "--fov", "40", "--pitch", "0", "--roll", "0", "--seed", "4"
    paths = str(folder / "stripes.png"), "--out", str(folder), "--weights", str(smoke_weights)
    assert main(["estimate", *paths, *camera]) == 0
    (folder / "stripes.png").unlink()
    return (folder / "stripes").rename(folder / "moved")


@pytest.fixture
def run(result, smoke_weights, tmp_path):
    def run(command, *flags, source=result, out=tmp_path / "out"):
        arguments = command, source, "--out", out, "--weights", smoke_weights, *flags
        return main([str(each) for each in arguments])

    return run


def test_an_edit_that_changes_nothing_returns_the_stored_map(run, result, tmp_path):
    assert run("edit", "--lights", result / "lights.json", "--brighten", "all:0") == 0
    for name in "envmap.exr", "residual.exr", "lights.json":
        assert (tmp_path / "out" / name).read_bytes() == (result / name).read_bytes()


def test_flags_use_the_numbers_from_before_the_edit(run, tmp_path):
    three = Lights.of().add(0, 10, strength=9).add(20, 30, strength=4).add(40, 50, strength=1)
    write_lights(tmp_path / "lights.json", three, seed=99)
    flags = "--remove 0 --move 2:-40,15 --scale 2:2 --brighten 1:1 --resize 1:0.2 --turn 5"
    flags += " --add -90,60,0.5,0.1 --tint new:1,0,0 --tint 1:2700K"
    assert run("edit", "--lights", tmp_path, *flags.split()) == 0
    stored = read_lights(tmp_path / "out/lights.json")
    lights = stored.lights.listed()
    places = [(light.azimuth_deg, light.elevation_deg, light.sigma) for light in lights]
    assert places == [(25, 30, 0.2), (-35, 15, 0.05), (-85, 60, 0.1)]
    assert stored.lights.strengths() == pytest.approx([8, 2, 0.5], rel=1e-5)
    assert lights[0].color[0] > 5 * lights[0].color[2] and lights[2].color[1:] == (0, 0)
    assert stored.seed == 4


def test_borrowed_lights_can_keep_the_results_strength(run, result, tmp_path):
    write_lights(
        tmp_path / "hdri.json", Lights.of().add(0, 50, strength=3e4).add(90, 9, strength=1e4)
    )
    assert run("edit", "--lights", tmp_path / "hdri.json", "--keep-strength") == 0
    total = sum(read_lights(result / "lights.json").lights.strengths())
    strengths = read_lights(tmp_path / "out/lights.json").lights.strengths()
    assert strengths == pytest.approx([0.75 * total, 0.25 * total], rel=1e-4)


@pytest.mark.parametrize("angles", [(180, 20), (0, 90)], ids=["seam", "zenith"])
def test_a_sun_keeps_its_direction_and_flux(run, tmp_path, angles):
    sun = Lights.of().add(*angles, 0.01, (2e5, 2e5, 2e5))
    write_lights(tmp_path / "sun.json", sun)
    assert run("edit", "--lights", tmp_path / "sun.json") == 0
    envmap, grid = read_hdr(tmp_path / "out/envmap.exr"), np.asarray(directions(512))
    near = envmap * (grid @ sun.direction[0] > np.cos(0.06))[..., None]
    np.testing.assert_allclose(flux(near), sun.flux[0], rtol=0.02)
    assert angle_between(flux(near[..., 1:2] * grid), sun.direction[0]) < 0.1


def test_no_lights_at_all_is_valid(run, tmp_path):
    assert run("edit", "--remove", "all") == 0
    maps = [read_hdr(tmp_path / "out" / name) for name in ("envmap.exr", "residual.exr")]
    np.testing.assert_array_equal(*maps)
    assert run("export", "--to", "mitsuba", "--lamps", source=tmp_path / "out", out=tmp_path) == 0


def test_a_file_edited_by_hand_is_applied_in_place(run, result, tmp_path):
    copy = shutil.copytree(result, tmp_path / "copy")
    light = '{"azimuth_deg": 180, "elevation_deg": 0, "sigma": 0.1, "color": [900, 0, 0]}'
    (copy / "lights.json").write_text(f'{{"lights": [{light}, // mine\r\n]}}', "utf-8-sig")
    assert run("edit", source=copy, out=copy) == 0
    assert read_hdr(copy / "envmap.exr")[256, 0, 0] > 890


def test_a_wide_export_holds_the_photo_sharply(run, tmp_path):
    assert run("export", "--to", "threejs", "--width", 4096, "--format", "hdr", "--lamps") == 0
    assert json.loads((tmp_path / "out/scene.json").read_text())["map"] == "residual.hdr"
    residual = read_hdr(tmp_path / "out/residual.hdr")
    assert residual.shape == (2048, 4096, 3)
    # A stripe is 0.33° wide, which is less than a texel of the map that the generator makes.
    contrast = np.ptp(residual[1024, 2000:2100, 1])
    assert contrast > 0.7 * np.ptp(linear_from_srgb(np.array([40, 220]) / 255))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("edit --move 0:10", 2, "--move is '0:10'; give N:AZ,EL"),
        ("edit --brighten first:1", 2, "give N:STOPS"),
        ("edit --remove 40", 2, "--remove 40: there is no light 40"),
        ("edit --add 0,120", 2, "elevation_deg is 120"),
        ("edit --scale 0:0", 2, "factor above 0"),
        ("edit --tint new:3000", 2, "give --add too"),
        ("edit --turn nan", 2, "nan"),
        ("edit --lights absent.json", 1, "absent.json: No such file"),
        ("export --to maya", 2, "maya"),
        ("export --to blender --width 9000", 2, "8192"),
    ],
)
def test_a_wrong_call_gets_one_line(run, tmp_path, capsys, arguments, status, message):
    assert run(*arguments.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_an_export_never_lands_on_its_result(run, result, capsys):
    assert run("export", "--to", "mitsuba", "--overwrite", out=result) == 2
    assert "is the result itself" in capsys.readouterr().err


def test_a_shadow_aims_a_light(run, result, tmp_path):
    """A level camera 1.6 m up sees a 1 m pole 10 m away, whose shadow lies 1 m to its right."""
    focal = 0.5 / np.tan(np.radians(20))
    points = [(0, 0), (0, 1), (1, 0)]
    spots = [(0.5 + focal * x / 10, 0.5 + focal * (1.6 - y) / 10 * 4 / 3) for x, y in points]
    shadow = "new:" + ",".join(str(value) for spot in spots for value in spot)
    assert run("edit", "--remove", "0", "--add", "0,80,1e4", "--shadow", shadow) == 0
    light = read_lights(tmp_path / "out/lights.json").lights.listed()[0]
    assert (light.azimuth_deg, light.elevation_deg) == pytest.approx((-90, 45), abs=0.1)


def test_the_ambient_light_and_the_scene_are_targets(run, result, tmp_path):
    before, behind = read_lights(result / "lights.json"), np.s_[:, :200]
    assert run("edit", "--scale", "ambient:3") == 0
    assert read_lights(tmp_path / "out/lights.json").lights.listed() == before.lights.listed()
    residuals = [read_hdr(folder / "residual.exr")[behind] for folder in (result, tmp_path / "out")]
    np.testing.assert_allclose(residuals[1], 3 * residuals[0], rtol=0.01, atol=1e-6)

    assert run("edit", "--brighten", "scene:-1") == 0
    after = read_lights(tmp_path / "out/lights.json")
    assert after.ambient_gain == (0.5, 0.5, 0.5)
    assert after.lights.strengths() == pytest.approx(np.divide(before.lights.strengths(), 2))
    assert run("edit", "--move", "ambient:0,0") == 2
