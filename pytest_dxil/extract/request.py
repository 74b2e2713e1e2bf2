"""What to extract, in the words that the command line, a shader's directive and a test's header share."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, get_args

from pytest_dxil.checks.telling import Checks
from pytest_dxil.compilers.dxc_drivers import Driver
from pytest_dxil.errors import InputError
from pytest_dxil.extract.pause import Pause
from pytest_dxil.extract.shader import Shader


class Request(argparse.Namespace):
    pass_name: str
    invocation: int
    prepass: bool
    checks: Checks
    debug_info: bool
    reduce: bool
    embed_source: bool
    shader: str
    options: list[str]

    def open(self, compiler: Driver, folder: Path) -> Shader:
        """Relative paths start at `folder`."""
        return Shader(compiler, folder / self.shader, self.options, debug_info=self.debug_info, relative_to=folder)

    def pause(self, compiler: Driver, folder: Path) -> Pause:
        shader = self.open(compiler, folder)
        pause = Pause(shader, shader.find(self.pass_name, self.invocation, self.prepass))
        return pause.reduced(self.checks) if self.reduce else pause


class RequestParser(argparse.ArgumentParser):
    def add_request_flags(self) -> None:
        self.add_argument("-p", dest="pass_name", metavar="PASS", help="pause before this pass")
        self.add_argument("-n", dest="invocation", metavar="N", type=int, default=1, help="before its Nth invocation")
        self.add_argument("--prepass", action="store_true", help="count its runs among the per-function prepasses")
        self.add_argument(
            "--checks",
            choices=get_args(Checks),
            default="changed",
            help="write CHECK lines for what the pass changed (the default), for whole functions, or none",
        )
        self.add_argument("--reduce", action="store_true", help="keep only the IR that shows each kind of change")
        self.add_argument("--embed-source", action="store_true", help="show the shader in the test, as a comment")
        self.add_argument("--debug-info", action="store_true", help="compile with -Zi, and keep the debug information")
        self.add_argument("shader", metavar="FILE.hlsl", nargs="?", help="the shader")
        self.add_argument("options", metavar="DXC OPTIONS", nargs="*", help="default: those of the shader's RUN line")

    def parse_request(self, words: Sequence[str], request: Request) -> None:
        # How argparse treats `--` differs between versions of Python.
        end = words.index("--") if "--" in words else len(words)
        self.parse_intermixed_args(words[:end], request)
        request.options = [*request.options, *words[end + 1 :]]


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
