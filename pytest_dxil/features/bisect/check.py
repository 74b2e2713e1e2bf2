"""Follows the text of a failed FileCheck directive back through the passes, to the one that removed or made it."""

from __future__ import annotations

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_dxil.checks.ir_diff import Code, diff, has_parts
from pytest_dxil.checks.read import Language, bare_name, parts_of, read
from pytest_dxil.compilers.compiler import MACHINE_CODE, Change, Compiler, Trail
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.records import CheckRun, Directive

_VALUE = re.compile(r'with (?:variable )?"(.+?)" equal to "(.*)"')
_USE = re.compile(rb"\[\[(\$?[A-Za-z_]\w*)\]\]")
_NUMBER = re.compile(rb"\[\[[#@][^]]*\]\]")
_NOT_LITERAL = rb"\{\{.*?\}\}(?!\})|\[\[.*?\]\](?!\])"
_LOCAL, _NUMBERED_LOCAL, _REFERENCE = rb"%[-\w$.]+", rb"%\d+\b", rb"(?<=[!#])\d+\b"
_NO_TOKENS = re.compile(r"^\d+B|\(tied-def \d+\)|,? ![\w.]+ !\d+|\) #\d+| ; .*| :: .*")
_TOKEN = re.compile(r"%[-\w$.]+(?::\w+)?|(-?[\w.]+(?:[-+]\d+)?)")
_CALLEE = re.compile(r'\bcall\b[^@\n]*@([-\w$.]+|"[^"]*")')
_MOST_ANCHORS = 8

Test = Callable[[str], bool]


class Link(NamedTuple):
    """A change on the way to FileCheck's input."""

    compiler: Compiler
    change: Change
    is_stopped: bool = False


class Finding(NamedTuple):
    link: Link
    """With no maker, it stands for the compiler's input."""
    verb: str
    """Such as `removed`."""
    subject: str
    """Such as `the wanted text`."""
    shows: Test
    """Whether a line of the change is one that the finding is about."""
    also: Finding | None = None


class Way:
    """The changes that led to a function of FileCheck's input, or to all of it. The last comes first."""

    def __init__(self, compilers: Sequence[Compiler], output: str, line: int, *, is_whole: bool = False) -> None:
        """`compilers` are those that the text went through, the last first. `line` counts from 1."""
        lines = output.split("\n")
        skipped = len(output) - len(output.lstrip("\n"))
        functions = () if is_whole else read(output).functions
        own = next((each for each in functions if line - 1 - skipped in each.lines), None)
        cuts = [-1, *(index for index, each in enumerate(lines) if each == "// -----"), len(lines)]  # MLIR's modules.
        module = next(
            range(start + 1, end) for start, end in itertools.pairwise(cuts) if line <= end or end == len(lines)
        )
        self.lines = range(own.lines.start + skipped, own.lines.stop + skipped) if own else module
        self.function = bare_name(own.name) if own else None
        self.text = "\n".join(lines[self.lines.start : self.lines.stop])
        self._links = self._follow(compilers)

    def __iter__(self) -> Iterator[Link]:
        """An earlier compiler is run only if the walk gets that far."""
        self._links, copy = itertools.tee(self._links)
        return copy

    def _follow(self, compilers: Sequence[Compiler]) -> Iterator[Link]:
        start, text = None, self.text
        for compiler in compilers:
            trail = next((each for each in compiler.trails(self.function) if self._ends_in(each, text)), None)
            if not trail and not start:
                raise InputError(f"FileCheck's input is not the IR after the last pass that {compiler.name} shows")
            if not trail:
                break
            start = None
            for change in trail.changes:
                if change.maker:
                    yield Link(compiler, change, trail.is_stopped)
                else:
                    start, text = Link(compiler, change), change.after
            if not start:
                return
        yield from [start] if start else []

    def _ends_in(self, trail: Trail, text: str) -> bool:
        if self.function is None and len(parts_of(text)) > 1:
            return has_parts(trail.end, text)
        return Code(trail.end) == Code(text)


