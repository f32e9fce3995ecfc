"""`everlight edit`"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from everlight_jax.cli.options import Device, Guide, Out, Overwrite, Weights, Width
from everlight_jax.errors import UsageError

if TYPE_CHECKING:
    from everlight_jax.geometry.camera import Camera
    from everlight_jax.lights.gaussians import Lights
    from everlight_jax.results.result import Result

ResultFolder = Annotated[
    Path, typer.Argument(metavar="RESULT", help="A folder that estimate or edit wrote.")
]
# For each flag: its form, how many numbers that may have, and an example.
FORMS = {
    "add": ("AZ,EL[,STRENGTH[,SIGMA]]", (2, 3, 4), "-40,30,3,0.05"),
    "move": ("N:AZ,EL", (2,), "0:-40,30"),
    "shadow": ("N:X,Y,X,Y,X,Y", (6,), "0:0.4,0.8,0.4,0.5,0.7,0.9"),
    "brighten": ("N:STOPS", (1,), "0:-1.5"),
    "scale": ("N:FACTOR", (1,), "all:0.5"),
    "tint": ("N:R,G,B|KELVIN", (1, 3), "0:3200K"),
    "resize": ("N:SIGMA", (1,), "0:0.1"),
    "remove": ("N", (0,), "2"),
}
AMBIENT_FLAGS, AMBIENT_TARGETS = ("brighten", "scale", "tint"), ("ambient", "scene")


class Step(NamedTuple):
    flag: str
    text: str  # As it was typed.
    which: str  # A light's number, 'all', 'new', 'ambient' or 'scene'.
    numbers: list[float]


def _flag(name: str, description: str) -> Any:
    return typer.Option(metavar=FORMS[name][0], help=description)


def edit(
    result: ResultFolder,
    out: Out,
    lights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the lights of a lights.json, or of its folder."),
    ] = None,
    keep_strength: Annotated[
        bool, typer.Option("--keep-strength", help="Scale --lights to the result's total strength.")
    ] = False,
    add: Annotated[list[str] | None, _flag("add", "Add a white light.")] = None,
    move: Annotated[list[str] | None, _flag("move", "Put a light at these angles.")] = None,
    shadow: Annotated[
        list[str] | None, _flag("shadow", "Aim it by a thing's foot, tip and tip's shadow.")
    ] = None,
    brighten: Annotated[list[str] | None, _flag("brighten", "Negative stops dim it.")] = None,
    scale: Annotated[list[str] | None, _flag("scale", "Multiply its strength.")] = None,
    tint: Annotated[list[str] | None, _flag("tint", "Set its hue, at equal strength.")] = None,
    resize: Annotated[list[str] | None, _flag("resize", "Set its size, at equal strength.")] = None,
    remove: Annotated[list[str] | None, _flag("remove", "Remove a light.")] = None,
    turn: Annotated[float, typer.Option(metavar="DEG", help="Turn all the lights right.")] = 0,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Other surroundings.")] = None,
    guide: Guide = None,
    width: Width = None,
    weights: Weights = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Change a result's lights, and regenerate its map.

    N is a light's number in lights.json and preview.png, counted from 0, or 'all', or 'new' for
    those added. --brighten, --scale and --tint also take 'ambient', the residual outside the photo,
    and 'scene', which is that and all the lights. Angles are in degrees, and SIGMA in radians. X
    and Y are fractions of the photo's width and height, from its top left. Flags may be repeated,
    and apply in the order listed here. DIR may be RESULT itself.
    """
    given = zip(FORMS, (add, move, shadow, brighten, scale, tint, resize, remove), strict=True)
    steps = [_parse(flag, text) for flag, texts in given for text in texts or ()]
    if keep_strength and lights is None:
        raise UsageError("--keep-strength scales the lights of a file. Give --lights too.")

    from everlight_jax.api import load
    from everlight_jax.io.lights_json import read_lights
    from everlight_jax.results.storage import LIGHTS

    edited = load(weights, device).open(result)
    chosen = edited.lights
    if lights is not None:
        chosen = read_lights(lights / LIGHTS if lights.is_dir() else lights).lights
        if keep_strength:
            chosen = _as_strong_as(chosen, edited.lights)
    chosen = _apply(steps, chosen, edited.camera).turn(turn)
    for step in steps:
        if step.which in AMBIENT_TARGETS:
            with _named(step):
                edited = _change_ambient(edited, step)
    edited = edited.with_lights(chosen)
    if seed is not None:
        edited = edited.with_seed(seed)
    if guide or seed is not None:  # A seed alone asks for a guide of the bank.
        edited = edited.with_guide(guide)
    edited.with_width(edited.width if width is None else width).save(out, overwrite)
    print(_table(read_lights(out / LIGHTS).lights))
    if edited.ambient_gain != (1, 1, 1):
        print("Ambient gain:", ", ".join(f"{value:.3g}" for value in edited.ambient_gain))
    print(f"Wrote {out}")


