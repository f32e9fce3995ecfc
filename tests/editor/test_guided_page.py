"""The sun switch and the choice of surroundings, which need the shipped weights."""

import numpy as np
import pytest

import everlight_jax
from everlight_jax.io.hdr import write_hdr
from tests.editor.conftest import Server
from tests.editor.user import VIEWPORT, User, yard
from tests.scenes import synthetic_panorama


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    running = Server(everlight_jax.load(), tmp_path_factory.mktemp("workspace"))
    yield running
    running.stop()


@pytest.fixture(scope="module")
def user(shipped, browser):
    with browser.new_context(viewport=VIEWPORT) as context:
        person = User(context.new_page(), shipped.address)
        person.drop("yard.png", yard())
        yield person
    assert not person.faults


def test_the_sun_is_switched_and_comes_back_where_it_was_aimed(user):
    def switch():
        user.click("#sun")
        user.settle()
        return user.read("#sun", "ariaChecked") == "true"

    first = user.state
    if user.read("#sun", "ariaChecked") == "true":
        assert not switch()
    others = user.state["lights"]
    assert switch() and user.state["lights"][:-1] == others
    user.enter(azimuth=-100, elevation=25)
    aimed = user.edits.lights.listed()
    assert not switch() and user.edits.lights.listed() == aimed[:-1]
    assert switch() and user.edits.lights.listed() == aimed
    user.click("#reset-lights")
    user.settle()
    assert (user.state["lights"], user.state["sun"]) == (first["lights"], "auto")


def test_a_thumbnail_shows_the_surroundings_that_it_gives(user):
    user.at("#guides")
    user.wait("#guides:not(:has(.waiting))")
    small = [user.pixels(f"guides > :nth-child({n + 1})") for n in range(6)]
    user.click("#guides > :nth-child(4)")
    user.settle()
    shown = np.float32(user.pixels("panorama").resize((64, 32)))
    errors = [np.abs(shown - each.resize((64, 32))).mean() for each in small]
    assert user.state["seed"] == np.argmin(errors) == 3
    user.click("#more")
    assert user.read("#guides [aria-pressed=true]", "title").startswith("Seed 6: ")
    user.press("Control+z", "Control+z")
    user.settle()


def test_a_dropped_panorama_surrounds_the_photo_and_undo_returns_to_it(user, shipped, tmp_path):
    def saved():
        """A new session knows only what is on disk."""
        user.settle()
        shipped.stop()
        shipped.start()
        return shipped.model.open(user.store("work")["folder"])

    write_hdr(tmp_path / "set.exr", synthetic_panorama(128, seed=3))
    lights, before = user.state["lights"], user.pixels("panorama")
    user.drop("my set.exr", (tmp_path / "set.exr").read_bytes(), onto="#surroundings")
    assert (user.read("#own-guide span"), user.state["lights"]) == ("my set.exr", lights)
    assert np.abs(np.float32(user.pixels("panorama")) - before).mean() > 3
    user.drop("yard.png", yard(), onto="#surroundings")
    assert user.message.startswith("yard.png: ") and "2:1" in user.message

    user.click("#guides > :nth-child(2)")
    result = saved()
    assert (result.own_guide, result.guide) == (None, result.guides[1])
    user.press("Control+z")
    assert saved().guide == "my-set"