class Mismatch:
    """The first failure of a run of FileCheck."""

    def __init__(self, check: CheckRun, compilers: Sequence[Compiler]) -> None:
        self._check, self._compilers, self._failure = check, compilers, check.failures[0]
        failure = self._failure
        is_undefined = any("undefined variable" in each for each in (failure.message, *failure.notes))
        if not failure.directive or check.exit_code != 1 or is_undefined:
            raise InputError("the fault is in the CHECK lines themselves")
        self._output = check.input.decode(errors="replace").replace("\r\n", "\n")
        self._ways: dict[range, Way] = {}
        self._language = read(self._output).language
        listed = list_directives(
            check.check_text, check.prefixes, dialect=check.dialect, comment_prefixes=check.options.comments
        )
        self._directive = next((each for each in listed if each.line == failure.line), None)
        positive = [each for each in listed if each.kind != "NOT" and each.pattern]
        self._earlier = [each for each in positive if each.line < failure.line]
        self._next = next((each for each in positive if each.line > failure.line), None)

    def finding(self) -> Finding:
        """Return the change that is behind the failure, or raise InputError if no pass can be named."""
        directive = self._directive
        if directive is None or directive.kind == "NOT":
            return self._of_forbidden()
        way = self._way(self._failure.search_line or 1, is_whole=directive.kind == "LABEL")
        removed = self._of_wanted(directive, way) if directive.pattern else None
        if not removed and directive.pattern and way.function and all(each.kind != "LABEL" for each in self._earlier):
            removed = self._of_wanted(directive, self._way(self._failure.search_line or 1, is_whole=True))
        made = self._of_marked(directive, has_other=removed is not None)
        if made and removed and self._is_later(made.link, removed.link):
            is_required = self._failure.required_line or (removed.link.is_stopped and not made.link.is_stopped)
            return made._replace(also=removed) if is_required else removed._replace(also=made)
        if found := removed or made:
            return found
        if self._matcher([directive])(way.text):
            raise InputError("the wanted text is there, but was never where the check looks for it")
        raise InputError("no pass ever had the wanted text")

    def _way(self, line: int, *, is_whole: bool = False) -> Way:
        new = Way(self._compilers, self._output, line, is_whole=is_whole)
        return self._ways.setdefault(new.lines, new)

    def _is_later(self, one: Link, other: Link) -> bool:
        def place(link: Link) -> tuple[int, int]:
            stage = link.change.stage
            return -self._compilers.index(link.compiler), stage.maker.index if stage else -1

        return one.change.stage is not None and place(one) > place(other)

    def _of_wanted(self, directive: Directive, way: Way) -> Finding | None:
        """If the text is there, but elsewhere, the directives before it tell which place is meant."""
        label = max((index for index, each in enumerate(self._earlier) if each.kind == "LABEL"), default=0)
        anchors = self._earlier[label:][::-1]
        windows = ([*reversed(anchors[:count]), directive] for count in range(min(len(anchors), _MOST_ANCHORS) + 1))
        holds = next((each for each in map(self._matcher, windows) if not each(way.text)), None)
        link = holds and next((each for each in way if holds(each.change.before) or holds(each.change.after)), None)
        if not holds or not link:
            return None
        if holds(link.change.after):
            raise InputError("the last IR has the wanted text, but the output does not")
        shows = self._matcher([directive], count=1)
        before, after = (sum(map(shows, text.split("\n"))) for text in (link.change.before, link.change.after))
        return Finding(link, "removed" if before > after or not after else "displaced", "the wanted text", shows)

    def _of_marked(self, directive: Directive, *, has_other: bool) -> Finding | None:
        """The line that the report marks is wrong, unless it is what a later directive wants."""
        failure, lines = self._failure, self._output.split("\n")
        is_missing = "not found" in failure.message
        number = failure.required_line or (failure.input_line if is_missing else None)
        if not number or number > len(lines) or not (line := lines[number - 1].partition(" ; ")[0]).strip():
            return None
        wanted = set(_tokens(re.sub(_NOT_LITERAL, b" ", directive.pattern).decode(errors="replace")))
        resembles = 2 * len(wanted & set(_tokens(line))) >= len(wanted) > 0
        is_surely_wrong = bool(failure.required_line) and (not is_missing or not has_other)
        if not (resembles or is_surely_wrong) or self._differs_in_numbering(directive, line):
            return None
        is_next_one = self._next and self._matcher([self._next], count=1, loose=None)(line)
        if is_next_one and directive.kind != "SAME":
            return None
        wrong, is_right = set(_tokens(line)) - wanted, self._matcher([directive], count=1, loose=_LOCAL)

        lost = next(
            (word for word in sorted(wanted - set(_tokens(line))) if self._lacks_only(directive, word, line)), ""
        )

        def was_wrong(old: str, new: str) -> bool:
            if _head(old) != _head(new):
                return False
            if lost:
                return lost not in _tokens(old)
            if (word := self._first_wrong_word(directive, new)) and word == self._first_wrong_word(directive, old):
                return True
            return bool(wrong) and wrong <= set(_tokens(old)) and not is_right(old) and not is_right(new)

        subject = (
            "the line that stands in the place of the wanted text" if failure.required_line else "the nearest match"
        )
        made = self._of_instruction(number, subject, wrong) or self._of_line(number, subject, was_wrong)
        return made if made and (made.link.change.maker or failure.required_line) else None

    def _first_wrong_word(self, directive: Directive, line: str) -> tuple[int, str] | None:
        """Return how much of the pattern a line matches, whatever its values are called, and its next word."""
        line = " ".join(line.split())
        ends = [found.start() for found in re.finditer(b"(%b)| " % _NOT_LITERAL, directive.pattern) if not found[1]]
        for end in reversed([*ends, len(directive.pattern)]):
            start = replace(directive, pattern=directive.pattern[:end])
            if matches := self._checker([start], count=1, loose=_LOCAL)(line).matches():
                rest = line.partition(matches[0].text.decode(errors="replace"))[2].split()
                return (end, rest[0]) if rest and end < len(directive.pattern) and "%" not in rest[0] else None
        return None

    def _lacks_only(self, directive: Directive, word: str, line: str) -> bool:
        """Return whether the line would match but for a word such as `nsw`, or an ending such as `, align 4`."""
        parts = re.split(rb",? %b\b" % re.escape(word.encode()), directive.pattern, maxsplit=1)
        patterns = (parts[0] + parts[1], parts[0] + b"{{$}}") if len(parts) > 1 and word.isalpha() else ()
        return any(self._matcher([replace(directive, pattern=each)], count=1)(line) for each in patterns)

    def _differs_in_numbering(self, directive: Directive, line: str) -> bool:
        """Then the pass that wrote the line is not the one that changed its numbers."""
        defined = [re.match(r"\s*(%\d+) = ", text) for text in (directive.pattern.decode(errors="replace"), line)]
        is_shifted = bool(defined[0] and defined[1] and defined[0][1] != defined[1][1])
        loose = _NUMBERED_LOCAL + b"|" + _REFERENCE if is_shifted else _REFERENCE
        if self._language is Language.ASSEMBLY or not re.search(loose, directive.pattern):
            return False
        return self._matcher([directive], count=1, loose=loose)(line)

    def _of_forbidden(self) -> Finding:
        failure, options = self._failure, self._check.options
        implicit = [Directive(0, 0, "", "NOT", pattern) for pattern in options.implicit_nots]
        number, lines = failure.input_line or 0, self._output.split("\n")
        directives = [self._directive] if self._directive else implicit
        directive = next((each for each in directives if self._matcher([each], count=1)(lines[number - 1])), None)
        if not number or not directive:
            raise InputError("the forbidden text is not on one line")
        way, has, subject = self._way(number), self._matcher([directive], count=1), "the forbidden text"
        is_followed = self._next is not None and self._next.kind != "LABEL"
        allowed = [
            *lines[way.lines.start : (failure.search_line or 1)],
            *(lines[number : way.lines.stop] if is_followed else ()),
        ]
        # A pattern with a number such as `%2` stands for one line, though earlier IR can be searched only without it.
        is_particular = self._language is not Language.ASSEMBLY and bool(
            re.search(_NUMBERED_LOCAL, re.sub(_NOT_LITERAL, b"", directive.pattern))
            or any(re.search(r'equal to "%?\d+"', note) for note in failure.notes)
        )
        if is_particular or (number > (failure.search_line or 1) and any(map(has, allowed))):
            if found := self._of_line(number, subject, lambda old, new: not is_particular and has(old)):
                return found
        elif link := _first_with(way, has):
            return Finding(link, "made", subject, has)
        if self._language is Language.ASSEMBLY and way.function:
            # A pass that cannot be skipped shows only in machine code, where `cmov` is `CMOV32rr`.
            has, last = self._matcher([directive], count=1, ignore_case=True), self._compilers[0]
            links = (Link(last, each) for each in last.history().trail(way.function).changes)
            if (link := _first_with(links, has)) and link.change.after.startswith(MACHINE_CODE):
                return Finding(link, "made", subject, has)
        raise InputError("the forbidden text is in the output, but no pass is seen to make it")

    def _of_line(self, number: int, subject: str, was_wrong: Callable[[str, str], bool]) -> Finding | None:
        way = self._way(number)
        found = _maker_of(iter(way), way.text, number - 1 - way.lines.start, subject, was_wrong)
        # Without its instruction selector `llc` falls back on another, and the required passes after it differ too.
        stage = found.link.change.stage if found and self._language is Language.ASSEMBLY else None
        return None if stage and stage.maker.name.endswith("-isel") else found

    def _of_instruction(self, number: int, subject: str, wrong: set[str]) -> Finding | None:
        """Follow a line of assembly with a wrong operation or number through machine code, which shows every pass."""
        way, compiler, lines = self._way(number), self._compilers[0], self._output.split("\n")
        if self._language is not Language.ASSEMBLY or not way.function:
            return None
        line = lines[number - 1]
        nth = sum(each.split()[: len(line.split())] == line.split() for each in lines[way.lines.start : number - 1])
        if not (found := compiler.instruction_of(way.function, line, nth)):
            return None
        trail = compiler.history().trail(way.function)
        numbers = {each for each in wrong if each.lstrip("-").isdigit()} & set(_tokens(trail.end.split("\n")[found[1]]))
        if not numbers and _tokens(line)[0] not in wrong:
            return None

        def was_wrong(old: str, new: str) -> bool:
            # Instruction selection carries a constant of the IR over.
            is_ir = bool(numbers and _opcode(new) and re.match(r" +(?:%\S+ = )?[a-z]+ ", old)) and not _opcode(old)
            return numbers <= set(_tokens(old)) and (is_ir or _head(old) == _head(new))

        return _maker_of((Link(compiler, each) for each in trail.changes), trail.end, found[1], subject, was_wrong)

    def _matcher(self, directives: Sequence[Directive], **options: Any) -> Test:
        """Return whether a text matches the directives in turn."""
        check = self._checker(directives, **options)
        return functools.cache(lambda text: check(text).exit_code == 0)

    def _checker(
        self,
        directives: Sequence[Directive],
        *,
        count: int | None = None,
        loose: bytes | None = _NUMBERED_LOCAL + b"|" + _REFERENCE,
        ignore_case: bool = False,
    ) -> Callable[[str], CheckRun]:
        """Return a FileCheck of these directives alone, which takes anything for the parts that `loose` matches.

        A variable keeps its value, unless that is a number: most passes renumber.
        """
        values = {found[1]: found[2] for note in self._failure.notes if (found := _VALUE.match(note))}
        defines, checks, options = [], b"", self._check.options
        loose = None if self._language is Language.ASSEMBLY else loose

        def used(found: re.Match[bytes]) -> bytes:
            value = values.get(found[1].decode())
            if b"[[%b:" % found[1] in checks + found.string[: found.start()]:
                return found[0]
            if value is None or re.fullmatch(r"[%!#]?\d+", value) or (loose == _LOCAL and value.startswith("%")):
                return b"{{[^ ,]+}}"
            defines.append(found[1] + b"=" + codecs.decode(value.encode(), "unicode_escape").encode("latin-1"))
            return found[0]

        def loosened(found: re.Match[bytes]) -> bytes:
            return found[0] if found[1] else b"{{%[-0-9A-Za-z_$.]+}}" if found[0][:1] == b"%" else b"{{[0-9]+}}"

        for each in directives:
            pattern = each.pattern
            if self._language is Language.LLVM:  # DXC adds its comments after the last pass.
                pattern = re.sub(rb"(?<=\S)\s+;(?!.*}}).*", b"", pattern)
            if not each.literal:
                pattern = _NUMBER.sub(b"{{[-0-9a-fA-Fx]+}}", _USE.sub(used, pattern))
                pattern = re.sub(b"(%b)|%b" % (_NOT_LITERAL, loose), loosened, pattern) if loose else pattern
            kind = (
                f"-COUNT-{count or each.count}"
                if each.kind not in ("NEXT", "SAME", "DAG") or not checks
                else f"-{each.kind}"
            )
            checks += b"SOUGHT%b%b:%b\n" % (kind.encode(), b"{LITERAL}" if each.literal else b"", pattern)
        is_whole_line = (
            options.match_full_lines and not options.strict_whitespace and self._language is not Language.LLVM
        )
        alone = Options(
            check_prefixes=[b"SOUGHT"],
            defines=list(dict.fromkeys(defines)),
            allow_empty=True,
            ignore_case=options.ignore_case or ignore_case,
            match_full_lines=is_whole_line and directives[-1].kind != "NOT",
        )
        return lambda text: driver.recheck(alone, checks, text.encode())


