"""What an update never writes, and what it never loses."""

import fnmatch
import signal
import subprocess
import sys
import time

import pytest
from references import program
from update_support import Suite

STALE = "# RUN: echo size 2 | FileCheck %s\n# CHECK: size 1\n"
GENERATED = "# RUN: {} | FileCheck %s\n# pytest-dxil-checks: text\n"
SPLIT = "# RUN: split-file %s %t\n# RUN: cat %S/out.txt | diff - %t/golden\n#--- golden\nold\n"
CRASH = "sh -c 'echo size 2; kill -SEGV $$'"
FAIL = "sh -c 'echo size 2; exit 3'"
NEVER = {
    "a-crash": ({"a.test": STALE.replace("echo size 2", CRASH)}, "a.test:1: sh was killed by SIGSEGV"),
    "an-expected-crash": ({"a.test": STALE.replace("echo size 2", f"not --crash {CRASH}")}, "a crash"),
    "a-crash-by-way-of-a-file": (
        {
            "a.test": "RUN: not --crash sh -c 'echo new > $0; kill -ABRT $$' %t\nRUN: cat %t | diff - %S/g.txt\n",
            "g.txt": "old\n",
        },
        "a crash",
    ),
    "an-error": ({"a.test": STALE.replace("echo size 2", FAIL)}, "sh exited with 3"),
    "a-sanitizer": (
        {"a.test": GENERATED.format("cat %S/o.txt"), "o.txt": "x\n==7==ERROR: AddressSanitizer: heap-use-after-free\n"},
        "AddressSanitizer",
    ),
    "a-panic": (
        {"a.test": "RUN: cat %S/o.txt | diff - %S/g.txt\n", "o.txt": "thread 'main' panicked at a.rs:1:1:\n"},
        "panicked at",
    ),
    "not-filecheck": ({"a.test": "# RUN: echo a | not FileCheck %s\n# CHECK: a\n"}, "FileCheck did not fail"),
    "a-later-failure": ({"a.test": STALE + "# RUN: false\n"}, "a.test:3: false exited with 1"),
    "changing-output": ({"a.test": GENERATED.format("od -An -N8 -tx8 /dev/urandom")}, "not the same from run to run"),
    "the-edit-changes-the-output": ({"a.test": GENERATED.format("cksum < %s")}, "still fails with the edit"),
    "two-outputs": ({"a.test": "RUN: echo a > %t.a\nRUN: echo b > %t.b\nRUN: diff %t.a %t.b\n"}, "with one golden"),
    "a-round-trip": ({"a.test": "RUN: sort %S/in.txt | diff - %S/in.txt\n", "in.txt": "b\na\n"}, "with one golden"),
    "one-golden-twice": (
        {"a.test": "RUN: echo a | diff - %S/g.txt\nRUN: echo b | diff - %S/g.txt\n", "g.txt": "a\n"},
        "two RUN lines compare",
    ),
    "line-endings": ({"a.test": "RUN: echo a | diff - %S/g.txt\n", "g.txt": "b\r\n"}, "are CRLF and the output's LF"),
    "a-path": ({"a.test": "RUN: echo %s | diff - %S/g.txt\n", "g.txt": "b\n"}, "a path of this machine"),
    "no-output": ({"a.test": "RUN: true | diff - %S/g.txt\n", "g.txt": "b\n"}, "empty or blank"),
    "a-blank-line": ({"a.test": "RUN: echo | diff - %S/g.txt\n", "g.txt": "b\n"}, "empty or blank"),
    "a-run-line-in-a-section": ({"a.test": SPLIT, "out.txt": "RUN: true\n"}, "a line that lit obeys"),
    "a-separator-in-a-section": ({"a.test": SPLIT, "out.txt": "#--- x\n"}, "for a separator"),
    "an-unknown-option": (
        {"a.test": "# RUN: not opt -no-such-flag %s 2>&1 | FileCheck %s\n# CHECK: opt: command line is fine\n"},
        "a.test:1: the RUN line is at fault*-no-such-flag",
    ),
    "an-unknown-feature": (
        {"a.test": GENERATED.format("echo | llc -mtriple=x86_64 -mattr=+gone")},
        "the RUN line is at fault*'+gone' is not a recognized feature",
    ),
    "a-section-that-the-run-wrote": (
        {"a.test": SPLIT.replace("# RUN: cat", "# RUN: echo more >> %t/golden\n# RUN: cat"), "out.txt": "new\n"},
        "neither wrote nor read",
    ),
    "a-crash-by-way-of-a-file-that-it-does-not-name": (
        {"a.test": "RUN: cd %S && not --crash sh -c 'date > made; kill -ABRT $$'\nRUN: diff made g.txt\n"},
        "a crash",
    ),
    "opted-out": ({"a.test": "# NOTE: Do not autogenerate\n" + STALE}, "Do not autogenerate"),
    "read-only": ({"a.test": STALE}, "read-only"),
}


def test_never_allowed_even_if_all_is_accepted(pytester):
    files = {f"{case}/{name}": text for case, (own, _) in NEVER.items() for name, text in own.items()}
    suite = Suite(pytester, files)
    (suite.path / "read-only/a.test").chmod(0o444)
    before = suite.files()
    outcomes = suite.outcomes("--lit-accept=all")
    next(suite.path.glob("*/made")).unlink()
    wanted = {f"{case}/a.test": f"not updated: *{reason}*" for case, (_, reason) in NEVER.items()}
    assert {
        test: outcomes.get(test) for test in wanted if not fnmatch.fnmatch(outcomes.get(test, ""), wanted[test])
    } == {}
    assert suite.files() == before


