"""Writing an export: the map, the backplate, `scene.json` and the target's own files."""

import dataclasses
import os
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from everlight_jax.errors import UsageError
from everlight_jax.export import blender, cubemap, gltf, mitsuba, threejs, usd
from everlight_jax.export.options import FORMATS, Options
from everlight_jax.export.plate import read_plate
from everlight_jax.export.scene import Scene, Shot, write_scene
from everlight_jax.io.folders import EXPORT_RECORD, OutputFolder, digest
from everlight_jax.io.lights_json import write_lights

RENDERERS = {
    "blender": blender.TARGET,
    "mitsuba": mitsuba.TARGET,
    "threejs": threejs.TARGET,
    "usd": usd.TARGET,
    "gltf": gltf.TARGET,
    "cubemap": cubemap.TARGET,
}
TARGETS = (*RENDERERS, *FORMATS)
# These take any colour for Rec.709.
REC709_ONLY = ("mitsuba", "threejs", "gltf", "hdr")
RECORD_VERSION = 2


def export(
    shot: Shot,
    to: str,
    out: str | os.PathLike[str],
    options: Options = Options(),  # noqa: B008
    overwrite: bool = False,
    plate: str | os.PathLike[str] | None = None,
) -> str | None:
    """Writes the folder `out`, and returns the shell command that opens it, if there is one.

    `plate` is the photo's file at full size; without it, the shot's own copy serves. The targets
    `exr` and `hdr` give the map alone, or the residual map and `lights.json`.
    """
    if to not in TARGETS:
        raise UsageError(f"there is no target '{to}'; use one of {', '.join(TARGETS)}")
    if to in REC709_ONLY and options.colorspace != "rec709":
        others = ", ".join(name for name in TARGETS if name not in REC709_ONLY)
        raise UsageError(f"{to} takes only Rec.709 colours; {options.colorspace} is for {others}")
    out, target = Path(out), RENDERERS.get(to)
    photo = read_plate(Path(plate), shot.photo) if plate and target else shot.photo
    scene = Scene(shot, photo, options if target else dataclasses.replace(options, format=to))
    fields = {"version": RECORD_VERSION, "to": to, "photo": shot.photo_hash}
    hashes: dict[str, str] = {}
    folder = OutputFolder(out, EXPORT_RECORD, partial(_objection, fields, hashes), overwrite)
    with folder.write(fields, keep_earlier=True) as draft:
        if target:
            write_scene(draft, scene, target)
        else:
            scene.write_radiance(draft / scene.options.map_name, scene.radiance)
            if options.lamps:
                write_lights(draft / "lights.json", shot.lights, shot.camera)
        hashes.update({file.name: digest(file) for file in sorted(draft.iterdir())})
    if not (target and target.command):
        return None
    *words, name = target.command
    return " ".join([*words, quoted(out / name)])


def quoted(path: Path, windows: bool = os.name == "nt") -> str:
    """As one word for the system's shell, which no program takes for an option."""
    word = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
    if not windows:
        return shlex.quote(word)
    # Only double quotes serve both cmd and PowerShell, and no Windows path holds one.
    return word if re.fullmatch(r"[\w.:\\/-]+", word) else f'"{word}"'


def _objection(new: dict[str, Any], hashes: dict[str, str], old: dict[str, Any]) -> str | None:
    if old.get("photo") not in (None, new["photo"]):
        return "holds another photo's export"
    changed = [name for name, value in hashes.items() if old["files"].get(name, value) != value]
    if changed and old.get("to") != new["to"]:
        return f"its {changed[0]} belongs to another kind of export"
    return None
