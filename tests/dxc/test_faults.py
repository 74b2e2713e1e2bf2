"""A library that is missing, old or broken, and one that crashes or hangs."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from served_dxc import build_c
from suites import run_pytest, write

from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.library import Library
from pytest_dxil.errors import InputError

COMPILE = "dxc -T ps_6_0 a.hlsl"
# Every class is one object that only knows its version, behind DESTRUCTORS slots. It lacks the interface LACKING.
MOCK = """
static int nothing(void) { return 0; }
static int version(void *self, int *major, int *minor) { *major = 1; *minor = 6; return 0; }
static void *table[] = {nothing, nothing, nothing, DESTRUCTORS version}, *object = table;
int DxcCreateInstance(void *class_id, unsigned *interface, void **found) {
  *found = *interface == LACKING ? 0 : &object;
  return !*found;
}
"""
UNUSABLE = {
    "other-library": ("int other;", "does not export DxcCreateInstance"),
    "too-old": ("#define DESTRUCTORS\n#define LACKING 0x228b4687" + MOCK, "too old: DXC v1.6.2104 or later"),
    "aborts-on-load": (
        "void abort(void); __attribute__((constructor)) void start(void) { abort(); }",
        "ends the process that loads it",
    ),
}


def build_library(source, folder):
    return build_c(source, folder / "mock.so", "-shared", "-fPIC")


@pytest.mark.parametrize(("name", "cause"), [("missing.so", "is not a file"), ("a.hlsl", "cannot be loaded")])
def test_file_that_is_no_library(shell_with, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause) as error:
        shell_with(tmp_path / name)(COMPILE)
    assert error.value.path == str(tmp_path / name)


@pytest.mark.parametrize(("source", "cause"), UNUSABLE.values(), ids=UNUSABLE)
def test_unusable_library(shell_with, tmp_path, source, cause):
    shell = shell_with(build_library(source, tmp_path))
    for _ in range(2):
        with pytest.raises(InputError, match=cause):
            shell(COMPILE)


@pytest.mark.parametrize("destructors", ["", "nothing, nothing,"], ids=["new", "old"])
def test_both_layouts_of_iunknown(shell_with, tmp_path, destructors):
    library = build_library(f"#define DESTRUCTORS {destructors}\n#define LACKING 0{MOCK}", tmp_path)
    assert shell_with(library).tools.session(None).call(Library.version) == (1, 6)


def test_part_that_an_old_library_lacks_is_not_the_tools_failure(shell_with, tmp_path):
    library = build_library(f"#define DESTRUCTORS nothing, nothing,\n#define LACKING 0x25740e2e{MOCK}", tmp_path)
    with pytest.raises(InputError, match=r"lacks the optimizer \(IDxcOptimizer\)"):
        shell_with(library)("dxopt -passes")


def test_crash_fails_one_command(shell):
    crashed = shell("dxc -T cs_6_9 -ast-dump a.hlsl")
    assert (crashed.exit_code, crashed.note) == (-signal.SIGABRT, "the crash repeats alone, in a new process")
    shell.ok(COMPILE)


# Preloaded into every process. It crashes the first that opens a file named `once.h`.
CRASHES_ONCE = """
#include <string.h>
#include <sys/stat.h>
int openat(int, const char *, int, int);
int open(const char *path, int flags, int mode) {
  if (strstr(path, "once.h") && mkdir(MARK, 0700) == 0) *(volatile int *)0 = 0;
  return openat(-100 /* AT_FDCWD */, path, flags, mode);
}
"""


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.hlsl", "RUN: %dxc -T ps_6_0 %s"),
        ("a.hlsl", "RUN: %dxc -T ps_6_0 %s || true"),
        ("a.hlsl", "RUN: %dxc -T ps_6_0 %s\n// XFAIL: *"),
        ("a.hlsl", "RUN: %dxc -T ps_6_0 %s\n// ALLOW_RETRIES: 2"),
        ("harness/a.hlsl", "RUN: %dxc -T ps_6_0 -E main %s"),
    ],
    ids=["plain", "excused", "expected-to-fail", "retried", "harness"],
)
def test_a_crash_that_does_not_repeat_still_fails_its_test(tmp_path, monkeypatch, name, lines):
    trap = build_library(f'#define MARK "{tmp_path}/crashed"{CRASHES_ONCE}', tmp_path)
    shader = f'// {lines}\n#include "{tmp_path}/once.h"\nvoid main() {{}}\n'
    write(tmp_path, {"pytest.ini": "[pytest]\nhlsl_filecheck_paths = harness\n", "once.h": "\n", name: shader})
    monkeypatch.setenv("LD_PRELOAD", trap)
    run = run_pytest(tmp_path, name)
    assert run.verdicts == {name: "FAIL" if "harness" in name else "UNRESOLVED"}, run
    assert "the crash does not repeat alone" in run.output


def test_the_report_says_that_a_crash_repeats_and_what_a_code_means(tmp_path):
    tests = {
        "a.hlsl": "// RUN: %dxc -T cs_6_9 -ast-dump %s\nvoid main() {}\n",
        "b.ll": "; RUN: %dxopt %s -dce\nwrong\n",
    }
    run = run_pytest(write(tmp_path, tests))
    assert "note: the crash repeats alone" in run.output
    assert "note: 0x80aa0009 means: the IR does not parse" in run.output


@pytest.mark.parametrize(
    ("job", "arguments", "cause"),
    [
        (Library.optimize, (b"define wrong", ["-dce"]), "expected type"),
        (Library.optimize, (b"", ["-dcee"]), "there is no pass 'dcee'. Did you mean dce"),
        (Library.optimize, (b"", ["-dce,size=1"]), "dce has no option 'size'"),
        (Library.parts, (b"no container",), "no valid DXIL container|refuses an argument"),
        (Library.read, ("absent.hlsl",), "No such file"),
    ],
)
def test_an_error_of_the_library_is_told_in_words(demo_tools, job, arguments, cause):
    with pytest.raises(ComError, match=cause):
        demo_tools.session(None).call(job, *arguments)


def test_hang_fails_one_command_and_leaves_no_process(shell_with, tmp_path):
    before = set(psutil.Process().children())
    shell = shell_with()
    shell.ok(COMPILE)
    os.mkfifo(tmp_path / "never.hlsl")
    with pytest.raises(TimeoutError):
        shell("dxc -T ps_6_0 never.hlsl", deadline=time.monotonic() + 0.2)
    assert set(psutil.Process().children()) <= before
    shell.ok(COMPILE)


def test_hung_child_ends_with_its_killed_parent(tmp_path):
    os.mkfifo(fifo := tmp_path / "never.hlsl")
    script = f"""
from pytest_dxil.dxc.library import Library
from pytest_dxil.run.tools.dxc import DxcTools
DxcTools(None).session(None).call(Library.compile, b'#include "{fifo}"', "a.hlsl", "main", "ps_6_0")
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent, open(fifo, "wb"):  # It opens once it is read.
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            deadline = time.monotonic() + 30
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)
