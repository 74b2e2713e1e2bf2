"""Runs `dxil-lit` and `lit` on copies of one suite, and compares what they print, write and return."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from ci_suites import CONFIG, FAILS, FLAKY, PASSES, write_suite
from launching import survivors
from references import program

EVERY_VERDICT = {
    "pass.test": PASSES,
    "fail.test": FAILS,
    "flaky.test": FLAKY,
    "hopeless.test": "ALLOW_RETRIES: 1\n" + FAILS,
    "no run line.test": "",
    "sub/xfail.test": "XFAIL: *\n" + FAILS,
    "sub/xpass.test": "XFAIL: *\n" + PASSES,
    "build/requires[1].test": "REQUIRES: gpu\n" + PASSES,
    "build/unsupported.test": "UNSUPPORTED: true\n" + PASSES,
    "off/lit.local.cfg": "config.unsupported = True",
    "off/a.test": PASSES,
    "nested/lit.cfg": CONFIG + "config.name = 'inner'",
    "nested/a.test": PASSES,
}
OWN_FORMAT = """
import os, sys
sys.path.insert(0, os.path.dirname(__file__))
import own_format
config.test_format = own_format.Format()
"""
OWN_FORMAT_MODULE = """
import lit.formats, lit.Test
SLOW = lit.Test.ResultCode("SLOW", "Too Slow", True)
class Format(lit.formats.TestFormat):
    def getTestsInDirectory(self, suite, parts, lit_config, config):
        return [lit.Test.Test(suite, (*parts, name), config) for name in ("fast", "slow") if not parts]
    def execute(self, test, lit_config):
        result = lit.Test.Result(SLOW if test.path_in_suite == ("slow",) else lit.Test.PASS, "the output")
        result.addMetric("size", lit.Test.toMetricValue(7))
        return result
"""


class Pair:
    def __init__(self, root):
        self.root = root

    def write(self, files, config=""):
        write_suite(self.root / "lit" / "suite", files, config)
        shutil.copytree(self.root / "lit", self.root / "dxil-lit", dirs_exist_ok=True)

    def run(self, command, *args, env=None):
        folder = self.root / command
        env = {**os.environ, **(env or {})}
        done = subprocess.run(
            [program(command), *args], cwd=folder, env=env, capture_output=True, text=True, timeout=300
        )
        return done.returncode, *(steady(text.replace(str(folder), "ROOT")) for text in (done.stdout, done.stderr))

    def agree(self, *args, env=None):
        ours, lits = (self.run(command, "-j1", "--order=lexical", *args, env=env) for command in ("dxil-lit", "lit"))
        assert ours == lits
        return ours

    def reports(self, name):
        return [(self.root / command / name).read_text() for command in ("dxil-lit", "lit")]

    def left_running_by(self, command):
        folder = (self.root / command).resolve()
        return [found for found in psutil.process_iter(["cwd"]) if Path(found.info["cwd"] or "").is_relative_to(folder)]


def steady(text):
    """Drop times, the program's name, and the line of lit's source that a note comes from."""
    text = re.sub(r"(?s)^usage: .*?\n(?=\S)", "usage\n", text)  # Ours has more flags.
    text = re.sub(r"(?m)^(?:dxil-)?lit: (?:\S+/lit/\w+\.py:\d+: )?", "", text)
    return re.sub(r"Testing Time: [\d.]+s", "Testing Time", text)


@pytest.fixture
def pair(tmp_path):
    pair = Pair(tmp_path)
    pair.write(EVERY_VERDICT)
    yield pair
    for process in pair.left_running_by("lit"):  # lit does not end the commands of the tests that it gives up.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


FLAGS = {
    "quiet": (["-q"], 1),
    "shown-groups": (["--show-unsupported", "--show-xfail", "--show-pass", "--show-flakypass"], 1),
    "filters": (["--filter=PASS|fail", "--filter-out=sub/x?pass", "--ignore-fail"], 0),
    "filter-matches-nothing": (["--filter=absent"], 2),
    "empty-run-allowed": (["--filter=absent", "--allow-empty-runs"], 0),
    "xfail": (["--xfail=fail.test;tiny :: pass.test;sub/xpass.test", "--xfail-not=sub/xpass.test;sub/xfail.test"], 1),
    "unsupported": (["--unsupported=fail.test", "--unsupported-not=build/unsupported.test", "--exclude-xfail"], 1),
    "retries": (["--max-retries-per-test=2"], 1),
    "shard": (["--num-shards=3", "--run-shard=2"], 1),
    "empty-shard": (["--num-shards=30", "--run-shard=30"], 0),
    "bad-shard": (["--num-shards=4", "--run-shard=5"], 2),
    "show": (["--show-tests", "--show-suites"], 0),
    "unknown-flag": (["--no-such-flag"], 2),
}


@pytest.mark.parametrize(("flags", "code"), FLAGS.values(), ids=FLAGS)
def test_flags(pair, flags, code):
    assert pair.agree("suite", *flags)[0] == code


def test_paths_that_repeat_or_hold_nothing(pair):
    _, output, errors = pair.agree("suite/pass.test", "suite/pass.test", "suite/absent.test", "suite/nested")
    assert "Passed: 3" in output
    assert "contained no tests" in errors
    assert pair.agree("suite/absent.test")[0] == 2


def test_parameters_paths_and_lit_opts_reach_the_workers(pair, tmp_path):
    (tmp_path / "tool").write_text('#!/bin/sh\ntest "$1" = "a=b c"\n')
    (tmp_path / "tool").chmod(0o755)
    config = "config.substitutions.append(('%value', lit_config.params['value']))\nlit_config.note('loaded')"
    pair.write({"tool/a.test": "RUN: tool '%value'\n", "tool/b.test": PASSES}, config)
    env = {"LIT_OPTS": "-j2 -q '-Dvalue=a=b c' --diagnostic-level=note --no-terse-summary"}
    code, output, errors = pair.agree("suite/tool", "--param", "value=other", "--path", str(tmp_path), env=env)
    assert (code, errors.count("loaded")) == (0, 1)
    assert "Passed: 2" in output


def test_a_build_tree_with_a_site_config(pair):
    site = """import os
