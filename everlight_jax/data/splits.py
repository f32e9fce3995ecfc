"""Which split each panorama belongs to. All of a location stays together."""

import difflib
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.io.buckets import absolute, local_copy
from everlight_jax.io.names import FileNames
from everlight_jax.io.panorama_folders import SPLITS, PanoramaEntry

HELD_OUT = ("val", "test")


def assign_splits(
    entries: Sequence[PanoramaEntry], shares: Mapping[str, float], lists: Mapping[str, Path]
) -> dict[str, list[PanoramaEntry]]:
    """Groups by the user's lists, the manifest, the location's other files, then folders' names.

    The remaining locations go to the held-out splits by `shares`, on a hash of their names, so
    that adding files moves none.
    """
    if min(shares.values(), default=0) < 0 or sum(shares.values()) >= 1:
        raise UsageError("--val and --test are shares that must add up to less than 1.")
    labels = {entry.name: _split_name(entry.split, entry.path) for entry in entries if entry.split}
    labels |= _read_lists(entries, lists)
    by_location = _by_location(entries, labels)
    unplaced = [entry for entry in entries if entry.location not in by_location]
    labels |= {entry.name: split for entry in unplaced if (split := _folder_split(entry.name))}
    by_location = _by_location(entries, labels)
    drawn = {entry.location: _draw(entry.location, shares) for entry in entries}
    drawn = {location: split for location, split in drawn.items() if location not in by_location}
    if "train" not in {*labels.values(), *drawn.values()}:
        drawn = dict.fromkeys(drawn, "train")
    by_location |= drawn
    splits = defaultdict(list)
    for entry in entries:
        splits[labels.get(entry.name) or by_location[entry.location]].append(entry)
    return dict(sorted(splits.items()))


def _by_location(entries: Sequence[PanoramaEntry], labels: Mapping[str, str]) -> dict[str, str]:
    """Where a location's labels disagree, its unlabelled files are not trained on."""
    pairs = [(entry.location, labels[entry.name]) for entry in entries if entry.name in labels]
    return dict(sorted(pairs, key=lambda pair: pair[1] != "train"))


def _folder_split(name: str) -> str | None:
    """The split that a folder on the path is named for. A held-out one wins."""
    named = {SPLITS.get(folder.lower()) for folder in name.split("/")[:-1]}
    return next((split for split in ("test", "val", "train") if split in named), None)


def _draw(location: str, shares: Mapping[str, float]) -> str:
    digest = hashlib.sha256(location.encode(errors="surrogateescape")).digest()
    position = int.from_bytes(digest[:8]) / 2**64
    # From opposite ends, so that changing one share leaves the other split alone.
    if position < shares.get("val", 0):
        return "val"
    return "test" if position >= 1 - shares.get("test", 0) else "train"


def _split_name(label: str, source: Path) -> str:
    label = SPLITS.get(label.lower(), label.lower())
    if not re.fullmatch(r"[a-z][a-z0-9_]*", label) or label == "all":
        raise EverLightError(
            f"{source}: {label!r} cannot name a split. Use train, val, test or another plain word."
        )
    # Other words make splits of their own, as do test2, val_indoor and eval.
    if not re.fullmatch(r"(train|val|test)([\d_].*)?|eval", label):
        swapped = [word for word in SPLITS if sorted(word) == sorted(label)]
        if close := swapped or difflib.get_close_matches(label, SPLITS, 1, cutoff=0.75):
            raise EverLightError(
                f"{source}: its split {label!r} looks like a slip for {SPLITS[close[0]]!r}. "
                "Correct it, or choose a more distinct word."
            )
    return label


def _read_lists(entries: Sequence[PanoramaEntry], lists: Mapping[str, Path]) -> dict[str, str]:
    """A line names a panorama by the end of its path, with or without the suffix."""
    if not lists:
        return {}
    paths = [PurePosixPath(absolute(entry.path).as_posix()) for entry in entries]
    root = paths[0].parents[entries[0].name.count("/")]
    names = FileNames(root, [path.relative_to(root) for path in paths])
    labels: dict[str, str] = {}
    for label, path in lists.items():
        split = _split_name(label, path)
        try:
            with local_copy(path) as copy:
                lines = copy.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeError as error:
            raise EverLightError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            named = [entries[index].name for index in names.match(line)]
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