def _maker_of(
    links: Iterator[Link], text: str, place: int, subject: str, was_wrong: Callable[[str, str], bool]
) -> Finding | None:
    """Follow a line back, as `git blame` does, and on through the rewrites of a line that was wrong already."""
    code = Code(text)
    index = code.places.index(place) if place in code.places else None
    while index is not None and (link := next(links, None)):
        before, after = Code(link.change.before), Code(link.change.after)
        if (index := _carried(code, index, after)) is None:
            return None
        line, code = after.lines[index], before
        if (index := _earlier_line(before, after, index, was_wrong)) is not None:
            continue
        shows = functools.partial(_has_like, line)
        if not (inlined := _callee_with(link, shows)):
            return Finding(link, "made", subject, shows)
        links, code = iter(inlined), Code(inlined[0].change.after)
        index = next((index for index, each in enumerate(code.lines) if shows(each)), None)
    return None


def _first_with(links: Iterable[Link], has: Test) -> Link | None:
    """Return the change from which on the text is there without a gap."""
    for link in links:
        if not has(link.change.after):
            return None
        if not has(link.change.before):
            inlined = _callee_with(link, has)
            return _first_with(inlined, has) if inlined else link
    return None


def _callee_with(link: Link, has: Test) -> list[Link]:
    """If the change inlined a function that had the text already, return the way to that function."""
    change = link.change
    before, after = _CALLEE.findall(change.before), _CALLEE.findall(change.after)
    gone = [bare_name(name) for name in dict.fromkeys(before) if before.count(name) > after.count(name)]
    for name in gone if change.function and change.stage and not link.is_stopped else ():
        earlier = itertools.takewhile(lambda each: each.stage is not change.stage, link.compiler.history().changes)
        way = [Link(link.compiler, each) for each in earlier if each.function == name][::-1]
        if way and has(way[0].change.after):
            return way
    return []


