import io
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from references import program
from suites import run_pytest

from pytest_dxil.process.warm import pool
from pytest_dxil.process.warm.interpreter import heap
from pytest_dxil.transcript import Route

INTROSPECT = """
import os, signal, sys, traceback
import library
print(sys.argv, sys.orig_argv, type(sys.argv), sys.path, sys.flags, sys.executable, os.getcwd(), os.umask(0))
print(list(os.environ.items()), sorted(os.listdir("/proc/self/fd")), sorted(sys.modules), sorted(globals()), __file__)
print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
for stream in sys.stdin, sys.stdout, sys.stderr:
    print(stream, stream.buffer, stream.errors, stream.seekable(), stream.line_buffering, stream.write_through)
print(library.OUTPUT is sys.stdout, ascii(sys.stdin.read()), os.getcwd, os.stat, flush=True)
traceback.print_stack()
print(open("/proc/self/cmdline", "rb").read(), open("/proc/self/environ", "rb").read(), flush=True)
os.system("env")
"""
ENDINGS = {
    "returns": "pass",
    "exit-code": "sys.exit(3)",
    "exit-none": "sys.exit()",
    "exit-large": "sys.exit(258)",
    "exit-text": "sys.exit('stop')",
    "raises-exit": "raise SystemExit(4)",
    "catches-exit": "try: sys.exit(1)\nexcept SystemExit as stop: print(stop.code)",
    "replaces-exit": "try: sys.exit(1)\nexcept SystemExit: raise SystemExit(2)",
    "traceback": "library.fail()",
    "interrupt": "raise KeyboardInterrupt",
    "signal": "import os; os.abort()",
    "recursion": "def f(n):\n  try: f(n + 1)\n  except RecursionError: print(n)\nf(0)",
    "atexit": "import atexit; atexit.register(print, 'bye')",
    "thread": "import threading; threading.Timer(0.01, print, ['late']).start()",
    "finalizer": "class A:\n  def __del__(self, write=sys.stderr.write): write('freed')\nlibrary.Holder.a = A()",
    "open-file": "library.Holder.file = open(1, 'w', closefd=False); library.Holder.file.write('unflushed')",
    "frozen-file": "import gc; file = open(1, 'w', closefd=False); file.write('unflushed'); gc.freeze()",
    "frozen-cycle": "import gc; x = [open(1, 'w', closefd=False)]; x[0].write('lost'); x.append(x); gc.freeze()",
    "generator": "def g():\n  try: yield\n  finally: print('closed')\nx = g(); next(x)",
    "weak-reference": "import weakref; x = lambda: 0; library.r = weakref.ref(x, lambda _, w=os.write: w(1, b'gone'))",
    "unclosed-file": "import warnings; warnings.simplefilter('always'); file = open(library.__file__)",
    "held-by-garbage": "library.CYCLE.append(library.Late()); del library.CYCLE",
    "generator-in-garbage": "library.CYCLE.append(library.late()); next(library.CYCLE[1]); del library.CYCLE",
    "callback-of-garbage": "import _weakref as w; library.r = w.ref(library.Holder, library.tell); del library.Holder",
    "proxy-of-garbage": "import _weakref as w; library.r = w.proxy(library.Holder, library.tell); del library.Holder",
    "unhashable": "class M(type): __hash__ = None\nclass A(library.Late, metaclass=M): pass\nx = [A()]; x += [x]",
    "replaced-stdout": "import io; sys.stdout = io.StringIO()",
    "c-stream": "import ctypes; ctypes.CDLL(None).puts(b'from C')",
    "closed-stdout": "import os; print('lost'); os.close(1)",
    "fork": "import os\nif os.fork(): os.wait()",
}
LIBRARY = """
import sys
OUTPUT = sys.stdout
DEBUG = False
REGISTRY = {}
class Holder: pass
def fail(): raise ValueError("bad")
CYCLE = []
CYCLE.append(CYCLE)
def tell(*_): print("the modules are", "gone" if sys.meta_path is None else "there")
class Late: __del__ = tell
def late():
    try: yield
    finally: tell()
"""
# An import that no server may make for all commands, and the reason that is given.
IMPURE = {
    "argv-contains": ("'-x' in sys.argv", "arguments"),
    "argv-remove": ("try: sys.argv.remove('-x')\nexcept ValueError: pass", "arguments"),
    "argv-pop": ("sys.argv.pop()", "arguments"),
    "argv-delete": ("del sys.argv[1:]", "arguments"),
    "argv-append": ("sys.argv.append('-x')", "arguments"),
    "argv-added": ("[] + sys.argv", "arguments"),
    "argv-joined": ("' '.join(sys.argv)", "arguments"),
    "argv-unpacked": ("name, *rest = sys.argv", "arguments"),
    "argv-reversed": ("reversed(sys.argv)", "arguments"),
    "argv-compared": ("['a'] != sys.argv", "arguments"),
    "argv-replaced": ("sys.argv = ['a', 'b']", "arguments"),
    "argparse": ("import argparse; argparse.ArgumentParser().parse_known_args()", "arguments"),
    "orig-argv": ("sys.orig_argv[-1]", "arguments"),
    "cmdline": ("open('/proc/self/cmdline').read()", "reads a file"),
    "folder": ("os.path.abspath('a')", "os.getcwd"),
    "relative-file": ("os.path.exists('here')", "inspects a file"),
    "test-name": ("os.getenv('LIT_CURRENT_TESTCASE')", "name of the test"),
    "whole-environment": ("os.environ.copy()", "name of the test"),
    "pwd": ("os.getenv('PWD')", "PWD"),
    "sets-pwd": ("os.environ['PWD'] = '/'", "PWD"),
    "machine-state": ("open('/proc/meminfo').close()", "/proc/meminfo"),
    "clock-through-c": ("import functools, time; functools.partial(time.time)()", "time.time"),
    "folder-through-c": ("next(iter(os.getcwd, None))", "os.getcwd"),
    "extension-module": ("import markupsafe._speedups", "extension module markupsafe._speedups"),
    "library": ("import ctypes; ctypes.CDLL('libm.so.6')", "ctypes.dlopen"),
    "pid": ("os.getpid()", "os.getpid"),
    "clock": ("from time import monotonic; monotonic()", "time.monotonic"),
    "local-time": ("import time; time.strftime('%S')", "time.strftime"),
    "datetime": ("import datetime; datetime.datetime.now()", "clock"),
    "processor-time": ("os.times()", "os.times"),
    "resource-usage": ("import resource; resource.getrusage(0)", "getrusage"),
    "thread-id": ("import threading; threading.get_native_id()", "get_native_id"),
    "uuid-of-the-time": ("import uuid; uuid.uuid1()", "calls"),
    "global-seed": ("import random; random.seed(1)", "random"),
    "global-draw": ("import random; random.randrange(9)", "random"),
    "own-generator": ("import random; random.Random()", "random"),
    "uuid": ("import uuid; uuid.uuid4()", "os.urandom"),
    "prints": ("print('loading')", "prints"),
    "input": ("sys.stdin.read()", "input"),
    "kind-of-stream": ("sys.stdout.seekable()", "stdout.seekable"),
    "writes": ("open('log', 'w').close()", "writes a file"),
    "swallows-errors": ("try: os.getcwd()\nexcept: pass", "os.getcwd"),
    "fork-handler": ("os.register_at_fork(after_in_child=print)", "os.register_at_fork"),
    "thread": ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()", "thread"),
    "keeps-a-file": ("FILE = open(__file__)", "keeps a file open"),
}
LIST_PLUGINS = "print(sorted(library.importlib.metadata.entry_points(group='warm').names))"
# What a command does first, and the plugins that it then finds.
PLUGIN_CHANGES = {
    "edit": ("open('site/site-1.dist-info/entry_points.txt', 'w').write('[warm]\\nedit = a:main\\n')", ["edit"]),
    "new-file": ("open('site/bare-1.dist-info/entry_points.txt', 'w').write('[warm]\\nnew = a:b')", ["new", "site"]),
    "install": ("os.rename('other/other-1.dist-info', 'site/other-1.dist-info')", ["other", "site"]),
    "uninstall": ("os.rename('site/site-1.dist-info', 'gone')", []),
    "search-path": ("sys.path += ['other']", ["other", "site"]),
}  # fmt: skip
DATACLASSES = """
    from dataclasses import dataclass, field
    def make(default):
        @dataclass(frozen=True, order=True)
        class Point:
            x: int = default
            y: tuple = field(default_factory=lambda: (default,))
        return Point
    A, B = make(1), make(2)
"""
USES_OF_DATACLASSES = {
    "same-text": "from late import *; print(A(), B(), A() < A(5), hash(B()), A.__doc__, B.__init__.__qualname__)",
    "own-code": "from late import *; print(A.__init__.__code__ is B.__init__.__code__)",
    "bytecode": "from late import *; code = A.__init__.__code__; print(code.co_code, code.co_flags, code.co_filename)",
    "frozen": "from late import *; A().x = 1",
    "bad-name": "library.dataclasses.dataclass(type('A', (), {'__annotations__': {'a b': int}}))",
    "own-exec": "import builtins as b; b.exec = lambda t, *a, e=exec: print(type(t)) or e(t, *a); import late",
}
PRELOADING = SimpleNamespace(preload=["late"])
EXECUTE = "import os, sys\nimport library\nexec(sys.argv[1])\n"


