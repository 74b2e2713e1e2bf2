"""Runs DXC's commands from its library in a folder, and builds stand-ins for a suite's own DXC."""

import os
import subprocess
import sys
from pathlib import Path

from references import program

from pytest_dxil.command import Command
from pytest_dxil.dxc.locate import choose
from pytest_dxil.run.tools.identity import Declined
from pytest_dxil.system.quoting import split_words

PIXEL_SHADER = "float4 main() : SV_Target { return 1; }\n"


def demo_library():
    choice = choose(None)
    assert choice.is_demo, "install pytest-dxil[demo]"
    return choice.path


class Shell:
    """`shell("dxc ...")` gives the Outcome, or None if the command is left to its executable."""

    def __init__(self, tools, folder):
        self.tools = tools
        self.folder = folder
        self.env = {"PATH": "" if sys.platform == "win32" else os.path.dirname(program("spirv-dis"))}

    def __call__(self, line, stdin=b"", **fields):
        command = Command(argv=tuple(split_words(line)), cwd=str(self.folder), **{"env": self.env, **fields})
        try:
            return self.tools.find(command)(command, stdin)
        except Declined:
            return None

    def ok(self, line, stdin=b"", **fields):
        outcome = self(line, stdin, **fields)
        assert outcome.exit_code == 0, outcome
        return outcome.stdout

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.folder / name).read_bytes()


def build_c(source, output, *flags):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([program("cc"), "-xc", "-", "-o", output, *flags], input=source.encode(), check=True)
    return str(output)


def build_dxc(path, run_path="$ORIGIN/../lib", tag="--enable-new-dtags"):
    """Build a program that has what we know DXC's own `dxc` by. It only exits with 9."""
    source = 'const char *marks[] = {"DxcCreateInstance", "Dumping existing binary"}; int main(void) { return 9; }'
    return build_c(source, path, f"-Wl,{tag},-rpath,{run_path}")


def place_library(folder, library=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "libdxcompiler.so").symlink_to(library or demo_library())
    return str(folder / "libdxcompiler.so")