def _carried(code: Code, index: int, other: Code) -> int | None:
    """Return where a line is in another print of the same state."""
    if code == other:
        return index
    same = [place for place, line in enumerate(other.lines) if line.strip() == code.lines[index].strip()]
    return same[0] if len(same) == 1 else None


def _earlier_line(before: Code, after: Code, index: int, was_wrong: Callable[[str, str], bool]) -> int | None:
    if not before.lines:
        return None
    change, line = diff(str(before), str(after)), after.lines[index]
    row = next(each for each in change.rows if each.new == index)
    if not row.changed and row.old is not None:
        return row.old
    gone = change.removed if row.changed else range(len(before.lines))
    # It may only have moved, or use a value that was made anew under its old name.
    earlier = [each for each in gone if before.lines[each].strip() == line.strip()]
    earlier = earlier or [each for each in gone if was_wrong(before.lines[each], line)]
    words, near = set(_tokens(line)), index if row.old is None else row.old
    return min(
        earlier, key=lambda each: (len(words ^ set(_tokens(before.lines[each]))), abs(each - near)), default=None
    )


def _tokens(line: str) -> list[str]:
    """Return a line's words and numbers, without the names of local values."""
    return [token for token in _TOKEN.findall(_NO_TOKENS.sub("", line)) if token]


def _opcode(line: str) -> list[str]:
    """Return the opcode of a line of machine code, which follows its results and its flags."""
    found = re.match(r"\s*(?:.*? = )?(?:[a-z][-a-z]* )*?(\w*[A-Z]\w*)(?: |$)", line)
    return [found[1]] if found else []


def _head(line: str) -> list[str]:
    """Return the operation, and the function that it calls."""
    return ["@"] if line.startswith("@") else _opcode(line) or _tokens(line)[:1] + _CALLEE.findall(line)


def _has_like(line: str, text: str) -> bool:
    return any(_tokens(each) == _tokens(line) for each in text.split("\n"))
