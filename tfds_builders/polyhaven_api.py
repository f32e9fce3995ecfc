"""A client for Poly Haven's public API, whose downloads resume and are checked."""

import hashlib
import http.client
import json
import re
import shutil
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from everlight_jax.errors import EverLightError, UsageError

API = "https://api.polyhaven.com"
TIMEOUT_SECONDS = 30
# Seconds before each further attempt, unless the server names a time.
PAUSES = (1, 4, 15)
LONGEST_PAUSE = 120
# Radiance files are a quarter of the size of the OpenEXR ones.
FORMATS = ("hdr", "exr")
# Not every OSError: a full disk is not worth another attempt.
NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ssl.SSLError,
    ConnectionError,
    TimeoutError,
)

Answer = TypeVar("Answer")


class AssetError(EverLightError):
    """One asset cannot be had, and asking again would not help."""


class Asset(NamedTuple):
    id: str
    environment: str  # "indoor", "outdoor" or "".
    coordinates: tuple[float, float] | None  # Latitude and longitude.
    authors: list[str]


class Client:
    def __init__(self, api: str = API) -> None:
        if not _is_web_address(api):
            raise UsageError(f"{api}: is not a web address. Give one such as {API}.")
        self.api = api.rstrip("/")
        # The terms ask for a User-Agent that names the software.
        self._headers = {"User-Agent": f"EverLight-JAX/{metadata.version('everlight-jax')}"}

    def assets(self) -> list[Asset]:
        """The HDRIs in order of their ids, but for pure skies, whose ground is painted out."""
        listing = self._json("/assets?t=hdris")
        try:
            return [
                _asset(id, about) for id, about in sorted(listing.items()) if _wanted(id, about)
            ]
        except (AttributeError, TypeError, ValueError) as error:
            raise EverLightError(
                f"{self.api}: its list of assets has an unknown form. Upgrade everlight-jax."
            ) from error

    def download(self, asset: Asset, resolution: str, folder: Path) -> Path:
        """Fetches whatever part of the asset's file `folder` lacks, and checks the whole."""
        # The id becomes a file name and part of an address.
        if not re.fullmatch(r"\w[\w-]{0,199}", asset.id, re.ASCII):
            raise AssetError(f"{asset.id!r}: is not a name that a file can have.")
        try:
            offered = self._json(f"/files/{asset.id}")["hdri"][resolution]
            suffix = next(each for each in FORMATS if each in offered)
            url, size, md5 = (offered[suffix][key] for key in ("url", "size", "md5"))
        except (KeyError, TypeError, StopIteration):
            raise AssetError(f"{asset.id}: has no {resolution} file with a checksum.") from None
        if not _is_web_address(url):
            raise AssetError(f"{asset.id}: its file is not at a web address.")
        path = folder / f"{asset.id}.{suffix}"
        if path.is_file() and _md5(path) == md5:
            return path
        partial = folder / f".{path.name}.partial"
        # Twice, since the part that an earlier run left may belong to an older file.
        for _ in range(2):
            self._retry(url, lambda: self._fetch_rest(url, size, partial))
            if _md5(partial) == md5:
                return partial.replace(path)
            partial.unlink()
        raise AssetError(f"{asset.id}: its file does not match its checksum.")

    def _fetch_rest(self, url: str, size: int, partial: Path) -> None:
        with partial.open("ab") as file:
            if file.tell() >= size:
                return
            with self._open(url, Range=f"bytes={file.tell()}-") as response:
                if response.status != http.HTTPStatus.PARTIAL_CONTENT:
                    file.truncate(0)
                shutil.copyfileobj(response, file)
                # Reading by blocks does not raise when the connection drops.
                if response.length:
                    raise ConnectionError("the connection dropped")

    def _json(self, route: str) -> Any:
        def read() -> Any:
            with self._open(self.api + route) as response:
                return json.load(response)

        return self._retry(self.api + route, read)

    def _open(self, url: str, **headers: str) -> http.client.HTTPResponse:
        request = urllib.request.Request(url, headers=self._headers | headers)
        return urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)

    def _retry(self, url: str, attempt: Callable[[], Answer]) -> Answer:
        pauses = iter(PAUSES)
        while True:
            asked = ""
            try:
                return attempt()
            except urllib.error.HTTPError as error:
                error.close()
                cause, asked = f"HTTP {error.code}", error.headers.get("Retry-After", "")
                if error.code < 500 and error.code not in (408, 429):
                    raise AssetError(f"{url}: {cause}. Check that it is still offered.") from error
            except NETWORK_ERRORS as error:
                cause = str(getattr(error, "reason", error))
            except json.JSONDecodeError:
                cause = "the answer is not JSON"
            if (pause := next(pauses, None)) is None:
                raise EverLightError(
                    f"{url}: {cause}. Check the connection; the same command resumes the download."
                )
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)


def _wanted(id: str, about: dict[str, Any]) -> bool:
    sky = id.endswith("_puresky") or about.get("attributes", {}).get("pure_sky")
    return not sky and about.get("date_published", 0) <= time.time()


def _asset(id: str, about: dict[str, Any]) -> Asset:
    labels = [about.get("attributes", {}).get("environment"), *about.get("categories", ())]
    environment = next((each for each in labels if each in ("indoor", "outdoor")), "")
    latitude, longitude = map(float, about.get("coords") or (0, 0))
    coordinates = (latitude, longitude) if latitude or longitude else None
    return Asset(id, environment, coordinates, list(about.get("authors", ())))


def _is_web_address(url: str) -> bool:
    return url.startswith(("https://", "http://"))


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
