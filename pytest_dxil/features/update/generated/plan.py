"""Decides which prefix checks each section for each RUN line, and where in the file those checks stand."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from pytest_dxil import diff
from pytest_dxil.checks import Check, Section, Value
from pytest_dxil.checks.render import LINE_END, LINE_START, WORD_END
from pytest_dxil.checks.writer import Identity, identity
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.pattern import squeeze
from pytest_dxil.filecheck.records import Directive


@dataclass(slots=True, eq=False)
class Block:
    """One prefix's existing checks of one section."""

    name: str
    """The section's. It may be one that the output no longer has."""
    directives: list[Directive]
    exclusions: list[Directive] = field(default_factory=list)
    """The CHECK-NOT lines among them, which a person added."""

    @property
    def prefix(self) -> str:
        return self.directives[0].prefix

    @property
    def start(self) -> int:
        return self.directives[0].line - 1

    @property
    def end(self) -> int:
        """The index of the line after its last."""
        return max(directive.line for directive in (self.directives[-1], *self.exclusions))


class Style(Protocol):
    """What differs between our own generated checks and those of LLVM's script. An instance is for one file."""

    leader: str
    """What starts a comment."""
    unused_note: str
    """The line above the checks that stand in for prefixes with none of their own."""
    separator: str | None
    """The line between two prefixes' checks of a function, in a style whose blocks have no closing line."""

    def defines(self, name: str) -> bool:
        """Tell whether the test's own input has the function of this section."""

    def sections(self, output: str) -> Sequence[Section]: ...

    def blocks(self, directives: Sequence[Directive], sections: Sequence[Section]) -> list[Block]:
        """Group one prefix's directives. Those left out are a person's."""

    def anchor(self, section: Section) -> int | None:
        """Return the index of the line that a section's first checks go above."""

    def frame(self, name: str) -> tuple[str | None, str | None]:
        """Return the comment lines that go before and after a section's checks."""


_Named = TypeVar("_Named", Section, Block)


class Flexible(Value):
    """Plain text, unless the RUN lines that share its check differ in it. Then it is a wildcard."""


@dataclass(slots=True, eq=False)
class Run:
    """One FileCheck command, with the sections of what it read."""

    line: int
    prefixes: Sequence[str]
    sections: dict[str, Section]


@dataclass(slots=True, eq=False)
class Plan:
    """One prefix's checks of one section, as they will be."""

    name: str
    prefix: str
    runs: list[Run]
    model: Block | None
    """The old checks to take names and patterns from, which may be another prefix's."""
    in_place: bool
    start: int = -1
    end: int = -1

    @property
    def section(self) -> Section:
        first, *others = (run.sections[self.name] for run in self.runs)
        texts = _flexible_texts(first)
        if not texts or any(_flexible_texts(other) != texts for other in others):
            return first
        checks = (
            Check(check.kind, [each.text if isinstance(each, Flexible) else each for each in check.pieces])
            for check in first.checks
        )
        return replace(first, checks=list(checks))


def _flexible_texts(section: Section) -> list[str]:
    return [piece.text for check in section.checks for piece in check.pieces if isinstance(piece, Flexible)]


def by_name(items: Iterable[_Named]) -> dict[str, _Named]:
    """Index sections or blocks. A name's later occurrences get their number."""
    seen: Counter[str] = Counter()
    named = {}
    for item in items:
        seen[item.name] += 1
        name = item.name if seen[item.name] == 1 else f"{item.name} ({seen[item.name]})"
        named[name] = replace(item, name=name)
    return named


def assign_prefixes(runs: Sequence[Run], blocks: Sequence[Block]) -> list[Plan]:
    """Give each section to the first prefix whose RUN lines agree on it, unless its old prefix still fits."""
    old: dict[str, dict[str, Block]] = defaultdict(dict)
    for block in blocks:
        old[block.name][block.prefix] = block
    users = {prefix: [run for run in runs if prefix in run.prefixes] for run in runs for prefix in run.prefixes}
    plans = []
    for name in _section_order(runs):
        forms = {run: _form(run.sections[name]) for run in runs if name in run.sections}
        agreed = [
            prefix
            for prefix, group in users.items()
            if all(run in forms and forms[run] == forms[group[0]] for run in group)
        ]
        orders = (sorted(agreed, key=lambda prefix: prefix not in old[name]), agreed, agreed[::-1])
        chosen = max((_cover(order, users) for order in orders), key=lambda cover: sum(len(users[p]) for p in cover))
        for run in forms:
            had_checks = not blocks or any(prefix in old[name] for prefix in run.prefixes)
            if had_checks and not any(prefix in chosen for prefix in run.prefixes):
                raise _conflict(name, run, runs, forms)
        for prefix in sorted(chosen, key=agreed.index):
            related = (old[name].get(other) for run in users[prefix] for other in (prefix, *run.prefixes))
            plans.append(Plan(name, prefix, users[prefix], next(filter(None, related), None), prefix in old[name]))
    return plans


