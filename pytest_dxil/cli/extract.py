"""`dxil-extract`: writes a test of one DXC pass from a shader, or lists the shader's pipeline."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.cli import dxc_commands
from pytest_dxil.compilers.dxc_drivers import Driver, Executables
from pytest_dxil.errors import InputError
from pytest_dxil.extract import record
from pytest_dxil.extract.request import Request, RequestParser, stored_request
from pytest_dxil.extract.scan import scan
from pytest_dxil.extract.shader import Shader

_USAGE = """%(prog)s -p PASS [-n N] [--reduce] [-t TOOL_DIR] -o OUT.ll FILE.hlsl [-- DXC OPTIONS]
       %(prog)s --list FILE.hlsl [-- DXC OPTIONS]
       %(prog)s --refresh TEST.ll [FILE.hlsl] [-- DXC OPTIONS]"""


class _Arguments(Request):
    output: str | None
    tool_path: str | None
    dxc_library: str | None
    show_list: bool
    refresh: str | None
    force: bool


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)

    def work() -> None:
        with _compiler(arguments) as compiler:
            if arguments.show_list:
                _print_pipeline(arguments.open(compiler, Path()))
            else:
                _extract(arguments, compiler)

    return dxc_commands.run("dxil-extract", work)


def _parse(argv: Sequence[str]) -> _Arguments:
    parser = RequestParser(
        prog="dxil-extract",
        usage=_USAGE,
        description="Pause DXC's pipeline before one pass, and write a test of that pass.",
        allow_abbrev=False,
    )
    parser.add_request_flags()
    parser.add_argument("-o", dest="output", metavar="OUT.ll", help="the test to write")
    parser.add_argument("-t", "--tool-path", metavar="TOOL_DIR", help="use the dxc and dxopt in this folder")
    parser.add_argument("--dxc-library", metavar="FILE", help="use this libdxcompiler (default: $DXC_LIBRARY)")
    parser.add_argument(
        "--list", dest="show_list", action="store_true", help="show the passes, and which change the IR"
    )
    parser.add_argument("--refresh", metavar="TEST.ll", help="extract this test again, as its header records")
    parser.add_argument("--force", action="store_true", help="overwrite a file that was edited or written by hand")
    arguments = _Arguments()
    parser.parse_request(argv, arguments)
    if arguments.refresh:
        chooses = arguments.pass_name or arguments.prepass or arguments.invocation != 1 or arguments.checks != "changed"
        if chooses or arguments.show_list:
            parser.error("--refresh takes the pass and the kind of checks from the test")
    elif not arguments.shader:
        parser.error("FILE.hlsl is required")
    elif not arguments.show_list and not (arguments.pass_name and arguments.output):
        parser.error("-p and -o are required, unless --list or --refresh is given")
    if arguments.options and not arguments.options[0].startswith(("-", "/")):
        parser.error(f"'{arguments.options[0]}' is not a DXC option, and only one shader can be given")
    return arguments


def _compiler(arguments: _Arguments) -> contextlib.AbstractContextManager[Driver]:
    if arguments.tool_path:
        return contextlib.nullcontext(Executables(arguments.tool_path))
    return dxc_commands.opened(arguments, arguments.refresh or arguments.shader)


def _extract(arguments: _Arguments, compiler: Driver) -> None:
    output = Path(arguments.output or arguments.refresh or "")
    stored = _stored_test(Path(arguments.refresh)) if arguments.refresh else None
    request, folder = _recorded(arguments, stored) if stored else (arguments, Path())
    old = user_files.read_replaceable(output, record.COMMAND, force=arguments.force)
    pause = request.pause(compiler, folder)
    if output.exists() and output.samefile(pause.shader.path):
        raise InputError("this is the shader itself, so it is not overwritten", output)
    test = pause.test(output.parent, request.checks, embed_source=request.embed_source)
    if stored and stored.optimizer == record.HARNESS_OPTIMIZER:
        test = test._replace(optimizer=stored.optimizer)
    user_files.replace(output, user_files.saved_like(old, test.to_bytes()), seen=old)
    if pause.inexact:
        print(f"dxil-extract: warning: {pause.shader.path}: {pause.inexact}", file=sys.stderr)
    checks = f"{len(test.directives)} CHECK lines, which fail without the pass" if test.directives else "no CHECK lines"
    print(f"{output}: {pause.invocation.name} with {checks}" + "; the resume is exact" * (not pause.inexact))


def _stored_test(path: Path) -> record.TestFile:
    if not path.exists():
        raise InputError("there is no such test", path)
    return record.TestFile.parse(user_files.read(path) or b"", path)


def _recorded(arguments: _Arguments, stored: record.TestFile) -> tuple[Request, Path]:
    """Return the request that a test records, with what the command line gives instead, and where its paths start."""
    test = Path(arguments.refresh or "")
    request = stored_request(stored.arguments, test)
    folder = Path() if arguments.options else test.parent
    request.shader = os.path.abspath(arguments.shader or test.parent / request.shader)
    request.options = arguments.options or request.options
    request.debug_info = arguments.debug_info
    request.reduce |= arguments.reduce
    request.embed_source |= arguments.embed_source
    if not arguments.shader and not os.path.exists(request.shader):
        raise InputError(f"its shader is not at {request.shader}: give the shader's path after the test's", test)
    return request, folder


def _print_pipeline(shader: Shader) -> None:
    found = scan(shader)
    print(f"Passes for {' '.join(shader.options)}. N is the number for -n, and * marks those that change the IR.")
    if found.unpausable:
        print("DXC fails on the way to a pause before those marked !.")
    section = None
    for each in shader.pipeline.invocations:
        if section != each.is_prepass:
            section = each.is_prepass
            print("\n     N  " + ("per-function prepass (--prepass)" if each.is_prepass else "module pass"))
        marks = "*" * (each in found.changing) + "!" * (each in found.unpausable)
        print(f"{marks:<3}{each.number:>3}  {each.flag[1:]}")
