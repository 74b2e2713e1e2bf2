"""What we ask of one command of a compiler, and the values in which it answers."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import Code
from pytest_dxil.checks.read import parts_of
from pytest_dxil.errors import InputError
from pytest_dxil.system.exit_codes import running_pass

BETWEEN_PASSES = "a step between two passes"
MACHINE_CODE = "# Machine code for function "
"""How a pass's print of Machine IR begins."""
_ERROR = re.compile(r"^(?:.*?\b)??(?:error|LLVM ERROR): (.+)", re.MULTILINE)
_HEADINGS = ("validation errors", "Module bitcode is invalid.")
_INCIDENTAL = re.compile(r"(?<![\w.])(?:0x[0-9a-fA-F]{9,}|(?<=[%!#])\d+)\b")


class Kind(enum.Enum):
    SUCCESS = "compiles"
    CRASH = "crashes"
    HANG = "hangs"
    INVALID = "fails validation"
    ERROR = "reports an error"


@dataclass(frozen=True, slots=True)
class Ending:
    """How one run of a compiler ended."""

    kind: Kind
    said: str = ""
    """The diagnostics, or how the process ended."""
    output: str = ""

    @property
    def errors(self) -> list[str]:
        return [error.strip() for error in _ERROR.findall(self.said) if error.strip() not in _HEADINGS]

    @property
    def gist(self) -> str:
        """The words by which this failure is known again, without its place in the source."""
        return next(iter(self.errors), self.said.rpartition("\n")[2])

    def is_like(self, other: Ending) -> bool:
        """Return whether the other is of the same kind, with the same error and in the same pass, where both say so."""
        places = [place[0] for each in (self, other) if (place := running_pass(each.said))]
        if self.kind is not other.kind or len(set(places)) > 1:
            return False
        if self.kind in (Kind.SUCCESS, Kind.HANG) or not (self.errors and other.errors):
            return True
        # DXIL's validator reports all that it finds, in an order of its own.
        errors = other.errors if self.kind is Kind.INVALID else other.errors[:1]
        return _INCIDENTAL.sub("", self.gist) in (_INCIDENTAL.sub("", error) for error in errors)


@dataclass(frozen=True, slots=True)
class Pass:
    """One run of a pass."""

    name: str
    function: str = ""
    """Without `@`. It is empty if the pass was given more than one."""
    index: int = -1
    """Its place in `Compiler.passes`, or -1 if that is not known."""
    number: int | None = None
    """By which the compiler can be stopped at this run, if it can."""
    title: str = ""
    """What to call it, where that is not its name."""

    def __str__(self) -> str:
        return self.title or self.name


class Stage(NamedTuple):
    """A run of a pass that changed the IR. Both texts are of the module, or both of the pass's function."""

    maker: Pass
    before: str
    after: str


class Change(NamedTuple):
    """A change to one function."""

    maker: str
    """The pass, or with no `stage` what is known of it. It is empty for what was there before the first."""
    function: str
    """Without `@`. It is empty for all the text outside functions."""
    before: str
    after: str
    stage: Stage | None = None


class Trail(NamedTuple):
    """The way of one function, or of a module, to the compiler's output."""

    end: str
    changes: Iterable[Change]
    """The last comes first."""
    is_stopped: bool = False
    """Each text is the output of a run that was stopped there, so it needs no second run."""


class History:
    """The IR before the first pass, and each change to it."""

    def __init__(self, start: str = "") -> None:
        self.start = start
        self.stages: list[Stage] = []
        self.changes: list[Change] = []
        self.cut = ""
        """Why it ends early, if the compiler's own failure is not the reason."""
        self._parts: dict[str, str] = {}
        self.see(start)

    def see(self, text: str) -> None:
        """Take in the functions of a print that no earlier print had."""
        new = {name: part for name, part in parts_of(text).items() if name not in self._parts}
        self.changes += [Change("", name, "", part) for name, part in new.items()]
        self._parts.update(new)

    def add(self, stage: Stage) -> None:
        self.stages.append(stage)
        old, new = parts_of(stage.before), parts_of(stage.after)
        for name in {**old, **new}:
            before, after, known = old.get(name, ""), new.get(name, ""), self._parts.get(name, "")
            if before == after or (not name and stage.maker.function and not _is_module(stage.after)):
                continue
            if known != before and Code(known) != Code(before):
                self.changes.append(Change(BETWEEN_PASSES, name, known, before))
            self.changes.append(Change(str(stage.maker), name, before, after, stage))
            self._parts[name] = after

    def text_of(self, function: str | None) -> str:
        """Return the last state of a function, or for None of the module."""
        if function is not None:
            return self._parts.get(function, "")
        last = self.stages[-1].after if self.stages else self.start
        return last if _is_module(last) else _joined(self._parts)

    def trail(self, function: str | None) -> Trail:
        changes = (each for each in reversed(self.changes) if each.function == function)
        return Trail(self.text_of(function), self._of_module() if function is None else changes)

    def _of_module(self) -> Iterator[Change]:
        if all(_is_module(stage.after) for stage in self.stages):
            after = self.text_of(None)
            for stage in reversed(self.stages):
                if stage.after != after and Code(stage.after) != Code(after):
                    yield Change(BETWEEN_PASSES, "", stage.after, after)
                yield Change(str(stage.maker), "", stage.before, stage.after, stage)
                after = stage.before
            yield Change("", "", "", after)
            return
        parts, waiting = dict(self._parts), [each for each in self.changes if each.maker]
        after = _joined(parts)
        while waiting:
            last = waiting[-1]
            while waiting and waiting[-1].stage is last.stage:
                undone = waiting.pop()
                parts[undone.function] = undone.before
            before = _joined(parts)
            yield Change(last.maker, "", before, after, last.stage)
            after = before
        yield Change("", "", "", after)


