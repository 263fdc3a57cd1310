"""Takes the README's pictures, of the sample posts. Start `hoaxwatch demo` first.

Usage: python -m benchmarks.screenshots [ADDRESS]
"""

import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser import browser_page

DOCS = Path(__file__).parents[1] / "docs"


def save(page, name, **options):
    page.wait_for_timeout(1500)
    page.screenshot(path=(file := DOCS / f"{name}.png"), **options)
    Image.open(file).save(file.with_suffix(".webp"), quality=88)
    file.unlink()


if __name__ == "__main__":
    address = [*sys.argv, "http://127.0.0.1:8470/"][1]
    expect.set_options(timeout=90_000)
    with browser_page(viewport={"width": 1100, "height": 600}) as page:
        page.goto(f"{address}queue")
        page.get_by_label("Your name").fill("Ada")
        page.keyboard.press("Escape")
        save(page, "queue")
        for words, note in (("This cat walked", "Cats do not speak"), ("NASA admits", "They are galaxies")):
            card = page.locator("li", has_text=words)
            card.get_by_label("Note").fill(note)
            with page.expect_response("**/api/reviews"):
                card.get_by_role("button", name="Fake").click()
        page.set_viewport_size({"width": 1100, "height": 840})
        page.goto(address)
        expect(page.locator(".reviewed")).to_have_count(4)
        save(page, "live")
        page.goto(f"{address}post?id=sample-38")
        expect(page.locator(".maps")).to_be_visible()
        save(page, "post", full_page=True)
