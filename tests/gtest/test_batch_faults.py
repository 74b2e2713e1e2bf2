"""Who is blamed when a batch does not end well."""

import pytest

from pytest_dxil.process.launcher import Launcher
from pytest_dxil.suite.gtest import program as gtest_process
from pytest_dxil.suite.gtest.batches import MAX_FILTER_CHARACTERS, Batches
from pytest_dxil.suite.gtest.cases import run_cases
from pytest_dxil.suite.gtest.output import CaseResult, read_listing
from pytest_dxil.transcript import Verdict

ROUGH = ["Rough.First", "Rough.FailsEarly", "Rough.Culprit", "Rough.Last"]
AROUND_FIXTURE = ["Rough.First", "Fixture.One", "Fixture.Two", "AfterFixture.Passes"]


@pytest.fixture
def run(binary, tmp_path):
    launcher = Launcher(warm=False)

    def run(cases, fault, **env):
        env.update(FAULT=fault, CASE_LOG=str(tmp_path / "log"))
        seconds = 2 if "hang" in fault or fault == "chatter" else 0
        results = run_cases(gtest_process.Program(str(binary), (str(binary),), env, "/", launcher, seconds), cases)
        return [results[case] for case in cases]

    yield run
    launcher.close()


FAULTS = {
    "abort": (ROUGH, "PASS FAIL FAIL PASS", "after 2 others in its process: the binary was killed by SIGABRT"),
    "exit": (ROUGH, "PASS FAIL FAIL PASS", "the binary exited with 0"),
    "hang": (ROUGH, "PASS FAIL TIMEOUT PASS", "timed out after 2 s"),
    "chatter": (ROUGH, "PASS FAIL TIMEOUT PASS", "timed out"),
    "always-exits-0": (ROUGH, "PASS FAIL PASS PASS", "Rough.FailsEarly failed"),
    "fails-at-exit": (ROUGH, "FAIL FAIL FAIL FAIL", "at the end of its batch of 4 the binary exited with 23"),
    "aborts-at-exit": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "SIGABRT"),
    "hangs-at-exit": (AROUND_FIXTURE, "TIMEOUT TIMEOUT TIMEOUT TIMEOUT", "timed out"),
    "suite-set-up-fails": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", 'has_fault("suite-set-up-fails")'),
    "suite-set-up-aborts": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "set-up or tear-down of Fixture"),
    "suite-tear-down-fails": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", 'has_fault("suite-tear-down-fails")'),
    "suite-tear-down-aborts": (AROUND_FIXTURE, "PASS FAIL FAIL PASS", "set-up or tear-down of Fixture"),
    "environment-aborts": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "SIGABRT"),
    "environment-set-up-fails": (AROUND_FIXTURE, "FAIL FAIL FAIL FAIL", "fails with the global environment"),
    "environment-tear-down-fails": (ROUGH, "FAIL FAIL FAIL FAIL", 'has_fault("environment-tear-down-fails")'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault(run, tmp_path, fault):
    cases, verdicts, words = FAULTS[fault]
    results = run(cases, fault)
    assert " ".join(result.verdict.value for result in results) == verdicts
    assert words in " ".join(result.reason + result.log for result in results)
    started = (
        [line.split()[0] for line in (tmp_path / "log").read_text().splitlines()] if "environ" not in fault else []
    )
    assert len(started) == len(set(started))


def test_a_binary_without_progress_lines_still_has_its_crash_named(run):
    assert [result.verdict.value for result in run(ROUGH, "abort", SILENT="1")] == ["PASS", "FAIL", "FAIL", "PASS"]


def test_a_flood_fails_its_case(run, monkeypatch):
    monkeypatch.setattr(gtest_process, "MAX_OUTPUT_BYTES", 1000)
    (result,) = run(["Rough.Culprit"], "chatter")
    assert "printed more than the limit" in result.reason


def test_a_case_that_the_binary_lacks_is_no_pass(run):
    assert [result.verdict for result in run(["Rough.First", "Rough.Gone"], "")] == [Verdict.PASS, Verdict.UNRESOLVED]


def test_the_listing_ignores_noise_and_disabled_cases():
    output = "Running main() from main.cc\nA.\n  b\n  DISABLED_c\nP/DISABLED_B.\n  d/0  # GetParam() = 1.\n"
    assert read_listing(output, with_disabled=False) == ["A.b"]
    assert read_listing(output, with_disabled=True) == ["A.b", "A.DISABLED_c", "P/DISABLED_B.d/0"]


def test_long_names_make_more_batches():
    cases, lengths = [f"Suite.{'x' * 1000}{index}" for index in range(100)], []

    def run(batch):
        lengths.append(len(":".join(batch)))
        return dict.fromkeys(batch, CaseResult(Verdict.PASS))

    batches = Batches("binary", cases, 512, 1, None)
    assert all(batches.take(case, run) for case in cases)
    assert len(lengths) == 5
    assert max(lengths) <= MAX_FILTER_CHARACTERS
