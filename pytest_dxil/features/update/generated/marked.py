"""The style of our own generated checks, which a file asks for with a marker:

COMMENT pytest-dxil-checks: GENERATOR [version=N]
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_dxil.checks import Check, CheckGenerator, Section, ir
from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.features.update.draft import decode
from pytest_dxil.features.update.generated.c_source import CSource, number_overloads
from pytest_dxil.features.update.generated.generators import BUILT_IN, preface_name
from pytest_dxil.features.update.generated.naming import NewLine, OldLine
from pytest_dxil.features.update.generated.plan import Block, by_name
from pytest_dxil.filecheck.records import Directive

VERSION = 1
FindGenerator = Callable[[str], CheckGenerator | None]

MARKER = re.compile(r"\s*(?P<leader>[^\w\s]*)\s*pytest-dxil-checks:(?P<rest>.*)")
_ARGUMENTS = re.compile(r"\s*(?P<generator>[-\w.]+)(?:\s+version=(?P<version>\d{1,9}))?\s*")
_DEFINITION = re.compile(rf"\s*(?:define|[\w.]*func)\s[^@]*(@{ir.ANY_NAME})\s*\(")


@dataclass(frozen=True, slots=True)
class Marker:
    index: int
    leader: str
    generator: str
    has_version: bool


def find_marker(lines: Sequence[str]) -> Marker | None:
    for index, line in enumerate(lines):
        if marker := MARKER.match(line):
            version = re.search(r"\bversion=(\d{1,9})", marker["rest"])
            if version and int(version[1]) > VERSION:
                cause = f"these checks have format version {version[1]}, and this pytest-dxil knows only {VERSION}"
                raise InputError(cause, line=index + 1)
            if not (arguments := _ARGUMENTS.fullmatch(marker["rest"])):
                raise InputError("the marker must read 'pytest-dxil-checks: GENERATOR [version=N]'", line=index + 1)
            return Marker(index, marker["leader"], arguments["generator"], bool(version))
    return None


class MarkedStyle:
    separator: str | None = None

    def __init__(self, lines: Sequence[str], marker: Marker, find_generator: FindGenerator) -> None:
        generator = find_generator(marker.generator)
        if generator is None:
            known = nearest_names(marker.generator, BUILT_IN) or BUILT_IN
            cause = f"there is no generator named {marker.generator!r}; try {', '.join(known)}"
            raise InputError(cause, line=marker.index + 1)
        self.leader = marker.leader
        self.unused_note = f"{marker.leader} Other prefixes hold all the checks of these, but each needs a line."
        self._lines = lines
        self._marker = marker
        self._generator = generator
        self._defined = {match[1] for line in lines if (match := _DEFINITION.match(line))}
        self._overloads: dict[str, int] = {}

    @functools.cached_property
    def _c_source(self) -> CSource:
        is_compiled = self._marker.generator in ("llvm-ir", "dxil", "asm") and not self._defined
        return CSource(self._lines if is_compiled else ())

    def defines(self, name: str) -> bool:
        return name in self._defined or f"@{name}" in self._defined

    def sections(self, output: str) -> Sequence[Section]:
        try:
            sections = list(self._generator(output))
            for section in sections:
                re.compile(section.source)
                if not all(isinstance(check, Check) for check in section.checks):
                    raise TypeError(f"the checks of {section.name} are not all of type Check")
        except Exception as error:  # It may be a plugin's.
            cause = f"the generator {self._marker.generator!r} failed: {type(error).__name__}: {error}"
            raise InputError(cause, line=self._marker.index + 1) from None
        self._overloads |= {section.name: section.nth for section in number_overloads(sections)}
        return sections

    def blocks(self, directives: Sequence[Directive], sections: Sequence[Section]) -> list[Block]:
        blocks = self._group(directives)
        labelled = {section.name for section in sections if section.checks[0].kind == "LABEL"}
        others = {
            section.name: {NewLine(check).shape for check in section.checks}
            for section in sections
            if section.name not in labelled
        }
        for block in blocks:
            block.name = _name_in_label(block, labelled) if block.directives[0].kind == "LABEL" else ""
        numbered = iter(by_name(block for block in blocks if block.name).values())
        blocks = [next(numbered) if block.name else block for block in blocks]
        for block, following in itertools.pairwise(blocks):
            if not block.name and (name := preface_name(following.name)) in others:
                block.name = name
                del others[name]
        for block in blocks:
            block.name = block.name or _take_most_alike(block, others)
        return blocks

    def _group(self, directives: Sequence[Directive]) -> list[Block]:
        """Cut into blocks at each label, after a closing comment, and at the lines between input and a label."""
        starts: set[int] = set()
        after_input = None
        done = 0
        for index, directive in enumerate(each for each in directives if each.kind != "NOT"):
            between = [line.strip() for line in self._lines[done : directive.line - 1]]
            if any(line and not line.startswith(self.leader) for line in between):
                after_input = directive.line
            if directive.kind == "LABEL" or self.leader in between or not index:
                starts.update((directive.line, after_input or directive.line)[: 1 + (directive.kind == "LABEL")])
                after_input = None
            done = directive.line
        blocks: list[Block] = []
        for directive in directives:
            if directive.line in starts:
                blocks.append(Block("", []))
            if directive.kind != "NOT":
                blocks[-1].directives.append(directive)
            elif blocks:
                above = self._lines[blocks[-1].directives[-1].line : directive.line - 1]
                if self.leader not in map(str.strip, above):
                    blocks[-1].exclusions.append(directive)
        return blocks

    def anchor(self, section: Section) -> int | None:
        if not section.source:
            return None
        source = re.compile(section.source)
        found = (index for index in self._candidates(section) if source.search(self._lines[index]))
        if (index := next(itertools.islice(found, max(section.nth - 1, 0), None), None)) is not None:
            return index
        name = section.name.removeprefix(preface_name(""))
        return self._c_source.start_of(name, self._overloads.get(name, 1))

    def _candidates(self, section: Section) -> Sequence[int]:
        """Return the lines that may define a function: those with its name, to spare a search of the whole file."""
        words = re.findall(r"\w+", re.sub(r" \(\d+\)$", "", section.name))
        if self._marker.generator in BUILT_IN and words and words[-1] in section.source:
            return self._lines_with.get(words[-1], ())
        return range(len(self._lines))

    @functools.cached_property
    def _lines_with(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, line in enumerate(self._lines):
            for word in set(re.findall(r"\w+", line)):
                found.setdefault(word, []).append(index)
        return found

    def frame(self, name: str) -> tuple[str | None, str | None]:
        return None, self.leader


def _name_in_label(block: Block, names: set[str]) -> str:
    label = decode(block.directives[0].pattern)
    word = r"(?:(?<![\w$.])_?|(?=\W)){}(?![-\w$.])"
    found = [name for name in names if name in label and re.search(word.format(re.escape(name)), label)]
    return min(found, key=lambda name: (label.index(name), -len(name)), default=label)


def _take_most_alike(block: Block, shapes: dict[str, set[str]]) -> str:
    old = {OldLine(directive).shape for directive in block.directives}
    name = max(shapes, key=lambda name: len(old & shapes[name]), default="")
    shapes.pop(name, None)
    return name or f"line {block.start + 1}"
