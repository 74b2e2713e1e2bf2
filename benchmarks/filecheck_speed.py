"""Measures the CPU time of the FileCheck port beside LLVM's FileCheck, on the commands of a suite."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_dxil.filecheck import driver

LLVM_BIN = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
_RUN_LINE = re.compile(r"RUN: *((?:opt|llc|llvm-mc) [^|\\\n]*)\| *FileCheck ([^|\\\n]*)$", re.MULTILINE)


def commands(suite: Path) -> Iterator[tuple[list[str], bytes]]:
    """Yield the arguments and input of each FileCheck that follows one LLVM tool on a RUN line."""
    for path in sorted([*suite.resolve().rglob("*.ll"), *suite.resolve().rglob("*.s")]):
        for producer, arguments in _RUN_LINE.findall(path.read_text(errors="replace")):
            if "%" not in (producer + arguments).replace("%s", ""):
                producer, arguments = (text.replace("%s", shlex.quote(str(path))) for text in (producer, arguments))
                with tempfile.TemporaryDirectory() as folder:
                    line = f"{shlex.quote(str(LLVM_BIN))}/{producer}"
                    output = subprocess.run(line, shell=True, capture_output=True, cwd=folder, timeout=300).stdout
                yield shlex.split(arguments), output


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def compare(suite: Path) -> None:
    cases = list(commands(suite))
    if not cases:
        raise SystemExit(f"{suite} has no RUN line that pipes opt, llc or llvm-mc to FileCheck")
    start = time.process_time()
    ours = [driver.run(argv, output).exit_code for argv, output in cases]
    port = time.process_time() - start
    start = _children_seconds()
    theirs = [
        subprocess.run([LLVM_BIN / "FileCheck", *argv], input=output, capture_output=True).returncode
        for argv, output in cases
    ]
    reference = _children_seconds() - start
    different = sum(mine != other for mine, other in zip(ours, theirs, strict=True))
    print(f"{len(cases)} commands, {different} with another exit code")
    print(f"port {port:.2f} s, LLVM {reference:.2f} s, ratio {port / reference:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a folder of LLVM's tests")
    compare(parser.parse_args().suite)


if __name__ == "__main__":
    main()
