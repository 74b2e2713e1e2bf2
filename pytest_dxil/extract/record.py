"""The file of an extracted test, and the words for what to extract, which its header shares with the command."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, get_args

from pytest_dxil import user_files
from pytest_dxil.checks.paused import SOURCE_MARK, paused_test
from pytest_dxil.checks.selection import Checks
from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import portable_path

COMMAND = "dxil-extract"
OPTIMIZER = "%dxopt"
HARNESS_OPTIMIZER = "%opt"
"""DXC's HLSLFileCheck harness has no `%dxopt`."""
_MADE_BY = "; Made by: dxil-extract "
_NOTE = "; Note: "
_SHOWS = "; Shows: "
NOT_VERIFIED = "the pause is not verified, because a straight compile fails"
_COMPILER_BUILD = re.compile(r'"(?:dxc|dxcoob|clang version)[ (][^"]*"')


class Recipe(NamedTuple):
    """What to make of a pause."""

    checks: Checks = "changed"
    reduce: bool = False
    keep: Sequence[str] = ()
    before_fix: str | None = None
    """An absolute path, or the demo's name."""
    embed_source: bool = False

    def words(self, folder: Path) -> list[str]:
        """Return the flags of `dxil-extract` for it, as a test in `folder` records them."""
        words = [] if self.checks == "changed" else ["--checks", self.checks]
        words += ["--reduce", *(f"--keep={regex}" for regex in self.keep)] if self.reduce or self.keep else []
        if self.before_fix:
            words.append(f"--before-fix={DEMO if self.before_fix == DEMO else portable_path(self.before_fix, folder)}")
        return [*words, "--embed-source"] if self.embed_source else words


class Request(argparse.Namespace):
    """The words of a command line, of a shader's directive or of a test's header."""

    pass_name: str
    invocation: int
    prepass: bool
    checks: Checks | None
    debug_info: bool
    reduce: bool
    keep: list[str]
    before_fix: str | None
    embed_source: bool
    timeout: float | None
    shader: str
    options: list[str]

    def recipe(self, folder: Path) -> Recipe:
        """Return what to make of the pause. Relative paths start at `folder`."""
        library = self.before_fix and library_at(self.before_fix, folder)
        return Recipe(self.checks or "changed", self.reduce, self.keep, library, self.embed_source)


class RequestParser(argparse.ArgumentParser):
    def add_request_flags(self) -> None:
        self.add_argument("-p", dest="pass_name", metavar="PASS", help="pause before this pass")
        self.add_argument("-n", dest="invocation", metavar="N", type=int, default=1, help="before its Nth invocation")
        self.add_argument("--prepass", action="store_true", help="count its runs among the per-function prepasses")
        self.add_argument(
            "--checks",
            choices=get_args(Checks),
            help="write CHECK lines for what the pass changed (the default), for whole functions, or none",
        )
        self.add_argument("--reduce", action="store_true", help="keep only the IR that shows each kind of change")
        self.add_argument(
            "--keep", metavar="REGEX", action="append", default=[], help="reduce, and keep IR that matches this"
        )
        self.add_argument(
            "--before-fix",
            metavar="LIBRARY",
            help="make sure that the test fails on this DXC: a libdxcompiler, or a folder with dxc and dxopt",
        )
        self.add_argument("--timeout", metavar="SECONDS", type=_seconds, help="a call that takes longer is a hang")
        self.add_argument("--embed-source", action="store_true", help="show the shader in the test, as a comment")
        self.add_argument("--debug-info", action="store_true", help="compile with -Zi, and keep the debug information")
        self.add_argument("shader", metavar="FILE.hlsl", nargs="?", help="the shader")
        self.add_argument("options", metavar="DXC OPTIONS", nargs="*", help="default: those of the shader's RUN line")

    def parse_request(self, words: Sequence[str], request: Request) -> None:
        # How argparse treats `--` differs between versions of Python.
        end = words.index("--") if "--" in words else len(words)
        self.parse_intermixed_args(words[:end], request)
        request.options = [*request.options, *words[end + 1 :]]


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,5}(?:\.\d*)?|\.\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)


def library_at(name: str | os.PathLike[str], folder: Path) -> str:
    return DEMO if name == DEMO else os.path.abspath(folder / name)


class _StoredRequestParser(RequestParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def stored_request(words: Sequence[str], path: str | os.PathLike[str], line: int | None = None) -> Request:
    """Read the words that the file at `path` holds."""
    parser = _StoredRequestParser(add_help=False, allow_abbrev=False)
    parser.add_request_flags()
    request = Request()
    try:
        parser.parse_request(words, request)
        if not request.pass_name or not request.shader:
            parser.error("a pass and a shader are needed")
    except InputError as error:
        raise InputError(f"bad arguments for the extraction: {error.cause}", path, line) from None
    return request


class TestFile(NamedTuple):
    flags: Sequence[str]
    """Of `dxopt` in the RUN line."""
    arguments: Sequence[str]
    """Of `dxil-extract`, without `-o`. Paths start at the test's folder."""
    note: str
    directives: Sequence[str]
    ir: str
    optimizer: str = OPTIMIZER
    source: str = ""
    """The shader, to be shown as a comment."""
    shows: str = ""
    """The bug that it was made for, if that is known."""

    def to_bytes(self) -> bytes:
        header = [
            "",
            _MADE_BY + shlex.join(self.arguments),
            f"{user_files.empty_seal(COMMAND)} `dxil-extract --refresh FILE` extracts it again.",
            *([_NOTE + self.note] if self.note else []),
            *([_SHOWS + self.shows] if self.shows else []),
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
            shows="".join(line.removeprefix(_SHOWS) for line in lines if line.startswith(_SHOWS)),
        )

    @property
    def bug(self) -> str:
        """Earlier releases said only, in the note, that the shader fails."""
        return self.shows or ("DXC fails on the shader" if NOT_VERIFIED in self.note else "")


def is_unedited(data: bytes) -> bool:
    return user_files.is_unedited(data, COMMAND)


def is_same_test(old: bytes, new: bytes) -> bool:
    """Return whether a stored test is unedited, and the same as a new one.

    The name of the compiler's build does not count, or every commit to DXC would make every test stale. Nor does the
    line that says what it shows, which earlier releases did not write.
    """
    return is_unedited(old) and _comparable(old) == _comparable(new)


def release_of(data: bytes) -> str:
    """Return the version of the DXC that made a test, without the count of commits that ends it."""
    build = _COMPILER_BUILD.search(user_files.text_of(data))
    version = re.search(r"\d+\.\d+(?:\.\d+)?", build[0] if build else "")
    return version[0] if version else ""


def is_same_ir(old: str, new: str) -> bool:
    return _COMPILER_BUILD.sub("", old) == _COMPILER_BUILD.sub("", new)


def _comparable(data: bytes) -> str:
    return user_files.digest(_COMPILER_BUILD.sub("", re.sub(rf"(?m)^{_SHOWS}.*\n", "", user_files.text_of(data))))
