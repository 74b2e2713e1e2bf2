"""Edits hand-written CHECK lines until FileCheck passes them. `align` says what becomes of each, and this writes it."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import Pieces, Verbatim, render, wildcard
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.comparisons import Checker, Mismatch
from pytest_dxil.features.update.draft import Document, decode, line_before_edit
from pytest_dxil.features.update.handwritten.align import Alignment, Choice
from pytest_dxil.features.update.handwritten.candidates import OutputIndex, Wanted
from pytest_dxil.features.update.handwritten.refit import TOKEN, Fit, Move
from pytest_dxil.features.update.pattern import Part, occurs, parse, refuse_excluded_text, sample, without_folders
from pytest_dxil.filecheck.records import Directive

MAX_ROUNDS = 20
"""Each mends all that it can see, and then asks FileCheck again."""

_NUMBERED = re.compile(r"%\d+")
_BRANCHES = re.compile(r"^[|` ]*[|`]-")
"""What draws an AST's tree. A new line leaves it out if its neighbour does."""
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{8,}")


def repair(text: bytes, checker: Checker, folders: Sequence[str]) -> bytes:
    """Return the check file as it passes, or raise InputError with the directive that cannot be mended."""
    original, output = text, OutputIndex(checker, decode(text))
    renames: dict[str, str] = {}
    for _ in range(MAX_ROUNDS):
        if not (mismatches := checker.mismatches(text)):
            twinned = _with_renamed_exclusions(text, checker, renames)
            return text if checker.mismatches(twinned) else twinned
        try:
            edited = _Round(text, checker, output, folders, renames).result(mismatches)
            if edited == text:
                raise refusal_for(mismatches[0])
        except InputError as error:
            raise InputError(error.cause, line=line_before_edit(original, text, error.line)) from None
        text = edited
    raise InputError(f"its hand-written checks still fail after {MAX_ROUNDS} rounds of edits")


def refusal_for(mismatch: Mismatch) -> InputError:
    cause = f"FileCheck reports: {mismatch.message[:300]}"
    if mismatch.is_excluded:
        cause = "the output has what a CHECK-NOT forbids, and that is never edited"
    return InputError(cause, line=mismatch.line or None)


