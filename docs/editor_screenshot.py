"""Takes the README's picture of the editor. Further arguments go to `everlight serve`.

python -m docs.editor_screenshot docs/editor.jpg PHOTO|RESULT [--weights FILE]
"""

import sys
import tempfile

from tests.programs import chromium, served_editor

picture, *arguments = sys.argv[1:]
with (
    tempfile.TemporaryDirectory() as workspace,
    served_editor(workspace, *arguments) as address,
    chromium() as browser,
):
    page = browser.new_page(viewport={"width": 1440, "height": 900}, device_scale_factor=1.25)
    page.goto(address)
    page.locator("body:not(.home, .busy)").wait_for(timeout=300_000)
    page.screenshot(path=picture, timeout=120_000)
