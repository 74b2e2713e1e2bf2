"""Brings a file's generated checks up to date, touching only the lines that no longer hold."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from pytest_dxil.checks import Check, Section, Value
from pytest_dxil.checks.render import LINE_START, Pieces
from pytest_dxil.checks.writer import Binding, Identity, name_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.comparisons import Checker
from pytest_dxil.features.update.draft import Document, decode
from pytest_dxil.features.update.generated.naming import (
    Keeper,
    NewLine,
    OldLine,
    Pair,
    Votes,
    align,
    count_votes,
    elect,
)
from pytest_dxil.features.update.generated.plan import Block, Plan, Run, Style, assign_prefixes, by_name, extent, place
from pytest_dxil.features.update.pattern import refuse_excluded_text, sample, without_folders
from pytest_dxil.filecheck.records import Directive

_MATCH_ANYTHING = "{{.*}}"


class Regeneration:
    def __init__(
        self, data: bytes, style: Style, checkers: Sequence[Checker], folders: Sequence[str], *, afresh: bool = False
    ) -> None:
        """`folders` are those of this machine, which no check may name. `afresh` also tightens lines that hold."""
        self._afresh = afresh
        self._document = Document(data)
        self._style = style
        self._checkers = {self._run_of(checker, folders): checker for checker in checkers}
        self._runs = list(self._checkers)
        self._prefixes = list(dict.fromkeys(prefix for run in self._runs for prefix in run.prefixes))
        by_line = {found.line: found for checker in checkers for found in checker.directives(data)}
        lines = self._document.lines
        self._note = next((index for index, line in enumerate(lines) if line.strip() == style.unused_note), len(lines))
        self._directives: list[Directive] = []
        self._stand_ins: dict[str, int] = {}
        for _, directive in sorted(by_line.items()):
            if directive.line > self._note and decode(directive.pattern) == _MATCH_ANYTHING:
                self._stand_ins[directive.prefix] = directive.line - 1
            else:
                self._directives.append(directive)
        self._blocks = [block for prefix in self._prefixes for block in self._blocks_of(prefix)]
        self._bindings: dict[Run, dict[str, Binding]] = defaultdict(dict)
        self._generated = {directive.line for block in self._blocks for directive in block.directives}
        self._staying: set[int] = set()
        """The first lines of the blocks that keep their place."""
        self._nots = [directive for directive in self._directives if directive.kind == "NOT"]
        self._inside_blocks = {directive.line for block in self._blocks for directive in block.exclusions}

    def _run_of(self, checker: Checker, folders: Sequence[str]) -> Run:
        sections = self._style.sections(decode(checker.output).replace("\r\n", "\n"))
        adapted = (_adapt(section, checker, folders) for section in sections)
        return Run(checker.line, checker.prefixes, by_name(section for section in adapted if section.checks))

    def _blocks_of(self, prefix: str) -> list[Block]:
        sections = {name: s for run in self._runs if prefix in run.prefixes for name, s in run.sections.items()}
        directives = [directive for directive in self._directives if directive.prefix == prefix]
        return list(by_name(self._style.blocks(directives, list(sections.values()))).values())

    def result(self, failing_lines: Collection[int] | None = None) -> bytes:
        """Return the new file. With `failing_lines`, only the functions whose checks have one are written again."""
        plans = assign_prefixes(self._runs, self._blocks)
        if failing_lines is not None and self._blocks:
            plans = [plan for plan in plans if plan.model or not self._style.defines(plan.name)]
        for run in self._runs:
            had_checks = not self._blocks or any(block.prefix in run.prefixes for block in self._blocks)
            if had_checks and not any(run in plan.runs for plan in plans):
                raise InputError(f"the output of the RUN line at {run.line} has nothing to generate checks for")
        self._refuse_lost_functions()
        plans = place(plans, self._blocks, self._document.lines[: self._note], self._style)
        self._staying = {plan.start + 1 for plan in plans if plan.in_place}
        self._remove_blocks(plans)
        alignments = {plan: _align(plan) for plan in plans}
        votes = {plan: count_votes(pairs) for plan, pairs in alignments.items()}
        shared = self._name_shared_values(votes)
        for plan in plans:
            writer = self._writer(plan, votes[plan], shared)
            if failing_lines is not None and _still_passes(plan, alignments[plan], failing_lines):
                for pair in alignments[plan]:
                    if pair.old:
                        writer.pass_over(pair.old, pair.new)
            else:
                self._write(plan, alignments[plan], writer)
            self._remember(plan, writer)
        self._list_unused_prefixes(plans)
        return self._document.to_bytes()

    def _refuse_lost_functions(self) -> None:
        for block in self._blocks:
            runs = (run for run in self._runs if block.prefix in run.prefixes)
            if self._style.defines(block.name) and not all(block.name in run.sections for run in runs):
                cause = f"{block.name} is gone from the output: if that is right, delete its {block.prefix} lines"
                raise InputError(cause, line=block.start + 1)

    def _remove_blocks(self, plans: Sequence[Plan]) -> None:
        staying = {plan.model for plan in plans if plan.in_place}
        starts = {plan.start for plan in plans}
        for block in sorted(self._blocks, key=lambda block: -block.start):
            if block in staying:
                continue
            if block.exclusions:
                cause = f"the checks of {block.name} around this {block.prefix}-NOT would have to move or go"
                raise InputError(cause, line=block.exclusions[0].line)
            start, end = extent(block, self._document.lines, self._style)
            for index in (*(directive.line - 1 for directive in block.directives), *range(block.end, end)):
                self._document.replace(index, None)
            opener = self._style.frame(block.name)[0] or (self._style.separator if end == block.end else None)
            if end in starts:
                starts.add(start)
            elif opener and self._document.lines[start - 1].strip() == opener and start - 1 not in self._generated:
                self._document.replace(start - 1, None)

    def _name_shared_values(self, votes: dict[Plan, Votes]) -> dict[str, dict[Identity, str]]:
        """Return each prefix's names for values that cross functions, such as metadata nodes."""
        # A prefix uses the variables of those that always run with it, so their old names count too.
        names = {}
        for prefix in self._prefixes:
            runs = {run for run in self._runs if prefix in run.prefixes}
            total: Votes = Counter()
            for plan, cast in votes.items():
                if runs.issubset(plan.runs):
                    weight = 4 if plan.prefix == prefix else 1
                    total.update({vote: count * weight for vote, count in cast.items() if vote[0][2]})
            names[prefix] = elect(total)
        return names

    def _writer(self, plan: Plan, votes: Votes, shared: dict[str, dict[Identity, str]]) -> Keeper:
        checkers = [self._checkers[run] for run in plan.runs]
        if scoped := any(checker.options.enable_var_scope for checker in checkers):
            for run in plan.runs:
                self._bindings[run] = {name: held for name, held in self._bindings[run].items() if name[0] == "$"}
        first, *others = (self._bindings[run] for run in plan.runs)
        bindings = {name: held for name, held in first.items() if all(other.get(name) == held for other in others)}
        names = elect({vote: count for vote, count in votes.items() if not vote[0][2]}) | shared[plan.prefix]
        related = {prefix for run in plan.runs for prefix in run.prefixes}
        reserved = {name for prefix in related for name in shared[prefix].values()}
        reserved.update(*others, first, set(self._prefixes) - {plan.prefix})
        strict = any(checker.options.strict_whitespace for checker in checkers)
        return Keeper(bindings, names, reserved, self._prefixes, strict=strict, scoped=scoped)

    def _write(self, plan: Plan, pairs: Sequence[Pair], writer: Keeper) -> None:
        document, at = self._document, plan.start
        opener, closer = self._style.frame(plan.name)
        if not plan.in_place and opener and document.line_before(at).strip() != opener:
            document.insert(at, [opener])
        separator = None if plan.in_place else self._style.separator
        if separator and self._is_directive(document.line_before(at)):
            document.insert(at, [separator])
        dropped, added = [], []
        for pair in pairs:
            old, new = pair.old, pair.new
            is_loose = self._afresh and old and new and old.shape == new.shape and old.edges < new.edges
            kept = bool(old and new and not is_loose and writer.keep(old, new))
            dropped += [sample(old.parts)] if old and not kept else []
            added += [new.check.text] if new and not kept else []
            text = self._line(plan, pair, writer, kept)
            if plan.in_place and old:
                at = old.directive.line
                if not kept:
                    document.replace(at - 1, text)
            elif text is not None:
                document.insert(at, [text])
        if not plan.in_place and closer:
            document.insert(at, [closer])
        elif separator and at + 1 in self._staying:
            document.insert(at, [separator])
        for run in plan.runs:
            refuse_excluded_text(self._exclusions(plan, run), dropped, added)

    def _is_directive(self, line: str) -> bool:
        found = re.match(r"\W*([\w-]+?)(?:-(?:NEXT|SAME|LABEL|EMPTY))?:", line)
        return bool(found and found[1] in self._prefixes)

    def _remember(self, plan: Plan, writer: Keeper) -> None:
        for run in plan.runs:
            for name, binding in writer.defined.items():
                self._bindings[run].pop(name, None)
                if binding.value is None or binding.value[2]:
                    self._bindings[run][name] = binding

    def _line(self, plan: Plan, pair: Pair, writer: Keeper, kept: bool) -> str | None:
        if pair.new is None:
            return None
        check = pair.new.check
        lead = self._style.leader + " " if self._style.leader else ""
        if plan.in_place and plan.model:
            neighbour = pair.old.directive if pair.old else plan.model.directives[0]
            written = self._document.lines[neighbour.line - 1]
            lead = written[: written.index(plan.prefix)] if pair.old else re.split(r"\S", written)[0] + lead
        directive = lead + name_of(plan.prefix, check)
        if kept and pair.old:
            padding = re.split(r"\S", check.text)[0]
            directive += "{LITERAL}" if pair.old.directive.literal else ""
            pattern = padding + decode(pair.old.directive.pattern)
        else:
            pattern = writer.pattern(check)
        if self._checkers[plan.runs[0]].is_exact:
            return f"{directive}:{pattern}"
        return f"{directive}: {pattern}".rstrip(" \t")

    def _exclusions(self, plan: Plan, run: Run) -> list[Directive]:
        """Return the CHECK-NOTs whose stretch of output the plan's checks may take a line from."""
        own = plan.model.exclusions if plan.model else []
        return self._checkers[run].implicit_exclusions + [
            directive
            for directive in self._nots
            if directive.prefix in run.prefixes
            and (not plan.model or directive in own or directive.line not in self._inside_blocks)
        ]

    def _list_unused_prefixes(self, plans: Sequence[Plan]) -> None:
        """Give a stand-in to each prefix whose checks went to others: FileCheck refuses one with no directive."""
        by_hand = {directive.prefix for directive in self._directives if directive.line not in self._generated}
        used = by_hand | {plan.prefix for plan in plans}
        if used == {directive.prefix for directive in self._directives} and self._stand_ins:
            return
        for prefix in used.intersection(self._stand_ins):
            self._document.replace(self._stand_ins[prefix], None)
        demanded = {p for run in self._runs for p in run.prefixes if not self._checkers[run].allows_unused_prefixes}
        missing = sorted(demanded - used - set(self._stand_ins))
        end = len(self._document.lines)
        if missing and self._note == end:
            self._document.insert(end, [self._style.unused_note])
        elif not missing and self._stand_ins and used.issuperset(self._stand_ins):
            self._document.replace(self._note, None)
        self._document.insert(end, [f"{self._style.leader} {prefix}: {_MATCH_ANYTHING}" for prefix in missing])


