"""pytest's own features on our items."""

import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from suites import CONFIG, environment, pytest_command, run_pytest, write

TESTS = {
    "a.test": "RUN: true",
    "b.test": "RUN: false",
    "sub/c.test": "REQUIRES: gpu\nRUN: true",
    "sub/d.test": "XFAIL: *\nRUN: false",
    "sub/e.test": "RUN: true",
    "test_python.py": "def test_it(): pass",
}
both_ways = pytest.mark.parametrize("workers", ["-n0", "-n2"])


@pytest.fixture
def root(tmp_path):
    return write(tmp_path, {"lit.cfg.py": CONFIG, **TESTS})


@both_ways
def test_outcomes_and_junit(root, workers):
    run = run_pytest(root, workers, "-rs", "--durations=0", "--durations-min=0", "--junitxml=out.xml")
    assert "1 failed, 3 passed, 1 skipped, 1 xfailed" in run.output
    assert "SKIPPED [1] sub/c.test:1: requires gpu" in run.output
    assert "call     a.test" in run.output
    suite = ElementTree.parse(root / "out.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["6", "1", "2"]
    assert len(suite.findall("testcase")) == 6


def test_selection(root):
    assert set(run_pytest(root, "-k", "sub and not c.test").verdicts) == {"sub/d.test", "sub/e.test"}
    assert set(run_pytest(root, "-m", "not lit").verdicts) == {"test_python.py::test_it"}
    assert set(run_pytest(root, "-x").verdicts) == {"a.test", "b.test"}
    assert set(run_pytest(root, "--lf").verdicts) == {"b.test"}
    assert "sub/e.test" not in run_pytest(root, "--deselect=sub/e.test").verdicts


@both_ways
def test_a_fixed_test_leaves_the_last_failed_list(root, workers):
    run_pytest(root, workers)
    write(root, {"b.test": "RUN: true"})
    assert run_pytest(root, workers, "--lf").verdicts == {"b.test": "PASS"}
    assert len(run_pytest(root, workers, "--lf").verdicts) == 6


@both_ways
def test_autouse_fixtures_apply_under_their_conftest(tmp_path, workers):
    conftest = """
        import os, pytest

        @pytest.fixture(autouse=True)
        def variable(monkeypatch, request):
            monkeypatch.setenv("NAME", request.node.name)
            monkeypatch.setenv("PATH", "/extra", prepend=os.pathsep)
            yield
            (request.path.parent / "torn-down").touch()
    """
    config = CONFIG + "config.environment['PATH'] += ':/configured'"
    inside = "RUN: printenv NAME | grep -x a.test\nRUN: printenv PATH | grep '^/extra.*/configured'"
    files = {
        "lit.cfg.py": config,
        "in/conftest.py": conftest,
        "in/a.test": inside,
        "out/a.test": "RUN: not printenv NAME",
    }
    assert run_pytest(write(tmp_path, files), workers).verdicts == {"in/a.test": "PASS", "out/a.test": "PASS"}
    assert (tmp_path / "in/torn-down").exists()


def test_marks_from_a_conftest_apply(root):
    conftest = """
        import pytest

        @pytest.fixture
        def refuse():
            pytest.skip("by a fixture")

        def pytest_collection_modifyitems(items):
            by_name = {item.name: item for item in items}
            by_name["a.test"].add_marker(pytest.mark.skip)
            by_name["b.test"].add_marker(pytest.mark.xfail)
            by_name["e.test"].add_marker(pytest.mark.usefixtures("refuse"))
    """
    assert "1 passed, 3 skipped, 2 xfailed" in run_pytest(write(root, {"conftest.py": conftest})).output


@both_ways
@pytest.mark.parametrize("hook", ["setup", "call", "teardown", "makereport", "protocol"])
def test_a_plugins_runtest_hook_sees_every_item(root, hook, workers):
    conftest = f"def pytest_runtest_{hook}(item):\n    print(item.name, file=open('seen', 'a'))"
    run_pytest(write(root, {"conftest.py": conftest}), workers, "-m", "lit")
    assert set((root / "seen").read_text().split()) == {f"{name}.test" for name in "abcde"}


@both_ways
def test_a_listener_hears_three_phases_in_each_process(root, workers):
    conftest = "def pytest_runtest_logreport(report):\n    print(report.when, file=open('seen', 'a'))"
    run_pytest(write(root, {"conftest.py": conftest}), workers, "a.test")
    assert sorted((root / "seen").read_text().split()) == sorted(
        ["setup", "call", "teardown"] * (1 + (workers == "-n2"))
    )


def test_fixtures_of_python_tests_are_torn_down_around_our_items(tmp_path):
    module = """
        import pytest

        @pytest.fixture(scope="package")
        def held():
            yield
            raise RuntimeError("at the end")

        def test_it(held): pass
    """
    files = {
        "lit.cfg.py": CONFIG,
        "a/test_a.py": module,
        "a/z/a.test": "RUN: true",
        "b/test_b.py": "def test_it(): pass",
    }
    run = run_pytest(write(tmp_path, {**files, "c/a.test": "RUN: true", "c/b.test": "RUN: true"}))
    assert "5 passed, 1 error" in run.output
    assert "RuntimeError: at the end" in run.output


def test_a_hook_serves_a_command_for_the_tests_under_it(tmp_path):
    conftest = """
        from pytest_dxil import Outcome

        def pytest_lit_find_tool(command):
            if command.name == "upper":
                return lambda command, stdin: Outcome(0, stdin.upper())
            if command.name == "broken":
                return lambda command, stdin: 1 / 0
            if command.name == "tr":
                return lambda command, stdin: None
    """
    upper = "RUN: echo a | tr a b | upper | grep B"
    files = {"lit.cfg.py": CONFIG, "in/conftest.py": conftest, "in/a.test": upper, "in/b.test": "RUN: not broken"}
    run = run_pytest(write(tmp_path, {**files, "out/a.test": upper}))
    assert run.verdicts == {"in/a.test": "PASS", "in/b.test": "UNRESOLVED", "out/a.test": "FAIL"}
    assert "ZeroDivisionError: division by zero (raised at" in run.output


def test_a_run_with_no_run_lines_loads_and_collects_nothing(tmp_path):
    module = """
        import sys

        def test_it():
            loaded = {name for name in sys.modules if name.partition(".")[0] in ("pytest_dxil", "lit", "filecheck")}
            names = {name.rpartition(".")[2] for name in loaded}
            listed = {"collect", "helper_scripts", "features", *sys.modules["pytest_dxil.features"].FEATURES}
            assert names == {"pytest_dxil", "plugin", "options", "hookspecs", "fixtures", "private", *listed}
    """
    write(tmp_path, {"test_a.py": module, "shader.hlsl": "void main() {}", "empty.ll": ""})
    done = subprocess.run(pytest_command(), cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert "collected 1 item\n" in done.stdout
    assert done.returncode == 0, done.stdout
