"""Remakes viewer.png from a run's report: `python -m docs.images.picture RUN ["t=42&car=7"]`."""

import argparse
from pathlib import Path

from tests.surreal_async.views.browsing import chromium, next_picture, open_viewer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("moment", nargs="?", default="", help="by default, the one that the report opens on")
arguments = parser.parse_args()

with chromium() as browser:
    window = {"width": 1384, "height": 900}
    page = browser.new_page(viewport=window, device_scale_factor=1.5, color_scheme="dark", reduced_motion="reduce")
    open_viewer(page, f"{(arguments.run / 'report.html').resolve().as_uri()}#{arguments.moment}")
    next_picture(page)
    page.locator(".viewer").screenshot(path=Path(__file__).with_name("viewer.png"))
