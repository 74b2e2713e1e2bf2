"""The page of `dxil-trace --html` in a real browser."""

from pathlib import Path

import failing_shaders as failing
import pytest
from browsing import open_browser
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "</script><img src=x onerror=document.title='run'><!-- {{ 1 }} &lt;"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


@pytest.fixture
def open_page(trace, browser):
    def run(source, *options):
        assert trace(source, "--html", "page.html", *options)[0] == 0
        browser.get(Path("page.html").absolute().as_uri())

    return run


def shown(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()
    return shown(browser, "[aria-current] .name")[0]


def test_stepping_and_searching_a_long_shader(open_page, browser):
    open_page(failing.long_shader(34))
    names = shown(browser, "nav .name")
    assert names[:2] == ["the shader", "the front end"]
    assert [press(browser, key) for key in ("j", Keys.DOWN, "k", Keys.UP)] == [names[i] for i in (3, 4, 3, 2)]

    assert press(browser, "/", "float @dx.op.loadI", Keys.ENTER) == "dxilgen"
    assert shown(browser, "nav button:not(.unmatched) .found")[0] == "0→3"
    assert set(shown(browser, ".added mark")) == {"float @dx.op.loadI"}
    assert any("dx.hl.op" in line for line in shown(browser, ".removed"))
    left, right = (browser.find_element(By.CLASS_NAME, side).rect for side in ("removed", "added"))
    assert browser.find_element(By.TAG_NAME, "nav").rect["width"] <= left["x"] < right["x"]

    press(browser, Keys.ESCAPE, *"n" * 8)
    assert browser.execute_script("return document.querySelector('main').scrollTop") > 0
    assert shown(browser, ".fold")
    press(browser, "u")
    assert not shown(browser, ".fold")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_crash_opens_at_its_pass_and_text_stays_text(open_page, browser):
    open_page(f"{failing.CRASH}// {MARKUP}\n", "--", "-T", "cs_6_0", f"-DA={MARKUP[:28]}")
    assert shown(browser, "[aria-current] .name") == [failing.CRASHING_PASS]
    assert any("i32 -1" in line for line in shown(browser, "td"))
    browser.find_element(By.CSS_SELECTOR, "nav button").click()
    press(browser, "/", "<img src=")
    assert f"// {MARKUP}" in shown(browser, "td")
    assert MARKUP[:28] in browser.title
    assert not browser.find_elements(By.TAG_NAME, "img")
