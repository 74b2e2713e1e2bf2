"""A made-up feature that uses every part of the interface, under each command."""

import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

OPTIONS = """
from pytest_dxil.features import Option
OPTIONS = [Option("--lit-only", "run the tests with this in their name", also=("dxil-lit",))]
STORED_AS = "only"
"""
FEATURE = """
import os
import re
from dataclasses import dataclass
from pytest_dxil.features.feature import Feature, Selection, Summary

@dataclass
class Seen:
    text: str

class Only(Feature[Seen]):
    def select(self, tests):
        assert all(test.terms is not None for test in tests)  # That takes pytest's fixtures.
        with open("asked", "a") as file:
            file.write("x")
        left_out = [test.name for test in tests if self.settings.get("lit_only") not in os.path.basename(test.path)]
        return Selection(left_out, "unwanted", may_be_all=True, facts=len(tests))

    def inspect(self, test):
        return Seen("listed")

    def inspect_file(self, path, suffixes):
        return Seen("stray") if path.endswith(".stray") and self.settings.get("lit_only") == "stray" else None

    def observe(self, test, transcript):
        return Seen(f"{test.lit_name} of {self.selection.facts} of {len(self.settings.tests())}")

    def summarize(self, notes):
        return Summary("only", sorted(note.text for note in notes.values()))

    def finish(self, notes):
        is_asked = any("bad" in name for name in notes)
        return list(notes) if is_asked and self.settings.terminal.ask("mended? ").strip() == "y" else []

FEATURE = Only
"""
SITE = """
import os, pytest_dxil.features as features
features.__path__.append(os.path.dirname(__file__))
features.FEATURES += ("only",)
"""
COMMANDS = {
    "pytest": ["pytest"],
    "xdist": ["pytest", "-n2"],
    "lit": ["dxil-lit", "-j1", "--xunit-xml-output=out.xml"],
    "lit-workers": ["dxil-lit", "-j2", "--xunit-xml-output=out.xml"],
}


@pytest.fixture
def run(tmp_path):
    config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n"
    files = {
        "site/sitecustomize.py": SITE,
        "site/only/__init__.py": OPTIONS,
        "site/only/feature.py": FEATURE,
        "s/lit.cfg": config + "config.test_format = lit.formats.ShTest()\n",
        "s/good1.test": "RUN: true\n",
        "s/good2.test": "RUN: true\n",
        "s/bad.test": "RUN: false\n",
        "s/a.stray": "RUN: true\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(command, *arguments, answer="", **variables):
        argv = [os.path.join(os.path.dirname(sys.executable), command), *arguments]
        env = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), **variables}
        return subprocess.run(argv, cwd=tmp_path, env=env, input=answer, text=True, capture_output=True, check=False)

    return run


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_tests_that_are_left_out_are_counted_apart(run, tmp_path, command):
    done = run(*command, "s", "--lit-only=good")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "s :: good1.test of 3 of 3\ns :: good2.test of 3 of 3\n" in done.stdout
    assert (tmp_path / "asked").read_text() == "x"
    if command[0] == "pytest":
        assert re.search(r"2 passed,( \d+ warnings?,)? 1 unwanted", done.stdout)
    else:
        assert "Passed  : 2" in done.stdout and "Unwanted: 1" in done.stdout
        assert ElementTree.parse(tmp_path / "out.xml").find("*/testcase[@name='bad.test']/skipped") is not None


@pytest.mark.parametrize("command", [COMMANDS["xdist"], COMMANDS["lit-workers"]], ids=["xdist", "lit"])
def test_an_empty_selection_may_pass(run, command):
    flag = ["--lit-only=none"] if command[0] == "pytest" else []
    done = run(*command, "s", *flag, LIT_OPTS="" if flag else "--lit-only none")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "unwanted" in done.stdout.lower() and "passed" not in done.stdout.lower()


@pytest.mark.parametrize("command", [COMMANDS["pytest"], COMMANDS["lit"]], ids=["pytest", "lit"])
@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("n\n", 1)])
def test_a_feature_asks_below_its_summary_and_settles_the_exit_code(run, command, answer, code):
    done = run(*command, "s", "--lit-only=bad", answer=answer)
    assert done.returncode == code, done.stdout + done.stderr
    assert done.stdout.index("s :: bad.test of 3") < done.stdout.index("mended? ")


def test_tests_and_other_files_are_inspected_without_a_run(run):
    assert "\nlisted\nlisted\n" in run("pytest", "s", "--lit-only=good", "--collect-only").stdout
    assert "\nstray\n" in run("pytest", "s", "--lit-only=stray", "--collect-only").stdout


def test_shards_store_notes_and_account_for_tests_that_are_left_out(run, tmp_path):
    for number in (1, 2):
        run("pytest", "s", "--lit-only=good", f"--lit-shard={number}/2", f"--lit-results=r/{number}.json")
    done = run("dxil-merge", "r")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "only:\n  s :: good1.test" in done.stdout and "2 passed, 1 skipped" in done.stdout
    path = next(path for path in (tmp_path / "r").iterdir() if "good1.test of" in path.read_text())
    results = json.loads(path.read_text())
    next(test for test in results["tests"] if "only" in test)["only"]["format"] = 2
    path.write_text(json.dumps(results))
    assert "it has format 2, and this pytest-dxil reads 1" in run("dxil-merge", "r").stderr
