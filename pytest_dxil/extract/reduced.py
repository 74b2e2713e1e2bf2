"""Cuts a paused module down to what shows a bug, or each kind of change that its pass makes."""

from __future__ import annotations

import bisect
import functools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.module import Module
from pytest_dxil.compilers.compiler import Ending, Kind
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, Driver
from pytest_dxil.errors import InputError, user_regex
from pytest_dxil.extract.pass_run import PassRun, optimized, validated
from pytest_dxil.reduce import module
from pytest_dxil.reduce.module import LOCAL, VALUE
from pytest_dxil.reduce.search import Search

Condition = Callable[[PassRun], bool]
"""What a smaller module must still show."""
_RESULT = re.compile(rf"({LOCAL}) = ")
_LABEL = re.compile(r'(?:\S+|".*"):$|; <label>:')
_TABLE_NUMBER = re.compile(r"([!#])\d+")
_OPERAND = re.compile(r"[-\w.+%]+(?=[,)]|$)")
_FAMILY = re.compile(r'@"?((?:dx\.op|dx\.hl|llvm)\.\w+)')
_HIGH_LEVEL_OPCODE = re.compile(r'"\(i32 (\d+)')
_GROUPS = {
    "arithmetic": re.compile(r"f?(?:add|sub|mul)|[fsu](?:div|rem)|shl|[la]shr|and|or|xor"),
    "cast": re.compile(r"(?:fp)?trunc|(?:[sz]|fp)ext|fpto[su]i|[su]itofp"),
    "element": re.compile(r"(?:extract|insert)(?:element|value)|shufflevector|getelementptr"),
}
_COMPUTING = ("arithmetic", "cast", "icmp", "fcmp", "select", "switch")
_MOST_OPERANDS = {"element": 0, "phi": 2}
"""More would show nothing new."""
_REMEMBERED_LINES = 1 << 15


class Effect(NamedTuple):
    """A kind of change."""

    verb: str
    subject: str = ""
    operands: int = 0
    """At least this many different values. With constants instead, a test would pass if the pass swapped them."""


class _Instruction(NamedTuple):
    result: str
    operation: str
    values: frozenset[str]
    shape: str
    """Without values and constants, so that an instruction whose operand was folded is still the same."""


def shrunk(run: PassRun, conditions: Sequence[Condition], *, hangs: bool) -> PassRun:
    """Return the run on the smallest IR that meets the conditions. If trials hang, a short limit is tried first."""

    def holds(compiler: Driver, text: str) -> bool:
        smaller = replace(run, compiler=compiler, ir=text)
        return smaller.before.kind is Kind.SUCCESS and all(condition(smaller) for condition in conditions)

    def best(compiler: Driver) -> str:
        search = Search(run.ir, functools.partial(holds, compiler), mend=functools.partial(mended, run.compiler))
        module.shrink(search)
        return search.best

    if hangs:
        start = time.monotonic()
        optimized(run.compiler, run.ir, ["-S"])
        quick = best(run.compiler.limited(min(1 + 10 * (time.monotonic() - start), run.compiler.seconds or 1)))
        if holds(run.compiler, quick):
            return replace(run, ir=quick)
    return replace(run, ir=best(run.compiler))


def mended(compiler: Driver, text: str) -> str | None:
    """Return a module that is whole again after cuts, without what they left unused, or None if it cannot be."""
    whole = module.mended(text)
    try:
        return whole and compiler.reprinted(whole.encode())
    except CompilerFailed:
        return None


def doing_the_same(run: PassRun) -> Condition:
    """Require that the pass fails alike, or makes each kind of change, and breaks the IR if it did."""
    if run.after.kind is not Kind.SUCCESS:
        return lambda smaller: _ends_alike(run.after, smaller.after)
    effects, is_usual, is_broken = effects_of(run.before.output, run.after.output), _as_usual(run), run.breakage("")
    return lambda smaller: (
        is_usual(smaller)
        and effects_of(smaller.before.output, smaller.after.output) >= effects
        and (not is_broken or bool(smaller.breakage("")))
    )