class _Round:
    def __init__(
        self, text: bytes, checker: Checker, output: OutputIndex, folders: Sequence[str], renames: dict[str, str]
    ) -> None:
        self._checker, self._output, self._folders, self._renames = checker, output, folders, renames
        self._document = Document(text)
        self._directives = checker.directives(text)
        patterns = "\n".join(decode(each.pattern) for each in self._directives)
        self._names = set(re.findall(r"\[\[#?\$?(\w+)", decode(text)))
        self._has_literal_numbers = bool(_NUMBERED.search(patterns))
        self._holders: dict[tuple[str, str], str] = {}
        """The variable that holds each value of each function."""
        self._values: dict[str, str] = {}
        self._address = ""
        """The regex with which the test passes over addresses, such as those of an AST's nodes."""
        self._removable = sum(each.kind not in ("NOT", "LABEL") for each in self._directives) // 2

    def result(self, mismatches: Sequence[Mismatch]) -> bytes:
        kinds = {each.line: each.kind for each in self._directives}
        failing = {each.line for each in mismatches if not (each.is_excluded or each.is_malformed)}
        if not (failing := {line for line in failing if kinds.get(line) not in (None, "NOT", "BAD")}):
            raise refusal_for(mismatches[0])
        alignment = Alignment(self._output, failing, allows_empty=self._checker.knows_empty)
        alignment.variables.update(self._checker.options.variables)
        size = len(self._output.lines)
        labels = [Wanted(each, True) for each in self._directives if each.kind == "LABEL"]
        placed = alignment.of(labels, range(-1, size), 0, may_edit=any(kinds[line] == "LABEL" for line in failing))
        if any(choice.is_edit for choice in placed):
            self._write(placed, [])
            return self._document.to_bytes()
        start, column = -1, 0
        for section, label in zip(self._sections(), [*placed, None], strict=True):
            stop = label.index if label and label.index >= 0 else size
            wanted = [
                Wanted(each, not before or before.kind != "DAG")
                for before, each in zip([None, *section], section, strict=False)
                if each.kind != "NOT"
            ]
            fails = any(each.line in failing for each in section)
            is_unreported = self._checker.is_package and bool(section) and section[0].line > min(failing)
            choices = alignment.of(wanted, range(start, stop), column, may_edit=fails or is_unreported)
            self._holders.clear()
            self._write(choices, [each for each in section if each.kind == "NOT"])
            self._refuse_removals(choices, range(max(start, 0), stop))
            if label and label.fit and label.index >= 0:
                start, column = label.index, label.fit.end
        return self._document.to_bytes()

    def _sections(self) -> Iterator[list[Directive]]:
        """Yield the directives before each label, and those after the last."""
        section: list[Directive] = []
        for directive in self._directives:
            if directive.kind == "LABEL":
                yield section
                section = []
            else:
                section.append(directive)
        yield section

    def _refuse_removals(self, choices: Sequence[Choice], lines: range) -> None:
        """Raise InputError unless each removed directive's line is gone, and enough of the test is left."""
        taken = {choice.index for choice in choices} | {at for choice in choices for at in choice.new_lines}
        self._removable += sum(len(choice.new_lines) for choice in choices)
        failed, start = self._checker.failed_source, lines.start
        gone = {name: "\n" for choice in choices if not choice.fit for name in choice.wanted.defines}
        known = ChainMap(gone, self._values)
        for at, choice in enumerate(choices):
            start = max(start, choice.index + 1)
            if choice.fit:
                continue
            wanted, self._removable = choice.wanted, self._removable - 1
            stop = next((choices[n].index for n in range(at, len(choices)) if choices[n].index >= start), lines.stop)
            moved = self._output.matches(wanted, lines if wanted.kind == "PLAIN" else range(0), 0, known)
            rewired = self._output.matches(wanted, range(start, stop), 0, {})
            if elsewhere := next((index + 1 for index, _ in moved if index not in taken), None):
                why = f"the output has it in another place, at line {elsewhere}"
            elif elsewhere := next((index + 1 for index, _ in rewired if index not in taken), None):
                why = f"line {elsewhere} of the output has a value that no check defines in the place of a variable"
            elif self._removable < 0 or (failed and failed.status):
                why = "no line of the output is enough like it"
            else:
                continue
            raise InputError(f"no edit of this {wanted.directive.prefix}: {why}", line=wanted.directive.line)

    def _write(self, choices: Sequence[Choice], exclusions: list[Directive]) -> None:
        self._address = self._address or _regex_for_addresses(choices)
        is_orphan = False
        for choice in choices:
            wanted, fit = choice.wanted, choice.fit
            index = wanted.directive.line - 1
            line = self._document.lines[index]
            lead = line[: line.index(wanted.directive.prefix, max(self._column_of(wanted.directive), 0))]
            if not fit:
                code = re.sub(r"\s*(?://+|[;#]+)\s*$", "", lead)
                self._document.replace(index, code if re.search(r"\w", code) else None)
                is_orphan = is_orphan or wanted.kind not in ("NEXT", "SAME", "EMPTY")
                continue
            if choice.is_edit:
                added = [*(self._output.lines[at] for at in choice.new_lines), fit.line[fit.start : fit.end]]
                refuse_excluded_text(exclusions + self._checker.implicit_exclusions, [sample(wanted.parts)], added)
                line = self._edited(choice, fit, line, lead)
            if is_orphan and wanted.kind == "NEXT":
                line = lead + line[len(lead) :].replace("-NEXT", "", 1)
            is_orphan = False
            self._document.replace(index, line)
            for move in fit.moves if choice.index >= 0 else ():
                if move.old and move.old.kind == "definition":
                    self._define(move.old.name, move.new, choice.index)

    def _column_of(self, directive: Directive) -> int:
        """Return its offset in its line of the document. Its own column counts bytes, and a BOM."""
        line = self._document.lines[directive.line - 1].encode(errors="surrogateescape")
        return len(decode(line[: directive.column - 1])) - (3 if directive.line == 1 else 0)

    def _edited(self, choice: Choice, fit: Fit, line: str, lead: str) -> str:
        directive, is_exact = choice.wanted.directive, self._checker.is_exact
        old = decode(directive.pattern)
        colon = line.index(":", len(lead)) + 1
        start = line.index(old, colon)
        indent = re.sub(r"^.*\w.*?(?=//+\s*$|[;#]+\s*$)", "", lead) + directive.prefix
        for at in choice.new_lines:
            new = self._output.lines[at] if is_exact else self._output.lines[at].strip()
            if not self._checker.options.match_full_lines and _BRANCHES.fullmatch(fit.line[: fit.start]):
                new = _BRANCHES.sub("", new, count=1)
            pattern = self._spell([Move(None, token) for token in TOKEN.findall(new)], at, may_define=True)
            gap = "" if is_exact else self._gap(line[colon:start], at, choice.index)
            self._document.insert(directive.line - 1, [f"{indent}-NEXT:{gap}{pattern}" if new else f"{indent}-EMPTY:"])
        if all(move.kept for move in fit.moves):
            return line
        moves = fit.moves if self._checker.options.match_full_lines else _anchored(fit)
        if directive.literal:
            pattern = "".join(move.new for move in moves)
        else:
            pattern = self._spell(moves, choice.index, may_define=directive.kind != "LABEL")
            is_open = not self._checker.options.match_full_lines and "{{^" not in pattern
            is_rename = all(move.kept or (move.is_alike and move.new not in move.source) for move in moves)
            if is_open and not is_rename and occurs(parse(pattern), fit.old_line, self._values):
                raise InputError("every edit of this directive would pass on the old output too", line=directive.line)
        changed = (move for move in fit.moves if move.new and move.counts and not (move.kept or move.varies))
        self._renames.update({move.source: move.new for move in changed if move.source not in self._output.words})
        if not re.search(r"\[\[\w+:", pattern):
            self._renames[old] = pattern.strip(" \t")
        return line[:start] + (pattern if is_exact else pattern.strip(" \t")) + line[start + len(old) :]

    def _gap(self, gap: str, new: int, neighbour: int) -> str:
        """Indent a new pattern against its neighbour's as the output does."""
        new_depth, depth = (len(re.split("[^ ]", self._checker.lines[at])[0]) for at in (new, neighbour))
        return gap if "\t" in gap else " " * max(len(gap) + new_depth - depth, 1)

    def _define(self, name: str, value: str, index: int) -> None:
        self._values[name] = value
        self._holders[self._output.functions[index], value] = name

    def _spell(self, moves: Sequence[Move], index: int, *, may_define: bool) -> str:
        """Return the pattern. What has stayed is as it was, new text is escaped, and numbered values get variables."""
        pieces: Pieces = []
        for is_text, group in itertools.groupby(enumerate(moves), lambda each: self._is_text(moves, each[0])):
            run = list(group)
            text = "".join(move.source if move.kept else move.new for _, move in run)
            if all(move.kept for _, move in run):
                pieces.append(Verbatim(text, text))
            elif is_text:
                pieces += without_folders(text, self._folders)
            else:
                pieces += (piece for at, _ in run for piece in self._value(moves, at, index, may_define))
        return render(pieces, wildcard, self._checker.prefixes)

    @staticmethod
    def _is_text(moves: Sequence[Move], at: int) -> bool:
        move, sigil = moves[at], "%" if at and moves[at - 1].new == "%" else ""
        is_value = _NUMBERED.fullmatch(sigil + move.new) or (not move.old and _ADDRESS.fullmatch(move.new))
        return not (move.is_wildcard or (is_value and not move.kept))

    def _value(self, moves: Sequence[Move], at: int, index: int, may_define: bool) -> Pieces:
        """Return the pattern of a value: the variable that holds it, or a new one, or a regex, or else its text."""
        move, sigil = moves[at], "%" if at and moves[at - 1].new == "%" else ""
        text, function = move.new, self._output.functions[index]
        if move.kept or not text:
            return [Verbatim(text, move.source)] if move.kept else []
        for outside, value in (("", text), ("%", text.removeprefix("%"))):
            if may_define and (name := self._holders.get((function, value))) and self._values[name] == value:
                return [outside if value != text else "", Verbatim(value, f"[[{name}]]")]
        if self._address and _ADDRESS.fullmatch(text):
            return [Verbatim(text, self._address)]
        has_lost_name = move.varies and not _NUMBERED.fullmatch(move.source)
        if not _NUMBERED.fullmatch(sigil + text) or (not has_lost_name and (move.old or self._has_literal_numbers)):
            return [text]
        regex = "[0-9]+" if sigil else "%[0-9]+"
        is_result = "".join(each.new for each in moves[at + 1 : at + 3]) == " ="
        if not (may_define and (has_lost_name or is_result)):
            return [Value(text, regex)]
        stem = re.sub(r"\W", "_", move.source[1:]).upper().lstrip("_0123456789") or "TMP"
        name = next(each for number in itertools.count() if (each := f"{stem}{number or ''}") not in self._names)
        self._names.add(name)
        self._define(name, text, index)
        return [Verbatim(text, f"[[{name}:{regex}]]")]


