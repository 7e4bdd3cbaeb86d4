"""Headless Chromium that can resolve no host other than the loopback address."""

import os
from contextlib import contextmanager

from selenium import webdriver

from tests.programs import find_program

_FLAGS = [
    "--headless",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--window-size=1200,800",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def start_chromium():
    """Yield a WebDriver that records the console log, and waits up to 60 s for an element."""
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium's sandbox does not start as root.
    service = webdriver.ChromeService(find_program("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.implicitly_wait(60)
        yield browser
