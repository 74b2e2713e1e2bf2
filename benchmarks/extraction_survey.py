"""Extracts a test of every pass that changes each of a sample of shaders, and reports how many of them work.

Each test is judged from its stored text, by a DXC and a FileCheck that did not make it: it must pass, and fail once
its pass is taken out of the RUN line.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from pytest_dxil.compilers.compiler import Kind
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract.pause import Pause
from pytest_dxil.extract.record import Recipe
from pytest_dxil.extract.scan import printed_changes, scan
from pytest_dxil.extract.shader import Shader

WORKS, EXACT = "passes, and fails without its pass", "resumes exactly"


class Survey:
    def __init__(self, arguments, scratch):
        self.arguments = arguments
        self.folder = arguments.keep or scratch
        self.folder.mkdir(parents=True, exist_ok=True)
        self.sessions = [Session(choose(arguments.dxc_library)) for _ in range(2)]
        self.maker, self.judge = map(InProcess, self.sessions)
        self.shaders = 0
        self.left_out = []
        self.outcomes = defaultdict(list)
        self.passes = Counter()
        self.check_lines = []
        self.lines = []

    def add_shader(self, path):
        try:
            shader, twin = (
                Shader(each, path, debug_info=self.arguments.debug_info) for each in (self.maker, self.judge)
            )
            if shader.straight.kind is not Kind.SUCCESS or not shader.pipeline:
                raise InputError(shader.straight.said)
        except InputError as error:  # A test of a diagnostic, or of another tool.
            self.left_out.append(" ".join(str(error).split())[:300])
            return
        self.shaders += 1
        changing = {*printed_changes(shader), *scan(shader).changing}
        for invocation in shader.pipeline.invocations:
            # The last pass only saves the module, which is what a pause does, so no paused IR can show it.
            if invocation in changing and invocation.name != "hlsl-dxilemit":
                self.passes[invocation.name] += 1
                for outcome in self.outcomes_of(shader, twin, invocation):
                    self.outcomes[outcome].append(f"{path} {invocation.selector}")

    def outcomes_of(self, shader, twin, invocation):
        try:
            pause = Pause(shader, invocation)
        except InputError:
            yield "refused: DXC cannot pause there"
            return
        yield f"warned: {pause.inexact.cause}" if pause.inexact else EXACT
        try:
            if pause.with_pass and not pause.run.changes_ir:
                yield "refused: run alone, the pass changes nothing"
                return
            test = self.test_of(pause)
        except InputError as error:
            yield "refused: " + error.cause.partition(":")[0].replace(invocation.name, "the pass")
            return
        self.check_lines.append(len(test.directives))
        self.lines.append(test.to_bytes().count(b"\n"))
        stored = self.folder / f"{self.shaders}-{shader.path.stem}{invocation.selector.replace(' ', '')}.ll"
        stored.write_bytes(test.to_bytes())
        yield self.verdict(stored, invocation.flag)
        if self.arguments.twice and self.test_of(Pause(twin, invocation)) != test:
            yield "WRONG: a second extraction gives another test"

    def test_of(self, pause):
        return pause.test(pause.shader.path.parent, Recipe(self.arguments.checks, self.arguments.reduce))

    def verdict(self, path, tested):
        test = path.read_bytes()
        flags = test.decode().partition("%s")[2].partition("|")[0].split()
        if self.exit_codes(path, self.judge.optimize(test, flags)) != {0}:
            return "WRONG: the test fails"
        if self.exit_codes(path, self.judge.optimize(test, [flag for flag in flags if flag != tested])) != {1}:
            return "WRONG: the test does not fail without its pass"
        return WORKS

    def exit_codes(self, path, output):
        commands = ([filecheck, path] for filecheck in self.arguments.filecheck)
        return {subprocess.run(each, input=output.encode(), capture_output=True).returncode for each in commands}

    def report(self):
        total = self.passes.total()
        print(f"{self.shaders} shaders, {total} pauses, {len(self.passes)} passes")
        print(f"{len(self.left_out)} more shaders were left out, since they do not compile to DXIL")
        for cause in self.left_out if self.arguments.verbose else ():
            print(f"{'':15}{cause}")
        for outcome, cases in sorted(self.outcomes.items(), key=lambda item: -len(item[1])):
            print(f"{len(cases):6} {len(cases) / total:6.1%}  {outcome}")
            for case in cases if self.arguments.verbose and outcome not in (WORKS, EXACT) else ():
                print(f"{'':15}{case}")
        print(f"lines per test: median {statistics.median(self.lines):.0f}, most {max(self.lines)}")
        print(f"CHECK lines per test: median {statistics.median(self.check_lines):.0f}, most {max(self.check_lines)}")
        is_wrong = any(outcome.startswith("WRONG") for outcome in self.outcomes)
        return not is_wrong and len(self.outcomes[WORKS]) >= 0.95 * total and len(self.outcomes[EXACT]) >= 0.9 * total


def clocks():
    times = os.times()
    return times.elapsed, times.children_user + times.children_system


def time_command(paths, scratch):
    """Time whole runs of the command, from the start of Python to the written test."""
    seconds = []
    for path in paths:
        command = [Path(sys.executable).with_name("dxil-extract"), "-p", "dxilgen", "-o", scratch / "timed.ll", path]
        start = clocks()
        if subprocess.run(command, capture_output=True).returncode == 0:
            seconds.append([now - then for now, then in zip(clocks(), start, strict=True)])
    for name, times in zip(("wall", "CPU"), zip(*seconds, strict=True), strict=True):
        print(f"{len(times)} runs, {name}: median {statistics.median(times):.2f} s, most {max(times):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for .hlsl files with a %%dxc RUN line")
    parser.add_argument("--shaders", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--filecheck", nargs="+", default=["/usr/lib/llvm-22/bin/FileCheck"])
    parser.add_argument("--dxc-library")
    parser.add_argument("--checks", choices=("changed", "functions"), default="changed")
    parser.add_argument("--reduce", action="store_true")
    parser.add_argument("--debug-info", action="store_true")
    parser.add_argument("--twice", action="store_true", help="also extract each test in a second process, and compare")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the tests here")
    parser.add_argument("--time", action="store_true", help="only time the command, once for each shader")
    parser.add_argument("-v", "--verbose", action="store_true", help="name every case that falls short")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.folder.rglob("*.hlsl") if ".mutant." not in path.name)
    random.Random(arguments.seed).shuffle(paths)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.time:
            time_command(paths[: arguments.shaders], Path(scratch))
            return 0
        survey = Survey(arguments, Path(scratch))
        try:
            while paths and survey.shaders < arguments.shaders:
                survey.add_shader(paths.pop(0))
        finally:
            for session in survey.sessions:
                session.close()
        return 0 if survey.report() else 1


if __name__ == "__main__":
    sys.exit(main())
