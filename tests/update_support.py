"""A lit suite in a temporary folder, and a shorter way to the updater for cases that need no run."""

import re
import subprocess

from references import LLVM_BIN, SCRIPTS, llvm_tool, program

from pytest_dxil.features.update.comparisons import Checker
from pytest_dxil.features.update.generated.generators import BUILT_IN
from pytest_dxil.features.update.mending import rewrite
from pytest_dxil.transcript import Route, Step

CONFIG = f"""\
import os
import lit.formats

config.name = "sample"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test", ".ll", ".mlir", ".hlsl"]
config.environment["PATH"] = os.pathsep.join([{str(SCRIPTS)!r}, {str(LLVM_BIN)!r}, config.environment["PATH"]])
"""


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


class Suite:
    def __init__(self, pytester, files):
        self.pytester = pytester
        self.path = pytester.path
        self.write({"lit.cfg.py": CONFIG, **files})

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(as_bytes(content))

    def __getitem__(self, name):
        return (self.path / name).read_bytes().decode()

    def files(self):
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if not {"Output", "__pycache__"} & set(path.parts)}

    def pytest(self, *args):
        return self.pytester.runpytest("-p", "no:cacheprovider", "-p", "no:randomly", "--tb=no", *args)

    def update(self, *args, passed=1):
        result = self.pytest("--lit-update", *args)
        assert result.ret == 0
        result.assert_outcomes(passed=passed)
        return result

    def refuses(self, reason):
        """Assert that an update leaves every file alone and gives `reason`, a glob."""
        before = self.files()
        result = self.pytest("--lit-update")
        assert result.ret == 1
        result.stdout.fnmatch_lines([f"not updated *{reason}*"])
        assert self.files() == before

    def outcomes(self, *args):
        """Update, and return what the summary says of each test or file."""
        lines = self.pytest("--lit-update", *args).outlines
        said = {}
        for line in lines:
            if found := re.match(r"(updated|not updated) ([^ :]+):? (.*)", line):
                said[found[2]] = f"{found[1]}: {found[3]}"
            elif found := re.match(r"to review \w{8} (.*), in \d+ lines? of \d+ tests?: (.*)", line):
                said.update(dict.fromkeys(re.findall(r"(\S+):\d", found[2]), f"to review: {found[1]}"))
        return said

    def command(self, name, *args, answers=""):
        command = [program(name), *args]
        return subprocess.run(command, cwd=self.path, input=answers, capture_output=True, text=True, timeout=300)

    def passes_under_lit(self):
        return subprocess.run([program("lit"), "-j1", str(self.path)], capture_output=True).returncode == 0


def rewritten(text, *runs):
    """Update a check file. Each run is an output, or an output and FileCheck's options."""
    checkers = []
    for line, run in enumerate(runs, 1):
        output, *options = run if isinstance(run, tuple) else (run,)
        step = Step(argv=("FileCheck", "checks", *options), cwd="/", route=Route.IN_PROCESS)
        checkers.append(Checker(line, step, as_bytes(output)))
    return rewrite(as_bytes(text), checkers, ["/home/someone/suite"], BUILT_IN.get)[1].decode()


def real_filecheck_passes(tmp_path, text, output, *options):
    (tmp_path / "checks").write_bytes(as_bytes(text))
    command = [llvm_tool("FileCheck"), str(tmp_path / "checks"), *options]
    return subprocess.run(command, input=as_bytes(output), capture_output=True).returncode == 0
