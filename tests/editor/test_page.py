"""The editor as a user meets it: `everlight serve`, and headless Chromium."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import everlight_jax
from everlight_jax.geometry.camera import Camera
from everlight_jax.io.hdr import read_hdr
from everlight_jax.io.lights_json import parse_lights
from everlight_jax.render.tonemap import tone_map
from tests.programs import chromium, served_editor

PATIENCE_MS = 120_000
SUN = {"azimuth_deg": 90, "elevation_deg": 35, "sigma": 0.03, "color": [6000, 6000, 6000]}


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("editor") / "<b>yard.png"
    ramp = np.linspace(120, 200, 120)[None, :, None] * [1, 0.9, 0.7]
    Image.fromarray(np.broadcast_to(ramp, (80, 120, 3)).astype(np.uint8)).save(path)
    return path


@pytest.fixture(scope="module")
def tab(smoke_weights):
    with chromium() as browser, served_editor("--weights", smoke_weights) as address:
        page = browser.new_page(viewport={"width": 900, "height": 640})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        faults = []
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: address[:-1] in sent.url or faults.append(sent.url))
        page.goto(address)
        settle(page)
        expect(page.get_by_text("Drop a photo here")).to_be_visible()
        yield page, faults


@pytest.fixture
def page(tab, photo):
    """The photo, freshly opened, under one sun. No test may raise or leave the server."""
    page, faults = tab
    drop(page, photo.name, photo.read_bytes())
    drop(page, "lights.json", json.dumps({"lights": [SUN]}).encode())
    yield page
    assert not faults


def drop(page, name, content):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(script, [name, list(content)])
    settle(page)


def settle(page):
    page.locator("body:not(.busy) #status").wait_for(state="attached")


def state(page):
    return page.evaluate("async () => (await import('./store.js')).state")


def pixels(page, stage):
    script = """async (canvas) => {
        await new Promise(requestAnimationFrame);
        const png = await new Promise((resolve) => canvas.toBlob(resolve));
        return [...new Uint8Array(await png.arrayBuffer())];
    }"""
    file = bytes(page.locator(f"#{stage} canvas").evaluate(script))
    return Image.open(io.BytesIO(file)).convert("RGB")


def at(page, stage, u, v):
    box = page.locator(f"#{stage}").bounding_box()
    return box["x"] + u * box["width"], box["y"] + v * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def type_into(page, **values):
    for name, value in values.items():
        page.fill(f"#{name}", str(value))
        page.keyboard.press("Enter")
    settle(page)


def download(page, choice):
    page.click("#show-export")
    page.get_by_label(choice).check()
    with page.expect_download() as pending:
        page.click("#download")
    return pending.value


def test_shadows_follow_a_drag_before_the_server_answers(page):
    def left_over_right():
        floor = np.asarray(pixels(page, "viewport").resize((100, 100)))[72:82, :, 0]
        return floor[:, 12:22].mean() / floor[:, 78:88].mean()

    type_into(page, fov_deg=60, pitch_deg=-20, roll_deg=0)
    page.uncheck("#show-spheres")
    bare = left_over_right()
    page.check("#show-spheres")
    assert left_over_right() < 0.8 * bare

    held = []
    page.route("**/texture", lambda route: held.append(route))
    drag(page, at(page, "panorama", 0.75, 55 / 180), at(page, "panorama", 0.25, 55 / 180))
    assert left_over_right() > 1.25 * bare
    assert state(page)["lights"][0]["azimuth_deg"] == pytest.approx(-90, abs=1.5)
    assert len(held) == 1
    held[0].continue_()
    page.unroute("**/texture")
    settle(page)

    page.keyboard.press("Control+z")
    assert state(page)["lights"] == [SUN]


def test_the_panorama_and_the_download_are_the_librarys_map(page, photo, smoke_weights, tmp_path):
    page.mouse.dblclick(*at(page, "panorama", 0.125, 0.25))
    type_into(page, size=12, kelvin=3000, pitch_deg=15, roll_deg=-12, seed=5)
    assert state(page)["lights"][1]["azimuth_deg"] == pytest.approx(-135, abs=1.5)

    edits = parse_lights(json.dumps(state(page)).encode())
    result = everlight_jax.load(smoke_weights).estimate(photo).with_camera(*edits.camera[:3])
    expected = result.with_lights(edits.lights).with_seed(5).envmap
    download(page, "OpenEXR").save_as(tmp_path / "map.exr")
    np.testing.assert_allclose(read_hdr(tmp_path / "map.exr"), expected, rtol=1e-4, atol=1e-5)

    pictures = pixels(page, "panorama"), Image.fromarray(np.asarray(tone_map(expected)))
    shown, wanted = (np.asarray(each.resize((64, 32), Image.Resampling.BOX)) for each in pictures)
    assert np.abs(shown.astype(int) - wanted).mean() < 1.5
    assert np.percentile(np.abs(shown.astype(int) - wanted), 99) < 8

    saved = download(page, "Blender")
    assert saved.suggested_filename.endswith("yard-blender.zip")
    assert {"scene.py", "envmap.exr"} < set(zipfile.ZipFile(saved.path()).namelist())


def test_the_horizon_goes_where_it_is_dragged(page):
    type_into(page, fov_deg=70, pitch_deg=0, roll_deg=0)
    drag(page, at(page, "viewport", 0.5, 0.5), at(page, "viewport", 0.5, 0.3))
    drag(page, at(page, "viewport", 0.9, 0.3), at(page, "viewport", 0.9, 0.45))
    camera = Camera(**state(page)["camera"])
    rays = np.asarray(camera.rays(20 * 9, 10 * 9))
    # The rays through (0.1, 0.3) and (0.9, 0.45) are level.
    assert np.degrees(np.abs(rays[[54, 81], [9, 81], 1])).max() < 0.7
    assert state(page)["lights"] == [SUN]


def test_untouched_lights_follow_the_camera(page, photo, smoke_weights):
    page.click("#reset-lights")
    settle(page)
    type_into(page, pitch_deg=40)
    result = everlight_jax.load(smoke_weights).estimate(photo)
    lights = parse_lights(json.dumps(state(page)).encode()).lights.listed()
    assert lights == result.with_camera(pitch_deg=40).lights.listed() != result.lights.listed()


def test_the_keyboard_edits_undoes_and_survives_a_reload(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return parse_lights(json.dumps(state(page)).encode()).lights

    page.locator("#handles button").focus()
    before = press()
    lights = press("Shift+ArrowRight", "ArrowDown", *"++++]n", "a", "0")
    assert (lights.listed()[0].azimuth_deg, lights.listed()[0].elevation_deg) == (100, 34)
    assert lights.listed()[0].sigma == pytest.approx(0.036)
    assert lights.strengths() == pytest.approx([2 * before.strengths()[0], 3], rel=1e-5)
    assert state(page)["seed"] == 1
    assert len(press("Delete", "Delete")) == 0
    settle(page)
    expect(page.locator("#no-lights")).to_be_visible()
    assert press("Control+z", "Control+z").listed() == lights.listed()
    assert len(press("Control+Shift+z")) == 1

    kept = state(page)
    page.reload()
    page.locator("body:not(.empty, .busy)").wait_for()
    assert state(page) == kept


def test_the_mouse_sets_strength_and_colour_and_turns_all_the_lights(page):
    def lights():
        return parse_lights(json.dumps(state(page)).encode()).lights

    page.click("#duplicate")
    (before, _), box = lights().strengths(), page.get_by_label("Strength slider").bounding_box()
    middle = box["y"] + box["height"] / 2
    drag(page, (box["x"] + box["width"] / 2, middle), (box["x"] - 20, middle))
    page.fill("#color", "#ff0000")
    assert lights().strengths() == pytest.approx([before, 2**-6], rel=1e-4)
    assert lights().listed()[1].color[1:] == (0, 0)

    page.keyboard.down("Shift")
    drag(page, at(page, "panorama", 290 / 360, 55 / 180), at(page, "panorama", 200 / 360, 0.5))
    page.keyboard.up("Shift")
    places = [(light.azimuth_deg, light.elevation_deg) for light in lights().listed()]
    np.testing.assert_allclose(places, [(0, 35), (20, 35)], atol=1.5)

    for _ in range(3):
        page.click("#undo")
    assert lights().strengths() == pytest.approx([before, before])
    settle(page)
    with page.expect_request("**/texture") as sent:
        page.get_by_label("Light 0 is on").uncheck()
    assert [light["azimuth_deg"] for light in sent.value.post_data_json["lights"]] == [110]


def test_bad_files_are_named_and_lose_nothing(page):
    kept = state(page)
    drop(page, "<i>notes.jpg", b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("<i>notes.jpg: ")
    drop(page, "mine.json", json.dumps({"lights": [SUN | {"sigma": -1}]}).encode())
    expect(page.get_by_role("alert")).to_contain_text("mine.json: light 0: sigma is -1")
    expect(page.locator("#name")).to_have_text("<b>yard.png")
    assert state(page) == kept
