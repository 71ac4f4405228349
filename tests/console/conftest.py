import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.support import link_for

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: while Playwright is up, its thread has a running event loop."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(chromium, cleanup):
    """Opens a page of a client's project, signed in. Any error in the browser fails the test,
    apart from its notes of the refusals that the test announces. With `refusals=None`, any
    request may fail.
    """
    errors, expected = [], []

    def open_as(client, path="", refusals=()):
        def note_error(note):
            is_excused = refusals is None and note.text.startswith("Failed to load resource")
            if note.type == "error" and not is_excused:
                errors.append(note.text)

        expected.extend(refusals or ())
        origin = str(client.http.base_url)
        page = cleanup.enter_context(chromium.new_context(base_url=origin)).new_page()
        page.on("console", note_error)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(f"{link_for(client)}&next=/p/{client.project}{path}")
        return page

    yield open_as
    assert len(errors) == len(expected), errors
    for error, status in zip(errors, expected, strict=True):
        assert f"status of {status}" in error
