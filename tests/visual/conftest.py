"""A real browser, for the stepper and for notebooks."""

import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML offline, and afterwards checks that it logged nothing and fetched nothing."""
    pages, problems, path = [], [], tmp_path / "page.html"

    def open_page(thing, size=(1280, 720), **options):
        viewport = {"width": size[0], "height": size[1]}
        pages.append(page := browser.new_page(offline=True, viewport=viewport, **options))
        page.set_default_timeout(90_000)
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith(tmp_path.as_uri()) or problems.append(r))
        path.write_text(getattr(thing, "html", thing), "utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
