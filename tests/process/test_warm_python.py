import os
import shutil
import subprocess
import sys
import textwrap
import time

import pytest
from references import program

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
    "generator": "def g():\n  try: yield\n  finally: print('closed')\nx = g(); next(x)",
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
"""
# An import that no server may make for all commands, and the reason that is given.
IMPURE = {
    "arguments": ("import sys; VALUE = '-x' in sys.argv", "reads the arguments"),
    "folder": ("import os; VALUE = os.path.abspath('a')", "working folder"),
    "relative-file": ("import os; VALUE = os.path.exists('here')", "inspects a file"),
    "test-name": ("import os; VALUE = os.getenv('LIT_CURRENT_TESTCASE')", "name of the test"),
    "pid": ("import os; PID = os.getpid(); VALUE = 0", "process id"),
    "clock": ("import time; START = time.time(); VALUE = 0", "clock"),
    "prints": ("print('loading'); VALUE = 0", "prints"),
    "input": ("import sys; VALUE = sys.stdin.read()", "reads the input"),
    "writes": ("open('log', 'w').close(); VALUE = 0", "writes a file"),
    "swallows-errors": ("import os\ntry: VALUE = os.getcwd()\nexcept: VALUE = 0", "working folder"),
    "seeds": ("import random; random.seed(1); VALUE = random.random()", "random"),
    "thread": (
        "import threading, time; threading.Thread(target=time.sleep, args=[9], daemon=True).start(); VALUE = 0",
        "thread",
    ),
    "keeps-a-file": ("FILE = open(__file__); VALUE = FILE.read(1)", "keeps a file open"),
}
# What `late` does as it is imported, and how a command that does not import it would notice.
SIDE_EFFECTS = {
    "registry": ("import library; library.REGISTRY['late'] = 1", "library.REGISTRY"),
    "setting": ("import library; library.DEBUG = True", "library.DEBUG"),
    "class-attribute": ("import library; library.Holder.late = 1", "hasattr(library.Holder, 'late')"),
    "subclass": ("import library\nclass Late(library.Holder): pass", "library.subclasses()"),
    "environment": ("import os; os.environ['LATE'] = '1'", "os.getenv('LATE')"),
    "search-path": ("import sys; sys.path.append('/late')", "sys.path"),
    "monkeypatch": ("import os; os.late = 1", "hasattr(os, 'late')"),
    "atexit": ("import atexit; atexit.register(print, 'late')", "0"),
    "recursion-limit": ("import sys; sys.setrecursionlimit(5000)", "sys.getrecursionlimit()"),
    "warning-filter": ("import warnings; warnings.simplefilter('error')", "__import__('warnings').filters"),
    "logging": ("import logging; logging.basicConfig()", "__import__('logging').root.handlers"),
    "virtual-subclass": (
        "import library, collections.abc as c; c.Sized.register(library.Holder)",
        "issubclass(library.Holder, __import__('collections.abc').abc.Sized)",
    ),
}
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


def is_loaded_early(bench, tool, name):
    """The command's own import of a module would open its file."""
    spy = "opened = []; sys.addaudithook(lambda event, _: event == 'open' and opened.append(1))"
    return bench.run(bench.command(*tool, f"{spy}; import {name}; sys.exit(len(opened))")).exit_code == 0


@pytest.mark.parametrize("env", [{}, {"PYTHONPATH": ""}, {"PYTHONPATH": "/a:b", "PYTHONUNBUFFERED": "1"}], ids=str)
def test_a_fork_is_like_a_fresh_interpreter(bench, write, env):
    tool = write(INTROSPECT)
    assert bench.use_often(*tool, env=env)
    for pipes in (False, True):
        result = bench.compare(bench.command(*tool, "é", "\udcff", env=env), stdin=b"a\r\n", umask=0o27, pipes=pipes)
        assert (result.exit_code, bench.route) == (0, Route.WARM)


