"""The HTML pages in a real browser, opened from files."""

import pytest
from browsing import open_browser, shown
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from tiny_dxc import AWKWARD

from pytest_dxil.dxil import load
from pytest_dxil.dxil.calls import Call
from pytest_dxil.features.coverage.feature import Reached, Totals


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


def search(browser, text):
    box = browser.find_element(By.ID, "search")
    box.send_keys(Keys.CONTROL, "a")
    box.send_keys(text)


def open_coverage(browser, folder, source, test="a.hlsl", calls=()):
    note = Reached(test, [Call(*call) for call in calls], ["gvn"], [])
    (folder / "page.html").write_text(Totals(load(source), [note]).html(), encoding="utf-8")
    browser.get((folder / "page.html").as_uri())


def assert_is_text(browser, scripts):
    assert AWKWARD in browser.find_element(By.TAG_NAME, "body").text
    assert browser.title.startswith("DXIL")
    assert len(browser.find_elements(By.CSS_SELECTOR, "script, img, a:not([href^='#'])")) == scripts
    assert browser.get_log("browser") == []


def test_the_reference_is_searched_by_opcode_and_by_words(browser, command, tmp_path):
    command("gen", "docs-ref", "-o", "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    assert len(shown(browser, "article")) == 258
    search(browser, "32")
    assert shown(browser, "article h3 a") == ["FirstbitLo"]
    assert shown(browser, "h2") == ["Operations"]
    assert shown(browser, "#count")[0].startswith("1 of ")
    search(browser, "WAVE ballot")
    assert shown(browser, "article h3 a") == ["WaveActiveBallot"]
    assert shown(browser, "h2") == ["Operations", "Intrinsics"]


@pytest.mark.parametrize(("kind", "scripts"), [("docs-ref", 1), ("docs-spec", 0)])
def test_descriptions_stay_text(browser, command, tmp_path, tree, kind, scripts):
    command("gen", kind, "-o", "page.html", "--dxc-source", tree)
    browser.get((tmp_path / "page.html").as_uri())
    assert_is_text(browser, scripts)


def test_coverage_shows_what_was_missed(browser, tmp_path):
    open_coverage(browser, tmp_path, None, calls=[[13, "unary", "f32"], [80, "barrier", ""]])
    assert shown(browser, "#totals tr")[0].split() == ["Operations", "2", "of", "258"]
    assert shown(browser, "tr.reached > :first-child") == ["Sin", "Barrier", "gvn"]
    browser.find_element(By.ID, "only-missed").click()
    assert shown(browser, "tr.reached > :first-child") == ["Sin"]
    search(browser, "13")
    assert shown(browser, "span.missed") == ["f16"]


def test_names_of_tests_and_calls_stay_text_in_coverage(browser, tmp_path, tree):
    open_coverage(browser, tmp_path, tree, test=AWKWARD, calls=[[0, "knob", "f32"], [9, "x", AWKWARD]])
    assert_is_text(browser, 1)
    assert AWKWARD in shown(browser, "tr.reached")[0]
