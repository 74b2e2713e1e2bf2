"""The file of an extracted test: its RUN line, how it was made, and a digest that shows whether someone edited it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil import user_files
from pytest_dxil.checks.paused import SOURCE_MARK, paused_test
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically

COMMAND = "dxil-extract"
HARNESS_OPTIMIZER = "%opt"
"""DXC's HLSLFileCheck harness has no `%dxopt`."""
_MADE_BY = "; Made by: dxil-extract "
_NOTE = "; Note: "
_COMPILER_BUILD = re.compile(r'"(?:dxc|dxcoob|clang version)[ (][^"]*"')


class TestFile(NamedTuple):
    flags: Sequence[str]
    """Of `dxopt` in the RUN line."""
    arguments: Sequence[str]
    """Of `dxil-extract`, without `-o`. Paths start at the test's folder."""
    note: str
    directives: Sequence[str]
    ir: str
    optimizer: str = "%dxopt"
    source: str = ""
    """The shader, to be shown as a comment."""

    def to_bytes(self) -> bytes:
        header = [
            "",
            _MADE_BY + shlex.join(self.arguments),
            f"{user_files.empty_seal(COMMAND)} `dxil-extract --refresh FILE` extracts it again.",
            *([_NOTE + self.note] if self.note else []),
        ]
        run = f"{self.optimizer} %s {' '.join(self.flags)}"
        return paused_test(run, header, self.directives, self.ir, self.source)

    @classmethod
    def parse(cls, data: bytes, path: str | os.PathLike[str]) -> TestFile:
        text = user_files.text_of(data)
        user_files.refuse_newer(data, path)
        head, start, ir = text.partition("\ntarget ")
        lines = head.split("\n")
        made_by = [(number, line) for number, line in enumerate(lines, 1) if line.startswith(_MADE_BY)]
        if not made_by or not user_files.SEAL.search(text):
            raise InputError("this test does not record that dxil-extract made it", path)
        try:
            arguments = shlex.split(made_by[0][1].removeprefix(_MADE_BY))
        except ValueError as error:
            raise InputError(
                f"the recorded command does not parse: {str(error).lower()}", path, made_by[0][0]
            ) from None
        return cls(
            flags=lines[0].partition("%s")[2].partition("|")[0].split(),
            arguments=arguments,
            note="".join(line.removeprefix(_NOTE) for line in lines if line.startswith(_NOTE)),
            directives=[line[2:] for line in lines if line.startswith("; CHECK")],
            ir=start[1:] + ir,
            optimizer=lines[0].partition("%s")[0].removeprefix("; RUN:").strip(),
            source="\n".join(line[len(SOURCE_MARK) + 1 :] for line in lines if line.startswith(SOURCE_MARK)),
        )


def is_unedited(data: bytes) -> bool:
    return user_files.is_unedited(data, COMMAND)


def is_same_test(old: bytes, new: bytes) -> bool:
    """The name of the compiler's build does not count, or every commit to DXC would make every test stale."""
    return is_unedited(old) and _comparable(old) == _comparable(new)


def release_of(data: bytes) -> str:
    """Return the version of the DXC that made a test, without the count of commits that ends it."""
    build = _COMPILER_BUILD.search(user_files.text_of(data))
    version = re.search(r"\d+\.\d+(?:\.\d+)?", build[0] if build else "")
    return version[0] if version else ""


def is_same_ir(old: str, new: str) -> bool:
    return _COMPILER_BUILD.sub("", old) == _COMPILER_BUILD.sub("", new)


def save(path: Path, data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None


def _comparable(data: bytes) -> str:
    return user_files.digest(_COMPILER_BUILD.sub("", user_files.text_of(data)))
