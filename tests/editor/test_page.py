"""The editor as a user meets it, in headless Chromium and Firefox."""

import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from everlight_jax.geometry import ground
from everlight_jax.geometry.camera import Camera
from everlight_jax.geometry.sphere import direction_from_angles, directions, solid_angles
from everlight_jax.io.hdr import read_hdr
from everlight_jax.lights.colors import hue
from everlight_jax.render.tonemap import tone_map
from tests.editor.user import SUN, User, in_both_browsers, yard


def estimate(model, user):
    return model.estimate(Image.open(io.BytesIO(user.photo)))


def download(user, target):
    user.click("#show-export")
    user.click(f"[name=to][value={target}]")
    with user.page.expect_download() as pending:
        user.page.dblclick("#download")
    user.wait("#export:not([open])")
    return pending.value


def seen_at(camera, point):
    """Where the photo shows a point of the world, from a height of one."""
    u, v, inside = camera.project(np.subtract(point, [0, 1, 0]))
    assert inside
    return float(u), float(v)


def degrees_between(light, azimuth, elevation):
    found = direction_from_angles(light["azimuth_deg"], light["elevation_deg"])
    return np.degrees(np.linalg.norm(found - direction_from_angles(azimuth, elevation)))


# Lights


def test_shadows_follow_a_drag_before_the_server_answers(user):
    def left_over_right():
        floor = np.asarray(user.pixels("viewport").resize((100, 100)))[74:82, :, 0]
        return floor[:, 24:30].mean() / floor[:, 70:76].mean()

    user.enter(fov_deg=60, pitch_deg=-20, roll_deg=0)
    user.press("p")
    user.click("#viewport", 0.5, 0.78)
    user.click("#show-balls")
    bare = left_over_right()
    user.click("#show-balls")
    assert left_over_right() < 0.8 * bare

    held = []
    user.page.route("**/texture", lambda route: held.append(route))
    user.drag(user.at("#panorama", 0.75, 55 / 180), user.at("#panorama", 0.25, 55 / 180))
    assert left_over_right() > 1.25 * bare
    assert user.state["lights"][0]["azimuth_deg"] == pytest.approx(-90, abs=1.5)
    assert len(held) == 1
    held[0].continue_()
    user.page.unroute("**/texture")
    user.press("Control+z")
    assert user.state["lights"] == [SUN]


@in_both_browsers
def test_the_panorama_is_the_librarys_map(user, model):
    user.press("a")
    user.enter(size=12, kelvin=3000, pitch_deg=15, roll_deg=-12, seed=5)
    user.click("[data-which=ambient] .pick")
    user.enter(kelvin=4000)
    edits = user.edits
    result = estimate(model, user).with_camera(*edits.camera[:3]).with_lights(edits.lights)
    expected = result.with_seed(5).with_ambient_gain(edits.ambient_gain).envmap
    pictures = user.pixels("panorama"), Image.fromarray(np.asarray(tone_map(expected)))
    shown, wanted = (np.asarray(each.resize((64, 32), Image.Resampling.BOX)) for each in pictures)
    assert np.abs(shown.astype(int) - wanted).mean() < 1.5
    assert np.percentile(np.abs(shown.astype(int) - wanted), 99) < 8


@in_both_browsers
def test_the_keyboard_edits_and_undoes(user):
    before = user.edits.lights
    user.press("0", "Shift+ArrowRight", "ArrowDown", *"++++]n", "a", "0")
    lights = user.edits.lights
    assert (lights.listed()[0].azimuth_deg, lights.listed()[0].elevation_deg) == (100, 34)
    assert lights.listed()[0].sigma == pytest.approx(0.036)
    assert lights.strengths() == pytest.approx([2 * before.strengths()[0], 3], rel=1e-5)
    assert user.state["seed"] == 1
    user.press("Delete", "Delete")
    assert (user.state["lights"], user.read("#light-title")) == ([], "Ambient")
    user.press("Control+z", "Control+z")
    assert user.edits.lights.listed() == lights.listed()
    user.press("Control+Shift+z")
    assert len(user.edits.lights) == 1


