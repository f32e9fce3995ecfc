"""Takes the README's picture of the editor. Further arguments go to `everlight serve`.

python -m docs.editor_screenshot PANORAMAS docs/editor.jpg [--weights FILE]

The photo is a crop of a CC0 panorama from Poly Haven that the model was not trained on.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

from PIL import Image

from everlight_jax.evaluation.crops import Shot, cut_crop, find_panoramas, read_source
from everlight_jax.evaluation.protocols import OURS
from everlight_jax.geometry.camera import Camera
from tests.programs import chromium, served_editor

NAME, SIZE = "spaichingen_hill", (540, 960)
CAMERA = Camera(90.0, -8.0, 0.0, SIZE[1] / SIZE[0], -85.0)


def main(panoramas: str, picture: str, *arguments: str) -> None:
    entry = next(each for each in find_panoramas(panoramas, "val") if each.path.stem == NAME)
    shot = Shot(NAME, entry, dataclasses.replace(OURS, level=0.2), CAMERA, SIZE)
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder, "meadow.png")
        Image.fromarray(cut_crop(read_source(entry), shot).image).save(photo)
        with served_editor(folder, photo, *arguments) as address, chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 860})
            page.set_default_timeout(300_000)
            page.goto(address)
            page.locator("body:not(.home, .busy) #guides:not(:has(.waiting))").wait_for()
            page.screenshot(path=picture, quality=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
