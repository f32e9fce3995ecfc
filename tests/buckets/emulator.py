"""A Cloud Storage emulator on loopback, and processes whose storage clients know only it.

Run as a script, it runs `everlight` in such a process, once for each command in a JSON list.
"""

import json
import logging
import os
import subprocess
import sys
import urllib.parse
import urllib.request

NAME = "studio"
BUCKET = f"gs://{NAME}"


class Emulator(logging.Handler):
    """It hears of each request through the server's log, so it can kill a client at a known one."""

    def __init__(self, port, home):
        super().__init__()
        self._url, self._environment = f"http://127.0.0.1:{port}", environment(port, home)
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        self._client = self._fatal = None
        self.requests = []

    def emit(self, record):
        self.requests.append(urllib.parse.unquote(record.getMessage()))
        if self._fatal and self._fatal(self.requests[-1]):
            self._client.kill()

    def run(self, *commands, kill_at=None):
        """The exit status and the output. `kill_at` is asked about each request."""
        command = [sys.executable, __file__, json.dumps(commands)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=self._environment, **output) as self._client:
            self._fatal, self.requests = kill_at, []
            try:
                text = self._client.communicate(timeout=900)[0]
            finally:
                self._fatal = None
                self._client.kill()
        return self._client.returncode, text

    def put(self, name, data):
        query = urllib.parse.urlencode({"uploadType": "media", "name": name})
        url = f"{self._url}/upload/storage/v1/b/{NAME}/o?{query}"
        self._open(urllib.request.Request(url, data, {"Content-Type": "image/jpeg"})).close()

    def get(self, name):
        with self._open(f"{self._url}/{NAME}/{name}") as response:
            return response.read()

    def names(self):
        with self._open(f"{self._url}/storage/v1/b/{NAME}/o") as response:
            return {item["name"] for item in json.load(response)["items"]}


def environment(port, home):
    """Each client gets the endpoint and anonymous access, so none looks for credentials."""
    host = f"127.0.0.1:{port}"
    url = f"http://{host}"
    unrelated = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("GOOGLE_", "CLOUDSDK_")) and "PROXY" not in name.upper()
    }
    return unrelated | {
        "CLOUDSDK_CONFIG": str(home),
        # gcsfs, under epath and TFDS. Its telemetry would ask a metadata server where it runs.
        "STORAGE_EMULATOR_HOST": url,  # Also google-cloud-storage, which it makes anonymous.
        "FSSPEC_GS_TOKEN": "anon",
        "FSSPEC_GCS_TOKEN": "anon",
        "GCSFS_NO_TELEMETRY": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "EPATH_USE_TF": "false",
        # TensorStore, under Orbax. It has no anonymous mode, so it gets a token that means nothing.
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "TENSORSTORE_GCS_HTTP_URL": url,
        "TENSORSTORE_GCS_HTTP_VERSION": "v1",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "anonymous",
        # ArrayRecord, which it makes anonymous.
        "CLOUD_STORAGE_EMULATOR_ENDPOINT": url,
        # Whatever else would leave this machine comes to the emulator.
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), host),
        **dict.fromkeys(("http_proxy", "https_proxy"), url),
        "NO_GCE_CHECK": "true",
        "no_proxy": "127.0.0.1,localhost",
    }


def confine():
    """Call it first in a process that has `environment`."""
    assert os.environ["STORAGE_EMULATOR_HOST"].startswith("http://127.0.0.1:")
    from google.cloud import storage_control_v2
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # TFDS's own catalogue, which is in a bucket too.

    # These gRPC clients take no endpoint from outside. Without them, Orbax asks one that does.
    storage_control_v2.StorageControlClient = lambda: None
    storage_control_v2.StorageControlAsyncClient = None


if __name__ == "__main__":
    confine()
    from everlight_jax.cli import main

    for arguments in json.loads(sys.argv[1]):
        if status := main(arguments):
            sys.exit(status)