def test_the_mouse_sets_strength_and_colour_and_turns_all_the_lights(user):
    user.click("#duplicate")
    (before, _), slider = user.edits.lights.strengths(), "[aria-label='Strength slider']"
    user.drag(user.at(slider), user.at(slider, -0.2))
    user.page.fill("#color", "#ff0000")
    assert user.edits.lights.strengths() == pytest.approx([before, 2**-6], rel=2e-3)
    assert user.edits.lights.listed()[1].color[1:] == (0, 0)

    user.page.keyboard.down("Shift")
    user.drag(user.at("#panorama", 290 / 360, 55 / 180), user.at("#panorama", 200 / 360, 0.5))
    user.page.keyboard.up("Shift")
    places = [(light.azimuth_deg, light.elevation_deg) for light in user.edits.lights.listed()]
    np.testing.assert_allclose(places, [(0, 35), (20, 35)], atol=1.5)
    for _ in range(3):
        user.click("#undo")
    assert user.edits.lights.strengths() == pytest.approx([before, before])
    user.page.mouse.dblclick(*user.at("#panorama", 0.125, 0.25))
    assert degrees_between(user.state["lights"][2], -135, 45) < 2


def test_added_lights_stand_apart_and_the_list_follows(user):
    user.press(*"aaaadd")
    towards = np.asarray(user.edits.lights.direction)
    assert len(towards) == 7 and np.triu(towards @ towards.T, 1).max() < np.cos(np.radians(9))
    assert user.read("#list", "scrollTop") > 0


def test_the_ambient_light_and_the_scene_take_a_strength_and_a_colour(user, served):
    def fluxes():
        """Of the lights, and of the rest outside the photo, in the map that is exported."""
        result = served.session.result(user.store("work")["id"], user.edits)
        outside = ~np.asarray(result.camera.project(directions(512))[2])[..., None]
        ambient = np.sum(result.residual * outside * solid_angles(512), axis=(0, 1))
        return np.asarray(result.lights.flux).sum(axis=0), np.asarray(ambient)

    sun, _ = fluxes()
    user.click("[data-which=ambient] .pick")
    user.enter(strength=8, kelvin=3000)
    np.testing.assert_allclose(fluxes(), [sun, 8 * hue(kelvin=3000)], rtol=0.05)
    user.click("[data-which=scene] .pick")
    user.enter(strength=20, kelvin=9000)
    np.testing.assert_allclose(np.sum(fluxes(), axis=0), 20 * hue(kelvin=9000), rtol=0.05)
    assert (user.read("#strength", "value"), user.read("#kelvin", "value")) == ("20", "9000")


# Evidence


@in_both_browsers
def test_clicks_on_a_post_aim_the_light_and_set_the_scale(user):
    user.enter(fov_deg=60, pitch_deg=-25, roll_deg=4)
    camera, towards = user.edits.camera, np.asarray(direction_from_angles(-70.0, 38.0))
    foot, tip = np.array([-0.4, 0, -1.6]), np.array([-0.4, 0.6, -1.6])
    user.click("#tool-aim")
    for point in foot, tip, tip - towards * tip[1] / towards[1]:
        user.click("#viewport", *seen_at(camera, point))
    user.settle()
    assert degrees_between(user.state["lights"][0], -70, 38) < 1

    user.press("l")
    for point in foot, tip:
        user.click("#viewport", *seen_at(camera, point))
    user.start_typing("length", "1,8")
    user.press("Enter")
    user.settle()
    assert user.edits.placement.camera_height == pytest.approx(3, rel=0.02)


