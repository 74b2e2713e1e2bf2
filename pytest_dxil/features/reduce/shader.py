"""A shader, under DXC's library."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, InProcess, argument_for, text_of
from pytest_dxil.dxc import jobs
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import (
    ONLY_FRONT_END,
    check_spelling,
    encoding_hint,
    library_options,
    portable_path,
    read_shader,
    run_line_library_options,
)
from pytest_dxil.extract.shader import Shader
from pytest_dxil.features.reduce.goal import Request, quoted, run_line
from pytest_dxil.features.trace.blame import Blame, find_blame, repeats
from pytest_dxil.features.trace.ending import Ending, Kind, of_compile
from pytest_dxil.features.trace.history import Replay
from pytest_dxil.reduce import hlsl
from pytest_dxil.reduce.search import Search


def shrink(request: Request, compiler: InProcess) -> None:
    path, text = request.source, read_shader(request.source)
    if request.words:
        check_spelling(Options(request.words), path)
    options = library_options(request.words, Path()) if request.words else run_line_library_options(path)
    first = of_compile(compiler, path, options)
    if hint := encoding_hint(path) * (first.kind is not Kind.SUCCESS):
        raise InputError(f"does not compile.{hint}", path)
    has_passes = first.kind is not Kind.SUCCESS and not Options(options).has("spirv", *ONLY_FRONT_END)
    blame = find_blame(Replay(compiler, Shader(compiler, path, options))) if has_passes else None
    failure = None if first.kind is Kind.SUCCESS else _words_for(first, blame)
    request.watcher.begin(request.goal(failure, first.output + first.said), text)
    # One crash looks like another, so its place must stay too. For the front end a single compile tells both.
    is_placed = blame is not None and first.kind in (Kind.CRASH, Kind.HANG)
    is_in_front_end = blame is not None and is_placed and blame.is_front_end

    def holds(candidate: str) -> bool:
        reading = compiler.reading(candidate.encode())
        ending = of_compile(reading, path, [*options, *["-fcgl"] * is_in_front_end])
        if request.keep and not (ending.kind is first.kind and request.keep.search(ending.output + ending.said)):
            return False
        if not (request.keep or first.is_like(ending)):
            return False
        return not (blame and is_placed) or is_in_front_end or _fails_there(blame, reading, path, options)

    def file_of(best: str) -> str:
        return run_line("//", ["%dxc", *_recorded(options, best, request), "%s"]) + hlsl.without_directives(best)

    search = Search(text, holds, on_trial=request.reporter(text, file_of))
    hlsl.shrink(search, _preprocessed(compiler, path, options))


def _words_for(ending: Ending, blame: Blame | None) -> str:
    words = str(blame) if blame else f"DXC {ending.kind.value}"
    return words if ending.kind in (Kind.CRASH, Kind.HANG) else f"{words}: {ending.gist}"


def _fails_there(blame: Blame, compiler: InProcess, path: Path, options: Sequence[str]) -> bool:
    try:
        replay = Replay(compiler, Shader(compiler, path, options))
        if blame.invocation not in replay.invocations:
            return (again := find_blame(replay)) is not None and again.place == blame.place and not again.invocation
        index = replay.invocations.index(blame.invocation)
        return replay.run(index).kind is Kind.SUCCESS and repeats(blame.ending, replay.run(index + 1))
    except (CompilerFailed, CompilerHung):
        return False


def _preprocessed(compiler: InProcess, path: Path, options: Sequence[str]) -> str | None:
    try:
        text = compiler.call(jobs.preprocessed, argument_for(path), options, cwd=path.absolute().parent)
    except (CompilerFailed, CompilerHung):
        return None
    return None if text is None else text_of(text)


def _recorded(options: Sequence[str], text: str, request: Request) -> list[str]:
    """Folders to search are kept only if the text still includes something, and then lead there from the output."""

    def from_output(folder: str | Path) -> str:
        return "%S/" + quoted(portable_path(folder, request.output.parent))

    includes, words = "#include" in text, list[str]()
    for option in Options(options).items:
        words += (
            ["-I", from_output(option.values[0])] * includes if option.name == "I" else map(quoted, option.core_words)
        )
    has_moved = os.path.abspath(request.source.parent) != os.path.abspath(request.output.parent)
    return ["-I", from_output(request.source.parent)] * (includes and has_moved) + words
