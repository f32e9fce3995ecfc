import json

import pytest

from everlight_jax.errors import EverLightError
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.ground import Placement
from everlight_jax.io.lights_json import read_lights, write_lights
from everlight_jax.lights.edits import Light
from everlight_jax.lights.gaussians import Lights

SUN, LAMP = Light(36, 41.5, 0.012, (9100, 8500, 7400)), Light(-120, 10, 0.3, (2, 3, 4))
TEXT = """{"version": 1, "note": "a // b, ] \\" /* c",
"lights": [{"azimuth_deg": 36, "elevation_deg": 41.5, "sigma": 0.012, "color": [9100, 8500, 7400]}
]}"""


def test_round_trip_sorts_and_drops_empty_slots(tmp_path):
    path, camera = tmp_path / "lights.json", Camera(61.25, -9.1, 2.0, 1.5)
    write_lights(path, Lights.of([LAMP, Light(0, 0, 1, (0, 0, 0)), SUN]), camera, 7, photo='é"')
    stored = read_lights(path)
    assert stored.lights.listed() == [SUN, LAMP]
    assert (stored.camera, stored.seed, stored.extra) == (camera, 7, {"photo": 'é"'})
    assert json.loads(path.read_text())["version"] == 2


def test_no_lights_is_valid(tmp_path):
    write_lights(tmp_path / "lights.json", Lights.of())
    stored = read_lights(tmp_path / "lights.json")
    assert (len(stored.lights), stored.camera, stored.seed) == (0, None, None)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("}\n]", '}, // the "sun\n/* {"sigma": 1},\n */]').encode(),
        TEXT.replace("41.5", '"41.5"').replace("9100", "9.1E3").encode(),
        TEXT.replace('"version": 1,', "").replace('"sigma"', '"name": "sun", "sigma"').encode(),
    ],
    ids=["bom", "utf-16", "crlf", "comments", "quoted", "keys"],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "lights.json").write_bytes(data)
    stored = read_lights(tmp_path / "lights.json")
    assert stored.lights.listed() == [SUN]
    assert stored.extra == {"note": 'a // b, ] " /* c'}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("41.5", "141.5", "light 0: elevation_deg is 141.5"),
        ("41.5", '"41,5"', 'light 0: elevation_deg is "41,5"'),
        ("41.5", "41,5", "line 2"),
        ("0.012", "true", "light 0: sigma is true"),
        ("0.012", "NaN", "light 0: sigma is nan"),
        ("9100", "9" * 5000, "light 0: color is inf"),
        ("9100", "-1", "light 0: color is -1"),
        ("9100, ", "", "light 0: color has 2 values"),
        ('"color"', '"colour"', 'light 0: "colour" is no setting; write "color"'),
        ('"sigma"', '"strength": 50, "sigma"', 'light 0: "strength" is no setting'),
        ('"sigma"', '"kelvin": "3200 K", "sigma"', 'light 0: "kelvin" is no setting'),
        ('"version": 1', '"camera": {"fov_deg": 60, "pitch": -20}', 'write "pitch_deg"'),
        ('"version": 1', '"Seed": 3', '"Seed" is no setting; write "seed"'),
        ('"version": 1', '"fov": 30', '"fov" is no setting'),
        ('"version": 1', '"version": 2, "exposure": 3', '"exposure" is no setting'),
        ('"version": 1', '"placement": {"u": 0, "v": 1, "height": 2}', 'placement: "height"'),
        ('"version": 1', '"ambient_gain": [1, -1, 1]', "ambient_gain is -1"),
        ('"version": 1', '"lights_off": [{}]', "lights_off: light 0: azimuth_deg is missing"),
        ('"sigma"', '"sigma": 1, "sigma"', '"sigma" is given two values'),
        ('"version": 1', '"version": 3', "upgrade"),
        ('"version": 1', '"seed": 1.5', "seed is 1.5"),
        ('"version": 1', '"camera": {"fov_deg": 200}', "camera: fov_deg is 200"),
        ('"lights"', '"lamps"', "no list of lights"),
        ("\n]", ",{}" * 64 + "]", "at most 64"),
        ("\n", " " * 2**20, "larger than"),
    ],
    ids=lambda text: text[:12],
)
def test_a_wrong_value_is_named(tmp_path, old, new, message):
    (tmp_path / "lights.json").write_text(TEXT.replace(old, new))
    with pytest.raises(EverLightError, match=f"lights.json: .*{message}"):
        read_lights(tmp_path / "lights.json")


def test_the_other_settings_round_trip(tmp_path):
    path, placement = tmp_path / "lights.json", Placement(0.25, 0.75, 1.2)
    others = {"ambient_gain": (2, 1, 0.5), "lights_off": Lights.of([LAMP]), "placement": placement}
    write_lights(path, Lights.of([SUN]), _take=3, **others)
    stored = read_lights(path)
    assert (stored.ambient_gain, stored.placement) == ((2, 1, 0.5), placement)
    assert (stored.lights.listed(), stored.lights_off.listed()) == ([SUN], [LAMP])


def test_format_1_keeps_the_keys_that_its_users_added(tmp_path):
    (tmp_path / "lights.json").write_text(TEXT.replace('"note"', '"frame": 12, "note"'))
    assert read_lights(tmp_path / "lights.json").extra["frame"] == 12
