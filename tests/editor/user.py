"""A person at the editor, with a real mouse and keyboard, in either browser."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from everlight_jax.editor.state import State

VIEWPORT = {"width": 900, "height": 640}
SUN = {"azimuth_deg": 90, "elevation_deg": 35, "sigma": 0.03, "color": [6000, 6000, 6000]}
in_both_browsers = pytest.mark.parametrize("user", ["chromium", "firefox"], indirect=True)


def yard(serial=0):
    """A warm ramp as a PNG. Each serial number is another file, and so has its own work."""
    ramp = np.linspace(120, 200, 120)[None, :, None] * [1, 0.9, 0.7]
    pixels = np.broadcast_to(ramp, (80, 120, 3)).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue() + b"%d" % serial


class User:
    def __init__(self, page, address):
        self.page, self.address, self.faults = page, address, []
        page.on("pageerror", lambda fault: self.faults.append(fault))
        self.visit()

    def visit(self, place=""):
        self.page.goto("about:blank")
        self.page.goto(self.address + place)
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def wait(self, selector):
        script = """async (selector) => {
            for (const start = Date.now(); !document.querySelector(selector); ) {
                if (Date.now() - start > 600e3) throw new Error(`there is no ${selector}`);
                await new Promise((resolve) => setTimeout(resolve, 10));
            }
        }"""
        self.page.evaluate(script, selector)

    def settle(self):
        self.wait("body:not(.busy)")

    def read(self, selector, member="textContent"):
        return self.page.evaluate("([s, m]) => document.querySelector(s)[m]", [selector, member])

    def store(self, name):
        return self.page.evaluate("async (name) => (await import('./store.js'))[name]", name)

    @property
    def state(self):
        return self.store("state")

    @property
    def edits(self):
        return State.from_json(self.state)

    @property
    def message(self):
        return self.read("#message span")

    def drop(self, name, content, onto="body"):
        script = """([name, bytes, onto]) => {
            const dataTransfer = new DataTransfer();
            const content = Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0));
            dataTransfer.items.add(new File([content], name));
            const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
            document.querySelector(onto).dispatchEvent(drop);
        }"""
        self.page.evaluate(script, [name, base64.b64encode(content).decode(), onto])
        self.settle()

    def drop_lights(self, *lights):
        self.drop("lights.json", json.dumps({"lights": lights}).encode())

    def at(self, selector, u=0.5, v=0.5):
        script = """(selector) => {
            const element = document.querySelector(selector);
            element.scrollIntoView({ block: "nearest" });
            return element.getBoundingClientRect().toJSON();
        }"""
        box = self.page.evaluate(script, selector)
        assert box["width"] or box["height"], f"{selector} is hidden"
        return box["x"] + u * box["width"], box["y"] + v * box["height"]

    def click(self, selector, *point):
        self.drag(self.at(selector, *point))

    def drag(self, start, *ends):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for end in ends:
            self.page.mouse.move(*np.mean([start, end], axis=0).tolist())
            self.page.mouse.move(*end)
        self.page.mouse.up()

    def press(self, *chords):
        for chord in chords:
            keys = chord.split("+") if len(chord) > 1 else [chord]
            for key in keys:
                self.page.keyboard.down(key)
            for key in reversed(keys):
                self.page.keyboard.up(key)

    def start_typing(self, field, text):
        self.page.evaluate("(id) => document.getElementById(id).select()", field)
        self.page.evaluate("(id) => document.getElementById(id).focus()", field)
        self.press(*str(text))

    def enter(self, **values):
        for field, value in values.items():
            self.start_typing(field, value)
            self.press("Enter")
        self.page.evaluate("() => document.activeElement.blur()")
        self.settle()

    def pixels(self, stage):
        script = """async (stage) => {
            await new Promise(requestAnimationFrame);
            return document.querySelector(`#${stage} > canvas`).toDataURL().split(",")[1];
        }"""
        file = base64.b64decode(self.page.evaluate(script, stage))
        return Image.open(io.BytesIO(file)).convert("RGB")
