"""One FileCheck command of a run, which can be asked again about another text of its check file."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_dxil.features.update.document import decode
from pytest_dxil.features.update.pattern import parts_of, spans
from pytest_dxil.features.update.provenance import IsMade, has_failed, is_in_output_folder, source_among
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import Options, read_options
from pytest_dxil.filecheck.records import CheckRun, Dialect, Directive
from pytest_dxil.transcript import Step

_TAKES_A_VALUE = re.compile(
    r"check-prefix(es)?|comment-prefixes|input-file|implicit-check-not|dump-input(-context|-filter)?|D"
)


@dataclass(frozen=True, slots=True)
class Mismatch:
    line: int
    """Of the directive; 0 if the fault is no directive's."""
    message: str
    excluded: bool = False
    """A CHECK-NOT matched."""
    after: int = 0
    """The line of output, from 1, where the match before it ended; 0 for none."""
    variables: dict[str, str] = field(default_factory=dict)
    is_malformed: bool = False
    """FileCheck could not read the directive."""


def read_arguments(argv: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[str]]:
    """Return FileCheck's options, as names without dashes and values, and its operands."""
    options: list[tuple[str, str | None]] = []
    operands = []
    words = iter(argv)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            operands.append(word)
        elif equals:
            options.append((name, value))
        else:
            options.append((name, next(words, "") if _TAKES_A_VALUE.fullmatch(name) else None))
    return options, operands


class Checker:
    """For LLVM's and DXC's FileCheck, by way of the port."""

    def __init__(
        self, line: int, history: Sequence[Step], output: bytes, is_made: IsMade = is_in_output_folder
    ) -> None:
        """`history` has the run's steps up to this one, which is on the RUN line at `line`."""
        self.line = line
        self.step = step = history[-1]
        self.output = output
        self.producer = history[-2].name if step.piped else ""
        self.producer_argv = history[-2].argv if step.piped else ()
        self.failed_source = source_among(history, has_failed, is_made)
        self._dialect: Dialect = step.check.dialect if step.check else "llvm"
        self.options = self._read_options()
        self.prefixes = self.options.prefixes
        self.knows_empty = self._dialect == "llvm"
        is_lenient = self._dialect != "llvm" or step.name == "filecheck"
        self.allows_unused_prefixes = is_lenient or self.options.allow_unused_prefixes
        self.is_exact = self.options.strict_whitespace and self.options.match_full_lines
        self.mismatches = functools.lru_cache(maxsize=16)(self._mismatches)
        """Returns what FileCheck would report for a text. Only the first tells where its search began."""
        self.implicit_exclusions = [Directive(0, 0, "", "NOT", pattern) for pattern in self.options.implicit_nots]

    def _read_options(self) -> Options:
        step = self.step
        if step.check:
            return step.check.options
        return read_options(step.argv[1:], env=dict(word.partition("=")[::2] for word in step.prefix), cwd=step.cwd)

    def has_option(self, name: str) -> bool:
        """`name` is a switch, such as `strict-whitespace`."""
        return bool(getattr(self.options, name.replace("-", "_")))

    def directives(self, text: bytes) -> list[Directive]:
        return list_directives(text, self.prefixes, dialect=self._dialect, comment_prefixes=self.options.comments)

    def _mismatches(self, text: bytes) -> list[Mismatch]:
        check = driver.recheck(self.options, text, self.output)
        found = [Mismatch(f.line, f.message, "NOT" in f.directive.split("-")[-1:]) for f in check.failures]
        if found and found[0].line:
            found[0] = self._with_context(found[0], check, text)
        return found or ([Mismatch(0, decode(check.stderr).strip())] if check.exit_code else [])

    def _with_context(self, mismatch: Mismatch, check: CheckRun, text: bytes) -> Mismatch:
        directives = {directive.line: directive for directive in self.directives(text)}
        earlier = [match for match in check.matches() if match.line < mismatch.line]
        variables = self.options.variables
        for match in earlier:
            if match.line in directives and b"[[" in directives[match.line].pattern:
                parts, matched = parts_of(directives[match.line]), decode(match.text)
                for part, span in zip(parts, spans(parts, matched, variables, whole=True) or (), strict=False):
                    if part.kind == "definition":
                        variables[part.name] = matched[slice(*span)]
        if mismatch.line in directives and directives[mismatch.line].kind == "DAG":
            while earlier and earlier[-1].kind == "DAG":
                earlier.pop()
        after = max((match.last_input_line for match in earlier), default=0)
        return Mismatch(mismatch.line, mismatch.message, mismatch.excluded, after, variables, check.exit_code == 2)
