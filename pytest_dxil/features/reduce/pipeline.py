"""Shrinks a compiler's command: to the blamed pass alone, or to fewer passes and options."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.compilers.compiler import Compiler, Pass
from pytest_dxil.errors import InputError
from pytest_dxil.llvm.pipeline_text import Element, parse
from pytest_dxil.reduce.search import Cut, Search, Splice, Workers

# Without these a result would depend on where it is run, or would run more passes than it did.
_KEPT = re.compile(
    r"--?(?:m(?:triple|arch|cpu)|target|triple|x|cc1|driver-mode|[TESc]|emit-llvm|opt-\w+-passes"
    r"|run-pass|(?:start|stop)-(?:before|after))(?:=.*)?"
)
_WITH_ANY_VALUE = ("-mllvm", "-Xclang")
_LIST = re.compile(r"^--?(?:passes|p|pass-pipeline|run-pass)[=\n](.*)", re.MULTILINE)
_LEVEL = re.compile(r"--?(?:O[0-3sz]|(?:passes|p)=.*<O[0-3sz]>.*)")


def alone(compiler: Compiler, passes: Sequence[Pass]) -> Iterator[Compiler]:
    """Yield commands that run one of the passes on what it is given, where that is in the language of the input."""
    for each in passes if compiler.family in ("opt", "mlir-opt", "llc", "dxopt") else ():
        with contextlib.suppress(InputError):
            paused = compiler.pause(each)
            if (paused.suffix == ".mir") == (compiler.suffix == ".mir"):
                yield paused


def shrink(compiler: Compiler, holds: Callable[[list[str]], bool], workers: Workers) -> list[str]:
    """Return the fewest of the compiler's arguments that will do."""
    arguments = list(compiler.argv[1:])
    if any("\n" in word or not word for word in arguments):
        return arguments

    def cuts(text: str) -> list[Cut]:
        return _options(text, compiler.input)

    search = Search(_text_of(arguments), lambda text: holds(text.split("\n")[:-1]), workers=workers)
    search.run([cuts, _passes])
    # A level such as -O2 is short, so it gives way only to a list of passes that is short too.
    best = search.best.split("\n")[:-1]
    if compiler.family == "opt" and any(map(_LEVEL.fullmatch, best)):
        spelt = compiler.run("-print-pipeline-passes").output.partition("\n")[0]
        words = [f"-passes={spelt}" if _LEVEL.fullmatch(word) else word for word in best]
        if spelt and search.offer(_text_of(words), may_grow=True):
            search.run([cuts, _passes])
    return search.best.split("\n")[:-1]


def _text_of(words: Sequence[str]) -> str:
    return "".join(f"{word}\n" for word in words)


def _options(text: str, input: str) -> list[Cut]:
    """An option goes with its value, which is the next word if that is neither an option nor the input."""
    words = list(re.finditer(r"(.*)\n", text))
    cuts: list[Cut] = []
    while words:
        first = last = words.pop(0)
        if not first[1].startswith("-") or first[1] == "-":
            continue
        if words and (first[1] in _WITH_ANY_VALUE or not (words[0][1].startswith("-") or words[0][1] == input)):
            last = words.pop(0)
        if not _KEPT.fullmatch(first[1]):
            cuts.append((Splice(first.start(), last.end()),))
    return cuts[::-1]


def _passes(text: str) -> list[Cut]:
    cuts: list[Cut] = []
    for listed in _LIST.finditer(text):
        with contextlib.suppress(InputError):  # The compiler cannot read it either, which may be the failure to keep.
            spans = _pass_spans(parse(listed[1], is_mlir=True))  # That allows all that `opt` does.
            cuts += [(Splice(listed.start(1) + start, listed.start(1) + end),) for start, end in spans]
    return cuts[::-1]


def _pass_spans(elements: Sequence[Element]) -> Iterator[tuple[int, int]]:
    """A pass or a nested pipeline goes from its list, with a comma, and a pass loses its parameters."""
    for index, element in enumerate(elements):
        if parameters := re.search("[<{]", element.name):
            yield element.start + parameters.start(), element.start + len(element.name)
        yield from _pass_spans(element.inner)
        if index + 1 < len(elements):
            yield element.start, elements[index + 1].start
        elif index:
            yield elements[index - 1].end, element.end