def test_every_way_to_end(bench, write):
    tool = write()
    assert bench.use_often(*tool, "pass")
    for name, code in ENDINGS.items():
        command = bench.command(*tool, f"print('first')\n{code}")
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
    for _ in range(3):
        shutil.rmtree(tmp_path / "tool" / "__pycache__", ignore_errors=True)
        result = bench.run(bench.command(python, script, "print(library.BITS)"))
    assert bench.route is Route.WARM
    assert result == bench.run_as_lit(bench.command(python, script, "print(library.BITS)"))


def test_a_script_of_another_interpreter_is_spawned(bench, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\nexit 3\n")
    script.chmod(0o700)
    assert not bench.use_often(script)
    assert "script for this environment" in bench.launcher.not_warmed[str(script)]


def test_the_environments_own_sitecustomize_still_runs(bench, write, tmp_path):
    tool = write(sitecustomize="import sys; sys.customized = True")
    env = {"PYTHONPATH": str(tmp_path / "tool")}
    assert bench.use_often(*tool, "pass", env=env)
    assert bench.compare(bench.command(*tool, "print(sys.customized)", env=env)).stdout == b"True\n"


def test_kept_arguments_are_each_commands_own(bench, write):
    tool = write("from library import main\nmain()", library="import sys\ndef main(argv=sys.argv): print(argv[1:])")
    assert bench.use_often(*tool, "first")
    assert bench.compare(bench.command(*tool, "second")).stdout == b"['second']\n"


@pytest.mark.parametrize(("source", "why"), IMPURE.values(), ids=IMPURE)
def test_an_import_that_sees_the_command(bench, write, tmp_path, source, why):
    python, option, script = tool = write(impure=source)
    early = script.with_name("early.py")
    early.write_text("import impure")
    assert not bench.use_often(python, option, early)
    assert why in bench.launcher.not_warmed[str(early)]

    assert bench.use_often(*tool, "import impure")
    assert not is_loaded_early(bench, tool, "impure")
    (tmp_path / "here").touch()
    bench.compare(bench.command(*tool, "import impure; print(impure.VALUE)", "-x", cwd=tmp_path), stdin=b"input")


def test_a_late_import_is_loaded_early_but_stays_unseen(bench, write):
    tool = write(package___init__="", package_late="import package.helper, json", package_helper="")
    assert bench.use_often(*tool, "import package.late")
    assert is_loaded_early(bench, tool, "package.late")
    show = "; print(sorted(sys.modules), dir(sys.modules.get('package')))"
    for code in ("pass", "import package", "import package.helper", "from package import late"):
        bench.compare(bench.command(*tool, code + show))
    assert bench.compare(bench.command(*tool, "import package; package.late")).exit_code == 1
    bench.compare(bench.command(*tool, "import importlib.util as u; print(u.find_spec('package.late').origin)"))
    bench.compare(bench.command(*tool, "import package.late as m; print(m, m.__spec__.origin, m.json.dumps([]))"))


@pytest.mark.parametrize(("source", "probe"), SIDE_EFFECTS.values(), ids=SIDE_EFFECTS)
def test_a_late_imports_side_effect_reaches_only_commands_that_import_it(bench, write, source, probe):
    lists = "def subclasses(): return Holder.__subclasses__()" if "subclasses" in probe else ""
    tool = write(late=source, library=LIBRARY + lists)
    assert bench.use_often(*tool, "import late")
    without = bench.compare(bench.command(*tool, f"print({probe})"))
    assert bench.compare(bench.command(*tool, f"import late; print({probe})")) != without
    assert bench.route is Route.WARM


@pytest.mark.parametrize(
    "change",
    [
        "library.DEBUG = True",
        "library.REGISTRY['a'] = 1",
        "os.environ['MODE'] = 'x'",
        "import warnings; warnings.simplefilter('always')",
        "import helper; helper.LEVEL = 2",
        "sys.modules['helper'] = None",
        "open(sys.path[0] + '/helper.py', 'w').write('LEVEL = 33')",
    ],
)
def test_a_late_import_sees_what_the_command_has_changed(bench, write, change):
    late = """
        import os, warnings, helper, library
        VALUE = library.DEBUG, list(library.REGISTRY), os.getenv("MODE"), helper.LEVEL
        warnings.warn("old", DeprecationWarning)
    """
    tool = write(late=late, helper="LEVEL = 1")
    assert bench.use_often(*tool, "import late")
    assert is_loaded_early(bench, tool, "late")
    unchanged = bench.run(bench.command(*tool, "import late; print(late.VALUE)"))
    assert bench.compare(bench.command(*tool, f"{change}; import late; print(late.VALUE)")) != unchanged


def test_a_cycle_that_fails_from_one_side_still_does(bench, write):
    tool = write(a="X = 1\nimport b\nY = b.Z", b="import a\nZ = a.X")
    assert bench.use_often(*tool, "import a")
    assert bench.compare(bench.command(*tool, "import b")).exit_code == 1
    assert bench.compare(bench.command(*tool, "import a")).exit_code == 0


@pytest.mark.parametrize("name", ["script.py", "library.py", "late.py", "data", "optional.py"])
def test_a_source_that_changes_is_read_again(bench, write, tmp_path, name):
    library = f"exec(open({str(tmp_path / 'tool' / 'data')!r}).read())\ntry: import optional\nexcept ImportError: pass"
    tool = write(library=library, late="")
    (tmp_path / "tool" / "data").touch()
    assert bench.use_often(*tool, "import late")
    time.sleep(0.02)  # Past the tick of the file system's clock.
    with open(tmp_path / "tool" / name, "a") as file:
        file.write("\nprint('changed')\n")
    assert {bench.run(bench.command(*tool, "import late")).stdout for _ in range(4)} == {b"changed\n"}


def test_a_plugin_that_is_installed_meanwhile_is_found(bench, write, tmp_path):
    tool = write(library="import importlib.metadata")
    entries = tmp_path / "tool" / "plugin-1.dist-info" / "entry_points.txt"
    entries.parent.mkdir()
    entries.write_text("[warm]\na = a:main\n")
    code = "from importlib.metadata import entry_points; print(entry_points(group='warm'))"
    assert bench.use_often(*tool, code)
    before = bench.compare(bench.command(*tool, code))
    entries.write_text("[warm]\nother = a:main\n")
    assert bench.compare(bench.command(*tool, code)) != before


def test_forks_draw_different_random_numbers(bench, write):
    tool = write(library="import random")
    assert bench.use_often(*tool, "pass")
    assert len({bench.run(bench.command(*tool, "print(library.random.random())")).stdout for _ in range(3)}) == 3


def test_a_test_of_determinism_sees_new_hashes(bench, write):
    tool = write()
    assert bench.use_often(*tool, "pass")
    commands = [bench.command(*tool, "print(hash('a'))", f"/Output/{n}", test_path="/a.mlir") for n in range(3)]
    assert len({bench.run(command, pipes=True).stdout for command in commands}) == 3


def test_a_repeated_command_stays_warm_until_the_test_keeps_some_output(bench, write):
    tool = write()
    assert bench.use_often(*tool, "pass")
    command = bench.command(*tool, "pass", test_path="/a.mlir")
    routes = [bench.run(command, pipes=pipes) and bench.route for pipes in (True, True, False, True)]
    assert routes == [Route.WARM, Route.WARM, Route.WARM, Route.SPAWNED]


def test_abstract_classes_answer_as_in_a_fresh_interpreter(bench, write):
    kinds = "".join(f"class K{number}(Base): pass\n" for number in range(15))
    tool = write(library=f"import abc\nclass Base(abc.ABC): pass\nclass Other: pass\n{kinds}")
    ask = "print(issubclass(library.Other, library.Base))"
    assert all(bench.use_often(*tool, ask) for _ in range(2))
    assert bench.compare(bench.command(*tool, f"library.K3.register(library.Other); {ask}")).stdout == b"True\n"
    assert bench.compare(bench.command(*tool, ask)).stdout == b"False\n"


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
    assert route.value == "warm", launcher.not_warmed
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
