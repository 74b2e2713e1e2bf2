"""Runs `dxil-opt` as a RUN line would, and LLVM's `opt` beside it.

As a script it compares the two on every `.ll` file under a folder: `python tests/served_opt.py FOLDER`.
"""

import contextlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

from references import llvm_tool

from pytest_dxil.command import Command
from pytest_dxil.llvm.passes import BUILT_IN
from pytest_dxil.run.tools.dxil_opt import LlvmTools

PIPELINES = ("instcombine", "default<O2>", "sroa,gvn,simplifycfg", "globalopt,function(loop-mssa(licm)),inline")


class Opt:
    def __init__(self):
        self.passes = []
        self.folder = Path.cwd()
        self.tools = LlvmTools(None, lambda: [*BUILT_IN, *self.passes])

    def __call__(self, *arguments, stdin="", **fields):
        argv = ("dxil-opt", *map(str, arguments))
        command = Command(argv=argv, cwd=str(self.folder), **{"env": os.environ, **fields})
        return self.tools.find(command)(command, stdin.encode() if isinstance(stdin, str) else stdin)

    def text(self, ir, passes, *arguments):
        outcome = self("-S", f"-passes={passes}", *arguments, stdin=ir)
        assert outcome.exit_code == 0, outcome.stderr.decode()
        return outcome.stdout.decode()

    def error(self, *arguments, stdin=""):
        outcome = self(*arguments, stdin=stdin)
        assert (outcome.exit_code, outcome.stdout) == (1, b"")
        return outcome.stderr.decode()


def real_opt(*arguments, stdin=""):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    return subprocess.run([llvm_tool("opt"), *arguments], input=data, capture_output=True)


def compare_folder(folder):
    files = sorted(Path(folder).rglob("*.ll"))
    opt = Opt()
    different = refused = 0
    with contextlib.closing(opt.tools):
        for path, passes in zip(files, itertools.cycle(PIPELINES)):
            arguments = ("-S", f"-passes={passes}", str(path))
            ours, real = opt(*arguments), real_opt(*arguments)
            refused += bool(real.returncode)
            if (ours.exit_code, ours.stdout) != (real.returncode, real.stdout):
                different += 1
                print("differs:", *arguments)
    print(f"{len(files) - different} of {len(files)} equal opt's exit code and output; opt refuses {refused}")
    return int(different > 0 or not files)


if __name__ == "__main__":
    sys.exit(compare_folder(*sys.argv[1:]))