def _parse(flag: str, text: str) -> Step:
    form, counts, example = FORMS[flag]
    which, _, rest = ("new", "", text) if flag == "add" else text.strip().partition(":")
    rest = rest.rstrip("kK") if flag == "tint" else rest
    names = ("all", "new", *(AMBIENT_TARGETS if flag in AMBIENT_FLAGS else ()))
    try:
        numbers = [float(part) for part in rest.split(",")] if rest else []
        if len(numbers) in counts and (which in names or int(which) >= 0):
            return Step(flag, text, which, numbers)
    except ValueError:
        pass
    raise UsageError(f"--{flag} is {text!r}; give {form}, like --{flag} {example}")


@contextmanager
def _named(step: Step) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"--{step.flag} {step.text}: {error}") from None


def _apply(steps: list[Step], lights: "Lights", camera: "Camera") -> "Lights":
    first_new, removed = len(lights), set()
    for step in steps:
        every, new = range(len(lights)), range(first_new, len(lights))
        groups = {"all": every, "scene": every, "new": new, "ambient": ()}
        with _named(step):
            if step.flag == "add":
                azimuth, elevation, *rest = step.numbers
                sizes = dict(zip(("strength", "sigma"), rest, strict=False))
                lights = lights.add(azimuth, elevation, **sizes)  # pyright: ignore[reportArgumentType]
                continue
            if step.which == "new" and not new:
                raise UsageError("no light is new; give --add too")
            for index in groups[step.which] if step.which in groups else [int(step.which)]:
                if step.flag == "remove":
                    lights.remove(index)  # Only to refuse a wrong number: the others keep theirs.
                    removed.add(index)
                else:
                    lights = _change(lights, index, step, camera)
    return lights.remove(*removed)


def _change(lights: "Lights", index: int, step: Step, camera: "Camera") -> "Lights":
    from everlight_jax.geometry.ground import aim_by_shadow

    match step.flag, step.numbers:
        case "shadow", points:
            return lights.move(index, *aim_by_shadow(camera, points[:2], points[2:4], points[4:]))
        case "tint", [kelvin]:
            return lights.tint(index, kelvin=kelvin)
        case "tint", color:
            return lights.tint(index, color)
        case "scale", [factor]:
            if not factor > 0:
                raise UsageError("give a factor above 0, or use --remove")
            return lights.brighten(index, math.log2(factor))
        case _:
            return getattr(lights, step.flag)(index, *step.numbers)


def _change_ambient(result: "Result", step: Step) -> "Result":
    match step.flag, step.numbers:
        case "tint", [kelvin]:
            return result.with_tint(step.which, kelvin=kelvin)
        case "tint", color:
            return result.with_tint(step.which, color)
        case "scale", [factor] if factor > 0:
            return result.with_brightness(step.which, math.log2(factor))
        case "scale", [factor]:
            return result.with_ambient_gain(factor)
        case _:
            return result.with_brightness(step.which, *step.numbers)


def _as_strong_as(lights: "Lights", model: "Lights") -> "Lights":
    have, want = sum(lights.strengths()), sum(model.strengths())
    if not have or not want:
        raise UsageError("--keep-strength needs lights in both the result and the file")
    for index in range(len(lights)):
        lights = lights.brighten(index, math.log2(want / have))
    return lights


def _table(lights: "Lights") -> str:
    rows = ["light  azimuth  elevation    sigma  strength"]
    for index, (light, strength) in enumerate(
        zip(lights.listed(), lights.strengths(), strict=True)
    ):
        angles = f"{light.azimuth_deg:7.1f}  {light.elevation_deg:9.1f}"
        rows.append(f"{index:5}  {angles}  {light.sigma:7.3f}  {strength:8.3g}")
    return "\n".join(rows) if len(lights) else "No lights"
