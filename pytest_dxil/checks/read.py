"""Reads a compiler's output: which language it is in, and where its functions are. `ir_diff` compares two."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.checks import assembly, ir, mlir
from pytest_dxil.checks.forms import Forms, llvm_forms, text_forms


class Language(enum.Enum):
    """Each value is a regex for a line that only this language has. Machine IR may hold LLVM IR, so it is first."""

    MACHINE_IR = r"^# Machine code for function |^---\r?\nname: "
    LLVM = r"^(?:define .*\{(?: *;.*)?\r?$|; ModuleID = |target (?:triple|datalayout) = \")"
    MLIR = r'^ *"?(?:(?:builtin\.)?module\b.*\{|\w+\.func\b.*[@{])'
    SPIRV = r"^ *(?:%\S+ = OpFunction |OpCapability )"
    ASSEMBLY = r"-- Begin function |^\s*\.type\s.*[@%#]function|^\s*\.def\s"
    TEXT = ""


class Function(NamedTuple):
    name: str
    """As the language spells it, such as `@main`."""
    lines: range
    """From its header to its last line. One that a crash cut short reaches to the next, or to the end."""


class Output:
    def __init__(self, lines: list[str], language: Language) -> None:
        self.lines, self.language = lines, language

    @functools.cached_property
    def functions(self) -> list[Function]:
        """Those that it defines, in order."""
        return list(_FINDERS[self.language](self.lines))

    @functools.cached_property
    def owners(self) -> list[str]:
        """For each line, the name of its function, which is empty outside one."""
        names = [""] * len(self.lines)
        for name, lines in self.functions:
            names[lines.start : lines.stop] = [name] * len(lines)
        return names

    @functools.cached_property
    def forms(self) -> Forms:
        if self.language is Language.LLVM:
            return llvm_forms(self.lines, self.owners, [function.lines for function in self.functions])
        return text_forms(self.lines)

    def text_of(self, function: Function) -> str:
        return "\n".join(self.lines[function.lines.start : function.lines.stop])


@functools.lru_cache(maxsize=4)  # In a history, each state is compared with both of its neighbours.
def read(text: str, language: Language | None = None) -> Output:
    """Blank lines at either end are left out."""
    return Output(text.strip("\n").split("\n"), language or language_of(text))


def llvm_lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield every line of LLVM IR, blank ones too, with the name of its function."""
    output = Output(text.split("\n"), Language.LLVM)
    return zip(output.lines, output.owners, strict=True)


@functools.lru_cache(maxsize=4)
def parts_of(text: str) -> dict[str, str]:
    """Return the text of each function, and under the empty name all the rest."""
    output = read(text)
    lines: dict[str, list[str]] = {"": []}
    for owner, line in zip(output.owners, output.lines, strict=True):
        if owner or line:
            lines.setdefault(owner, []).append(line)
    return {bare_name(name): "\n".join(own) for name, own in lines.items()}


def bare_name(function: str) -> str:
    """Return a function's name without its sigil and its quotes."""
    return function.lstrip("@%").strip("\"'")


def language_of(*texts: str) -> Language:
    """Return the one language that is known among the texts, or else plain text."""
    found = {next(each for each in Language if re.search(each.value, text, re.MULTILINE)) for text in texts}
    known = found - {Language.TEXT}
    return known.pop() if len(known) == 1 else Language.TEXT


def _delimited(start: str, end: str, lines: Sequence[str]) -> Iterator[Function]:
    """A function starts at a line that matches `start`, whose last group is its name."""
    is_start, is_end = re.compile(start).match, re.compile(end).match
    name, first = "", 0
    for index, line in enumerate(lines):
        if header := is_start(line):
            if name:
                yield Function(name, range(first, index))
            name, first = header[header.lastindex or 0], index
        elif name and is_end(line):
            yield Function(name, range(first, index + 1))
            name = ""
    if name:
        yield Function(name, range(first, len(lines)))


def _mlir_functions(lines: Sequence[str]) -> Iterator[Function]:
    """A function ends at the next brace with its own indent. One inside it is a part of it."""
    name, first, closing = "", 0, ""
    for index, line in enumerate(lines):
        if name and line.startswith(closing):
            if index > first + 1:  # In the generic form a declaration has an empty body.
                yield Function(name, range(first, index + 1))
            name = ""
        elif not name and line.rstrip().endswith("{") and (header := mlir.FUNCTION.match(line)):
            name, first = header["name"] or "@" + header["generic"].split('"')[1], index
            closing = line[: len(line) - len(line.lstrip())] + "}"
    if name:
        yield Function(name, range(first, len(lines)))


def _assembly_functions(lines: Sequence[str]) -> Iterator[Function]:
    return (Function(each.name, each.lines) for each in assembly.functions("\n".join(lines)))


_FINDERS: dict[Language, Callable[[Sequence[str]], Iterator[Function]]] = {
    Language.MACHINE_IR: functools.partial(
        _delimited, r"# Machine code for function (.+?): |name: +(\S+)", r"# End machine code for function |\.\.\.\s*$"
    ),
    Language.LLVM: functools.partial(_delimited, rf"{ir.DEFINE.pattern}.*\{{\s*(?:;.*)?$", r"\s*\}\s*$"),
    Language.MLIR: _mlir_functions,
    Language.SPIRV: functools.partial(_delimited, r" *(%\S+) = OpFunction ", r" *OpFunctionEnd"),
    Language.ASSEMBLY: _assembly_functions,
    Language.TEXT: lambda lines: iter(()),
}
