"""Tells a renamed word from another thing of a like name, and renames it in all of a file's directives."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_dxil.features.update.checker import Checker
from pytest_dxil.features.update.document import Document, decode
from pytest_dxil.features.update.edit import Rename, Surroundings
from pytest_dxil.features.update.handwritten.changes import operation_of
from pytest_dxil.features.update.pattern import occurs, parse, parts_of
from pytest_dxil.filecheck.records import Directive

_WORD = re.compile(r"(?<![\w\\])[A-Za-z_]\w*")
_SHORTEST_STEM = 4
_ENOUGH_ALIKE = 0.4
_ENOUGH_ALIKE_ALONE = 0.5
_NAMES_TRIED = 8
_COMBINATIONS_TRIED = 64
_OPERATION = re.compile(
    r"add|sub|mul|div|rem|neg|min|max|and|xor|shl|shr|sin|cos|tan|load|store|read|write|get|set|push|pop|inc|dec"
    r"|less|greater|equal|first|last|begin|start|end|left|right|up|down|true|false|any|all|implicit|explicit"
    r"|retain|release|alloc|free|lock|open|close|copy|move|enter|exit|create|destroy|insert|extract|construct|convert"
    r"|exchange|shuffle|broadcast|sample|fetch|gather|scatter|floor|ceil|round|trunc|sqrt|input|output"
)
_OTHER_IR_WORDS = """fneg freeze callbr ptrtoaddr declare define poison undef null zeroinitializer true false void half
float double ptr label volatile atomic acquire release monotonic seq_cst acq_rel unordered internal private external
constant global weak musttail notail noreturn inreg byval sret signext zeroext sideeffect"""


@functools.cache
def _known_operations() -> frozenset[str]:
    from pytest_dxil.dxil import shipped

    database = shipped.read()
    names = [name for each in database.operations for name in (each.name, each.op_class)]
    names += [each.name for each in database.instructions] + _OTHER_IR_WORDS.split()
    return frozenset(map(str.lower, names))


def _shared_start(old: str, new: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _differing_parts(old: str, new: str) -> tuple[str, str]:
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    return old[start : len(old) - end], new[start : len(new) - end]


def likeness(old: str, new: str) -> float:
    """Return the share of the longer word that both have at their ends; 0 if that is too little for a rename."""
    shared = len(old) - len(_differing_parts(old, new)[0])
    share = shared / max(len(old), len(new))
    return share if shared >= _SHORTEST_STEM and share >= _ENOUGH_ALIKE else 0


def _is_sibling(old: str, new: str) -> bool:
    """`dot3` and `dot4`, `smax` and `umax`, or `bufferLoad` and `bufferStore` are two things of one family."""
    gone, come = _differing_parts(old.lower(), new.lower())
    if bool(gone) != bool(come):  # As `OpAccessChain` and `OpPtrAccessChain`.
        return True
    if max(len(gone), len(come)) == 1 or re.sub(r"\d", "", old) == re.sub(r"\d", "", new):
        return True
    before, after = (set(_OPERATION.findall(word.lower())) for word in (old, new))
    return bool(after - before)


class Vocabulary:
    """The words of one check file and of the output that it reads."""

    def __init__(self, original: bytes, output: Sequence[str], surroundings: Surroundings) -> None:
        self._output = output
        self._surroundings = surroundings
        self._original = decode(original)
        self.in_output = set(re.findall(r"\w+", "\n".join(output)))

    def could_be(self, rename: Rename) -> bool:
        """After a rename the old word is nowhere, and the new one meant nothing before."""
        old, new = rename
        return old not in self.in_output and not _is_sibling(old, new) and self.is_unknown(new)

    def is_unknown(self, word: str) -> bool:
        return not (word.lower() in _known_operations() or re.search(rf"\b{word}\b", self._original))

    def is_new_to_the_suite(self, word: str) -> bool:
        return not self._surroundings.is_established(word)

    def renames_in(self, directive: Directive, variables: Mapping[str, str]) -> list[Rename]:
        """Return the renames that need no judgement: those learned, or else the most alike that give it a line."""
        pattern = decode(directive.pattern)
        texts = (part.source if part.kind == "text" else part.regex for part in parts_of(directive))
        words = dict.fromkeys(word for text in texts for word in _WORD.findall(text))
        gone = [word for word in words if word not in self.in_output]
        choices = [found for old in gone if (found := self._new_names(old, has_context=len(words) > 1))]
        fitting = []
        for renames in itertools.islice(itertools.product(*choices) if choices else (), _COMBINATIONS_TRIED):
            parts = parse(_replaced(pattern, renames))
            if lines := [line for line in self._lines_with(renames[0].new) if occurs(parts, line)]:
                is_bound = any(occurs(parts, line, variables) for line in lines)
                fitting.append(((is_bound, sum(itertools.starmap(likeness, renames))), list(renames)))
        fitting.sort(reverse=True)
        return fitting[0][1] if fitting and (len(fitting) == 1 or fitting[0][0] > fitting[1][0]) else []

    def _lines_with(self, word: str) -> list[str]:
        return [line for line in self._output if word in line]

    def _new_names(self, old: str, has_context: bool) -> list[Rename]:
        """With no other word in its directive, nothing but its likeness shows that it is the same thing."""
        if learned := self._surroundings.new_name_of(old):
            return [Rename(old, learned)] * (learned in self.in_output)
        enough = _ENOUGH_ALIKE if has_context else _ENOUGH_ALIKE_ALONE
        alike = sorted((-share, new) for new in self.in_output if (share := likeness(old, new)) >= enough)
        possible = (Rename(old, new) for _, new in alike if self.could_be(Rename(old, new)))
        return [
            each
            for each in itertools.islice(possible, _NAMES_TRIED)
            if not (old.startswith("_Z") or self._is_opcode(each.new)) and self.is_new_to_the_suite(each.new)
        ]

    def _is_opcode(self, word: str) -> bool:
        """Mnemonics are short and much alike. SPIR-V's are words, so a rename keeps the first of them."""
        lines = (line for line in self._output if word in line and line[:1].isspace())
        return word.islower() and any(
            word in re.findall(r"\w+", operation_of(line).partition(" ")[0]) for line in lines
        )


