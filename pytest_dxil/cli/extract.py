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
from pytest_dxil.dxc import tree
from pytest_dxil.errors import InputError
from pytest_dxil.extract import automatic, record
from pytest_dxil.extract.pause import pause_of, shader_of
from pytest_dxil.extract.record import Request, RequestParser, stored_request
from pytest_dxil.extract.scan import scan
from pytest_dxil.extract.shader import Shader

_USAGE = """%(prog)s -p PASS [-n N] [--reduce] [-t TOOL_DIR] -o OUT.ll FILE.hlsl [-- DXC OPTIONS]
       %(prog)s --list FILE.hlsl [-- DXC OPTIONS]
       %(prog)s --refresh TEST.ll [FILE.hlsl] [-- DXC OPTIONS]
       %(prog)s --refresh TEST.ll --checks KIND"""
_INI_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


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
                _print_pipeline(shader_of(arguments, compiler, Path()))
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
    parser.set_defaults(timeout=dxc_commands.SECONDS)
    arguments = _Arguments()
    parser.parse_request(argv, arguments)
    if arguments.refresh:
        if arguments.pass_name or arguments.prepass or arguments.invocation != 1 or arguments.show_list:
            parser.error("--refresh takes the pass from the test")
        changes_ir = arguments.shader or arguments.options or arguments.reduce or arguments.keep or arguments.debug_info
        if arguments.checks and (changes_ir or arguments.embed_source):
            parser.error("--refresh with --checks keeps the test's IR, so it takes no shader, and nothing is reduced")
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
    output, refreshed = Path(arguments.output or arguments.refresh or ""), Path(arguments.refresh or "")
    stored = _stored_test(refreshed) if arguments.refresh else None
    request, folder = _recorded(arguments, stored) if stored else (arguments, Path())
    recipe = request.recipe(Path())
    old = user_files.read_replaceable(output, record.COMMAND, force=arguments.force)
    if stored and arguments.checks:
        test = automatic.rechecked(compiler.limited(arguments.timeout), refreshed, stored, recipe)
        remarks = [_checks_of(test, recipe, "for what it does now"), "the IR is as it was"]
    else:
        if stored and not os.path.exists(request.shader):
            raise InputError(
                f"its shader is not at {request.shader}: give the shader's path after the test's", refreshed
            )
        pause = pause_of(request, compiler, folder)
        if output.exists() and output.samefile(pause.shader.path):
            raise InputError("this is the shader itself, so it is not overwritten", output)
        test = pause.test(output.parent, recipe)
        if stored and not arguments.force:
            automatic.check_keeps_its_bug(refreshed, stored, test)
        if pause.inexact:
            print(f"dxil-extract: warning: {pause.shader.path}: {pause.inexact}", file=sys.stderr)
        remarks = [_checks_of(test, recipe, "which fail without the pass")]
        remarks += [] if pause.inexact else ["the resume is exact"]
    is_in_place = stored and stored.optimizer == record.HARNESS_OPTIMIZER and not arguments.output
    is_for_harness = is_in_place or _is_harness_folder(Path(os.path.abspath(output)).parent)
    test = test._replace(optimizer=record.HARNESS_OPTIMIZER if is_for_harness else record.OPTIMIZER)
    user_files.replace(output, user_files.saved_like(old, test.to_bytes()), seen=old)
    print(f"{output}: {request.pass_name.partition(',')[0]} with {'; '.join(remarks)}")
    if test.shows:
        print(f"It shows this: {test.shows}")


def _checks_of(test: record.TestFile, recipe: record.Recipe, claim: str) -> str:
    if not test.directives:
        return "no CHECK lines"
    return f"{len(test.directives)} CHECK lines, {'and it fails before the fix' if recipe.before_fix else claim}"


def _is_harness_folder(folder: Path) -> bool:
    """pytest is asked only where an ini file may name the folder, since it is slow to start."""
    inis = (place / name for place in (folder, *folder.parents) for name in _INI_FILES)
    if not any(b"hlsl_filecheck_paths" in (user_files.read(ini) or b"") for ini in inis if ini.is_file()):
        return tree.is_harness_folder(folder)
    import pytest

    from pytest_dxil.cli.failing_test import plugin_options
    from pytest_dxil.plugin.collect.directories import is_harness_folder

    answers: list[bool] = []

    class Asker:
        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            answers.append(is_harness_folder(config, folder))
            return 0

    pytest.main([*plugin_options(), "--noconftest", "--capture=no", "-oaddopts=", str(folder)], [Asker()])
    return any(answers)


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
    recorded_library = request.before_fix and record.library_at(request.before_fix, test.parent)
    request.before_fix = arguments.before_fix or recorded_library
    request.checks, request.keep = arguments.checks or request.checks, arguments.keep or request.keep
    request.debug_info, request.timeout = arguments.debug_info, arguments.timeout
    request.reduce |= arguments.reduce
    request.embed_source |= arguments.embed_source
    return request, folder


def _print_pipeline(shader: Shader) -> None:
    found = scan(shader)
    print(f"Passes for {' '.join(shader.words)}. N is the number for -n, and * marks those that change the IR.")
    if found.unpausable:
        print("DXC fails on the way to a pause before those marked !.")
    section = None
    for each in shader.pipeline.invocations:
        if section != each.is_prepass:
            section = each.is_prepass
            print("\n     N  " + ("per-function prepass (--prepass)" if each.is_prepass else "module pass"))
        marks = ("*" if each in found.changing else "") + ("!" if each in found.unpausable else "")
        print(f"{marks:<3}{each.number:>3}  {each.flag[1:]}")
