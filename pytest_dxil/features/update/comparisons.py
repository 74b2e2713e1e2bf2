"""The commands of a run that compare an output with what the user expects, FileCheck and `diff`, and their sources."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.features.update.draft import Place, decode, place_of
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import Options, read_options
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.process.program import run_program
from pytest_dxil.transcript import Step, Transcript

_PACKAGE_SECONDS = 300


class Mismatch(NamedTuple):
    line: int
    """Of the directive; 0 if the fault is no directive's."""
    message: str
    is_excluded: bool = False
    """A CHECK-NOT matched."""
    is_malformed: bool = False
    """FileCheck could not read the directive."""


class Checker:
    """One FileCheck command, which can be asked again about another text of its check file."""

    def __init__(self, line: int, step: Step, output: bytes, sources: Sequence[Step] = ()) -> None:
        """`step` is on the RUN line at `line`. `sources` made its output, the nearest first."""
        self.line, self.step, self.output = line, step, output
        self.producer = sources[0].name if sources and step.piped else ""
        self.failed_source = next(filter(has_failed, sources), None)
        self.options = options = _options_of(step)
        self.prefixes = options.prefixes
        self.is_package = step.name == "filecheck"
        """It is the `filecheck` package's command, which reports only its first mismatch."""
        self.knows_empty = not options.old
        self.allows_unused_prefixes = options.old or self.is_package or options.allow_unused_prefixes
        self.is_exact = options.strict_whitespace and options.match_full_lines
        self.implicit_exclusions = [Directive(0, 0, "", "NOT", pattern) for pattern in options.implicit_nots]
        self.mismatches = functools.lru_cache(maxsize=4)(self._ask_package if self.is_package else self._ask_port)

    @functools.cached_property
    def lines(self) -> list[str]:
        return decode(self.output).replace("\r\n", "\n").removesuffix("\n").split("\n")

    def directives(self, text: bytes) -> list[Directive]:
        options = self.options
        return list_directives(text, self.prefixes, dialect=options.dialect, comment_prefixes=options.comments)

    def matches(self, text: bytes) -> dict[int, int]:
        """Map the line of each directive that matches to its line of output. Both count from 1."""
        found = driver.recheck(self.options, text, self.output).matches()
        return {match.line: match.first_input_line for match in reversed(found)}

    def _ask_port(self, text: bytes) -> list[Mismatch]:
        check = driver.recheck(self.options, text, self.output)
        is_malformed = check.exit_code == 2
        found = [Mismatch(f.line, f.message, f.directive.endswith("NOT"), is_malformed) for f in check.failures]
        return found or ([Mismatch(0, decode(check.stderr).strip())] if check.exit_code else [])

    def _ask_package(self, text: bytes) -> list[Mismatch]:
        """Run the suite's own `filecheck` command, since each release of the package has rules of its own."""
        step, options = self.step, self.options
        with tempfile.TemporaryDirectory() as folder:
            checks, output = Path(folder, "checks"), Path(folder, "output")
            checks.write_bytes(text)
            output.write_bytes(self.output)
            words = [str(checks) if word == options.check_file else word for word in step.argv]
            if options.input_file != "-":
                words = [re.sub(rf"(?<![^=]){re.escape(options.input_file)}$", lambda _: str(output), w) for w in words]
            done = run_program(
                words,
                env=step.env,
                cwd=step.cwd,
                stdin=self.output,
                seconds=_PACKAGE_SECONDS,
                executable=step.executable,
            )
        said = decode(done.stdout + done.stderr).strip()
        if found := done.exit_code and re.search(r"checks:(\d+):(?:\d+:)? \S*error:\S* (.*)", said):
            return [Mismatch(int(found[1]), found[2], "excluded string found" in found[2])]
        return [Mismatch(0, said.rpartition("\n")[2])] if done.exit_code else []


def _options_of(step: Step) -> Options:
    return step.check.options if step.check else read_options(step.argv[1:], env=step.env, cwd=step.cwd)


@dataclass(frozen=True, eq=False)
class Comparison:
    run: Transcript
    line: int
    step: Step
    changed: Collection[str]
    """The files that are not as they were before the run, whether or not a command was seen to write them."""

    @functools.cached_property
    def history(self) -> list[Step]:
        """The run's steps, up to and with this one."""
        steps = self.run.steps
        return steps[: next(index for index, each in enumerate(steps) if each is self.step) + 1]

    @functools.cached_property
    def sources(self) -> list[Step]:
        """The steps whose output may reach this one. A file with no known writer may come from any."""
        found = list(self.run.sources_of(self.step))
        unexplained = set(self.changed).difference(*(step.writes for step in self.history))
        if any(not unexplained.isdisjoint(step.reads) for step in (self.step, *found)):
            return self.history[-2::-1]
        return found

    @property
    def is_diff(self) -> bool:
        return self.step.name == "diff"

    def path_of(self, operand: str) -> str:
        return os.path.normpath(os.path.join(self.step.cwd, operand))

    def place_of(self, operand: str) -> Place:
        return place_of(self.path_of(operand), self.history)

    def was_written(self, operand: str) -> bool:
        path = self.path_of(operand)
        return path in self.changed or any(path in step.writes for step in self.history)

    def read(self, operand: str) -> bytes | None:
        if path := self.step.stdin_path if operand == "-" else operand:
            return (self.step.compared or {}).get(self.path_of(path))
        return self.history[-2].stdout if self.step.piped else b""

    @property
    def outputs(self) -> list[bytes]:
        """What FileCheck reads, or what `diff` reads that commands made."""
        if not self.is_diff:
            # FileCheck reads no input if the checks have a fault, as they do before any are written.
            check = self.step.check
            return [(check and check.input) or self.read(_options_of(self.step).input_file) or b""]
        made = (each for each in self.step.argv[1:] if each == "-" or self.was_written(each))
        return [self.read(each) or b"" for each in made if each == "-" or not self.place_of(each).section]

    @functools.cached_property
    def checker(self) -> Checker:
        return Checker(self.line, self.step, self.outputs[0], self.sources)

    @functools.cached_property
    def check_file(self) -> Place | None:
        """None for `diff`, and for a FileCheck that names none."""
        name = "" if self.is_diff else _options_of(self.step).check_file
        return self.place_of(self.step.check.check_file if self.step.check else name) if name else None


def is_comparison(step: Step) -> bool:
    return (step.is_filecheck or step.name == "diff") and "not" not in step.prefix


def has_failed(step: Step) -> bool:
    """Tell whether a tool failed. A `not` that ran as a program of its own hides the exit code, so it counts."""
    return step.name == "not" or (bool(step.exit_code) and not step.checks)


def comparisons_in(run: Transcript, changed: Collection[str] = ()) -> Iterator[Comparison]:
    """Yield a run's comparisons, but for one that fails on a RUN line that passes all the same, as before `||`."""
    for line in run.lines:
        for step in line.steps:
            if is_comparison(step) and (line.exit_code or not step.exit_code):
                yield Comparison(run, line.line, step, changed)
