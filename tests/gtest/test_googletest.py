"""GoogleTest suites, on a real binary. lit is the reference for the verdicts."""

import json
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from ci_suites import forget_outer_ci
from references import program

CONFIG = """\
import lit.formats
config.name = "unit"
config.suffixes = []
config.test_format = lit.formats.GoogleTest({arguments})
config.environment.update(lit_config.params, CASE_LOG={log!r})
"""
RECORDER = """\
import json, os
from pytest_dxil.plugin.results import result_of
def pytest_runtest_logreport(report):
    if report.when == "call" and "PYTEST_XDIST_WORKER" not in os.environ:
        verdict = result_of(report).verdict.value if result_of(report) else "PASS"
        with open("verdicts", "a") as file:
            print(json.dumps([report.nodeid.partition("::")[2], report.location[2], verdict]), file=file)
"""
ROUGH = ["Rough.First", "Rough.FailsEarly", "Rough.Culprit", "Rough.Last"]
MANY = [f"Many/Many.Passes/{index}" for index in range(40)]


class Suite:
    def __init__(self, pytester, binary):
        self.pytester, self.binary, self.path = pytester, binary, pytester.path
        pytester.makeconftest(RECORDER)
        self.configure()

    def configure(self, arguments="'.', 'Tests'", place="sub dir/CasesTests", more=""):
        shutil.rmtree(self.path / "sub dir", ignore_errors=True)
        (self.path / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.binary, self.path / place)
        (self.path / "lit.cfg.py").write_text(CONFIG.format(arguments=arguments, log=str(self.path / "log")) + more)

    def run(self, *args, **env):
        for name in ("log", "verdicts"):
            (self.path / name).write_text("")
        params = [f"--lit-param={name}={value}" for name, value in env.items()]
        self.result = self.pytester.runpytest_subprocess("-p", "no:randomly", *params, *args, timeout=120)
        rows = [json.loads(line) for line in (self.path / "verdicts").read_text().splitlines()]
        self.by_lit_name = {name: verdict for _, name, verdict in rows}
        started = [line.rpartition(" ") for line in (self.path / "log").read_text().splitlines()]
        self.starts = Counter(case for case, _, _ in started)
        self.started = sorted(self.starts)
        self.processes = len({pid for _, _, pid in started})
        return {case: verdict for case, _, verdict in rows}

    def under_lit(self, *args, command="lit"):
        argv = [program(command), "-j1", "--show-skipped", "-o", "lit.json", *args, "."]
        self.done = subprocess.run(argv, cwd=self.path, capture_output=True, text=True, errors="replace")
        output = self.done.stdout
        skipped = output.partition("Skipped Tests (")[2].partition("\n\n")[0].splitlines()[1:]  # Not in its JSON.
        tests = json.loads((self.path / "lit.json").read_text())["tests"]
        return {test["name"]: test["code"] for test in tests} | {name.strip(): "SKIPPED" for name in skipped}


@pytest.fixture
def suite(pytester, binary, monkeypatch):
    forget_outer_ci(monkeypatch)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    return Suite(pytester, binary)


@pytest.mark.parametrize(
    ("arguments", "place"),
    [("'.', 'Tests'", "sub dir/CasesTests"), ("'Debug;Release', 'Tests', ['env']", "sub dir/Release/CasesTests")],
)
def test_names_and_verdicts_are_lits(suite, arguments, place):
    suite.configure(arguments, place)
    verdicts = suite.run()
    assert suite.by_lit_name == suite.under_lit()
    assert Counter(verdicts.values()) == {"PASS": 53, "FAIL": 4, "SKIPPED": 1}
    assert suite.starts == {case: 1 + (verdict == "FAIL") for case, verdict in verdicts.items()}
    assert suite.processes == 1 + 4  # Each failure is tried again alone.


def test_a_failure_shows_its_own_output_and_a_skip_its_reason(suite):
    suite.run("-rs", "--junitxml=out.xml", "-k", "Plain.Fails or Plain.Skips or FailsEarly")
    suite.result.stdout.fnmatch_lines(
        [
            "sub dir/CasesTests: Plain.Fails failed",
            "said * before failing*cases.cpp:*: Failure",
            "*Which is: 2",
            "to reproduce: pytest 'sub dir/CasesTests::Plain.Fails'",
            "SKIPPED*no device",
        ]
    )
    first = next(ElementTree.parse(suite.path / "out.xml").iter("failure"))
    assert "early failure" not in first.text


def test_a_node_id_runs_one_case(suite):
    assert suite.run("sub dir/CasesTests::Plain/Values.IsOdd/1") == {"Plain/Values.IsOdd/1": "FAIL"}
    assert suite.started == ["Plain/Values.IsOdd/1"]


def test_workers_share_batches_and_run_each_selected_case_once(suite):
    assert suite.run("-n2", "-k", "Many") == dict.fromkeys(MANY, "PASS")
    assert (suite.starts, suite.processes) == (Counter(MANY), 8)