def _cover(prefixes: Sequence[str], users: dict[str, list[Run]]) -> list[str]:
    """Choose prefixes in turn, so that no RUN line gets a section's checks twice."""
    chosen = []
    covered: set[Run] = set()
    for prefix in prefixes:
        if covered.isdisjoint(users[prefix]):
            chosen.append(prefix)
            covered.update(users[prefix])
    return chosen


def _conflict(name: str, run: Run, runs: Sequence[Run], forms: dict[Run, Hashable]) -> InputError:
    differing = [other for other in runs if forms.get(other) != forms[run] and set(other.prefixes) & set(run.prefixes)]
    lines = " and ".join(str(line) for line in sorted(other.line for other in (run, *differing[:1])))
    return InputError(
        f"the RUN lines at {lines} share {','.join(run.prefixes)} but differ in {name}: give each a prefix of its own"
    )


def _form(section: Section) -> Hashable:
    """Return a key that is equal for sections that differ only in how they name their own values."""
    numbers: dict[Identity, int] = {}
    form: list[Hashable] = []
    for check in section.checks:
        form.append(check.kind)
        for piece in (each for each in check.pieces if each not in (LINE_START, LINE_END, WORD_END)):
            if isinstance(piece, str):
                form.append(squeeze(piece))
            elif piece.shared or not piece.name:
                form.append((piece.regex, piece.name and piece.text))
            else:
                form.append((piece.regex, numbers.setdefault(identity(piece), len(numbers))))
    return tuple(form)


def _section_order(runs: Sequence[Run]) -> list[str]:
    order = list(runs[0].sections)
    known = set(order)
    for run in runs[1:]:
        previous = None
        for name in run.sections:
            if name not in known:
                order.insert(order.index(previous) + 1 if previous else 0, name)
                known.add(name)
            previous = name
    return order


def place(plans: Sequence[Plan], blocks: Sequence[Block], lines: Sequence[str], style: Style) -> list[Plan]:
    """Set where each plan stands, so that every RUN line meets its checks in the order of its output."""
    sequences: dict[Run, list[Plan]] = defaultdict(list)
    for plan in plans:
        for run in plan.runs:
            sequences[run].append(plan)
    for run, sequence in sequences.items():
        rank = {name: index for index, name in enumerate(run.sections)}
        sequence.sort(key=lambda plan: rank[plan.name])
        for stray in _out_of_order([(each.model.start, each) for each in sequence if each.in_place and each.model]):
            stray.in_place = False
    for plan in plans:
        if plan.in_place and plan.model:
            plan.start, plan.end = extent(plan.model, lines, style)
    after_sibling = {block.name: extent(block, lines, style)[1] for block in sorted(blocks, key=lambda b: b.start)}
    anchors = {plan: style.anchor(plan.section) for plan in plans if not plan.in_place}
    for sequence in sequences.values():  # A compiler may print a function long before its place in the source.
        wanted = [(anchor, plan) for plan in sequence if (anchor := anchors.get(plan)) is not None]
        anchors.update(dict.fromkeys(_out_of_order(wanted)))
    for plan, anchor in anchors.items():
        low, high = _room(plan, sequences, len(lines))
        if anchor is not None and plan.section.checks[0].kind != "LABEL":
            anchor = min(anchor, high)
        wishes = (after_sibling.get(plan.name), anchor)
        plan.start = plan.end = next((wish for wish in wishes if wish is not None and low <= wish <= high), -1)
    for plan in plans:
        if plan.start < 0:
            low, high = _room(plan, sequences, len(lines))
            plan.start = plan.end = low if low and high < len(lines) else high
    return sorted(plans, key=lambda plan: (plan.start, plan.in_place))


def extent(block: Block, lines: Sequence[str], style: Style) -> tuple[int, int]:
    """Return a block's lines, with the comment that closes it."""
    closed = block.end < len(lines) and lines[block.end].strip() == (style.frame(block.name)[1] or style.separator)
    return block.start, block.end + closed


def _room(plan: Plan, sequences: dict[Run, list[Plan]], size: int) -> tuple[int, int]:
    low, high = 0, size
    for run in plan.runs:
        sequence = sequences[run]
        index = sequence.index(plan)
        low = max(low, next((other.end for other in reversed(sequence[:index]) if other.start >= 0), 0))
        high = min(high, next((other.start for other in sequence[index + 1 :] if other.start >= 0), size))
    return low, high


def _out_of_order(placed: Sequence[tuple[int, Plan]]) -> list[Plan]:
    """Return those that are not in the longest series whose lines are in order."""
    in_order = sorted(placed, key=lambda each: each[0])
    kept = {index for index, _ in diff.pairs(placed, in_order)}
    return [plan for index, (_, plan) in enumerate(placed) if index not in kept]
