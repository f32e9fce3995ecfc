"""Which split each panorama belongs to. All of a location stays together."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.panoramas import PanoramaEntry

HELD_OUT = ("val", "test")
SYNONYMS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


def assign_splits(
    entries: Sequence[PanoramaEntry], shares: Mapping[str, float], lists: Mapping[str, Path]
) -> dict[str, list[PanoramaEntry]]:
    """Groups by the user's lists, then the manifest, then the split of the location's other files.

    The remaining locations go to the held-out splits by `shares`, on a hash of their names, so
    that adding files moves none.
    """
    if min(shares.values(), default=0) < 0 or sum(shares.values()) >= 1:
        raise UsageError("--val and --test are shares that must add up to less than 1.")
    labels = {entry.name: _split_name(entry.split, entry.path) for entry in entries if entry.split}
    labels |= _read_lists(entries, lists)
    by_location = {entry.location: labels[entry.name] for entry in entries if entry.name in labels}
    drawn = {entry.location: _draw(entry.location, shares) for entry in entries}
    drawn = {location: split for location, split in drawn.items() if location not in by_location}
    if "train" not in {*labels.values(), *drawn.values()}:
        drawn = dict.fromkeys(drawn, "train")
    by_location |= drawn
    splits = defaultdict(list)
    for entry in entries:
        splits[labels.get(entry.name) or by_location[entry.location]].append(entry)
    return dict(sorted(splits.items()))


def _draw(location: str, shares: Mapping[str, float]) -> str:
    digest = hashlib.sha256(location.encode(errors="surrogateescape")).digest()
    position = int.from_bytes(digest[:8]) / 2**64
    # From opposite ends, so that changing one share leaves the other split alone.
    if position < shares.get("val", 0):
        return "val"
    return "test" if position >= 1 - shares.get("test", 0) else "train"


def _split_name(label: str, source: Path) -> str:
    label = SYNONYMS.get(label.lower(), label.lower())
    if not re.fullmatch(r"[a-z][a-z0-9_]*", label) or label == "all":
        raise EverLightError(
            f"{source}: {label!r} cannot name a split. Use train, val, test or another plain word."
        )
    return label


def _read_lists(entries: Sequence[PanoramaEntry], lists: Mapping[str, Path]) -> dict[str, str]:
    """A line names a panorama by the end of its path, with or without the suffix."""
    if not lists:
        return {}
    by_stem = defaultdict(list)
    for entry in entries:
        for key in (entry.path.name, entry.path.stem):
            by_stem[key].append(entry)
    labels: dict[str, str] = {}
    for label, path in lists.items():
        split = _split_name(label, path)
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeError as error:
            raise EverLightError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            parts = Path(line.strip('"').replace("\\", "/")).parts or ("",)
            named = [
                entry.name
                for entry in by_stem.get(parts[-1], [])
                if entry.path.absolute().parts[-len(parts) : -1] == parts[:-1]
            ]
            if len(named) != 1:
                raise EverLightError(
                    f"{path}, line {number}: {line!r} matches {len(named)} panoramas. "
                    "Give one path a line, as it is below the folder."
                )
            if labels.setdefault(named[0], split) != split:
                raise EverLightError(
                    f"{path}, line {number}: {line!r} is also listed for {labels[named[0]]}. "
                    "Keep it in one list."
                )
    return labels
