"""Headless Chromium, for the tests, the benchmark and the README's picture."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def chromium():
    if not CHROMIUM:
        raise SystemExit("This needs Chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*_FLAGS.split(), "--disable-sync"])


def wait_until(page, expression):
    """Playwright's own wait calls `eval` in the page, which the pages forbid."""
    for _ in range(1200):
        if value := page.evaluate(expression):
            return value
        page.wait_for_timeout(50)
    raise TimeoutError(expression)


def open_viewer(page, url):
    page.goto(url)
    wait_until(page, "Boolean(window.viewer?.moment)")


def next_picture(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def click_car(page, car):
    next_picture(page)
    x, y = page.evaluate(
        "(id) => { const { x, y } = viewer.moment.actors.find((one) => one.id === id);"
        " return viewer.camera.toScreen(x, y); }",
        car,
    )
    page.click("#map", position={"x": x, "y": y})
    next_picture(page)
