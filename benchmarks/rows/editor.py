"""The editor's server, from a request on loopback to the last byte of its answer."""

import http.client
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

from benchmarks.inputs import photo_folder
from benchmarks.rows.commands import weights_option
from benchmarks.timing import Figure, Measure, Options, median_seconds


def requests(options: Options) -> Measure:
    """The server ends with the row's process group."""
    command = [sys.executable, "-m", "everlight_jax", "serve", "--port", "0", "--no-browser"]
    workspace = tempfile.TemporaryDirectory()
    command += ["--workspace", workspace.name]
    server = subprocess.Popen([*command, *weights_option(options)], stdout=subprocess.PIPE)
    ports = (re.search(rb"http://127\.0\.0\.1:(\d+)", line) for line in server.stdout or ())
    port = int(next(filter(None, ports))[1])

    def ask(path: str, body: bytes | None = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST" if body else "GET", f"/api/works{path}", body)
        answer = connection.getresponse()
        if answer.status != 200:
            raise RuntimeError(f"the editor answered {answer.status}: {answer.read().decode()}")
        return answer.read()

    small, large = (
        (photo_folder(options, *size, 1) / "0.jpg").read_bytes()
        for size in ((480, 640), (3000, 4000))
    )
    numbers, azimuths = itertools.count(), itertools.cycle(range(-170, 170, 7))

    def open_new(photo: bytes) -> str:
        """Bytes after a JPEG's end make it another file, whose work is not there yet."""
        return json.loads(ask("?name=photo.jpg", photo + b"%d" % next(numbers)))["id"]

    key = open_new(large)
    state = json.loads(ask(f"/{key}"))["state"]

    def move() -> None:
        state["lights"][0]["azimuth_deg"] = next(azimuths)
        ask(f"/{key}/texture", json.dumps({"state": state}).encode())

    move()
    calls = {
        "Editor, the texture for a moved light": move,
        "Editor, opening and saving a 640×480 JPEG": lambda: open_new(small),
        "Editor, opening and saving a 12-megapixel JPEG": lambda: open_new(large),
    }

    def measure() -> list[Figure]:
        figures = [
            Figure(title, median_seconds(call, options.seconds / 2) * 1e3, "ms")
            for title, call in calls.items()
        ]
        for entry in os.scandir(workspace.name):
            if not entry.name.startswith(".") and entry.name != key:
                shutil.rmtree(entry)
        return figures

    return measure
