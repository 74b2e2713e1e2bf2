"""`--lit-watch`, from outside: files are changed as editors and builds change them."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from compiling import build
from suites import BASH_CONFIG, CONFIG, environment, pytest_command, run_pytest, write

from pytest_dxil.dxc.locate import DEMO, choose
from pytest_dxil.files import write_atomically

PASSING = "RUN: echo a | FileCheck '%s'\nCHECK: a\n"
FAILING = "RUN: echo b | FileCheck '%s'\nCHECK: a\n"


def save(path, text):
    """In one step, so that the test sees one round however slow the machine is."""
    write_atomically(path, text.encode())


def install(source, target):
    draft = target.with_name("draft")
    shutil.copy(source, draft)
    os.replace(draft, target)


@pytest.mark.windows
def test_a_save_runs_only_the_tests_that_it_affects(tmp_path, watch):
    # On Windows an `echo` in a pipe is a program, and a test that starts one runs after every change.
    passing, failing = (f"RUN: echo {word} > '%t'\nRUN: FileCheck '%s' < '%t'\nCHECK: a\n" for word in "ab")
    files = {
        "lit.cfg.py": CONFIG,
        "one.test": passing,
        "reads.test": "RUN: cat '%S/Inputs/used.h' > '%t'\nRUN: FileCheck '%s' < '%t'\nCHECK: int",
        "Inputs/used.h": "int x;",
        "Inputs/unused.h": "",
    }
    root = write(tmp_path / "a suite", files)
    watching = watch(root)
    assert watching.ran() == ["one.test PASSED", "reads.test PASSED"]
    save(root / "one.test", failing)
    assert watching.ran() == ["one.test FAILED"]
    save(root / "Output/reads.test.tmp", "other")
    save(root / "Inputs/unused.h", "other")
    save(root / "Inputs/used.h", "int y;")
    assert watching.ran() == ["reads.test PASSED"]
    assert "watching 2 tests; 1 failing: one.test" in watching.line
    save(root / "one.test", failing)
    assert watching.ran() == ["one.test FAILED"]


def test_tests_that_come_and_go_keep_to_the_selection(tmp_path, watch):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "in/old.test": FAILING, "out/other.test": PASSING})
    watching = watch(root, "in", "-k", "not unwanted")
    assert watching.ran() == ["in/old.test FAILED"]
    save(root / "out/new.test", PASSING)
    save(root / "in/new.test", PASSING)
    assert watching.ran() == ["in/new.test PASSED"]
    save(root / "in/unwanted.test", FAILING)
    assert watching.ran() == []
    write(root, {"staged/deep.test": PASSING})
    os.rename(root / "staged", root / "in/folder")
    assert watching.ran() == ["in/folder/deep.test PASSED"]
    (root / "in/old.test").unlink()
    assert watching.ran() == []
    assert "watching 2 tests; none failing" in watching.line
    children = psutil.Process(watching.process.pid).children(recursive=True)
    assert watching.end() == 0
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 2)[1])


def test_a_rebuild_is_awaited_and_the_last_failures_run_first(tmp_path, watch):
    tools = tmp_path / "build/bin"
    tools.mkdir(parents=True)
    install(shutil.which("true"), tools / "tool")
    install(shutil.which("cat"), tmp_path / "ninja")
    files = {
        "lit.cfg.py": BASH_CONFIG + f"config.environment['PATH'] += {os.pathsep + str(tools)!r}\n",
        "a.test": "RUN: for each in 1; do tool; done",
        "b.test": PASSING,
        "z.test": "RUN: not tool",
    }
    watching = watch(write(tmp_path / "test", files))
    assert watching.ran() == ["a.test PASSED", "b.test PASSED", "z.test FAILED"]
    with subprocess.Popen([tmp_path / "ninja"], cwd=tools.parent, stdin=subprocess.PIPE) as ninja:
        shutil.rmtree(tools)
        assert watching.until(f"ninja (process {ninja.pid}) is still running") == []
        tools.mkdir()
        install(shutil.which("false"), tools / "tool")
    assert watching.ran() == ["z.test PASSED", "a.test FAILED"]
    assert watching.end() == 1


def test_a_new_dxc_library_is_loaded(tmp_path, watch):
    shader = '// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: @main\n#include "color.h"\n'
    root = write(tmp_path / "test", {"a.hlsl": shader, "color.h": "float main() : SV_Target { return 1; }"})
    library = write(tmp_path / "lib", {"other": ""}) / "libdxcompiler.so"
    library.symlink_to(choose(DEMO).path)
    watching = watch(root, f"--dxc-library={library}")
    assert watching.ran() == ["a.hlsl PASSED"]
    save(root / "color.h", "float main() : SV_Target { return unknown; }")
    assert watching.ran() == ["a.hlsl FAILED"]
    save(root / "color.h", "float main() : SV_Target { return 2; }")
    assert watching.ran() == ["a.hlsl PASSED"]
    install(shutil.which("true"), library)
    assert watching.ran() == ["a.hlsl FAILED"]


def test_changed_python_is_read_again(tmp_path, watch):
    files = {
        "lit.cfg.py": CONFIG + "config.substitutions.append(('%word', 'a'))",
        "word.test": "RUN: echo %word | FileCheck %s\nCHECK: a",
        "test_python.py": "def test_one(): pass",
    }
    root = write(tmp_path, files)
    watching = watch(root)
    assert sorted(watching.ran()) == ["test_python.py::test_one PASSED", "word.test PASSED"]
    save(root / "test_python.py", "def test_one(: pass")
    assert watching.ran() == []
    assert "1 failing: test_python.py" in watching.line
    save(root / "test_python.py", "def test_two(): assert 0")
    assert watching.ran() == ["test_python.py::test_two FAILED"]
    assert "watching 2 tests; 1 failing: test_python.py::test_two" in watching.line
    save(root / "lit.cfg.py", CONFIG + "config.substitutions.append(('%word', 'b'))")
    assert sorted(watching.ran()) == ["test_python.py::test_two FAILED", "word.test FAILED"]


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_save_ends_a_test_that_hangs(tmp_path, tmp_path_factory, watch, workers):
    root = write(
        tmp_path, {"lit.cfg.py": CONFIG, "a.test": PASSING, "hangs.test": "RUN: cat %S/pipe", "z.test": PASSING}
    )
    os.mkfifo(root / "pipe")
    temporary = tmp_path_factory.mktemp("temporary")
    watching = watch(root, workers, "-o", "lit_watch_slow_seconds=0", TMPDIR=str(temporary))
    with open(root / "pipe", "w"):  # It opens once the test is reading.
        watching.until("hangs.test has been running for")
        save(root / "hangs.test", PASSING)
        assert "hangs.test PASSED" in watching.ran()
    assert "watching 3 tests; none failing. " in watching.line
    assert (watching.end(), list(temporary.glob("pytest-dxil-*"))) == (0, [])


def test_a_test_that_writes_its_own_input_comes_to_rest(tmp_path, watch):
    script = "import sys; open(sys.argv[1], 'a').write('x')"
    files = {"lit.cfg.py": CONFIG, "grows.test": f'RUN: {sys.executable} -Sc "{script}" %S/log', "log": ""}
    root = write(tmp_path, {**files, "touches.test": "RUN: touch %s", "other.test": PASSING})
    watching = watch(root)
    watching.until("none failing")
    save(root / "other.test", FAILING)
    assert "other.test FAILED" in watching.ran()
    assert len((root / "log").read_text()) <= 5  # A write may be seen before the test has told of it.


def test_a_config_that_writes_what_tests_read_comes_to_rest(tmp_path, watch):
    config = CONFIG + "import os\nopen(__file__ + '.made', 'w').write(os.urandom(8).hex())"
    root = write(tmp_path, {"lit.cfg.py": config, "a.test": "RUN: cat %S/lit.cfg.py.made", "b.test": PASSING})
    watching = watch(root)
    watching.until("none failing")
    save(root / "b.test", FAILING)
    watching.until("1 failing: b.test")


def test_a_fix_that_comes_while_a_run_ends_with_an_error_is_not_lost(tmp_path, watch):
    """The run reads the broken file, and the fix is there before the run has ended."""
    fix = "import os\nos.system(f'echo > {__file__}')\nraise SystemExit(3)"
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": PASSING, "conftest.py": ""})
    watching = watch(root)
    watching.until("none failing")
    save(root / "conftest.py", "raise ValueError")
    watching.until("the last run ended with an error")
    save(root / "a.test", FAILING)
    save(root / "conftest.py", fix)
    watching.until("1 failing: a.test")


def test_what_was_missing_is_awaited(tmp_path, watch):
    root = write(tmp_path / "test", {"lit.cfg.py": CONFIG, "a.test": "RUN: cat %S/Inputs/a", "b.test": "RUN: later"})
    watching = watch(root, f"--lit-path={tmp_path / 'bin'}")
    watching.until("2 failing")
    write(tmp_path, {"staged/later": "#!/bin/sh\n", "test/Inputs/a": ""})
    os.rename(tmp_path / "staged", tmp_path / "bin")
    watching.until("none failing")


def test_a_rebuild_runs_the_tests_of_the_changed_function_and_names_the_untested_one(tmp_path, watch):
    source = """
        int one() { return 0; } int two() { return 0; } int nobody() { return 0; }
        int main(int count, char **words) { return count == 1 ? one() : two(); }"""
    tool = build(tmp_path / "tool", source)
    root = write(tmp_path / "test", {"lit.cfg.py": CONFIG, "one.test": f"RUN: {tool}", "two.test": f"RUN: {tool} 2"})
    watching = watch(root)
    assert len(watching.ran()) == 2
    edited = source.replace("two() { return 0", "two() { return 1").replace(
        "nobody() { return 0", "nobody() { return 1"
    )
    os.replace(build(tmp_path / "next", edited), tool)
    assert watching.ran() == ["two.test FAILED"]
    assert "no test executed 1 changed function:\n  nobody\n" in watching.output


def test_what_a_test_in_python_read_counts(tmp_path, watch):
    test = "def test_data(): assert open('data/word').read() == 'a'"
    root = write(tmp_path, {"tests/test_data.py": test, "data/word": "a", "pytest.ini": "[pytest]"})
    watching = watch(root, "tests")
    watching.until("none failing")
    save(root / "data/word", "b")
    watching.until("1 failing")


def test_what_a_plugin_read_as_it_loaded_counts(tmp_path, watch):
    driver = """
        from pytest_dxil import Outcome
        ANSWER = int(open("answer").read())
        def pytest_lit_find_tool(command):
            return lambda command, stdin: Outcome(ANSWER)"""
    root = write(tmp_path, {"test/lit.cfg.py": CONFIG, "test/a.test": "RUN: true", "driver.py": driver, "answer": "0"})
    watching = watch(root, "-pdriver", "test", PYTHONPATH=str(root))
    watching.until("none failing")
    save(root / "answer", "1")
    watching.until("1 failing")


def test_a_config_that_asks_a_tool_is_loaded_after_that_has_changed(tmp_path, watch):
    asks = "import subprocess\nconfig.substitutions.append(('%word', subprocess.getoutput('cat word')))"
    test = "RUN: grep %word %S/../word"
    root = write(tmp_path, {"test/lit.cfg.py": CONFIG + asks, "test/a.test": test, "word": "a"})
    watching = watch(root, "test")
    assert watching.ran() == ["test/a.test PASSED"]
    save(root / "test/a.test", test + "\n")
    assert watching.ran() == ["test/a.test PASSED"]
    save(root / "word", "b")
    assert watching.ran() == ["test/a.test PASSED"]


def test_a_change_is_found_although_no_event_tells_of_it(tmp_path, watch):
    root = write(tmp_path / "test", {"lit.cfg.py": CONFIG, "a.test": "RUN: grep a %S/../far/away", "../far/away": "a"})
    watching = watch(root)
    watching.until("none failing")
    save(tmp_path / "far/away", "b")
    watching.until("1 failing")


def test_earlier_footprints_spare_the_first_round(tmp_path, watch):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": PASSING, "b.test": FAILING, "pytest.ini": "[pytest]"})
    subprocess.run(pytest_command("--lit-affected"), cwd=root, env=environment())
    watching = watch(root, "--lit-affected")
    assert watching.ran() == ["b.test FAILED"]
    save(root / "a.test", FAILING)
    assert watching.ran() == ["a.test FAILED"]
    assert "watching 2 tests; 2 failing" in watching.line


def test_what_cannot_be_watched_is_refused(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": PASSING})
    shards, missing = run_pytest(root, "--lit-watch", "--lit-shard=1/2"), run_pytest(root, "--lit-watch", "nowhere")
    assert (shards.exit_code, missing.exit_code) == (4, 4)
    assert "--lit-watch cannot be used with --lit-shard" in shards.output
    assert "not found: nowhere" in missing.output


def test_the_source_of_a_python_tool_and_a_folder_of_inputs_count(tmp_path, watch):
    files = {
        "bin/tool": f"#!{sys.executable}\nfrom compiler.main import main\nmain()\n",
        "src/compiler/__init__.py": "",
        "src/compiler/main.py": "def main(): pass",
        "test/lit.cfg.py": CONFIG + f"config.environment['PYTHONPATH'] = {str(tmp_path / 'src')!r}",
        "test/tool.test": "RUN: tool",
        "test/folder.test": "RUN: ls %S/Inputs",
        "test/Inputs/old": "",
        "test/plain.test": PASSING,
    }
    root = write(tmp_path, files)
    watching = watch(root / "test", "--lit-path=../bin", PYTHONPATH=str(root / "src"))
    assert len(watching.ran()) == 3
    save(root / "src/compiler/main.py", "def main(): raise SystemExit(1)")
    assert watching.ran() == ["tool.test FAILED"]
    save(root / "test/plain.test", FAILING)
    assert watching.ran() == ["plain.test FAILED"]
    save(root / "test/Inputs/module.map", "new")
    assert watching.ran() == ["folder.test PASSED"]
