"""The editor's server, from a request on loopback to the last byte of its answer."""

import http.client
import itertools
import json
import re
import subprocess
import sys

from benchmarks.inputs import photo_folder
from benchmarks.rows.commands import weights_option
from benchmarks.timing import Figure, Measure, Options, median_seconds


def requests(options: Options) -> Measure:
    """The server ends with the row's process group."""
    command = [sys.executable, "-m", "everlight_jax", "serve", "--port", "0", "--no-browser"]
    server = subprocess.Popen([*command, *weights_option(options)], stdout=subprocess.PIPE)
    ports = (re.search(rb"http://127\.0\.0\.1:(\d+)", line) for line in server.stdout or ())
    port = int(next(filter(None, ports))[1])

    def post(path: str, body: bytes) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", f"/api/photos{path}", body)
        answer = connection.getresponse()
        if answer.status != 200:
            raise RuntimeError(f"the editor answered {answer.status}: {answer.read().decode()}")
        return answer.read()

    small, large = (
        (photo_folder(options, *size, 1) / "0.jpg").read_bytes()
        for size in ((480, 640), (3000, 4000))
    )
    state, azimuths = json.loads(post("", large)), itertools.cycle(range(-170, 170, 7))

    def move() -> None:
        state["lights"][0]["azimuth_deg"] = next(azimuths)
        post(f"/{state['id']}/texture", json.dumps(state).encode())

    move()
    # The edit comes first, since the server lets go of its oldest photos.
    calls = {
        "Editor, the texture for a moved light": move,
        "Editor, opening a 640×480 JPEG": lambda: post("", small),
        "Editor, opening a 12-megapixel JPEG": lambda: post("", large),
    }
    return lambda: [
        Figure(title, median_seconds(call, options.seconds / 2) * 1e3, "ms")
        for title, call in calls.items()
    ]