def needing_the_fix(run: PassRun, unfixed: PassRun) -> Condition:
    """Require that before the fix the pass fails alike, or that its output differs by each kind of change."""
    effects, is_usual = effects_of(unfixed.after.output, run.after.output), _as_usual(run)

    def holds(smaller: PassRun) -> bool:
        old = _on(unfixed.compiler, smaller)
        if not (is_usual(smaller) and old.before.kind is Kind.SUCCESS and _ends_alike(unfixed.after, old.after)):
            return False
        if old.after.kind is not Kind.SUCCESS:
            return True
        return effects_of(old.after.output, smaller.after.output) >= effects and old.differs_from(smaller)

    return holds


def failing_later(run: PassRun, resume: Sequence[str], failure: Ending) -> Condition | None:
    """Require that the same pass of `resume` fails, or the validator. None if the whole module does not show that."""
    if failure.kind is Kind.INVALID:

        def is_invalid(smaller: PassRun) -> bool:
            resumed = optimized(_on(run.compiler, smaller).compiler, smaller.ir, [*resume, "-S"])
            return resumed.kind is Kind.SUCCESS and failure.is_like(validated(run.compiler, resumed.output))

        return is_invalid if is_invalid(run) else None

    @functools.cache
    def ending_after(count: int) -> Ending:
        return optimized(run.compiler, run.ir, resume[:count])

    count = bisect.bisect_left(range(len(resume) + 1), True, key=lambda each: ending_after(each).kind != Kind.SUCCESS)
    if count > len(resume):
        return None

    def fails_there(smaller: PassRun) -> bool:
        compiler = _on(run.compiler, smaller).compiler
        is_sound_before = optimized(compiler, smaller.ir, resume[: count - 1]).kind is Kind.SUCCESS
        return is_sound_before and _ends_alike(ending_after(count), optimized(compiler, smaller.ir, resume[:count]))

    return fails_there


def matching(run: PassRun, regex: str) -> Condition:
    """Require that the text stays in the pass's input and in its output, in each of them that has it."""
    pattern = user_regex(regex, "--keep")

    def places(each: PassRun) -> set[int]:
        texts = each.before.output, each.after.output + each.after.said
        return {place for place, text in enumerate(texts) if pattern.search(text)}

    wanted = places(run)
    if not wanted:
        raise InputError(f"nothing before or after {run.name} matches --keep '{regex}'")
    return lambda smaller: places(smaller) >= wanted


def _on(compiler: Driver, run: PassRun) -> PassRun:
    """Return a run on another compiler, under the same time limit."""
    return replace(run, compiler=compiler.limited(run.compiler.seconds))


def _ends_alike(one: Ending, other: Ending) -> bool:
    """A failed assertion has no line with `error:`, so all its words count."""
    is_by_words = not one.errors and one.kind is not Kind.HANG
    return one.is_like(other) and (not is_by_words or re.sub(r"\d+", "", one.said) == re.sub(r"\d+", "", other.said))


def _as_usual(run: PassRun) -> Condition:
    odd = _oddities(run.before.output) | _oddities(run.after.output)
    return lambda smaller: (
        smaller.after.kind is Kind.SUCCESS and _oddities(smaller.before.output) | _oddities(smaller.after.output) <= odd
    )


def effects_of(before: str, after: str) -> set[Effect]:
    """Return the kinds of change. Those to tables mostly follow from the code, so they count only by themselves."""
    old, new = Module.parse(before), Module.parse(after)
    effects = set(_of_code(old, new)) or set(_of_tables(old, new))
    return effects if before == after else effects | {Effect("changes something")}