def test_a_config_that_turns_sharding_off_gets_one_process(suite):
    suite.configure(more="lit_config.gtest_sharding = False")
    assert suite.run("-n2", "-k", "Many") == dict.fromkeys(MANY, "PASS")
    assert (suite.starts, suite.processes) == (Counter(MANY), 1)


def test_workers_that_may_be_remote_run_each_case_alone(suite):
    workers = ["--px=id=proxy//popen//execmodel=thread", "--tx=2*popen//via=proxy", "--dist=load"]
    assert len(suite.run(*workers, "-k", "Rough")) == 4
    assert (suite.started, suite.processes) == (sorted(ROUGH), 4)


def test_a_wrapper_that_takes_only_lits_command_lines(suite):
    wrapper = suite.path / "strict.sh"
    wrapper.write_text('case "$2 $3" in " " | "--gtest_list_tests --gtest_filter=-"*) exec "$@";; esac; exit 9')
    expected = suite.run("-k", "Rough")
    suite.configure(f"'.', 'Tests', ['sh', {str(wrapper)!r}]")
    assert suite.run("-k", "Rough") == expected
    assert suite.started == sorted(ROUGH)
    assert suite.under_lit(command="dxil-lit") == suite.under_lit()
    (suite.path / "lit.cfg.py").write_text(
        (suite.path / "lit.cfg.py").read_text() + "config.environment.update(REPORT='{', GTEST_FILTER='*.Culprit')"
    )
    assert "FAIL" in suite.under_lit(command="dxil-lit").values()
    assert "it wrote a damaged JSON report" in suite.done.stderr


def test_last_failed_runs_only_the_failed(suite):
    failed = [case for case, verdict in suite.run().items() if verdict == "FAIL"]
    suite.run("--lf")
    assert suite.started == sorted(failed)


def test_shards_run_each_case_once(suite):
    started = []
    for shard in ("1/2", "2/2"):
        assert sorted(suite.run(f"--lit-shard={shard}", "-k", "Many")) == suite.started
        started += suite.started
    assert sorted(started) == sorted(MANY)


def test_the_environment_cannot_hide_cases_or_progress(suite):
    env = {"GTEST_TOTAL_SHARDS": 3, "GTEST_SHARD_INDEX": 1, "GTEST_BRIEF": 1, "GTEST_COLOR": "yes", "FAULT": "abort"}
    assert list(suite.run("-k", "Rough", **env).values()) == ["PASS", "FAIL", "FAIL", "PASS"]
    assert suite.started == sorted(ROUGH)


def test_the_configs_filter_chooses_cases_as_under_lit(suite):
    suite.configure(more="config.environment['GTEST_FILTER'] = 'Rough.*'\n")
    assert list(suite.run()) == ROUGH
    assert suite.by_lit_name == suite.under_lit()


def test_a_crash_is_reported_at_its_case(suite):
    suite.run("-n2", "-k", "Rough or Many", FAULT="abort")
    suite.result.assert_outcomes(passed=42, failed=2)
    suite.result.stdout.fnmatch_lines(["*Rough.Culprit did not finish*killed by SIGABRT", "last words"])
    assert suite.started == sorted(ROUGH + MANY)


def test_a_hang_is_reported_at_its_case(suite):
    verdicts = suite.run("--lit-timeout=2", "-k", "Culprit or Rough.Last", FAULT="hang")
    assert list(verdicts.values()) == ["TIMEOUT", "PASS"]


def test_a_binary_that_cannot_list_is_one_failure_as_under_lit(suite):
    suite.configure(more="config.environment['FAULT'] = 'listing'\n")
    suite.run()
    suite.result.stdout.fnmatch_lines(["*CasesTests: with --gtest_list_tests it exited with 3", "no list today"])
    assert suite.by_lit_name == suite.under_lit()


def test_a_file_that_cannot_start_is_one_failure(suite):
    (suite.path / "NotesTests").write_text("not a program")
    suite.run("-k", "Notes or Rough.First")
    suite.result.assert_outcomes(passed=1, failed=1)
    suite.result.stdout.fnmatch_lines(["NotesTests: cannot run *: Permission denied"])


def test_a_case_that_a_mark_skips_does_not_run(suite):
    mark = "def pytest_collection_modifyitems(items):\n    [i.add_marker('skip') for i in items if 'Early' in i.name]\n"
    suite.pytester.makeconftest(RECORDER + mark)
    suite.run("-k", "Rough")
    suite.result.assert_outcomes(passed=3, skipped=1)
    assert (len(suite.started), suite.processes) == (3, 1)


def test_a_fixture_of_each_case_reaches_only_that_case(suite):
    fixture = (
        "import pytest\n@pytest.fixture(autouse=True)\ndef fault(request, monkeypatch):\n"
        "    monkeypatch.setenv('FAULT', 'fails-at-exit' if 'Last' in request.node.name else '')\n"
    )
    suite.pytester.makeconftest(RECORDER + fixture)
    assert list(suite.run("-k", "Rough").values()) == ["PASS", "FAIL", "PASS", "FAIL"]


