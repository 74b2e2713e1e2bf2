"""Random tools, each with a random series of commands. Every command must do what it does in a fresh process."""

import random
import sys
import textwrap

import pytest
from compiling import build, build_library
from references import llvm_tool

from pytest_dxil.process.warm import native, pool
from pytest_dxil.transcript import Route

WORDS = ["-a", "-b", "--strict", "", "a b", "é", "3"]
# What a module may do as it is imported. The first rows are the same for every command.
PURE_IMPORTS = [
    "core.registry()[__name__] = 1",
    "core.options.seen = __name__",
    "VALUE = core.options.check",
    "VALUE = sorted(core.registry())",
    "VALUE = os.environ.get('MODE')",
    "VALUE = sys.argv",
    "os.environ['LATE'] = __name__",
    "class Kind(core.Base): pass",
    "core.Base.register(int)",
    "atexit.register(print, __name__)",
    "sys.setrecursionlimit(2000)",
    "core.Base.file = io.TextIOWrapper(io.BytesIO())",
]
IMPURE_IMPORTS = [
    "VALUE = sys.argv[1:]",
    "VALUE = len(sys.orig_argv)",
    "VALUE = '--strict' in sys.argv and sys.argv.remove('--strict')",
    "VALUE = os.getcwd(), os.listdir()",
    "VALUE = os.environ['LIT_CURRENT_TESTCASE']",
    "VALUE = sys.stdin.readline()",
    "VALUE = sys.stdout.seekable()",
    "print(__name__)",
]
CORE = """
    import abc, functools, types
    options = types.SimpleNamespace(check=False, seen="")
    registry = functools.cache(dict)
    class Base(abc.ABC): pass
"""
SCRIPT = """
    import os, sys, core, early0, early1
    core.options.check = "--strict" in sys.argv
    modules = [early0, early1, *(__import__(word) for word in sys.argv if word.startswith("late"))]
    print([vars(module).get("VALUE") for module in modules], core.options, core.registry(), sys.argv, os.getenv("LATE"))
    print(core.Base.__subclasses__(), isinstance(1, core.Base), sys.getrecursionlimit(), sys.stdin.read())
    sys.exit(len(sys.argv))
"""
PURE_CONSTRUCTORS = ["count = argc;", "words = argv;", 'text = getenv("MODE");', "number++;", "atexit(goodbye);"]
IMPURE_CONSTRUCTORS = [
    "number = argc > 9;",
    "number = argc * 3;",
    "text = argv[argc - 1];",
    "words = argv + argc - 1;",
    "text = getcwd(0, 0);",
    'text = strdup(getenv("PWD"));',
    'text = strdup(getenv("LIT_CURRENT_TESTCASE"));',
    "number = umask(0);",
    "number = getchar();",
]
NATIVE = """
static int count, number; static char **words, *text;
static void goodbye(void) { puts("goodbye"); }
__attribute__((constructor)) static void early(int argc, char **argv) { %s }
void %s(void) { printf("%%d %%d %%s %%s\\n", count, number++, words ? words[0] : "", text ? text : ""); }
"""


@pytest.fixture(autouse=True)
def warm_at_once(monkeypatch):
    monkeypatch.setattr(pool, "_SPAWNS_BEFORE_WARMING", 0)


def compare_series(bench, draw, tool, words, stdin=b"input\nmore\n"):
    """Return whether a command was warm."""
    (bench.folder / "inner").mkdir()
    routes = set()
    for _ in range(5):
        arguments = draw.sample(words, draw.randrange(4))
        cwd = bench.folder / draw.choice(["", "inner"])
        env = {"MODE": draw.choice("aab"), **({} if sys.executable in tool else {"PWD": str(cwd)})}
        command = bench.command(*tool, *arguments, env=env, cwd=cwd)
        bench.compare(command, stdin=stdin, umask=draw.choice([0o22, 0o77]), pipes=draw.random() < 0.5)
        routes.add(bench.route)
    return Route.WARM in routes


@pytest.mark.parametrize("seed", range(8))
def test_python_tools(bench, tmp_path, seed):
    draw = random.Random(seed)
    late = [f"late{number}" for number in range(4)]
    lines = {name: draw.sample(PURE_IMPORTS, 2) for name in ("early0", "early1")}
    lines |= {name: draw.sample(PURE_IMPORTS + IMPURE_IMPORTS, 3) for name in late}
    if seed % 4 == 3:
        lines["early1"].append(draw.choice(IMPURE_IMPORTS))
    files = {name: "\n".join(["import atexit, core, io, os, sys", *rows]) for name, rows in lines.items()}
    (tmp_path / "tool").mkdir()
    for name, text in {**files, "core": CORE, "script": SCRIPT}.items():
        (tmp_path / "tool" / f"{name}.py").write_text(textwrap.dedent(text))
    tool = sys.executable, "-B", tmp_path / "tool" / "script.py"
    assert compare_series(bench, draw, tool, WORDS + late * 2) == (seed % 4 != 3), bench.launcher.notes


@pytest.mark.parametrize("seed", range(8))
def test_native_tools(bench, tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(native, "_LARGE_EXECUTABLE", draw.choice([0, 1 << 30]))
    early = draw.sample(PURE_CONSTRUCTORS, 3) + draw.sample(IMPURE_CONSTRUCTORS, seed % 2)
    library = build_library(tmp_path / "libearly.so", NATIVE % (" ".join(early), "theirs"))
    own = NATIVE % (" ".join(draw.sample(PURE_CONSTRUCTORS + IMPURE_CONSTRUCTORS, 2)), "ours")
    main = "void theirs(void); int main(int argc) { theirs(); ours(); return argc; }"
    tool = build(tmp_path / "tool", own + main, library, f"-Wl,-rpath,{tmp_path}")
    assert compare_series(bench, draw, [tool], WORDS) == (seed % 2 == 0), bench.launcher.notes


MODULE = b"define i32 @f(i32 %x) {\n  %y = add i32 %x, 0\n  ret i32 %y\n}\n"
REAL_TOOLS = {
    "opt -S": ("-passes=instcombine -O1 -strip-debug -discard-value-names -mtriple=aarch64", MODULE),
    "llc": ("-O0 -mtriple=aarch64 -mattr=+avx -filetype=obj -x86-asm-syntax=intel", MODULE),
    "llvm-mc": ("-show-encoding -show-inst -triple=aarch64 -filetype=obj", b"nop\n"),
    "clang -cc1 -": ("-emit-llvm -O2 -E -xc++ -ast-print -Wall -DX=1", b"int f(int x) { int y; return x + X; }"),
    "clang -xc - -S -o -": ("-### -O1 -emit-llvm -g -fno-integrated-cc1 -Werror", b"int f(void) {}"),
    "mlir-opt": ("--canonicalize --symbol-dce --mlir-print-op-generic", b"func.func private @f() { return }"),
}


@pytest.mark.parametrize("line", REAL_TOOLS)
def test_real_tools(bench, line):
    (name, *arguments), (words, stdin) = line.split(), REAL_TOOLS[line]
    tool = [llvm_tool(name), *arguments]
    assert compare_series(bench, random.Random(line), tool, [*words.split(), "-unknown"], stdin), bench.launcher.notes