@dataclass(frozen=True, slots=True)
class Blame:
    """Where a compiler fails."""

    compiler: str
    ending: Ending
    failing: Pass | None = None
    """The pass that does not come to its end."""
    breaking: Pass | None = None
    """The first pass after which the IR is not valid."""
    place: str = ""
    """Where it fails, if that is no pass."""
    is_confirmed: bool = field(default=False, compare=False)
    """In a second run, the fault is absent just before the blamed pass, and there just after it."""

    @property
    def blamed(self) -> Pass | None:
        return self.breaking or self.failing

    def __str__(self) -> str:
        fall = f"{self.compiler} {self.ending.kind.value}"
        if self.breaking and self.failing:
            fall = f"the pass {self.breaking} breaks the IR, and then {fall}"
        elif self.breaking:
            fall = fall if self.ending.kind is Kind.INVALID else f"{self.compiler} fails verification"
            return f"{fall} after the pass {self.breaking}{_on_function(self.breaking)}"
        return (
            f"{fall} in the pass {self.failing}{_on_function(self.failing)}" if self.failing else f"{fall} {self.place}"
        )


class Compiler:
    """One command of a compiler. A method that cannot answer raises InputError, with the cause."""

    name: str
    family: str
    """One of `dxc`, `dxopt`, `opt`, `llc`, `clang` and `mlir-opt`."""
    argv: tuple[str, ...]
    """Without the options that name its output."""
    input: str
    """The word of `argv` that names its input. It is empty if it reads standard input."""
    suffix: str
    """Of a file that holds its input."""
    origin = "the input"
    """Where the text comes from that is there before the first pass."""
    expected: Ending | None = None
    """How the command ended in its test. A run that ends otherwise tells nothing of that one."""

    @property
    def source(self) -> bytes:
        """Its input."""
        raise NotImplementedError

    def reading(self, source: bytes, arguments: Sequence[str] | None = None) -> Compiler:
        """Return the same command for another input, and with other arguments if those are given."""
        raise NotImplementedError

    def run(self, *more: str) -> Ending:
        """Run it with more options. Its output goes to a scratch file, so the test's stays as it was."""
        raise NotImplementedError

    def passes(self) -> list[Pass]:
        """Return every run of a pass, in order."""
        raise NotImplementedError

    def history(self) -> History:
        """Return what each pass changed. If the compiler fails, the history ends there."""
        raise NotImplementedError

    def trails(self, function: str | None) -> Iterator[Trail]:
        """Yield each way to follow a function, or for None the module, back from the output."""
        yield self.history().trail(function)

    def instruction_of(self, function: str, line: str, nth: int) -> tuple[str, int] | None:
        """For the nth such line of assembly, return its opcode, and its line in the function's last machine code."""
        return None

    def verify(self) -> Pass | None:
        """Return the first pass after which the IR is not valid."""
        raise NotImplementedError

    def blame(self) -> Blame | None:
        """Return where it crashes, hangs or reports an error, or None if it does not."""
        raise NotImplementedError

    def stopped(self, at: Pass) -> tuple[Ending, Ending] | None:
        """Run it up to a pass, and up to the end of that pass. Return None if it cannot be stopped there."""
        return None

    def pause(self, at: Pass) -> Compiler:
        """Return a command that runs this pass alone. Its `source` is the IR that the pass is given."""
        raise NotImplementedError

    def _checked(self, ending: Ending) -> Ending:
        """Return the ending of a second run, if it is that of the test's own command."""
        expected = self.expected
        if expected and not expected.is_like(ending):
            how = f"{ending.kind.value} in another way" if ending.kind is expected.kind else ending.kind.value
            detail = f": {ending.errors[0]}" if ending.errors else ""
            raise InputError(f"{self.name} {expected.kind.value} in the test, but {how} when it is run again{detail}")
        return ending


def limit_after_hang(seconds: float) -> float:
    """Return the limit of the runs that follow a hang. There are several, so each wait is shorter."""
    return max(seconds / 4, min(seconds, 5))


def _is_module(text: str) -> bool:
    return bool(re.search(r"^(?:; ModuleID|module |\"builtin\.module\"|target triple|---)", text, re.MULTILINE))


def _joined(parts: dict[str, str]) -> str:
    return "\n".join(filter(None, parts.values()))


def _on_function(maker: Pass) -> str:
    return f", on the function @{maker.function}" if maker.function else ""


def text_of(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n")