def test_a_rerun_runs_the_case_again(suite):
    suite.run("--reruns=1", "-k", "FailsEarly or Rough.Last")
    assert suite.starts == {"Rough.FailsEarly": 2, "Rough.Last": 1}


def test_the_batch_size_is_a_setting(suite):
    suite.run("-olit_gtest_batch_size=30", "-k", "Many")
    assert suite.processes == 2
    suite.run("-olit_gtest_batch_size=0")
    assert suite.result.ret != 0
    assert "lit_gtest_batch_size: '0' is not a whole number above 0" in str(suite.result.stdout) + str(
        suite.result.stderr
    )


def test_a_subclass_with_its_own_execute_is_obeyed(suite):
    more = (
        "class Mine(lit.formats.GoogleTest):\n    def execute(self, test, settings):\n"
        "        import lit.Test\n        return lit.Test.FAIL, 'mine'\nconfig.test_format = Mine('.', 'Tests')\n"
    )
    suite.configure(more=more)
    assert set(suite.run().values()) == {"FAIL"}
    assert not suite.started


def test_a_repeated_case_really_runs_each_time(suite):
    suite.run("-k", "Many.Passes/3", "--count=3", "-n2")
    assert set(suite.starts.values()) == {3}


def test_under_dist_each_every_worker_gets_its_own_verdict(suite):
    suite.configure(more="import os\nconfig.environment['FAULT'] = os.environ.get('FAULT', '')\n")
    suite.run("--dist=each", "--tx=popen//env:FAULT=none", "--tx=popen//env:FAULT=leak", "-k", "Culprit")
    suite.result.assert_outcomes(passed=1, failed=1)


def lit_name(case):
    return f"unit :: sub dir/./CasesTests/{case.replace('.', '/')}"


@pytest.mark.parametrize("env", [{}, {"NO_JSON": 1, "TERSE": 1}], ids=["json", "as-in-dxc"])
def test_lits_variables_take_the_names_of_cases(suite, monkeypatch, env):
    monkeypatch.setenv("LIT_FILTER", "Rough/|Plain/Fails|Plain/Passes")
    monkeypatch.setenv("LIT_FILTER_OUT", "Rough/Last")
    monkeypatch.setenv("LIT_XFAIL", ";".join(map(lit_name, ["Rough.FailsEarly", "Rough.First", "Plain.Fails"])))
    monkeypatch.setenv("LIT_XFAIL_NOT", lit_name("Plain.Fails").partition(" :: ")[2])
    monkeypatch.setenv("LIT_UNSUPPORTED", lit_name("Rough.Culprit"))
    expected = {"Rough.First": "XPASS", "Rough.FailsEarly": "XFAIL", "Plain.Fails": "FAIL", "Plain.Passes": "PASS"}
    suite.run(**env)
    assert suite.started == sorted(expected)
    expected = {lit_name(case): verdict for case, verdict in {**expected, "Rough.Culprit": "UNSUPPORTED"}.items()}
    assert suite.by_lit_name == expected
    assert suite.under_lit(*(f"-D{name}=1" for name in env), command="dxil-lit") == expected


def test_no_filter_hides_a_binary_that_cannot_list(suite, monkeypatch):
    monkeypatch.setenv("LIT_FILTER", "Rough")
    assert list(suite.run(FAULT="listing").values()) == ["FAIL"]


@pytest.mark.parametrize("args", [["-j2"], ["--no-gtest-sharding"], ["--shuffle"], ["--filter=Tests/1/"]], ids=str)
def test_dxil_lit_gives_lits_names_and_verdicts(suite, args):
    assert suite.under_lit(*args, command="dxil-lit") == suite.under_lit(*args)


@pytest.mark.parametrize("setting", ["FAULT=abort", "FAULT=leak", "REPORT={"])
def test_dxil_lit_blames_the_case_and_not_its_piece(suite, setting):
    verdicts = suite.under_lit("--filter=Rough/", f"-D{setting}", command="dxil-lit")
    assert verdicts == dict(zip(map(lit_name, ROUGH), ["PASS", "FAIL", "FAIL", "PASS"], strict=True))
    assert (suite.done.returncode, suite.done.stderr) == (1, "")


def test_lf_runs_the_cases_that_failed_under_dxil_lit(suite):
    failed = {name for name, verdict in suite.under_lit(command="dxil-lit").items() if verdict == "FAIL"}
    suite.run("--lf")
    assert failed and set(suite.by_lit_name) == failed


def test_dxil_lit_survives_a_file_that_cannot_start(suite):
    (suite.path / "NotesTests").write_text("not a program")
    verdicts = suite.under_lit("--filter=Notes|Rough/First", command="dxil-lit")
    assert sorted(verdicts.values()) == ["FAIL", "PASS"]
    assert "Permission denied" in suite.done.stderr