def _replaced(pattern: str, changes: Iterable[tuple[str, str]]) -> str:
    """The names of variables stay."""
    for old, new in changes:
        word = re.compile(rf"(?<![\w\\]){re.escape(old)}(?!\w)")
        pieces = []
        for part in parse(pattern):
            name = len(part.name) + 2 if part.name or part.source.startswith("[[") else 0
            is_numeric = part.source.startswith(("[[#", "[[@"))
            pieces.append(part.source if is_numeric else part.source[:name] + word.sub(new, part.source[name:]))
        pattern = "".join(pieces)
    return pattern


def renamed(text: bytes, checker: Checker, output: Sequence[str], renames: Sequence[Rename]) -> bytes:
    """Rename in each directive that then has a line in the output."""
    document = Document(text)
    for directive in checker.directives(text):
        old = decode(directive.pattern)
        new = _replaced(old, renames)
        if new != old and directive.kind != "NOT":
            fitting = [line for line in output if any(rename.new in line for rename in renames)]
            if any(occurs(parse(new), line) for line in fitting) or not any(occurs(parse(old), x) for x in output):
                document.replace(directive.line - 1, _with_pattern(document.lines[directive.line - 1], old, new))
    return document.to_bytes()


def with_renamed_exclusions(text: bytes, checker: Checker, changes: Sequence[tuple[str, str]]) -> bytes:
    """A CHECK-NOT of a word that is gone can no longer fail. It stays, and gets a twin for the new word."""
    document = Document(text)
    directives = checker.directives(text)
    for index, directive in enumerate(directives):
        old = decode(directive.pattern)
        if (
            directive.kind == "NOT"
            and (new := _replaced(old, changes)) != old
            and not any(each.kind == "NOT" and decode(each.pattern) == new for each in directives[index : index + 2])
        ):
            line = document.lines[directive.line - 1]
            lead = re.search(r"\s*[^\w\s]*\s*$", line[: line.index(f"{directive.prefix}-NOT")])
            twin = _with_pattern(line, old, new)[lead.start() if lead else 0 :]
            document.insert(directive.line, [twin])
    return document.to_bytes()


def _with_pattern(line: str, old: str, new: str) -> str:
    before, _, after = line.rpartition(old)
    return before + new + after
