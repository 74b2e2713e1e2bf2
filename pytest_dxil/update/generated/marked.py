"""The style of our own generated checks, which a file asks for with a marker:

COMMENT pytest-dxil-checks: GENERATOR [version=N]
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_dxil.checks import Check, CheckGenerator, Section
from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.update.document import decode
from pytest_dxil.update.generated.blocks import Block
from pytest_dxil.update.generated.generators import BUILT_IN
from pytest_dxil.update.generated.naming import NewLine, OldLine

VERSION = 1
FindGenerator = Callable[[str], CheckGenerator | None]

_MARKER = re.compile(r"\s*(?P<leader>[^\w\s]*)\s*pytest-dxil-checks:(?P<rest>.*)")
_ARGUMENTS = re.compile(r"\s*(?P<generator>[-\w.]+)(?:\s+version=(?P<version>\d{1,9}))?\s*")


@dataclass(frozen=True, slots=True)
class Marker:
    index: int
    leader: str
    generator: str
    has_version: bool


def find_marker(lines: Sequence[str]) -> Marker | None:
    for index, line in enumerate(lines):
        if marker := _MARKER.match(line):
            version = re.search(r"\bversion=(\d{1,9})", marker["rest"])
            if version and int(version[1]) > VERSION:
                cause = f"these checks have format version {version[1]}, and this pytest-dxil knows only {VERSION}"
                raise InputError(cause, line=index + 1)
            if not (arguments := _ARGUMENTS.fullmatch(marker["rest"])):
                raise InputError("the marker must read 'pytest-dxil-checks: GENERATOR [version=N]'", line=index + 1)
            return Marker(index, marker["leader"], arguments["generator"], bool(version))
    return None


class MarkedStyle:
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
        return sections

    def blocks(self, directives: Sequence[Directive], sections: Sequence[Section]) -> list[Block]:
        blocks: list[Block] = []
        done = 0
        for directive in directives:
            closed = self.leader in map(str.strip, self._lines[done : directive.line - 1])
            if directive.kind == "NOT":
                if blocks and not closed:
                    blocks[-1].exclusions.append(directive)
                continue
            if closed or not blocks or directive.kind == "LABEL":
                blocks.append(Block("", []))
            blocks[-1].directives.append(directive)
            done = directive.line
        labelled = {section.name for section in sections if section.checks[0].kind == "LABEL"}
        others = {
            section.name: {NewLine(check).shape for check in section.checks}
            for section in sections
            if section.name not in labelled
        }
        for block in blocks:
            is_labelled = block.directives[0].kind == "LABEL"
            block.name = _name_in_label(block, labelled) if is_labelled else _take_most_alike(block, others)
        return blocks

    def anchor(self, section: Section) -> int | None:
        if not section.source:
            return None
        source = re.compile(section.source)
        return next((index for index, line in enumerate(self._lines) if source.search(line)), None)

    def frame(self, name: str) -> tuple[str | None, str]:
        return None, self.leader


def _name_in_label(block: Block, names: set[str]) -> str:
    label = decode(block.directives[0].pattern)
    found = [name for name in names if name in label and re.search(rf"{re.escape(name)}(?![-\w$.])", label)]
    return min(found, key=lambda name: (label.index(name), -len(name)), default=label)


def _take_most_alike(block: Block, shapes: dict[str, set[str]]) -> str:
    old = {OldLine(directive).shape for directive in block.directives}
    name = max(shapes, key=lambda name: len(old & shapes[name]), default="")
    shapes.pop(name, None)
    return name or f"line {block.start + 1}"
