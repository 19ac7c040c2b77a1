"""Chromium, with everything that would contact another host turned off."""

import contextlib

from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 360, "height": 640}
FLAGS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]

expect.set_options(timeout=60_000)


@contextlib.contextmanager
def browser(profile):
    """Gives a page. Cookies that outlast the browser are kept in the directory `profile`."""
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            profile,
            executable_path="/usr/bin/chromium",
            args=FLAGS,
            viewport={"width": 1180, "height": 780},
        )
        try:
            yield context.new_page()
        finally:
            context.close()


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
