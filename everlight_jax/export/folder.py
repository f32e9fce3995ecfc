"""Writing an export: the map, the backplate, `scene.json` and the target's own files."""

import hashlib
import json
import shlex
from os import PathLike
from pathlib import Path

import numpy as np

from everlight_jax.errors import EverLightError, UsageError
from everlight_jax.export import blender, mitsuba, threejs
from everlight_jax.export.scene import BACKPLATE, FORMATS, VERSION, Options, Shot, describe
from everlight_jax.io.atomic import atomic_folder
from everlight_jax.io.hdr import write_hdr
from everlight_jax.io.lights_json import write_lights

RENDERERS = {"blender": blender.TARGET, "mitsuba": mitsuba.TARGET, "threejs": threejs.TARGET}
TARGETS = (*RENDERERS, *FORMATS)
RECORD = ".everlight-export.json"


def export(
    shot: Shot,
    to: str,
    out: str | PathLike[str],
    options: Options = Options(),  # noqa: B008
    overwrite: bool = False,
) -> str | None:
    """Writes the folder `out`, and returns the shell command that opens it.

    The targets `exr` and `hdr` give the map alone, or the residual map and `lights.json`.
    """
    if to not in TARGETS:
        raise UsageError(f"there is no target '{to}'; use one of {', '.join(TARGETS)}")
    out = Path(out)
    radiance = np.asarray(shot.residual if options.lamps else shot.envmap)
    target = RENDERERS.get(to)
    with atomic_folder(out, last="scene.json") as draft:
        if target is None:
            write_hdr(draft / Path(options.map_name).with_suffix(f".{to}"), radiance)
            if options.lamps:
                write_lights(draft / "lights.json", shot.lights, shot.camera)
        else:
            write_hdr(draft / options.map_name, target.regrid(radiance))
            shot.photo.to_image().save(draft / BACKPLATE, compress_level=1)
            scene = describe(shot, target, options)
            files = {"scene.json": json.dumps(scene, indent=1) + "\n", **target.files(scene)}
            for name, text in files.items():
                (draft / name).write_text(text, encoding="utf-8")
        _record(draft, out, to, overwrite)
    return None if target is None else target.command.format(shlex.quote(str(out)))


def _record(draft: Path, out: Path, to: str, overwrite: bool) -> None:
    """Notes what is being exported, so that the next export can tell it from the user's work."""
    try:
        earlier = json.loads((out / RECORD).read_bytes())
        ours = (
            dict(earlier["files"]) if (earlier["version"], earlier["to"]) == (VERSION, to) else {}
        )
    except (OSError, ValueError, KeyError, TypeError):
        ours = {}
    files = {path.name: _digest(path) for path in sorted(draft.iterdir())}
    for name, new in () if overwrite else files.items():
        old = out / name
        if old.exists() and (old.is_dir() or _digest(old) not in (new, ours.get(name))):
            raise EverLightError(
                f"{old}: was edited, or is not from this kind of export. "
                "Choose another folder, or pass --overwrite to replace it."
            )
    (draft / RECORD).write_text(json.dumps({"version": VERSION, "to": to, "files": ours | files}))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