def _align(plan: Plan) -> list[Pair]:
    old = [OldLine(directive) for directive in plan.model.directives] if plan.model else []
    return align(old, [NewLine(check) for check in plan.section.checks])


def _still_passes(plan: Plan, pairs: Sequence[Pair], failing_lines: Collection[int]) -> bool:
    if not (plan.in_place and plan.model):
        return False
    directives, first = plan.model.directives, pairs[0]
    # FileCheck may never have come to a line above the label, if the function before it failed.
    is_known = directives[0].kind == "LABEL" or bool(first.old and first.new and first.old.shape == first.new.shape)
    has_label = any(directive.kind == "LABEL" for directive in directives[:2])
    return is_known and has_label and not any(directive.line in failing_lines for directive in directives)


def _adapt(section: Section, checker: Checker, folders: Sequence[str]) -> Section:
    """Fit a section to the FileCheck that will read it, and to other machines."""
    checks = []
    follows_gap = False
    for check in section.checks:
        if check.kind == "EMPTY" and not checker.knows_empty:
            follows_gap = True
            continue
        kind = "PLAIN" if follows_gap and check.kind == "NEXT" else check.kind
        pieces = [part for piece in check.pieces for part in without_folders(piece, folders)]
        # The `filecheck` package starts a NEXT match as late as it can, so a block's variable would get one letter.
        if checker.is_package and kind == "NEXT" and _is_block_label(pieces):
            pieces.insert(-2, LINE_START)
        checks.append(Check(kind, pieces))
        follows_gap = False
    return replace(section, checks=checks)


def _is_block_label(pieces: Pieces) -> bool:
    """Tell whether a line is an indent, a value and a colon, with no anchor yet."""
    ends_so = len(pieces) > 2 and isinstance(pieces[-2], Value) and pieces[-1] == ":"
    return ends_so and not Check("NEXT", pieces[:-2]).text.strip() and LINE_START not in pieces
