"""Write a suite of tests that do next to nothing, to measure what a runner itself costs."""

import argparse
import os
from pathlib import Path

TESTS_IN_A_FOLDER = 200
CONFIG = """\
import os

import lit.formats

config.name = "echo"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.environment["PATH"] = os.pathsep.join([{tools!r}, config.environment["PATH"]])
"""


def write_suite(folder, count, filecheck):
    folder.mkdir(parents=True)
    (folder / "lit.cfg.py").write_text(CONFIG.format(tools=os.path.dirname(os.path.abspath(filecheck))))
    for number in range(count):
        test = folder / f"{number // TESTS_IN_A_FOLDER:03}" / f"{number}.test"
        test.parent.mkdir(exist_ok=True)
        test.write_text(f"RUN: echo value {number} | FileCheck %s\nCHECK: value {number}\n")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="must not exist yet")
    parser.add_argument("count", type=int)
    parser.add_argument("filecheck", help="the path of LLVM's FileCheck")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists")
    write_suite(options.folder, options.count, options.filecheck)
