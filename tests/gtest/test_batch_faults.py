"""Who is blamed when a batch does not end well."""

import json
import shlex
import subprocess

import pytest

from pytest_dxil.process import pump
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.run.suite.gtest import blame
from pytest_dxil.run.suite.gtest.batches import Batches
from pytest_dxil.run.suite.gtest.output import CaseResult, read_listing
from pytest_dxil.run.suite.gtest.program import Program, list_cases
from pytest_dxil.transcript import Verdict

ROUGH = ["Rough.First", "Rough.FailsEarly", "Rough.Culprit", "Rough.Last"]
AROUND_FIXTURE = ["Rough.First", "Fixture.One", "Fixture.Two", "AfterFixture.Passes"]
MANY = [f"Many/Many.Passes/{index}" for index in range(40)]
PRINTERS = {"usual": {}, "terse": {"TERSE": "1"}, "silent": {"SILENT": "1"}}
AS_IN_DXC = {"NO_JSON": "1", "TERSE": "1"}
LIMIT = 2


@pytest.fixture(scope="module")
def launcher():
    launcher = Launcher(warm=False)
    yield launcher
    launcher.close()


@pytest.fixture
def run(binary, launcher, tmp_path):
    def run(cases, fault, **env):
        env.update(FAULT=fault, CASE_LOG=str(tmp_path / "log"))
        seconds = LIMIT if "hang" in fault or fault in ("chatter", "slow") else 0
        started = (str(binary), (str(binary),), env, "/", launcher)
        results = blame.run_cases(Program(*started, seconds, list_cases(Program(*started, 0))[1]), cases)
        return [results[case] for case in cases]

    return run


def verdicts_of(results):
    return " ".join(result.verdict.value for result in results)


def text_of(results):
    return " ".join(result.reason + result.log for result in results)


FAULTS = {
    "abort": (ROUGH, "PASS FAIL FAIL PASS", "the binary was killed by SIGABRT"),
    "exit": (ROUGH, "PASS FAIL FAIL PASS", "the binary exited with 0"),
    "leak": (ROUGH, "PASS FAIL FAIL PASS", "Rough.Culprit ran, but then the binary exited with 23"),
    "abort-at-exit": (ROUGH, "PASS FAIL FAIL PASS", "Rough.Culprit ran, but then the binary was killed by SIGABRT"),
    "spoils-environment": (ROUGH, "PASS FAIL FAIL PASS", "Rough.Culprit fails with the global environment"),
    "daemon": (ROUGH, "PASS FAIL PASS PASS", "early failure"),
    "always-exits-0": (ROUGH, "PASS FAIL PASS PASS", "Rough.FailsEarly failed"),
    "fails-at-exit": (ROUGH, "FAIL FAIL FAIL FAIL", "the binary exited with 23"),
    "aborts-at-exit": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "SIGABRT"),
    "suite-set-up-fails": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "Fixture.One"),
    "suite-set-up-aborts": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "SIGABRT"),
    "suite-tear-down-fails": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "Fixture.Two"),
    "suite-tear-down-aborts": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "SIGABRT"),
    "environment-aborts": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "SIGABRT"),
    "environment-skips": (ROUGH, "SKIPPED SKIPPED SKIPPED SKIPPED", ""),
    "environment-set-up-fails": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "fails with the global environment"),
    "environment-tear-down-fails": (ROUGH, "FAIL FAIL FAIL FAIL", 'has_fault("environment-tear-down-fails")'),
}


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_cases_behind_a_fault_fail(run, fault, printer):
    cases, verdicts, words = FAULTS[fault]
    results = run(cases, fault, **PRINTERS[printer])
    assert verdicts_of(results) == verdicts
    assert words in text_of(results)
    assert "passes alone" not in text_of(results)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("suite-set-up-fails", 'has_fault("suite-set-up-fails")'),
        ("suite-tear-down-aborts", "stopped the suite Fixture in its tear-down"),
        ("environment-skips", "no device at all"),
    ],
)
def test_what_happened_outside_a_case_is_shown_with_it(run, fault, words):
    assert words in text_of(run(["Fixture.One"], fault))


@pytest.mark.parametrize(
    ("fault", "printer"), [("hang", "usual"), ("hang", "terse"), ("chatter", "usual"), ("hang-at-exit", "usual")]
)
def test_a_hang_costs_one_case(run, fault, printer):
    results = run(["Rough.Culprit", "Rough.Last"], fault, **PRINTERS[printer])
    assert verdicts_of(results) == "TIMEOUT PASS"
    assert f"timed out after {LIMIT} s" in results[0].reason


def test_a_binary_that_always_hangs_is_not_tried_for_each_case(run, monkeypatch):
    monkeypatch.setattr(blame, "MAX_HANGS", 1)
    results = run(MANY, "hangs-at-exit")
    assert {result.verdict for result in results} == {Verdict.TIMEOUT}
    assert "was not tried alone" in results[1].reason


