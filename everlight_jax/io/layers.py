"""Finding the picture among the parts, layers and channels of a render."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from everlight_jax.io.encodings import UnreadableError

# What renderers and compositors call the finished picture. Blender's composite follows its layers.
_FINISHED = re.compile(
    r"composite\.combined|(?P<layer>(.*\.)?(combined|beauty|rgba?|ci?|colou?r|final(image)?|image))|"
)
# A view's name or a part's number says nothing about what it holds.
_UNTELLING = re.compile(r"(^|[._])(left|right|main|default|(subimage|part)_?\d*)(?=$|\.)")
_DATA = re.compile(r"(.*[._])?(z|n|p|ao|depth|mist|normals?|position|vector|uv|albedo|crypto\w*)")
_SHORT = {"RED": "R", "GREEN": "G", "BLUE": "B", "ALPHA": "A"}


class Layer(NamedTuple):
    name: str
    part: int
    colour: list[int]  # Three channels, or one of luminance.
    alpha: list[int]  # One channel, or none.


def choose_layer(parts: Sequence[tuple[str, Sequence[str]]]) -> Layer:
    """From each part's name and channels: the finished picture, or else the only one."""
    layers = [layer for number, part in enumerate(parts) for layer in _layers(number, *part)]
    layers = [layer for layer in layers if len(layer.colour) == 3] or layers
    finished = [(found, layer) for layer in layers if (found := _FINISHED.fullmatch(layer.name))]
    if finished:
        return min(finished, key=lambda pair: pair[0]["layer"] is not None)[1]
    pictures = [layer for layer in layers if not _DATA.fullmatch(layer.name)]
    if len({layer.name for layer in pictures}) == 1:
        return pictures[0]
    if pictures:
        names = ", ".join(layer.name for layer in pictures[:8])
        raise UnreadableError(f"none of its layers ({names}) is named as the finished picture")
    names = ", ".join([channel for _, channels in parts for channel in channels][:12])
    raise UnreadableError(f"it has no colour among its channels ({names})")


def _layers(part: int, part_name: str, channels: Sequence[str]) -> list[Layer]:
    groups: dict[str, dict[str, int]] = {}
    for index, name in enumerate(channels):
        layer, _, channel = name.rpartition(".")
        groups.setdefault(layer, {})[_SHORT.get(channel.upper(), channel.upper())] = index
    layers = []
    for layer, group in groups.items():
        name = _UNTELLING.sub("", (layer or part_name).lower()).strip(".")
        alpha = [group.pop("A")] if "A" in group else []
        if group.keys() >= set("RGB"):
            layers.append(Layer(name, part, [group[channel] for channel in "RGB"], alpha))
        elif "Y" in group and "X" not in group:
            layers.append(Layer(name, part, [group["Y"]], alpha))
        elif len(groups) == len(group) == 1 and "Z" not in group:
            layers.append(Layer(name, part, [*group.values()], alpha))
    return layers
