"""Stock Firefox, driven by WebDriver BiDi, behind the few calls of Playwright's page that we use.

Playwright drives only its own patched build reliably, and that is not what users have.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from websockets.sync.client import connect

from tests.programs import require

PREFERENCES = {
    # No updates, telemetry or other traffic. Without DNS, only numeric addresses are reached.
    "network.dns.disabled": True,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    # WebGL on the CPU.
    "webgl.force-enabled": True,
}
KEYS = {
    "Backspace": "\ue003",
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Shift": "\ue008",
    "Control": "\ue009",
    "Escape": "\ue00c",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
    "Delete": "\ue017",
}


@contextmanager
def firefox_page(profile, language, viewport):
    path = require(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    preferences = PREFERENCES | {"intl.accept_languages": language}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    # With no display, Mesa gives WebGL only through EGL.
    environment = os.environ | {"EGL_PLATFORM": "surfaceless", "MOZ_WEBGL_FORCE_EGL": "1"}
    environment["MOZ_REMOTE_SETTINGS_DEVTOOLS"] = "1"  # Lets the preference switch that server off.
    log = profile / "log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        while not (address := re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        with connect(f"{address[0]}/session", proxy=None, max_size=None, open_timeout=60) as socket:
            yield Page(socket, viewport)
    finally:
        process.terminate()
        process.wait()


class Page:
    def __init__(self, socket, viewport):
        self._socket, self._numbers, self._on_error = socket, itertools.count(), None
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self._send("browsingContext.setViewport", context=self._context, viewport=viewport)
        self.mouse = SimpleNamespace(
            move=lambda x, y: self._act("pointer", type="pointerMove", x=x, y=y),
            down=lambda: self._act("pointer", type="pointerDown", button=0),
            up=lambda: self._act("pointer", type="pointerUp", button=0),
        )
        self.keyboard = SimpleNamespace(
            down=lambda key: self._act("key", type="keyDown", value=KEYS.get(key, key)),
            up=lambda key: self._act("key", type="keyUp", value=KEYS.get(key, key)),
        )

    def on(self, event, listener):
        assert event == "pageerror"
        self._on_error = listener

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", context=self._context, wait="complete")

    def evaluate(self, function, argument=None):
        call = f"({function})({json.dumps(argument)})"
        answer = self._send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await {call}))()",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"].get("value", "null"))

    def _act(self, device, **action):
        actions = [{"type": device, "id": device, "actions": [action]}]
        self._send("input.performActions", context=self._context, actions=actions)

    def _send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=180))).get("id") != number:
            if message.get("params", {}).get("type") == "javascript" and self._on_error:
                self._on_error(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]
