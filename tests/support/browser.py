"""Debian's Chromium under Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1366, "height": 768}
expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("TRACEGRADE_TEST_REQUIRE_ALL") == "1" else pytest.skip)("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


_CLIPPED = """() => {
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
  for (const control of document.querySelectorAll("button, input, select, textarea, a.button, a.figure, nav a")) {
    if (!control.checkVisibility()) continue;
    // Only as a person can: a box that hides its overflow has no scroll bar.
    const fixed = [];
    for (let box = control.parentElement; box; box = box.parentElement) {
      if (getComputedStyle(box).overflowX === "hidden") fixed.push([box, box.scrollLeft]);
    }
    control.scrollIntoView({ block: "center", inline: "center" });
    for (const [box, left] of fixed) box.scrollLeft = left;
    const { left, right, top, bottom } = control.getBoundingClientRect();
    const isReached = (x) => control.contains(document.elementFromPoint(x, (top + bottom) / 2));
    const name = control.ariaLabel || control.textContent || control.name || control.id;
    if (![left + 4, right - 4].every(isReached)) faults.push(`${control.localName} ${name}`);
  }
  for (const box of document.querySelectorAll("*")) if (box.scrollLeft) box.scrollLeft = 0;
  scrollTo(0, 0);
  return faults;
}"""


def clipped_controls(page):
    """Those that are cut off or covered, however the page is scrolled."""
    return page.evaluate(_CLIPPED)


@contextmanager
def tab(browser, url, **options):
    """Fails on a script error, a dialog, a breach of the content security policy, or a request to another host."""
    context = browser.new_context(base_url=url, **{"viewport": LAPTOP} | options)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((url, "blob:")) or faults.append(sent.url))
    try:
        yield page
    finally:
        context.close()
    assert faults == []
