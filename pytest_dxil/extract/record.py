"""The file of an extracted test: its RUN line, how it was made, and a digest that shows whether someone edited it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil import user_files
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically

COMMAND = "dxil-extract"
_RUN = "; RUN: {} %s {} | FileCheck %s"
HARNESS_OPTIMIZER = "%opt"
"""DXC's HLSLFileCheck harness has no `%dxopt`."""
_MADE_BY = "; Made by: dxil-extract "
_NOTE = "; Note: "
_SOURCE = "; |"
_OWN_DIRECTIVE = re.compile(r"\s*//\s*(?:RUN|EXTRACT|REQUIRES|XFAIL|UNSUPPORTED|CHECK[-\w]*):")
# A colon after a word that lit or FileCheck may know, and the dot of lit's `END.`.
_DIRECTIVE = re.compile(
    r"((?:RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE|CHECK|COM)(?:[-_{][-\w{}]*)?(?=:)|END(?=\.))(.)"
)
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
        command = _DIRECTIVE.sub(r"\1''\2", shlex.join(self.arguments))
        if re.search(r"[\r\n]", command):
            raise InputError("a file name or an option that holds a line break cannot be recorded in a test")
        header = [
            _RUN.format(self.optimizer, " ".join(self.flags)),
            "",
            _MADE_BY + command,
            f"{user_files.empty_seal(COMMAND)} `dxil-extract --refresh FILE` extracts it again.",
            *[_NOTE + self.note] * bool(self.note),
        ]
        checks = "\n".join(f"; {directive}" for directive in self.directives)
        parts = ["\n".join(header), _as_comment(self.source), checks, self.ir]
        text = "\n\n".join(filter(None, parts))
        return user_files.sealed(text).encode(errors="surrogateescape")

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
            source="\n".join(line[len(_SOURCE) + 1 :] for line in lines if line.startswith(_SOURCE)),
        )


def _as_comment(source: str) -> str:
    """The shader's own directives go, and a blank disarms any other text that lit or FileCheck would obey."""
    lines = (line for line in source.splitlines() if not _OWN_DIRECTIVE.match(line))
    text = _DIRECTIVE.sub(r"\1 \2", re.sub(r"\n\s*\n", "\n\n", "\n".join(lines)).strip("\n").replace("\0", ""))
    return "\n".join(f"{_SOURCE} {line}".rstrip() for line in text.splitlines())


def defused(ir: str) -> str:
    """Return the same module, with nothing in its names and strings that lit or FileCheck would obey."""

    def in_string(found: re.Match[str]) -> str:
        return _DIRECTIVE.sub(lambda word: f"{word[1]}\\{ord(word[2]):02X}", found[0])

    def quoted(found: re.Match[str]) -> str:
        name = found["value"] or found["label"]
        is_hazard = name and _DIRECTIVE.search(name + ":" * bool(found["label"]))
        return f'"{name}"' if is_hazard else found[0]

    ir = re.sub(r'"[^"\n]*"|(?<=[%@])(?P<value>[-\w$.]+)|^(?P<label>[-\w$.]+)(?=:)', quoted, ir, flags=re.MULTILINE)
    return re.sub(r'"[^"\n]*"', in_string, ir)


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
