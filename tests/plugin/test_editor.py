"""What VS Code's pytest adapter needs, with a stand-in that has its name and reads items by its rules."""

import json

import pytest
from suites import CONFIG, run_pytest, write

ADAPTER = """
    import json
    outcomes = {}

    def name_of(item):
        return "::".join([str(item.path), *item.nodeid.split("::")[1:]])

    def pytest_runtest_protocol(item):
        outcomes[name_of(item)] = "ran"

    def pytest_exception_interact(node, call):
        outcomes[name_of(node)] = call.excinfo.typename

    def pytest_sessionfinish(session):
        files = {name_of(item): str(item.parent.path) for item in session.items}
        with open("seen.json", "w") as file:
            json.dump(files if session.config.option.collectonly else outcomes, file)
"""
SITE = """
import os
config.test_source_root = os.path.abspath("src")
config.test_exec_root = os.path.dirname(__file__)
"""
TWO_FOR_A_FILE = """
import lit.Test
class Variants(lit.formats.FileBasedTest):
    def getTestsForPath(self, suite, parts, settings, local):
        if parts[-1].endswith(".test"):
            yield from (lit.Test.Test(suite, (*parts, name), local) for name in ("one", "two"))
    def execute(self, test, settings):
        return lit.Test.Result(lit.Test.PASS)
config.test_format = Variants()
"""
PLAIN = {"src/a.test": "RUN: true", "src/sub/b.test": "RUN: true", "src/sub/c[1].test": "RUN: true"}
LAYOUTS = {
    "no-config": (PLAIN, ["src"], 3),
    "config-and-python": ({**PLAIN, "src/lit.cfg.py": CONFIG, "src/test_it.py": "def test_it(): pass"}, ["src"], 4),
    "two-builds": ({**PLAIN, "x/lit.site.cfg.py": CONFIG + SITE, "y/lit.site.cfg.py": CONFIG + SITE}, ["x", "y"], 6),
    "custom-format": ({**PLAIN, "src/lit.cfg.py": CONFIG + TWO_FOR_A_FILE}, ["src"], 6),
}


def through_adapter(root, *arguments):
    run = run_pytest(root, "-pvscode_pytest", f"--rootdir={root}", *arguments)
    assert run.exit_code in (0, 1), run
    return json.loads((root / "seen.json").read_text())


@pytest.mark.parametrize(("files", "paths", "count"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_test_is_listed_in_its_own_file_and_runs_by_its_name(tmp_path, files, paths, count):
    root = write(tmp_path, {"vscode_pytest.py": ADAPTER, **files})
    listed = through_adapter(root, "--collect-only", *paths)
    assert len(listed) == count
    assert all(name.partition("::")[0] == file for name, file in listed.items())
    for some in (list(listed)[::2], list(listed)[1::2]):
        assert through_adapter(root, *some) == dict.fromkeys(some, "ran")


def test_a_failure_is_no_error_and_keeps_its_id_and_text(tmp_path):
    root = write(tmp_path, {"vscode_pytest.py": ADAPTER, "lit.cfg.py": CONFIG, "sub/a.test": "RUN: false"})
    run = run_pytest(root, "-pvscode_pytest")
    assert run.verdicts == {"sub/a.test": "FAIL"}
    assert "to reproduce: pytest sub/a.test" in run.output
    assert list(json.loads((root / "seen.json").read_text()).values()) == ["AssertionError"]