def test_the_output_of_an_error_waits_for_review(pytester):
    files = {
        "checked.test": STALE.replace("echo size 2", f"not {FAIL}"),
        "golden.test": f"RUN: not {FAIL} > %t\nRUN: cat %t | diff - %S/g.txt\n",
        "g.txt": "size 1\n",
        "new.test": GENERATED.format("echo a.c:1: error: no"),
    }
    suite = Suite(pytester, files)
    before = suite.files()
    outcomes = suite.outcomes()
    assert [each.partition(":")[0] for each in outcomes.values()] == ["to review"] * 3
    assert "a diagnostic appears" in outcomes["new.test"]
    assert suite.files() == before


@pytest.mark.parametrize("way", ["%S/g.txt", "%golden", "%S/link.txt"])
def test_a_golden_that_a_test_outside_the_run_needs_stays(pytester, way):
    config = "import os\nconfig.substitutions.append(('%golden', os.path.dirname(__file__) + '/g.txt'))\n"
    files = {"in/a.test": f"RUN: echo a | diff - {way}\n", "in/g.txt": "a\n", "in/lit.local.cfg": config}
    suite = Suite(pytester, {**files, "b.test": "RUN: echo b | diff - %S/in/g.txt\n"})
    (suite.path / "in/link.txt").symlink_to("g.txt")
    assert "the edit would make in/a.test fail" in suite.outcomes("b.test")["b.test"]
    assert suite["in/g.txt"] == "a\n"


def test_a_link_out_of_the_suite_is_not_followed(pytester, tmp_path):
    (tmp_path / "g.txt").write_text("old\n")
    suite = Suite(pytester, {"a.test": "RUN: echo new | diff - %S/g.txt\n"})
    (suite.path / "g.txt").symlink_to(tmp_path / "g.txt")
    suite.refuses("outside the suite")


def test_a_save_during_the_run_stays(pytester):
    save = "# RUN: sh -c 'grep -q \"^# CHECK: size 2\" $0 && echo typed >> $1/a.test; true' %s %S\n"
    suite = Suite(pytester, {"a.test": STALE + save})
    assert "changed during the run" in suite.outcomes("--lit-accept=all")["a.test"]
    assert suite["a.test"] == STALE + save + "typed\n"


def test_a_kill_during_a_trial_leaves_no_edit(pytester):
    wait = "# RUN: sh -c 'grep -q \"^# CHECK: size 2\" $0 && touch $1/on-trial && exec sleep 200; true' %s %S\n"
    suite = Suite(pytester, {"a.test": STALE + wait})
    with subprocess.Popen([program("pytest"), "--lit-accept=all"], cwd=suite.path, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and not (suite.path / "on-trial").exists():
            time.sleep(0.02)
        run.terminate()
    assert run.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM, 2)
    assert suite["a.test"] == STALE + wait


def test_a_test_that_can_tell_that_it_is_a_copy(pytester):
    test = "RUN: echo %S %s size 2 | FileCheck %s -DHERE=%S\nCHECK: [[HERE]] [[HERE]]/a.test size 1\n"
    suite = Suite(pytester, {"a.test": test})
    assert suite.pytest("--lit-accept=all").ret == 0
    assert suite["a.test"] == test.replace("size 1", "size 2")


def test_a_temporary_folder_with_a_space(pytester, monkeypatch, tmp_path):
    (tmp_path / "my temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "my temp"))
    quoted = STALE.replace("%s", '"%s"') + f"# RUN: {sys.executable} -c \"open('%s')\"\n"
    suite = Suite(pytester, {"a.test": STALE + "# RUN: head %s\n", "b.test": quoted})
    assert suite.command("pytest", "--lit-accept=all").returncode == 0


def test_an_edit_that_fails_only_in_place_is_taken_back(pytester):
    looks = "# RUN: sh -c '! grep -q \"^# CHECK: size 2\" $0/a.t*' %S\n# RUN: echo new | diff - %S/g.txt\n"
    suite = Suite(pytester, {"a.test": STALE + looks, "b.test": STALE})
    before = suite.files()
    for workers in ("-n0", "-n1"):
        result = suite.pytest("--lit-accept=all", "a.test", workers)
        result.stdout.fnmatch_lines(
            ["not updated a.test: it still fails with the edit in place, so that was taken back"]
        )
        assert (result.ret, suite.files()) == (1, before)


def test_of_two_tests_that_need_other_text_in_one_golden_one_gets_it(pytester):
    files = {f"{name}.test": f"RUN: echo {name} | diff - %S/g.txt\n" for name in "ab"}
    suite = Suite(pytester, {**files, "g.txt": "old\n"})
    result = suite.pytest("--lit-update", "-rp")
    result.stdout.fnmatch_lines(["not updated b.test: g.txt: a.test needs other text on line 1"])
    result.stdout.no_fnmatch_line("PASSED b.test")
    assert (result.ret, suite["g.txt"]) == (1, "a\n")


def test_a_test_about_an_unknown_option_may_follow_the_message(pytester):
    test = "# RUN: not clang -cc1 -fgone 2>&1 | FileCheck %s\n# CHECK: error: unknown option: '{}'\n"
    outcomes = Suite(pytester, {"meant.test": test.format("-fgone"), "other.test": test.format("-fother")}).outcomes()
    assert outcomes["meant.test"] == "to review: `option` became `argument`"
    assert "the RUN line is at fault" in outcomes["other.test"]