@pytest.fixture
def write(tmp_path):
    def write(script=EXECUTE, **modules):
        for name, text in {"script": script, "library": LIBRARY, **modules}.items():
            path = tmp_path / "tool" / (name.replace("_", "/", 1) + ".py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return sys.executable, "-B", tmp_path / "tool" / "script.py"

    return write


@pytest.mark.parametrize("env", [{}, {"PYTHONPATH": ""}, {"PYTHONPATH": "/a:b", "PYTHONUNBUFFERED": "1"}], ids=str)
def test_a_fork_is_like_a_fresh_interpreter(bench, write, env):
    tool = write(INTROSPECT)
    assert bench.use_often(*tool, env=env)
    for pipes in (False, True):
        result = bench.compare(bench.command(*tool, "é", "\udcff", env=env), stdin=b"a\r\n", umask=0o27, pipes=pipes)
        assert (result.exit_code, bench.route) == (0, Route.WARM)


@pytest.mark.parametrize("config", [None, PRELOADING], ids=["plain", "preloading"])
def test_every_way_to_end(bench, write, config):
    tool = write(late="")
    assert bench.use_often(*tool, "import late", config=config)
    for name, code in ENDINGS.items():
        command = bench.command(*tool, f"print('first')\n{code}", config=config)
        assert bench.run(command) == bench.run_as_lit(command), name
        assert bench.route is Route.WARM


def test_a_console_script_is_warm_and_forgets_each_command(bench, tmp_path):
    (tmp_path / "check").write_text("CHECK: a\nOTHER: b\n")
    tool = program("filecheck")
    assert bench.use_often(tool, "check", "--check-prefix=OTHER")
    assert bench.compare(bench.command(tool, "check"), stdin=b"a\n").exit_code == 0
    assert bench.compare(bench.command(tool, "check"), stdin=b"b\n").exit_code == 1
    assert bench.route is Route.WARM


def test_a_console_script_is_warm_from_its_first_use(bench):
    assert bench.compare(bench.command(program("filecheck"), "--version")).exit_code == 0
    assert bench.route is Route.WARM


def test_an_import_may_write_its_bytecode_and_ask_about_the_machine(bench, write, tmp_path):
    python, _, script = write(library="import platform; BITS = platform.architecture(), platform.processor()")
    for _ in range(2):
        shutil.rmtree(tmp_path / "tool" / "__pycache__", ignore_errors=True)
        result = bench.run(bench.command(python, script, "print(library.BITS)"))
    assert bench.route is Route.WARM
    assert result == bench.run_as_lit(bench.command(python, script, "print(library.BITS)"))


def test_a_script_of_another_interpreter_is_spawned(bench, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\nexit 3\n")
    script.chmod(0o700)
    assert not bench.use_often(script)
    assert "script for this environment" in bench.why(script)


def test_the_environments_own_sitecustomize_still_runs(bench, write, tmp_path):
    tool = write(sitecustomize="import sys; sys.customized = True")
    env = {"PYTHONPATH": str(tmp_path / "tool")}
    assert bench.use_often(*tool, "pass", env=env)
    assert bench.compare(bench.command(*tool, "print(sys.customized)", env=env)).stdout == b"True\n"


def test_one_server_serves_every_folder_of_a_bash_script(bench, write):
    tool, show = write(), "print(os.environ, flush=True); os.system('env')"
    assert bench.use_often(*tool, "pass", env={"PWD": "/first", "OLDPWD": "/", "_": "not"})
    bench.compare(bench.command(*tool, show, env={"PWD": "/second", "OLDPWD": "/first", "_": "python"}))
    assert bench.route is Route.WARM


def test_kept_arguments_are_each_commands_own(bench, write):
    tool = write("from library import main\nmain()", library="import sys\ndef main(argv=sys.argv): print(argv[1:])")
    assert bench.use_often(*tool, "first")
    assert bench.compare(bench.command(*tool, "second")).stdout == b"['second']\n"


@pytest.mark.parametrize(("source", "why"), IMPURE.values(), ids=IMPURE)
def test_an_import_that_sees_the_command_keeps_the_tool_spawned(bench, write, monkeypatch, source, why):
    monkeypatch.setattr(pool, "_SPAWNS_BEFORE_WARMING", 0)
    tool = write("import impure", impure=f"import os, sys\n{source}")
    bench.run(bench.command(*tool, env={"PWD": "/"}))
    assert bench.route is Route.SPAWNED
    assert why in bench.why(tool[-1])


def test_an_import_may_take_what_is_the_same_for_every_command(bench, write):
    library = """
        import logging, os, random, sys
        from os import stat
        VALUES = random.Random(1).random(), sys.stdout.isatty(), os.path.exists(__file__), sys.argv[0], os.getenv("A")
        class Holder: inspect = stat
    """
    tool = write(library=library)
    assert bench.use_often(*tool, "pass")
    show = "print(library.VALUES, library.Holder().inspect('/').st_ino, library.stat in os.supports_fd)"
    assert bench.compare(bench.command(*tool, show)).exit_code == 0


def test_logging_counts_from_the_commands_own_start(bench, write):
    tool = write(library="import logging, time")
    assert bench.use_often(*tool, "pass")
    before = time.time()
    show = "record = library.logging.makeLogRecord({}); print(record.created - record.relativeCreated / 1000)"
    assert float(bench.run(bench.command(*tool, show)).stdout) >= before


def test_a_finalizer_of_the_server_runs_in_each_fork(bench, write):
    tool = write(library="import os\nclass A:\n  def __del__(self, w=os.write): w(1, b'freed')\nA.one = A()")
    assert bench.use_often(*tool, "pass")
    assert bench.compare(bench.command(*tool, "pass")).stdout == b"freed"


def test_a_loaded_object_that_a_command_drops_is_finalized_before_the_modules_go(bench, write):
    tool = write(library=LIBRARY + "CYCLE.append(Late())", late="")
    assert bench.use_often(*tool, "import late", config=PRELOADING)
    command = bench.command(*tool, "del library.CYCLE", config=PRELOADING)
    assert bench.compare(command).stdout == b"the modules are there\n"


@pytest.mark.parametrize("way", ["import gc", "import importlib; gc = importlib.import_module('gc')"])
def test_a_tool_that_asks_the_collector_finds_the_loaded_objects(bench, write, way):
    tool = write(library=LIBRARY + "CYCLE.append(Holder())", late="")
    assert bench.use_often(*tool, "import late", config=PRELOADING)
    ask = "import weakref; r = weakref.ref(library.CYCLE[1]); del library.CYCLE; gc.collect(); print(r())"
    assert bench.compare(bench.command(*tool, f"{way}; {ask}", config=PRELOADING)).stdout == b"None\n"


def test_only_an_open_file_ends_the_gain_of_preloading():
    with open(__file__, "rb", buffering=0) as file:
        assert heap._has_finalizer([file])
    assert not heap._has_finalizer([file, io.StringIO(), io.BytesIO()])


def test_each_fork_has_its_own_objects_and_unmaps_those_that_it_frees(bench, write):
    library = """
        KEPT, DROPPED = [], []
        for _ in range(4):  # Empty arenas come to lie between full ones.
            KEPT += [[number] for number in range(40_000)]
            DROPPED += [[number] for number in range(40_000)]
        del DROPPED
        def megabytes(name, file="status"):
            return int(open("/proc/self/" + file).read().split(name + ":")[1].split()[0]) >> 10
    """
    tool = write(library=library)
    spoil = "print(sum(cell.pop() for cell in library.KEPT))"
    assert bench.use_often(*tool, spoil)
    assert bench.compare(bench.command(*tool, spoil)).stdout == b"3199920000\n"
    free = "before = library.megabytes('VmSize'); del library.KEPT; print(before - library.megabytes('VmSize') >= 10)"
    assert bench.compare(bench.command(*tool, free)).stdout == b"True\n"
    huge = int(bench.run(bench.command(*tool, "print(library.megabytes('AnonHugePages', 'smaps_rollup'))")).stdout)
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    assert bool(huge) == (setting.exists() and "[never]" not in setting.read_text())


def test_a_late_import_is_each_commands_own(bench, write):
    tool = write(late="import library; library.REGISTRY['late'] = library.DEBUG")
    assert bench.use_often(*tool, "import late")
    for code in ("pass", "library.DEBUG = True; import late"):
        bench.compare(bench.command(*tool, f"{code}; print(library.REGISTRY, sorted(sys.modules))"))
        assert bench.route is Route.WARM


@pytest.mark.parametrize("named", [["package"], "other package"])
def test_only_the_named_packages_are_preloaded(bench, write, named):
    tool = write(package___init__="", package_late="", package_unused="", packaged="")
    config = SimpleNamespace(preload=named)
    assert bench.use_often(*tool, "import package.late, packaged", config=config)
    show = "print(*sorted(name for name in sys.modules if name.startswith('package')))"
    assert bench.run(bench.command(*tool, show, config=config)).stdout == b"package package.late\n"
    assert bench.use_often(*tool, show)
    assert bench.run(bench.command(*tool, show)).stdout == b"\n"


@pytest.mark.parametrize("source", ["print('loading')", "import sys; X = sys.argv[1]", "import __main__; __main__.os"])
def test_a_module_that_cannot_be_preloaded_is_left_to_the_commands(bench, write, source):
    tool = write(package___init__="", package_odd=source, package_plain="")
    config = SimpleNamespace(preload=["package"])
    for _ in range(2):
        assert bench.use_often(*tool, "import package.odd, package.plain", config=config)
    show = "print(*sorted(name for name in sys.modules if name.startswith('package.')))"
    assert bench.run(bench.command(*tool, show, config=config)).stdout == b"package.plain\n"
    assert list(bench.launcher.notes.not_preloaded) == ["package.odd"]


def test_the_summary_suggests_preloading_until_it_is_asked_for(tmp_path, write):
    python, _, script = write(package___init__="", **{f"package_m{n}": "" for n in range(80)})
    line = f"RUN: {python} {script} 'for n in range(80): __import__(\"package.m\" + str(n))'\n"
    (tmp_path / "a.test").write_text(line * 9)
    assert re.search("lit_preload = package.*--lit-verify", run_pytest(tmp_path, "a.test").output)
    (tmp_path / "a.test").write_text(line * 9 + f"RUN: {python} {script} 'sys.modules[\"package.m7\"]'")
    result = run_pytest(tmp_path, "a.test", "-v", "-olit_preload=package")
    assert list(result.verdicts.values()) == ["PASS"]
    assert "hint" not in result.output
    assert f"not warmed: {script}: a tool is loaded only when" in result.output


@pytest.mark.parametrize("name", ["script.py", "library.py", "late.py", "data", "optional.py"])
def test_a_source_that_changes_is_read_again(bench, write, tmp_path, name):
    library = f"exec(open({str(tmp_path / 'tool' / 'data')!r}).read())\ntry: import optional\nexcept ImportError: pass"
    tool = write(library=library, late="")
    (tmp_path / "tool" / "data").touch()
    config = SimpleNamespace(preload=["late"])
    assert bench.use_often(*tool, "import late", config=config)
    time.sleep(0.02)  # Past the tick of the file system's clock.
    with open(tmp_path / "tool" / name, "a") as file:
        file.write("\nprint('changed')\n")
    assert {bench.run(bench.command(*tool, "import late", config=config)).stdout for _ in range(4)} == {b"changed\n"}


@pytest.fixture
def plugin_host(bench, write, tmp_path):
    """A warm tool that lists plugins. The folder `site` is on its path, and `other` is not."""
    tool = write(library=f"import importlib.metadata, sys; sys.path.append({str(tmp_path / 'site')!r})")
    for name in ("site", "other"):
        (folder := tmp_path / name / f"{name}-1.dist-info").mkdir(parents=True)
        (folder / "entry_points.txt").write_text(f"[warm]\n{name} = a:main\n")
    (tmp_path / "site" / "bare-1.dist-info").mkdir()
    assert bench.use_often(*tool, "pass")
    return tool


@pytest.mark.parametrize("change", PLUGIN_CHANGES.values(), ids=PLUGIN_CHANGES)
def test_a_plugin_that_a_command_adds_or_removes_is_seen_at_once(bench, plugin_host, change):
    result = bench.run(bench.command(*plugin_host, f"{change[0]}\n{LIST_PLUGINS}"))
    assert (result.stdout.decode(), bench.route) == (f"{change[1]}\n", Route.WARM)
    bench.compare(bench.command(*plugin_host, LIST_PLUGINS))


def test_the_methods_of_a_dataclass_are_compiled_once(bench, write):
    tool = write(library="import dataclasses", late=DATACLASSES)
    assert bench.use_often(*tool, "import late")
    spy = "sys.addaudithook(lambda event, what: event == 'compile' and what[1] == '<string>' and print('compiles'))"
    command = bench.command(*tool, f"{spy}; import late")
    assert b"compiles" not in bench.run(command).stdout
    assert b"compiles" in bench.run_as_lit(command).stdout


@pytest.mark.parametrize("code", USES_OF_DATACLASSES.values(), ids=USES_OF_DATACLASSES)
def test_a_dataclass_is_as_in_a_fresh_interpreter(bench, write, code):
    tool = write(library="import dataclasses", late=DATACLASSES)
    assert bench.use_often(*tool, "import late") and bench.use_often(*tool, code)
    assert any(bench.compare(bench.command(*tool, code))[1:])
    assert bench.route is Route.WARM


def test_forks_draw_different_random_numbers(bench, write):
    tool = write(library="import random")
    assert bench.use_often(*tool, "pass")
    assert len({bench.run(bench.command(*tool, "print(library.random.random())")).stdout for _ in range(3)}) == 3


def test_a_test_of_determinism_sees_new_hashes(bench, write):
    tool = write()
    assert bench.use_often(*tool, "pass")
    commands = [bench.command(*tool, "print(hash('a'))", n, f"/Output/{n}", test_path="/a.mlir") for n in range(3)]
    assert len({bench.run(command, pipes=True).stdout for command in commands}) == 3


def test_a_repeated_command_stays_warm_until_the_test_keeps_some_output(bench, write):
    tool = write()
    assert bench.use_often(*tool, "pass")
    for test in ("/first.mlir", "/second.mlir"):
        bench.use_often(*tool, "pass", test_path=test)
    command = bench.command(*tool, "pass", test_path="/a.mlir")
    routes = [bench.run(command, pipes=pipes) and bench.route for pipes in (True, True, True, False, True)]
    assert routes == [Route.WARM, Route.WARM, Route.WARM, Route.SPAWNED, Route.SPAWNED]


SUITE_TEST = """
import os, sys
from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher

def test_tool():
    launcher = Launcher(warm=True)
    for word in "aaaaab":
        argv = (sys.executable, os.path.abspath("tool/script.py"), word)
        process, route = launcher.start(Command(argv=argv, env={}, cwd="/", executable=argv[0]), (0, 1, 2))
        assert process.wait() == 0
    launcher.close()
    assert route.value == "warm", launcher.notes
"""


@pytest.mark.parametrize(
    "runs",
    [
        [["pytest", "--cov=tool", "--cov-report="]],
        [["coverage", "run", "--rcfile=subprocess.ini", "-m", "pytest"], ["coverage", "combine"]],
    ],
    ids=["pytest-cov", "coverage-run"],
)
def test_coverage_measures_each_fork(write, tmp_path, runs):
    library = "def main(word):\n  import late\n  if word == 'b':\n    late.only_b()\n  if word == 'c':\n    print()\n"
    write("import sys, library\nlibrary.main(sys.argv[1])", library=library, late="def only_b():\n  return 1\n")
    (tmp_path / "test_it.py").write_text(SUITE_TEST)
    (tmp_path / "subprocess.ini").write_text("[run]\npatch = subprocess\nsource_dirs = tool\n")
    env = {"PATH": os.defpath}
    for run in [*runs, ["coverage", "report", "--show-missing"]]:
        done = subprocess.run([sys.executable, "-m", *run], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    rows = {line.split()[0]: line.split()[3:] for line in done.stdout.splitlines() if line.startswith("tool/")}
    assert rows == {"tool/late.py": ["100%"], "tool/library.py": ["83%", "6"], "tool/script.py": ["100%"]}
