"""A TFDS builder for Poly Haven's HDRIs: it downloads them, then builds as from a folder."""

import csv
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from everlight_jax.errors import EverLightError
from everlight_jax.io.atomic import atomic_file
from everlight_jax.io.buckets import in_bucket
from everlight_jax.io.panorama_folders import MANIFEST, PanoramaEntry
from everlight_jax.tfds_builders.folder import PanoramaFolder
from everlight_jax.tfds_builders.polyhaven_api import API, Asset, AssetError, Client

NOTICE = (
    "Powered by Poly Haven (polyhaven.com). Its HDRIs are CC0. Its API has terms of its own, which "
    "ask for credit and, in some editions, limit free use to non-commercial work: "
    "https://github.com/Poly-Haven/Public-API/blob/master/ToS.md"
)
# Few enough to be polite to a free service.
CONNECTIONS = 4
SAME_PLACE_METRES = 300
EARTH_RADIUS_METRES = 6.371e6


class PolyHaven(PanoramaFolder):
    """Files are kept in `data_dir`/downloads. `limit` takes only so many, in order of their ids."""

    name = "poly_haven"

    def __init__(
        self,
        *,
        data_dir: str | os.PathLike[str],
        api: str = API,
        limit: int | None = None,
        **options: Any,
    ) -> None:
        self._client, self._limit = Client(api), limit
        # A download resumes by appending, so for a bucket the files stay on this machine.
        home = Path("polyhaven-downloads") if in_bucket(data_dir) else Path(data_dir, "downloads")
        super().__init__(home, data_dir=data_dir, **options)

    @property
    def source(self) -> str:
        return "Poly Haven"

    def entries(self) -> list[PanoramaEntry]:
        library = self._client.assets()
        # From the whole library, so that a location's name, and so its split, ignores the limit.
        locations = group_locations(library)
        assets = library[: self._limit]
        resolution = _resolution(self._recipe.height)
        folder = self.folder / resolution
        folder.mkdir(parents=True, exist_ok=True)
        paths = self._download(assets, resolution, folder)
        if not paths:
            cause = f" First: {self._missing[0]}" if self._missing else ""
            raise EverLightError(f"{self._client.api}: offers no usable HDRI.{cause}")
        assets = [asset for asset in assets if asset.id in paths]
        entries = [
            PanoramaEntry(
                *(paths[asset.id], asset.id, "", locations[asset.id], asset.environment),
                *("CC0", ", ".join(asset.authors), "Poly Haven"),
            )
            for asset in assets
        ]
        _write_manifest(folder / MANIFEST, entries)
        return entries

    def _download(self, assets: list[Asset], resolution: str, folder: Path) -> dict[str, Path]:
        """Skips an asset that is broken, but stops when the server is out of reach."""
        paths, self._missing = {}, []
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            jobs = [pool.submit(self._client.download, each, resolution, folder) for each in assets]
            with self._progress("Downloading", len(assets)) as advance:
                for asset, job in zip(assets, jobs, strict=True):
                    try:
                        paths[asset.id] = job.result()
                    except AssetError as error:
                        self._missing.append(str(error))
                    advance()
        finally:
            pool.shutdown(cancel_futures=True)
        return paths


def group_locations(assets: Sequence[Asset]) -> dict[str, str]:
    """Names each asset's location. The API has none, and many HDRIs show one place relit.

    Assets share one if their ids differ only by a number, or if they were shot close together.
    """
    series = np.array([re.sub(r"(_\d+[a-z]?)+$", "", asset.id) for asset in assets])
    places = np.array([asset.coordinates or (np.nan, np.nan) for asset in assets]).reshape(-1, 2)
    latitude, longitude = np.radians(places).T
    names = series.copy()
    for index in range(len(assets)):
        east = (longitude - longitude[index]) * np.cos(latitude[index])
        metres = EARTH_RADIUS_METRES * np.hypot(latitude - latitude[index], east)
        joined = {names[index], *names[metres < SAME_PLACE_METRES]}
        names[np.isin(names, list(joined))] = min(joined)
    return {asset.id: str(name) for asset, name in zip(assets, names, strict=True)}


def _resolution(height: int) -> str:
    """The smallest size on offer that has `height` rows. A "1k" file has 512."""
    return next((f"{size}k" for size in (1, 2, 4, 8) if 512 * size >= height), "16k")


def _write_manifest(path: Path, entries: list[PanoramaEntry]) -> None:
    """Makes the downloads a labelled folder for the other commands, and keeps the credit."""
    with atomic_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["file", "location", "environment", "licence", "authors", "source"])
        for entry in entries:
            table.writerow(map(_as_text, (entry.path.name, *entry[3:])))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