@in_both_browsers
def test_the_balls_and_their_shadow_go_where_they_are_dragged(user):
    user.enter(fov_deg=60, pitch_deg=-25, roll_deg=0, camera_height=1)
    camera, start = user.edits.camera, user.edits.placement
    grabbed = seen_at(camera, ground.layout(camera, start).centres[1])
    user.drag(user.at("#viewport", *grabbed), user.at("#viewport", *np.add(grabbed, [0.1, -0.2])))
    moved = user.edits.placement
    assert (moved.u - start.u, moved.v - start.v) == pytest.approx((0.1, -0.2), abs=0.01)

    def shadow(centre, *angles):
        towards = np.asarray(direction_from_angles(*angles))
        return user.at("#viewport", *seen_at(camera, centre - towards * centre[1] / towards[1]))

    left, middle, _ = ground.layout(camera, moved).centres
    user.drag(shadow(left, 90.0, 35.0), shadow(left, 20.0, 25.0))
    assert degrees_between(user.state["lights"][0], 20, 25) < 3
    user.drag(user.at("#shadow"), shadow(middle, -30.0, 20.0))
    assert degrees_between(user.state["lights"][0], -30, 20) < 3
    user.press("Control+z", "Control+z", "Control+z")
    assert (user.state["lights"], user.edits.placement) == ([SUN], start)


def test_the_page_lays_the_balls_out_as_the_exports_do(user):
    random, script = np.random.default_rng(0), "async (s) => (await import('./balls.js')).layout(s)"
    grounded = set()
    for _ in range(12):
        camera = Camera(*random.uniform([20, -60, -40, 0.5], [110, 30, 40, 2]).tolist())
        placement = ground.Placement(*random.uniform([0, 0, 0.3, 0.01], [1, 1, 9, 0.3]).tolist())
        state = {"camera": camera._asdict(), "placement": dataclasses.asdict(placement)}
        page, scene = user.page.evaluate(script, state), ground.layout(camera, placement)
        centres = page["metres"] * np.array(page["centres"]) + scene.eye
        np.testing.assert_allclose(centres, scene.centres, rtol=1e-4, atol=1e-4)
        assert page["metres"] * page["radius"] == pytest.approx(scene.radius, rel=1e-4)
        assert page["onGround"] == scene.on_ground
        grounded.add(scene.on_ground)
    assert grounded == {True, False}


def test_a_click_on_grey_gives_the_ground_that_colour_of_light(user, served):
    user.press("g")
    user.click("#viewport", 0.5, 0.3)
    user.settle()
    result = served.session.result(user.store("work")["id"], user.edits)
    weights = solid_angles(512) * np.maximum(directions(512)[..., 1:2], 0)
    light, grey = np.sum(result.envmap * weights, axis=(0, 1)), result.photo.rgba[24, 60, :3]
    np.testing.assert_allclose(light / light[1], grey / grey[1], rtol=0.03)


# The camera


@in_both_browsers
def test_the_horizon_goes_where_it_is_put_and_stays_there(user):
    def off_level(*points):
        rays = np.asarray(user.edits.camera.rays(200, 200))
        return max(abs(np.degrees(rays[int(200 * v), int(200 * u), 1])) for u, v in points)

    user.enter(fov_deg=70, pitch_deg=0, roll_deg=0)
    user.drag(user.at("#viewport", 0.5, 0.5), user.at("#viewport", 0.5, 0.3))
    user.drag(user.at("#viewport", 0.9, 0.3), user.at("#viewport", 0.9, 0.45))
    assert off_level((0.1, 0.3), (0.9, 0.45)) < 0.7
    user.enter(fov_deg=100)
    assert off_level((0.1, 0.3), (0.9, 0.45)) < 1
    user.drag(user.at("#viewport", 0.9, 0.45), user.at("#viewport", 0.02, 0.5))
    assert abs(user.edits.camera.roll_deg) < 30

    user.enter(pitch_deg=-70, roll_deg=0)
    user.drag(user.at("#horizon-note"), user.at("#viewport", 0.5, 0.25))
    assert off_level((0.1, 0.25), (0.9, 0.25)) < 1
    assert user.state["lights"] == [SUN]


