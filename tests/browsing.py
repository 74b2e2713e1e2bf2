"""A real browser for the tests of the HTML pages. It reaches no network."""

import os

from references import program
from selenium import webdriver
from selenium.webdriver.common import utils

OFFLINE = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"),
    *("--no-first-run", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


class LoopbackService(webdriver.ChromeService):
    """A bare Debian root has no name `localhost`."""

    @property
    def service_url(self):
        return f"http://127.0.0.1:{self.port}"

    def is_connectable(self):
        return utils.is_connectable(self.port, "127.0.0.1")


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [
        "--headless",
        "--disable-gpu",
        "--remote-debugging-pipe",
        *OFFLINE,
        *(["--no-sandbox"] if as_root else []),
    ]:
        options.add_argument(flag)
    return webdriver.Chrome(options, LoopbackService(program("chromedriver")))


def shown(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
    )
    return browser.execute_script(script, selector)