@pytest.mark.parametrize("printer", ["usual", "silent"])
def test_the_time_limit_is_of_each_case_and_not_of_their_sum(run, printer):
    assert {result.verdict for result in run(MANY[:22], "slow", **PRINTERS[printer])} == {Verdict.PASS}


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize("fault", ["fail-after-first", "abort-after-first", "leak-after-first"])
def test_a_case_that_passes_alone_says_so_and_its_command_fails(run, tmp_path, fault, printer):
    *others, culprit, last = run([*MANY[:12], "Rough.First", *ROUGH[2:]], fault, **PRINTERS[printer])
    assert {result.verdict for result in (*others, last)} == {Verdict.PASS}
    assert culprit.verdict is Verdict.FAIL
    assert culprit.reason.startswith("Rough.Culprit passes alone, but after Rough.First in one process it ")
    command = shlex.split(culprit.log.rpartition("to run them together: ")[2])
    assert subprocess.run(command, env={"FAULT": fault, "CASE_LOG": tmp_path / "log"}, capture_output=True).returncode


def test_a_hang_that_needs_an_earlier_case(run):
    _, culprit = run(["Rough.First", "Rough.Culprit"], "hang-after-first")
    assert (culprit.verdict, "passes alone, but after Rough.First" in culprit.reason) == (Verdict.TIMEOUT, True)


@pytest.mark.parametrize(("fault", "words"), [("flaky", "may be flaky"), ("flaky-leak", "stands for its batch of 2")])
def test_a_failure_that_does_not_repeat_still_fails(run, fault, words):
    results = run(["Rough.First", "Rough.Culprit"], fault)
    assert verdicts_of(results) == "PASS FAIL"
    assert words in results[1].reason


def test_one_leak_among_many_cases_takes_few_processes(run, tmp_path):
    assert verdicts_of(run([*MANY, "Rough.Culprit"], "leak")) == "PASS " * 40 + "FAIL"
    assert len({line.split()[1] for line in (tmp_path / "log").read_text().splitlines()}) < 16


def report_of(**entry):
    return json.dumps({"testsuites": [{"name": "Rough", "testsuite": [{"name": "Culprit", **entry}]}]})


DAMAGED = {
    "empty": ("", "it is empty"),
    "cut-off": ('{"testsuites": [{"na', "Unterminated string"),
    "list": ("[]", "does not have GoogleTest's form"),
    "deep": ("[" * 100_000, "does not have GoogleTest's form"),
    "no-suites": ("{}", "'testsuites' is missing"),
    "no-time": (report_of(result="COMPLETED"), "'time' is missing"),
    "bad-time": (report_of(result="COMPLETED", time="soon"), "does not have GoogleTest's form"),
}


@pytest.mark.parametrize(("report", "words"), DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_report_fails_the_case_behind_it(run, report, words):
    results = run(ROUGH, "", REPORT=report)
    assert verdicts_of(results) == "PASS FAIL FAIL PASS"
    assert "wrote a damaged JSON report" in results[2].reason
    assert words in results[2].reason


@pytest.mark.parametrize(
    ("entry", "verdict"), [({"status": "RUN"}, "PASS"), ({"result": "ODD"}, "UNRESOLVED")], ids=["1.8.1", "unknown"]
)
def test_other_words_for_a_result(run, entry, verdict):
    assert verdicts_of(run(["Rough.Culprit"], "", REPORT=report_of(time="0s", **entry))) == verdict


@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        ("fail-after-first", "PASS", ""),
        ("abort", "FAIL", "killed by SIGABRTlast words"),
        ("leak", "FAIL", "exited with 23"),
        ("exit", "UNRESOLVED", "did not say that it passed"),
    ],
)
def test_without_json_each_case_runs_alone_and_is_judged_by_the_summary(run, fault, verdict, words):
    results = run(ROUGH, fault, **AS_IN_DXC)
    assert verdicts_of(results) == f"PASS FAIL {verdict} PASS"
    assert words in text_of(results[2:])
    assert "early failure" in results[1].log
    assert "[=====" not in results[1].log


def test_a_flood_fails_its_case(run, monkeypatch):
    monkeypatch.setattr(pump, "MAX_OUTPUT_BYTES", 4000)
    (result,) = run(["Rough.Culprit"], "chatter")
    assert "the binary printed more than the limit" in result.reason


@pytest.mark.parametrize("env", [{}, AS_IN_DXC])
def test_a_case_that_the_binary_lacks_is_no_pass(run, env):
    assert verdicts_of(run(["Rough.First", "Rough.Gone"], "", **env)) == "PASS UNRESOLVED"


def test_the_listing_ignores_noise_and_disabled_cases():
    output = "Running main() from main.cc\nA.\n  b\n  DISABLED_c\nP/DISABLED_B.\n  d/0  # GetParam() = 1.\n"
    assert read_listing(output, with_disabled=False) == ["A.b"]
    assert read_listing(output, with_disabled=True) == ["A.b", "A.DISABLED_c", "P/DISABLED_B.d/0"]


def test_long_names_make_more_processes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(blame, "MAX_FILTER_CHARACTERS", 200)
    assert {result.verdict for result in run(MANY, "")} == {Verdict.PASS}
    assert len({line.split()[1] for line in (tmp_path / "log").read_text().splitlines()}) == 4


def test_without_the_shared_folder_each_batch_still_runs_once(tmp_path):
    (tmp_path / "file").touch()
    ran = []

    def run(batch):
        ran.extend(batch)
        return dict.fromkeys(batch, CaseResult(Verdict.PASS))

    batches = Batches("binary", MANY, 512, 2, str(tmp_path / "file/folder"))
    assert all(batches.take(case, run) for case in MANY)
    assert ran == MANY
