"""Chromium, driven by Playwright."""

import asyncio
import inspect
import re
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from unittest.mock import patch

from playwright._impl._sync_base import EventContextManager, EventInfo, SyncBase
from playwright.sync_api import _generated, expect, sync_playwright

from tests.support.servers import require_program
from tests.support.waiting import TIMEOUT

TIMEOUT_MS = TIMEOUT * 1000
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
# Chromium starts these for each new context, where they take half of its CPU time. No page can see them.
UNUSED_FEATURES = ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"]


def bell(page):
    """The bell's count, which has no text while nothing is unread."""
    return page.locator("[data-belfry-count]")


@contextmanager
def launch_chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright, _loop_hidden_between_calls():
        browser = launch(playwright.chromium)
        yield browser
        browser.close()


def launch(browser_type, **options):
    # Chromium heeds only the last --disable-features, so ours repeats Playwright's.
    disabled = ",".join([*_disabled_by_playwright(browser_type), *UNUSED_FEATURES])
    return _launch(browser_type, f"--disable-features={disabled}", **options)


def _launch(browser_type, *args, **options):
    program = require_program("browser")
    return browser_type.launch(executable_path=program, args=[LOOPBACK_ONLY, *args], **options)


@cache
def _disabled_by_playwright(browser_type):
    with _launch(browser_type) as browser:
        command = browser.new_browser_cdp_session().send("SystemInfo.getInfo")["commandLine"]
    return re.search(r"--disable-features=(\S+)", command)[1].split(",")


@contextmanager
def _loop_hidden_between_calls():
    """Playwright's sync API leaves its event loop marked as running in the caller's thread.

    Django would then refuse queries, and `asyncio.run` and `async_to_sync` would fail.
    """
    loop = asyncio.get_running_loop()

    def inside_loop(function):
        @wraps(function)
        def call(*args, **kwargs):
            __tracebackhide__ = True
            before = asyncio._get_running_loop()
            asyncio._set_running_loop(loop)
            try:
                return function(*args, **kwargs)
            finally:
                asyncio._set_running_loop(before)

        return call

    api = {cls for cls in vars(_generated).values() if inspect.isclass(cls) and issubclass(cls, SyncBase)}
    with ExitStack() as patches:
        for cls in (*api, EventContextManager):
            for name, member in list(vars(cls).items()):
                if inspect.isfunction(member) and name != "__init__":
                    patches.enter_context(patch.object(cls, name, inside_loop(member)))
        patches.enter_context(patch.object(EventInfo, "value", property(inside_loop(EventInfo.value.fget))))
        asyncio._set_running_loop(None)
        patches.callback(asyncio._set_running_loop, loop)
        yield