def _oddities(ir: str) -> set[Effect]:
    """Return what cuts tend to leave, and no front end would write. A test of that is of little use."""
    lines = [line for body in Module.parse(ir).functions.values() for line in body]
    undefined = {Effect("reads undef", _read(line).operation) for line in lines if " undef" in line}
    computed = (_read(line) for line in lines if _read(line).operation in _COMPUTING or line.startswith("br i1 "))
    return undefined | {Effect("reads only constants", each.operation) for each in computed if not each.values}


def _of_code(old: Module, new: Module) -> Iterator[Effect]:
    for verb, one, other in (("removes", old, new), ("adds", new, old)):
        if one.functions.keys() - other.functions.keys():
            yield Effect(verb, "function")
        if {line for line in one.globals if not line.startswith("@llvm.used")} - set(other.globals):
            yield Effect(verb, "global")
    for name, body in new.functions.items():
        if (earlier := old.functions.get(name, body)) != body:
            yield from _of_function(list(map(_read, earlier)), list(map(_read, body)))
            yield from _moves(earlier, body)


def _of_function(old: list[_Instruction], new: list[_Instruction]) -> Iterator[Effect]:
    was, now = Counter(each.shape for each in old), Counter(each.shape for each in new)
    gone, come = was - now, now - was
    removed = [each for each in old if each.shape in gone]
    yield from (Effect("removes", each.operation) for each in removed)
    if {each.result for each in removed} & {value for each in old if each.shape not in gone for value in each.values}:
        yield Effect("replaces a value that is used")
    used = {value for each in new for value in each.values - {each.result}}
    for each in new:
        if each.shape in come:
            most = min(len(each.values), _MOST_OPERANDS.get(each.operation, len(each.values)))
            yield from (Effect("adds", each.operation, count) for count in range(most + 1))
            if each.operation == "phi" and each.result in used:
                yield Effect("adds a phi that is used")


def _moves(old: list[str], new: list[str]) -> Iterator[Effect]:
    """Where blocks come or go, an instruction is in another without having moved."""
    was, now = _blocks_by_line(old), _blocks_by_line(new)
    if set(was.values()) == set(now.values()):
        moved = (_read(line) for line, block in was.items() if now.get(line, block) != block)
        yield from (Effect("moves", each.operation) for each in moved if each.result)


def _blocks_by_line(body: list[str]) -> dict[str, str]:
    block = ""
    return {line: (block := line if _LABEL.match(line) else block) for line in body}


def _of_tables(old: Module, new: Module) -> Iterator[Effect]:
    def entries(module: Module) -> set[str]:
        lines = [*module.types, *module.declarations, *module.attributes.values(), *module.nodes.values()]
        return {_TABLE_NUMBER.sub(r"\1", line) for line in [*lines, *module.named_nodes]}

    was, now = entries(old), entries(new)
    yield from (Effect("removes" if line in was else "adds", line) for line in was ^ now)


@functools.lru_cache(_REMEMBERED_LINES)
def _read(line: str) -> _Instruction:
    if _LABEL.match(line):
        return _Instruction("", "block", frozenset(), "block")
    result = _RESULT.match(line)
    code = line[result.end() if result else 0 :].removeprefix("tail ")
    operation = _operation(code)
    values = frozenset(filter(None, VALUE.findall(re.sub(rf", {LOCAL} \]|label {LOCAL}", "", code))))
    shape = _OPERAND.sub("", _TABLE_NUMBER.sub(r"\1", VALUE.sub(lambda found: "%" if found[1] else found[0], code)))
    return _Instruction(result[1] if result else "", operation, values, shape + operation)


def _operation(code: str) -> str:
    opcode = code.partition(" ")[0]
    if opcode == "call" and (family := _FAMILY.match(symbol_of(code))):
        number = _HIGH_LEVEL_OPCODE.search(code)
        return f"{family[1]} {number[1]}" if number else family[1]
    return next((name for name, opcodes in _GROUPS.items() if opcodes.fullmatch(opcode)), opcode)
