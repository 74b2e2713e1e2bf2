"""`dxil-trace`: shows what each pass of DXC does to a shader, and in which one DXC fails."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_dxil.cli import dxc_commands
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.compilers.dxc_pipeline import Invocation
from pytest_dxil.errors import InputError
from pytest_dxil.extract import record
from pytest_dxil.extract.options import encoding_hint
from pytest_dxil.extract.shader import Shader
from pytest_dxil.features.trace import finding, views
from pytest_dxil.features.trace.blame import Blame, find_blame
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.features.trace.history import History, Replay, label_of


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)

    def trace() -> None:
        with dxc_commands.opened(arguments, arguments.shader) as compiler:
            for line in _report(arguments, compiler):
                print(line)

    return dxc_commands.run("dxil-trace", trace)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dxil-trace",
        usage="%(prog)s [--find REGEX] [--diff PASS] [--html FILE] SHADER [-- DXC OPTIONS]",
        description="List the passes of DXC that change a shader, and name the one in which DXC fails.",
        epilog="With no DXC options, those of the shader's RUN line are used.",
        allow_abbrev=False,
    )
    parser.add_argument("shader", metavar="SHADER", help="an HLSL file")
    parser.add_argument("--find", metavar="REGEX", help="name the passes in which matching lines appear and go")
    parser.add_argument("--diff", metavar="PASS", help="show what this pass changed")
    parser.add_argument("-n", dest="number", metavar="N", type=int, help="with --diff: only its Nth invocation")
    parser.add_argument("--prepass", action="store_true", help="with --diff: among the per-function prepasses")
    parser.add_argument("--html", metavar="FILE", help="write a page that shows every pass")
    arguments = dxc_commands.parse(parser, argv)
    if not arguments.diff and (arguments.number is not None or arguments.prepass):
        parser.error("-n and --prepass go with --diff")
    return arguments


def _report(arguments: argparse.Namespace, compiler: InProcess) -> Iterator[str]:
    regex = None if arguments.find is None else finding.user_regex(arguments.find, "--find")
    replay, blame, options = _examine(compiler, arguments.shader, arguments.options)
    shader = replay.shader
    if blame and blame.is_front_end and blame.ending.kind is Kind.ERROR:
        raise InputError(f"the front end refuses it:\n{blame.ending.said}{encoding_hint(shader.path)}", shader.path)
    history = None if blame and blame.is_front_end else History(replay, blame.stop if blame else None)
    if history and regex:
        yield from finding.summary(list(finding.sightings(regex, history.texts())))
    if history and arguments.diff:
        yield from views.differences(history, _invocations(shader, arguments), shader)
    if arguments.html:
        _write_page(Path(arguments.html), shader, views.html(shader, history, blame))
        yield f"wrote {arguments.html}"
    if history and not (regex or arguments.diff or arguments.html):
        yield from views.table(history)
    if history and history.unreplayable:
        yield f"The trace ends before {label_of(history.unreplayable)}, which fails in DXC's optimizer."
    if blame:
        yield from views.verdict(blame)
        yield from views.next_steps(blame, shader, options)


def _examine(compiler: InProcess, path: str, options: list[str]) -> tuple[Replay, Blame | None, list[str]]:
    """A RUN line's -Zi would clutter every diff, so it is kept only for a failure that needs it."""
    plain = Replay(compiler, Shader(compiler, path, options))
    if (blame := find_blame(plain)) or options:
        return plain, blame, options
    options = dxc_commands.options_of_run_line(Path(path))
    if set(options) - set(plain.shader.options) & {"-Zi", "-Zs"}:
        debugged = Replay(compiler, Shader(compiler, path, options))
        if blame := find_blame(debugged):
            return debugged, blame, options
    return plain, None, []


def _invocations(shader: Shader, arguments: argparse.Namespace) -> list[Invocation]:
    chosen = shader.find(arguments.diff, 1 if arguments.number is None else arguments.number, arguments.prepass)
    if arguments.number is not None or arguments.prepass or "," in arguments.diff:
        return [chosen]
    return [chosen, *(each for each in shader.pipeline.invocations if each.name == chosen.name)]


def _write_page(path: Path, shader: Shader, page: str) -> None:
    if path.exists() and os.path.samefile(path, shader.path):
        raise InputError("this is the shader itself, so it is not overwritten", path)
    record.save(path, page.encode(errors="replace"))
