"""The stages that need no library. They run in this process."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.dxc.harness.stage import TEST_FILE
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck import driver
from pytest_dxil.transcript import Step

_FROM_STDERR = "-input-file=stderr"


class Test(NamedTuple):
    path: str
    deadline: float | None
    known_files: dict[str, bytes]
    """What FileCheck reads in place of the disk."""


def check_output(step: Step, arguments: str, before: Step | None, test: Test) -> None:
    """FileCheck reads the errors of a stage that failed, and the output of one that did not."""
    before = _required(before)
    words = arguments.split()
    if TEST_FILE not in words:
        raise InputError(f"it needs {TEST_FILE} among its arguments")
    argv = [test.path, *(option for word in words if word != TEST_FILE for option in _filecheck_options(word))]
    text = before.stderr if before.exit_code or _FROM_STDERR in words else before.stdout
    run = driver.run(argv, text, cwd=step.cwd, dialect="dxc-harness", deadline=test.deadline, files=test.known_files)
    step.check, run.input = run, text
    step.exit_code, step.stdout, step.stderr = run.exit_code, run.stdout, run.stderr


def expect_failure(step: Step, arguments: str, before: Step | None, test: Test) -> None:
    if not _required(before).exit_code:
        step.exit_code, step.stderr = 1, b"XFail expected a failure from previous command"


def pass_on(step: Step, arguments: str, before: Step | None, test: Test) -> None:
    before = _required(before)
    step.stdout, step.stderr = before.stdout, before.stderr


def compare_files(step: Step, arguments: str, before: Step | None, test: Test) -> None:
    names = arguments.split(" ", 1)
    if before or len(names) != 2:
        raise InputError("it takes two files, and must be the first command")
    stem = os.path.splitext(test.path)[0]
    first, second = (Path(re.sub("%[tb]", lambda _: stem, name.strip())) for name in names)
    try:
        if first.read_bytes() != second.read_bytes():
            step.exit_code, step.stderr = 1, os.fsencode(f"{first} and {second} differ")
    except OSError as error:
        step.exit_code, step.stderr = 1, os.fsencode(f"{error.filename}: {error.strerror}")


def _required(before: Step | None) -> Step:
    if before is None:
        raise InputError("it must follow another command")
    return before


def _filecheck_options(word: str) -> list[str]:
    option, equals, value = word.partition("=")
    if word == _FROM_STDERR:
        return ["-allow-empty"]
    if equals and option == "-check-prefix":
        return [word]
    if equals and option == "-check-prefixes":
        return [f"-check-prefix={prefix}" for prefix in value.split(",") if prefix]
    if word.startswith("-D") and len(definition := [part for part in word[2:].split("=") if part]) == 2:
        return ["-D" + "=".join(definition)]
    raise InputError(
        f"in DXC's harness it takes {TEST_FILE}, -check-prefix=, -check-prefixes=, -DNAME=VALUE and {_FROM_STDERR},"
        f" but not `{word}`"
    )