def _regex_for_addresses(choices: Sequence[Choice]) -> str:
    """Return nothing unless some regex of these directives stands for an address."""
    for fit in (choice.fit for choice in choices if choice.fit):
        for before, move in itertools.pairwise([Move(None, ""), *fit.moves]):
            if move.is_wildcard and _ADDRESS.search(before.new[-2:] + move.new):
                is_exact = move.source.startswith("{{0x") and _ADDRESS.fullmatch(move.new)
                return move.source if is_exact else "{{0x[0-9a-fA-F]+}}"
    return ""


def _anchored(fit: Fit) -> list[Move]:
    """Return moves that notice the loss of text at an end: they check the word beyond it, or the line's end."""
    moves = list(fit.moves)
    solid = [at for at, move in enumerate(moves) if move.new.strip() or (move.is_wildcard and move.kept)]
    first, last = solid[0], solid[-1] + 1
    before = fit.line[: fit.start] + "".join(move.new for move in moves[:first])
    after = "".join(move.new for move in moves[last:]) + fit.line[fit.end :]
    result = moves[first:last]
    if "".join(move.new for move in result) not in fit.old_line:
        return result
    if not moves[0].kept and moves[0].source.endswith(moves[0].new):
        word = re.search(r"\S+\s*$", before)
        result.insert(0, Move(None, word[0]) if word else _anchor("^ *"))
    if not moves[-1].kept and moves[-1].source.startswith(moves[-1].new):
        word = re.match(r"\s*\S+", after)
        result.append(Move(None, word[0]) if word else _anchor(" *$" if after else "$"))
    return result


def _anchor(regex: str) -> Move:
    return Move(Part("regex", "{{" + regex + "}}", regex=regex), "", kept=True)


def _with_renamed_exclusions(text: bytes, checker: Checker, renames: dict[str, str]) -> bytes:
    """Give a twin to each CHECK-NOT of a word or a pattern that has changed, since it can no longer fail."""
    document = Document(text)
    exclusions = [each for each in checker.directives(text) if each.kind == "NOT"] if renames else []
    present = {(each.line, decode(each.pattern)) for each in exclusions}
    for directive in exclusions:
        old = decode(directive.pattern)
        new = renames.get(old) or "".join(
            TOKEN.sub(lambda word: renames.get(word[0], word[0]), part.source) if part.kind == "text" else part.source
            for part in parse(old)
        )
        if new != old and (directive.line + 1, new) not in present:
            lead, name, rest = document.lines[directive.line - 1].partition(f"{directive.prefix}-NOT")
            comment = re.search(r"\s*[^\w\s]*\s*$", lead)
            document.insert(directive.line, [(comment[0] if comment else "") + name + rest.replace(old, new, 1)])
    return document.to_bytes()
