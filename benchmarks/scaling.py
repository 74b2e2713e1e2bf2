"""Time every feature and command at its usual size and at ten times that, on generated inputs.

    python benchmarks/scaling.py                    every row, in a few minutes
    python benchmarks/scaling.py update lint-file   the rows whose names start so
    python benchmarks/scaling.py --keep DIR trace   leave the inputs and each command's output there

A figure is the CPU time of all of a command's processes. Each row also runs on a tiny input, and that time is taken off
before the two are divided, so 10 means linear. It exits 1 if a row grows more than 20 times, or its command does not
print what shows that it did the work. It needs LLVM's tools (LLVM_BIN) and the `demo` extra. Linux only.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from process_cost import measure

LLVM_BIN = os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")
MOST_GROWTH = 20
NOISE_SECONDS = 0.1
"""A smaller time says little, so it counts as this much."""
CONFIG = f"""\
import os
import lit.formats

config.name = "scaling"
config.suffixes = [".test", ".ll"]
config.test_format = lit.formats.ShTest()
config.environment["PATH"] = os.pathsep.join([{LLVM_BIN!r}, config.environment["PATH"]])
"""
PYTEST = "pytest -q"


class Row(NamedTuple):
    name: str
    size: int
    unit: str
    files: Callable[[int], dict[str, str]]
    command: str
    proof: str
    """A regex for the output of a run that did its work."""
    before: tuple[str, ...] = ()
    """Commands that are not timed."""


def lines(pattern, count):
    return "".join(pattern.format(n=n, next=n + 1) + "\n" for n in range(count))


def suite(files, ini=""):
    return {"lit.cfg.py": CONFIG, "pytest.ini": f"[pytest]\n{ini}", **files}


def many(script, others=None):
    """Return the maker of a suite in which each test is this script."""
    return lambda count: suite({f"{n // 200}/{n}.test": script.format(n=n) for n in range(count)} | (others or {}))


def chain(count, operation="add"):
    body = lines(f"  %v{{next}} = {operation} i32 %v{{n}}, {{next}}", count)
    return f"define i32 @f(i32 %v0) {{\n{body}  ret i32 %v{count}\n}}\n"


def functions(count, operation="mul"):
    return lines(f"define i32 @f{{n}}(i32 %a) {{{{\n  %b = {operation} i32 %a, 8\n  ret i32 %b\n}}}}", count)


def on_output(output, checks):
    return suite({"out": output, "a.test": f"; RUN: cat %S/out | FileCheck %s\n{checks}"})


def checked_chain(count, operation="add"):
    return on_output(chain(count, operation), lines("; CHECK: %v{next} = add i32 %v{n}, {next}", count))


def changed_golden(count, diff="/usr/bin/diff"):
    new = "".join(f"line {n if n % 50 else -n - 1}\n" for n in range(count))
    return suite(
        {"out": new, "a.expected": lines("line {n}", count), "a.test": f"RUN: cat %S/out | {diff} %S/a.expected -"}
    )


def other_compiler(files):
    return files | {"other/opt": f'#!/bin/bash\nexec {shlex.quote(LLVM_BIN)}/opt "${{@/instcombine/verify}}"\n'}


def through_opt(count, check="ret i32"):
    return suite(
        {"a.ll": f"; RUN: opt -S -passes=sroa,instcombine %s | FileCheck %s\n; CHECK: {check}\n{functions(count)}"}
    )


def shader(count):
    body = lines("  x = sin(x) * b[{n}] + a / 4;", count)
    main = f"float main(float a : A) : SV_Target {{\n  float x = a;\n{body}  return cos(x);\n}}\n"
    return {"a.hlsl": f"// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: fdiv\nBuffer<float> b;\n{main}"}


def harness(count):
    return shader(count) | {"pytest.ini": "[pytest]\nhlsl_filecheck_paths = .\n"}


def results(count):
    """Four shards in which one test of ten fails."""
    names = [f"{n // 200}/{n}.test" for n in range(count)]
    failed = {"verdict": "FAIL", "text": "a.test:1: RUN line failed", "cause": "same"}
    tests = [{"name": name, "verdict": "PASS", **({} if n % 10 else failed)} for n, name in enumerate(names)]
    head = {"kind": "pytest-dxil results", "format": 1, "exit_code": 0, "collected": names}
    return {f"r/{k}.json": json.dumps({**head, "shard": f"{k + 1}/4", "tests": tests[k::4]}) for k in range(4)}


def filecheck(checks):
    line = "  %value = add  i32 %left, %right ; the usual line\n"
    return lambda megabytes: {"checks": checks, "input": line * (megabytes * 10**6 // len(line)) + "  ret void\n"}


def module(line, start=""):
    return lambda count: {"a.ll": f"{start}define void @f(ptr %p0) {{\n{lines(line, count)}ret void\n}}\n"}


def regions(count):
    return {"a.h": lines("// <py::lines('R{n}')>['int a{n};']</py>\n// R{n}:BEGIN\n// R{n}:END", count)}


PASSES = "RUN: echo value {n} | FileCheck %s\nCHECK: value {n}\n"
FAILS = "RUN: echo value {n} | FileCheck %s\nCHECK: other {n}\n"
FAILS_ALIKE = "RUN: echo value | FileCheck %s\nCHECK: other\n"
CALLS = "RUN: echo '%%1 = call float @dx.op.unary.f32(i32 13, float %%0) ; {n}' | FileCheck %s\nCHECK: call float\n"
OPT = "RUN: opt -S -passes=instcombine %S/../in | FileCheck %s\nCHECK: ret i32\n"
MARKER = "; pytest-dxil-checks: llvm-ir\n"
FILECHECK = "dxil-filecheck checks --input-file=input"
PREPARE = "dxil-opt -mtriple=dxil-pc-shadermodel6.6-library -passes=dxil-prepare -S a.ll"
AFFECTED = f"{PYTEST} --lit-affected"
ROWS = [
    Row("pytest", 500, "tests", many(PASSES), f"{PYTEST} --junitxml=r.xml", "passed"),
    Row("pytest-workers", 500, "tests", many(PASSES), f"{PYTEST} -n2", "passed"),
    Row("dxil-lit", 500, "tests", many(PASSES), "dxil-lit -s -j2 .", "Passed"),
    Row("run-lines", 300, "lines", lambda n: suite({"a.test": lines("RUN: echo {n} > %t", n)}), PYTEST, "1 passed"),
    Row("failures-alike", 200, "tests", many(FAILS_ALIKE), PYTEST, "tests fail with"),
    Row("failures-unlike", 200, "tests", many(FAILS), PYTEST, "failed"),
    Row("failures-dxil-lit", 200, "tests", many(FAILS), "dxil-lit -sv -j1 .", "Failed"),
    Row(
        "failure-output",
        50_000,
        "lines",
        lambda n: suite({"out": lines("a.c:{n}:1: error: no", n), "a.test": "RUN: sh -c 'cat %S/out >&2; false'"}),
        PYTEST,
        "sh: no",
    ),
    Row("last-failed", 200, "tests", many(FAILS), f"{PYTEST} --lf --co", "collected", ("dxil-lit -j1 .",)),
    Row(
        "shards",
        500,
        "tests",
        many(PASSES),
        f"{PYTEST} --lit-shard=1/4 --lit-timings=t.json --lit-results=r.json",
        "passed",
        (f"{PYTEST} --lit-timings=t.json",),
    ),
    Row("merge", 8000, "tests", results, "dxil-merge r --junitxml=r.xml --lit-timings=t.json", "passed"),
    Row("verify", 10, "tests", many(PASSES), f"{PYTEST} --lit-verify", " 0 differ"),
    Row("coverage", 300, "tests", many(CALLS), f"{PYTEST} --dxil-coverage-html=c.html", "operations +1 of"),
    Row("mutate", 200, "tests", many(PASSES), f"{PYTEST} --lit-mutate", "score"),
    Row("mutate-file", 500, "CHECKs", checked_chain, f"{PYTEST} --lit-mutate", "score"),
    Row("lint", 200, "tests", many(PASSES), f"{PYTEST} --lit-lint", "finding"),
    Row("lint-file", 2000, "CHECKs", checked_chain, f"{PYTEST} --lit-lint", "finding"),
    Row("affected-record", 20, "tests", many(OPT, {"in": functions(1)}), AFFECTED, "passed"),
    Row("affected-unchanged", 300, "tests", many(PASSES), AFFECTED, "unaffected", (AFFECTED,)),
    Row(
        "affected-dxil-lit",
        300,
        "tests",
        many(PASSES),
        "dxil-lit -s --lit-affected .",
        "Unaffected",
        ("dxil-lit -s --lit-affected .",),
    ),
    Row(
        "update",
        30,
        "tests",
        many(f"; RUN: cat %S/../out | FileCheck %s\n{MARKER}", {"out": functions(1)}),
        f"{PYTEST} --lit-update",
        "passed",
    ),
    Row("lits-diff", 5000, "lines", lambda n: changed_golden(n, "diff"), PYTEST, "diff exited"),
    Row("update-golden", 5000, "lines", changed_golden, f"{PYTEST} --lit-update", "1 passed"),
    Row("update-generated", 500, "lines", lambda n: on_output(chain(n), MARKER), f"{PYTEST} --lit-update", "1 passed"),
    Row(
        "update-functions",
        100,
        "functions",
        lambda n: on_output(functions(n), MARKER),
        f"{PYTEST} --lit-update",
        "1 passed",
    ),
    Row(
        "update-by-hand", 20, "CHECKs", lambda n: checked_chain(n, "add nsw"), f"{PYTEST} --lit-accept=all", "1 passed"
    ),
    Row(
        "compare",
        10,
        "tests",
        lambda n: other_compiler(many(OPT, {"in": functions(1)})(n)),
        f"{PYTEST} --lit-compare=other",
        "shl",
    ),
    Row(
        "compare-file",
        500,
        "functions",
        lambda n: other_compiler(through_opt(n)),
        f"{PYTEST} --lit-compare=other --lit-compare-html=c.html",
        "shl",
    ),
    Row(
        "bisect-opt", 200, "functions", lambda n: through_opt(n, "mul i32"), f"{PYTEST} --lit-bisect", "(?i)instcombine"
    ),
    Row("bisect-dxc", 50, "lines", harness, f"{PYTEST} --lit-bisect", "instcombine"),
    Row("trace", 100, "lines", shader, "dxil-trace --html=t.html a.hlsl", "wrote"),
    Row("reduce", 20, "lines", shader, "dxil-reduce --keep Cos -o b.hlsl a.hlsl", "b.hlsl"),
    Row("extract", 50, "lines", shader, "dxil-extract -p dxilgen -o a.ll a.hlsl", ""),
    Row(
        "dxil-opt-loads", 10_000, "lines", module("%v{n} = load i32, ptr %p0\nstore i64 0, ptr %p0"), PREPARE, "bitcast"
    ),
    Row("dxil-opt-chain", 10_000, "lines", module("%p{next} = load ptr, ptr %p{n}"), PREPARE, "load"),
    Row(
        "dxil-opt-constants",
        10_000,
        "lines",
        module("store i32 {n}, ptr getelementptr (float, ptr @g, i32 {n})", "@g = global [1000000 x float] undef\n"),
        PREPARE,
        "bitcast",
    ),
    Row(
        "dxil-opt-pause",
        200,
        "functions",
        lambda n: {"a.ll": functions(n)},
        "dxil-opt -passes=sroa,instcombine -pause-before=instcombine -S a.ll",
        "CHECK",
    ),
    Row("dxil-filecheck-text", 5, "MB", filecheck("CHECK: ret void"), FILECHECK, "^$"),
    Row(
        "dxil-filecheck-regex",
        5,
        "MB",
        filecheck("CHECK-NOT: add i32 {{[0-9]+}}\nCHECK: ret [[T:[a-z]+]]"),
        FILECHECK,
        "^$",
    ),
    Row("dxil-filecheck-failure", 5, "MB", filecheck("CHECK: ret i32"), FILECHECK, "not found"),
    Row(
        "dxil-filecheck-dag",
        2000,
        "CHECKs",
        lambda n: {"checks": lines("CHECK-DAG: a{n};", n), "input": lines("a{n};", n)},
        FILECHECK,
        "^$",
    ),
    Row("dxil-db", 100, "regions", regions, "dxil-db update a.h", "a.h"),
]


def write_inputs(row, size, folder):
    for name, text in row.files(size).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def cost_of(row, size, folder):
    # In a process of its own, since a command's peak memory starts at that of its parent.
    writer = multiprocessing.get_context("fork").Process(target=write_inputs, args=(row, size, folder))
    writer.start()
    writer.join()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_dxil.plugin,xdist.plugin"}
    env, log = {"DXC_LIBRARY": "demo", **os.environ, "PATH": path, **plugins}, folder.with_suffix(".log")
    for command in (*row.before, row.command):
        cost = measure(shlex.split(command), folder, env, log)
    output = log.read_text(errors="replace")
    if cost.exit_code not in (0, 1) or "Traceback" in output or not re.search(row.proof, output):
        raise RuntimeError(f"`{row.command}` exited with {cost.exit_code} on {size}:\n{output[-1000:]}")
    return cost


def run_row(row, folder):
    """Print the row, and return whether it is sound."""
    try:
        sizes = (max(row.size // 100, 2) if row.unit != "MB" else 0, row.size, 10 * row.size)
        tiny, usual, large = (cost_of(row, size, folder / f"{row.name}-{size}") for size in sizes)
    except RuntimeError as error:
        print(f"{row.name}: {error}", flush=True)
        return False
    growth = max(large.cpu - tiny.cpu, 0) / max(usual.cpu - tiny.cpu, NOISE_SECONDS)
    times = f"{tiny.cpu:7.2f}{usual.cpu:7.2f}{large.cpu:7.2f}{growth:8.1f}"
    mark = "  grows too fast" if growth > MOST_GROWTH else ""
    print(
        f"{row.name:23}{f'{row.size:,} {row.unit}':>14}{times}{usual.memory:7.0f}{large.memory:7.0f}{mark}", flush=True
    )
    return not mark


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(row.name for row in ROWS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the inputs and outputs")
    options = parser.parse_args()
    for name in options.names:
        if not any(row.name.startswith(name) for row in ROWS):
            parser.error(f"no row's name starts with {name}")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists")
    rows = [row for row in ROWS if row.name.startswith(tuple(options.names) or "")]
    print(f"{'':37}{'CPU seconds':>21}{'':8}{'peak MB':>14}")
    print(f"{'':23}{'usual size':>14}{'tiny':>7}{'usual':>7}{'x10':>7}{'growth':>8}{'usual':>7}{'x10':>7}")
    with contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        are_sound = [run_row(row, Path(folder).resolve()) for row in rows]
    return int(not all(are_sound))


if __name__ == "__main__":
    sys.exit(main())
