"""Take the README's screenshot of a report. Requires the `test` extra and Chromium on the PATH.

python scripts/screenshot_report.py report.html docs/images/report.png
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def main() -> None:
    """Save a screenshot from the top of the page to the end of the `--until` element."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, help="an HTML file from `textattack-defenses report`")
    parser.add_argument("image", type=Path, help="the output file")
    parser.add_argument("--width", type=int, default=1200)
    parser.add_argument(
        "--until",
        default="[id^=curves]",
        metavar="SELECTOR",
        help="the last element to include; default: the plots of accuracy against cost",
    )
    parser.add_argument("--dark", action="store_true")
    arguments = parser.parse_args()
    chromium_path = shutil.which("chromium")
    if chromium_path is None:
        parser.error("chromium was not found on the PATH")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path).new_page(
            viewport={"width": arguments.width, "height": 800},
            device_scale_factor=1.5,
            color_scheme="dark" if arguments.dark else "light",
            offline=True,
        )
        page.goto(arguments.page.resolve().as_uri())
        elements = page.locator(arguments.until)
        bounding_box = elements.first.bounding_box() if elements.count() else None
        if bounding_box is None:
            parser.error(f"no element matches {arguments.until}; pass another --until")
        height = round(bounding_box["y"] + bounding_box["height"]) + 24
        page.set_viewport_size({"width": arguments.width, "height": height})
        page.screenshot(path=arguments.image)


if __name__ == "__main__":
    main()