def test_untouched_lights_follow_the_camera_even_into_an_export_that_cannot_wait(user, model):
    user.click("#reset-lights")
    user.settle()
    held = []
    user.page.route("**/estimate", lambda route: held.append(route))
    user.start_typing("pitch_deg", 40)
    user.press("Enter")
    exported = read_hdr(download(user, "exr").path())
    held[0].continue_()
    user.page.unroute("**/estimate")
    user.settle()
    first = estimate(model, user)
    aimed = first.with_camera(pitch_deg=40)
    np.testing.assert_allclose(exported, aimed.envmap, rtol=1e-4, atol=1e-5)
    assert user.edits.lights.listed() == aimed.lights.listed() != first.lights.listed()


# Fields


@in_both_browsers
def test_a_field_reads_what_people_type_or_says_why_not(user):
    mark = "," if user.page.evaluate("() => navigator.language").startswith("de") else "."
    for typed, value in ("3,56", 3.56), ("1/2", 0.5), ("2.5", 2.5):
        user.enter(strength=typed)
        assert user.edits.lights.strengths() == pytest.approx([value], rel=1e-5)
        assert user.read("#strength", "value") == str(value).replace(".", mark)
    kept = user.state
    for field, typed, limit in ("strength", -5, f"0{mark}000001"), ("azimuth", 400, "-360 to 360"):
        shown = user.read(f"#{field}", "value")
        user.start_typing(field, typed)
        user.press("Enter")
        assert limit in user.read(f"#{field}-complaint")
        user.press("Escape")
        assert (user.read(f"#{field}", "value"), user.read(f"#{field}-complaint")) == (shown, "")
    assert user.state == kept

    user.enter(kelvin=1510)
    assert user.read("#kelvin", "value") == "1510"
    user.start_typing("kelvin", "")
    user.press("ArrowUp", "Shift+ArrowUp")
    assert user.read("#kelvin", "value") == "2610"


@pytest.mark.parametrize("language", ["en-US", "de-DE", "fr-CH"])
def test_numbers_are_read_by_the_users_language(browser, served, language):
    comma = language != "en-US"
    cases = {
        "1,25": 1.25,
        "0,125": 0.125,
        " .5 ": 0.5,
        "−3": -3,
        "４５°": 45,
        "1e3": 1000,
        "3 * 1,5": 4.5,
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "3\N{NARROW NO-BREAK SPACE}200": 3200,
        "1,250": 1.25 if comma else None,
        "1.250": None if comma else 1.25,
        **dict.fromkeys(["", "abc", "1/0", "1,2,3", "0x10", "--1", "5000", "3 4"]),
    }
    script = """async ([texts, limits]) => {
        const { parseNumber } = await import("./numbers.js");
        return texts.map((text) => {
            try { return parseNumber(text, { limits, unit: "°" }); }
            catch (error) { if (error instanceof RangeError) return null; throw error; }
        });
    }"""
    with browser.new_context(locale=language) as context:
        page = context.new_page()
        page.goto(served.address + "icon.svg")
        assert (
            dict(zip(cases, page.evaluate(script, [[*cases], [-10, 4000]]), strict=True)) == cases
        )
        assert page.evaluate(script, [["3,200", "3.200"], [1000, 15000]]) == [3200, 3200]


@in_both_browsers
def test_half_typed_text_keeps_to_its_own_field_and_light(user):
    user.press("a")
    kept = user.state
    user.start_typing("elevation", 12)
    user.press("Control+z")
    assert user.state == kept and user.read("#elevation", "value") != "12"

    user.start_typing("elevation", 12)
    user.click("[data-which='0'] .pick")
    assert [light["elevation_deg"] for light in user.state["lights"]] == [35, 12]

    passed = []
    while passed[-1:] != ["strength"]:
        user.press("Tab")
        passed.append(user.read(":focus", "id"))
        assert user.state["selected"] == 0 and len(passed) < 6

    user.click("[aria-label='Elevation slider']")
    user.press("1", "5", "Enter")
    assert [light["elevation_deg"] for light in user.state["lights"]] == [15, 12]