config.test_exec_root = os.path.dirname(__file__)
config.test_source_root = os.path.join(config.test_exec_root, "..", "suite")
lit_config.load_config(config, os.path.join(config.test_source_root, "lit.cfg.py"))
"""
    pair.write({"../out/lit.site.cfg.py": site})
    assert "XFAIL: tiny :: sub/xfail.test" in pair.agree("out/sub", "out/pass.test")[1]


def test_a_broken_config(pair):
    pair.write({}, "lit_config.fatal('no compiler')")
    assert pair.agree("suite") == (2, "", "ROOT/suite/lit.cfg.py:5: fatal: no compiler\n")


def test_failures_of_the_last_run_go_first_or_alone(pair):
    pair.agree("suite", "--filter=:: (pass|fail)")
    assert "Testing: 1 of" in pair.agree("suite", "--filter-failed")[1]
    assert "FAIL: tiny :: fail.test (1 of" in pair.run("dxil-lit", "suite", "-j1")[1]


def test_a_timeout(pair):
    pair.write({"slow.test": "RUN: sleep 200\n"})
    assert "TIMEOUT: tiny :: slow.test" in pair.agree("suite/slow.test", "--timeout=1")[1]


@pytest.mark.parametrize("workers", ["-j1", "-j2"])
@pytest.mark.parametrize("limit", ["--max-failures=1", "--max-time=3"])
def test_a_limit_ends_tests_that_are_still_running(pair, workers, limit):
    first = FAILS if "failures" in limit else "RUN: sleep 200\n"
    pair.write({"stop/a.test": first} | {f"stop/{name}.test": "RUN: sleep 100\n" for name in "bcdef"})
    assert "skipping remaining tests" in pair.agree("suite/stop", workers, limit)[2]
    assert not survivors(pair.left_running_by("dxil-lit"))


def test_reports_from_two_workers(pair):
    pair.agree(
        "suite",
        "-q",
        "-j2",
        "--print-result-after=off",
        "--filter-out=off/",
        "-o",
        "r.json",
        "--xunit-xml-output=r.xml",
    )
    ours, lits = map(json.loads, pair.reports("r.json"))
    assert (ours.keys(), ours["__version__"]) == (lits.keys(), lits["__version__"])
    assert [(test["name"], test["code"], test.keys()) for test in ours["tests"]] == [
        (test["name"], test["code"], test.keys()) for test in lits["tests"]
    ]
    ours, lits = (
        [(node.tag, node.attrib | {"time": ""}) for node in ElementTree.fromstring(text).iter()]
        for text in pair.reports("r.xml")
    )
    assert ours == lits


def test_a_format_keeps_its_own_codes_and_metrics(pair):
    pair.write({"own_format.py": OWN_FORMAT_MODULE}, OWN_FORMAT)
    output = pair.agree("suite", "-a", "--filter=tiny")[1]
    assert "SLOW: tiny :: slow" in output
    assert "size: 7" in output


PATCHES_LIT = """
import lit.TestRunner, lit.Test
lit.TestRunner.executeShTest = lambda *args: lit.Test.Result(lit.Test.FAIL, "patched")
"""
MAKES_A_MODULE = """
import sys, types
sys.modules["made"] = made = types.ModuleType("made")
exec("def group(test): return None", vars(made))
config.parallelism_group = made.group
"""


@pytest.mark.parametrize("no_fork", ["0", "1"], ids=["forked", "started-anew"])
@pytest.mark.parametrize(("config", "code"), [(PATCHES_LIT, 1), (MAKES_A_MODULE, 0)], ids=["patch", "module"])
def test_workers_have_what_a_config_did_to_its_process(pair, config, code, no_fork):
    pair.write({"two/a.test": PASSES, "two/b.test": PASSES}, config)
    assert pair.agree("suite/two", "-j2", "--print-result-after=off", env={"PYTEST_DXIL_NO_FORK": no_fork})[0] == code


def test_a_config_with_a_format_of_its_own_runs_once(pair):
    counts = "with open('loads', 'a') as loads: loads.write('.')"
    pair.write({"own/lit.cfg": f"{CONFIG}{OWN_FORMAT}{counts}", "own/own_format.py": OWN_FORMAT_MODULE})
    pair.agree("suite/own", "-j2", "--print-result-after=off", env={"PYTEST_DXIL_NO_FORK": "0"})
    assert pair.reports("loads") == [".", "."]


def test_a_config_that_leaves_a_thread_running(pair):
    config = "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()"
    pair.write({"two/a.test": PASSES, "two/b.test": FAILS}, config)
    assert pair.agree("suite/two", "-j2", "--print-result-after=off", env={"PYTHONWARNINGS": "ignore"})[0] == 1


def test_a_parallelism_group_holds_across_workers(pair):
    alone = "RUN: sh -c 'mkdir lock && sleep 0.5 && rmdir lock'\n"
    config = "lit_config.parallelism_groups['one'] = 1\nconfig.parallelism_group = 'one'"
    pair.write({f"group/{name}.test": alone for name in "abc"}, config)
    assert pair.agree("suite/group", "-j2", "--print-result-after=off")[0] == 0


GOOGLETEST = """
#include <gtest/gtest.h>
TEST(Sums, Pass) {}
TEST(Sums, Fail) { EXPECT_EQ(1, 2); }
TEST(Sums, Skip) { GTEST_SKIP(); }
TEST(Other, Pass) {}
"""


def test_googletest(pair, tmp_path):
    build = [program("g++"), "-xc++", "-", "-o", tmp_path / "binary", "-lgtest_main", "-lgtest", "-pthread"]
    subprocess.run(build, input=GOOGLETEST, text=True, check=True)
    config = CONFIG + "config.test_format = lit.formats.GoogleTest('.', 'Tests')"
    pair.write({"unit/lit.cfg": config})
    for command in ("lit", "dxil-lit"):
        shutil.copy(tmp_path / "binary", tmp_path / command / "suite/unit/SumTests")
    output = pair.agree("suite/unit", "-j2", "--print-result-after=off")[1]
    assert "tiny :: ./SumTests/Sums/Fail" in output
    assert "Total Discovered Tests: 4" in output
    # lit's pieces depend on the number of cores, so that shards on two machines may overlap.
    assert "./SumTests/1/4" in pair.run("dxil-lit", "suite/unit", "--num-shards=2", "--run-shard=2")[1]
