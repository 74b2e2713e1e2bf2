"""Measure what each shortcut gains alone: run a command with it and without it, in turn.

    python benchmarks/shortcuts.py images binding -- dxil-lit -s -j2 build/test
    python benchmarks/shortcuts.py filecheck --rounds 5 -- pytest -q -n2 tests/filecheck

Each side runs a copy of the package, in which one shortcut is edited out or none is. So the product needs no switch.
Each figure is the median of the rounds. A first run, which is not timed, fills the caches. Linux only.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from process_cost import measure_in_turn

CHECKOUT = Path(__file__).resolve().parents[1]
# The file of each shortcut, a text in it, and what stands there when the shortcut is off.
EDITS = {
    "images": ("process/warm/images.py", "_LEAST_BYTES = 32 << 20", "_LEAST_BYTES = 1 << 60"),
    "binding": ("process/warm/shim/binding.c", "bind_library(&libraries[i]);", "{}"),
    "pause": ("process/warm/native.py", "may_pause = not", "may_pause = False and not"),
    "cores": ("process/cores.py", "own = cores[number]", "pass"),
    "filecheck": ("run/tools/pypi_filecheck.py", "return _run if", "return None if"),
    "dataclasses": ("process/warm/interpreter/main.py", "self._methods.install()", "pass"),
    "arenas": ("process/warm/interpreter/main.py", "= _use_huge_pages()", "= False"),
}


def copy_package(folder, without=None):
    """Return the start of a command that uses the copy."""
    package = shutil.copytree(CHECKOUT / "pytest_dxil", folder / "pytest_dxil")
    if without:
        name, on, off = EDITS[without]
        text = (package / name).read_text()
        if text.count(on) != 1:
            sys.exit(f"{name} must have {on!r} once: bring EDITS up to date")
        (package / name).write_text(text.replace(on, off))
        if name.endswith(".c"):
            for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
                shutil.copy(CHECKOUT / name, folder)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", folder / "built", folder], check=True)
            return ["env", f"PYTHONPATH={folder / 'built'}"]
    compileall.compile_dir(package, quiet=1)
    return ["env", f"PYTHONPATH={folder}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shortcuts", nargs="+", choices=EDITS)
    parser.add_argument("--rounds", type=int, default=3)
    if "--" not in sys.argv:
        parser.error("give the command after --")
    split = sys.argv.index("--")
    options, command = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        commands = {name: copy_package(Path(scratch, name), name) + command for name in options.shortcuts}
        commands["all"] = copy_package(Path(scratch, "all")) + command
        measure_in_turn({"all": commands["all"]}, os.curdir, 1, exit_codes=(0, 1))
        costs = measure_in_turn(commands, os.curdir, options.rounds, exit_codes=(0, 1), shown=r"commands: .*")
    wall, cpu = (
        {name: statistics.median(getattr(cost, kind) for cost in costs[name]) for name in costs}
        for kind in ("wall", "cpu")
    )
    print(f"with all shortcuts: {wall['all']:.2f} s, and {cpu['all']:.2f} s of CPU")
    for name in options.shortcuts:
        gains = f"{1 - wall['all'] / wall[name]:.1%} of the time, and {1 - cpu['all'] / cpu[name]:.1%} of the CPU's"
        print(f"without {name}: {wall[name]:.2f} s, and {cpu[name]:.2f} s of CPU. It saves {gains}.")


if __name__ == "__main__":
    main()