# Work is kept


@in_both_browsers
def test_work_and_its_history_survive_another_photo_and_a_reload(user):
    user.press("a", "m", "p")
    user.click("#viewport", 0.3, 0.8)
    user.settle()
    kept, key = user.state, user.page.evaluate("() => location.hash")
    user.drop("other.png", yard())
    assert user.state["lights"] != kept["lights"]

    user.click("#logo")
    user.wait(f".home:not(.busy) #recent a[href='{key}']")
    assert "<b>" in user.read(f"#recent a[href='{key}']")
    user.click(f"#recent a[href='{key}']")
    user.wait("body:not(.home, .busy)")
    assert user.state == kept
    user.reload()
    assert user.state == kept
    user.press("Control+z")
    assert user.state["placement"] != kept["placement"] and user.state["lights"][1]["off"]
    user.press("Control+z")
    assert len(user.edits.lights) == 2


def test_an_older_tab_adds_to_a_newer_tabs_work(user):
    user.press("a")
    user.settle()
    with user.page.context.new_page() as page:
        newer = User(page, user.address + "#" + user.store("work")["id"])
        newer.press("0", "ArrowUp", "n")
        newer.settle()
    user.press("ArrowDown")
    user.settle()
    user.reload()
    assert [light["elevation_deg"] for light in user.state["lights"]] == [36, 34]
    assert user.state["seed"] == 1


def test_edits_wait_for_a_stopped_server_and_its_error_then_goes(user, served):
    key = user.store("work")["id"]
    served.stop()
    try:
        user.press("0", "ArrowUp")
        user.settle()
        assert "does not answer" in user.message and user.read("#status") == "Not saved"
    finally:
        served.start()
    user.wait("body:not(.busy, .unsaved)")
    assert user.message == ""
    assert served.session.describe(key)["state"]["lights"][0]["elevation_deg"] == 36

    # An edit that has not left the tab when it is closed.
    user.page.route(f"**/{key}", lambda route: route.abort(), times=1)
    user.press("ArrowUp")
    user.visit(f"#{key}")
    assert served.session.describe(key)["state"]["lights"][0]["elevation_deg"] == 37


def test_a_download_opens_again_as_a_zip_and_as_a_dropped_folder(user, tmp_path):
    user.press("a", "m", "p")
    user.click("#viewport", 0.3, 0.8)
    kept, saved = user.state, download(user, "result")
    assert saved.suggested_filename.endswith("yard-result.zip")
    assert user.state == kept  # The double click has added no light.
    zipfile.ZipFile(saved.path()).extractall(tmp_path / "shot")

    def assert_is_open(name):
        user.settle()
        assert (user.read("#name"), user.message) == (name, "")
        assert user.state["placement"] == kept["placement"]
        assert [light.get("off") for light in user.state["lights"]] == [None, True]

    user.drop("shot.zip", saved.path().read_bytes())
    assert_is_open("shot.zip")
    user.press("Delete")
    user.settle()
    mouse = user.page.context.new_cdp_session(user.page)
    data = {"items": [], "files": [str(tmp_path / "shot")], "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        mouse.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 20, "data": data})
    user.wait("[data-which='1']")
    assert_is_open("shot.zip")


def test_bad_files_are_named_and_lose_nothing(user):
    kept = user.state
    user.drop("<i>notes.jpg", b"not a picture")
    assert user.message.startswith("<i>notes.jpg: ")
    user.drop("mine.json", json.dumps({"lights": [SUN | {"sigma": -1}]}).encode())
    assert user.message.startswith("mine.json: light 0: sigma is -1")
    assert (user.read("#name"), user.state) == ("<b>yard.png", kept)
    assert user.at("#message", 0, 0)[1] >= user.at("main", 0, 1)[1]
    user.press("a")
    assert user.read("#message", "hidden")
