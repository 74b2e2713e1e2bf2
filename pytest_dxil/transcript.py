"""The record of one test's run. Reports, the lint, the updater and coverage read it and run nothing themselves."""

from __future__ import annotations

import enum
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_dxil.system.exit_codes import KILLED_IN_A_SHELL, crash_report_in, ending_of, is_crash
from pytest_dxil.system.programs import program_name

if TYPE_CHECKING:
    from pytest_dxil.errors import InputError
    from pytest_dxil.filecheck.records import CheckRun

CHECKERS = frozenset(["FileCheck", "filecheck", "cmp", "count", "diff", "fc", "grep", "test"])
"""The programs whose exit code says whether another command's output is right."""
_KEPT_BYTES = 256 << 10


class Verdict(enum.Enum):
    """lit's result codes."""

    PASS = "PASS"
    FLAKYPASS = "FLAKYPASS"
    XFAIL = "XFAIL"
    UNSUPPORTED = "UNSUPPORTED"
    SKIPPED = "SKIPPED"
    FAIL = "FAIL"
    XPASS = "XPASS"
    TIMEOUT = "TIMEOUT"
    UNRESOLVED = "UNRESOLVED"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAIL, Verdict.XPASS, Verdict.TIMEOUT, Verdict.UNRESOLVED)


class Route(enum.Enum):
    """How a command was run."""

    IN_PROCESS = "in process"
    WARM = "warm"
    SPAWNED = "spawned"


@dataclass(slots=True, kw_only=True)
class Step:
    """One command of a pipeline."""

    argv: tuple[str, ...]
    """Without `env` and `not`, which `prefix` holds."""
    cwd: str
    route: Route
    executable: str | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """With `executable`, what it takes to start the command again. A shell's own commands have neither."""
    exit_code: int = 0
    """The command's own, negative for a signal."""
    status: int = 0
    """The exit code as the shell saw it, after `not`."""
    stdout: bytes = b""
    """Empty if it went to a file, or straight into the pipe of another process."""
    stderr: bytes = b""
    prefix: tuple[str, ...] = ()
    piped: bool = False
    """It read the output of the step before it."""
    stdin_path: str | None = None
    stdout_path: str | None = None
    stderr_path: str | None = None
    merge_stderr: bool = False
    check: CheckRun | None = None
    """What the FileCheck port read, matched and missed."""
    note: str = ""
    """What the tool that served it has to add to the report of a failure."""
    compared: dict[str, bytes] | None = None
    """In a run for the updater, the files of a FileCheck or `diff`, which a later RUN line may overwrite."""
    reads: frozenset[str] = frozenset()
    """In a recorded run, the files that it names and left as they were, with those in a named folder under `%t`."""
    writes: frozenset[str] = frozenset()
    """In a recorded run, the files that it made, changed or removed, among those that it names and those under `%t`."""

    @property
    def name(self) -> str:
        """The program's name. DXC's harness takes `FileCheck` in any case, so its `filecheck` is not the Python one."""
        if self.check is not None and self.check.dialect == "dxc-harness":
            return "FileCheck"
        return program_name(self.argv[0]) if self.argv else ""

    @property
    def checks(self) -> bool:
        return self.name in CHECKERS or self.is_filecheck

    @property
    def is_filecheck(self) -> bool:
        """It is LLVM's FileCheck, also as `FileCheck-22`, or the `filecheck` package, or the port."""
        return self.check is not None or self.name.lower().rstrip("-0123456789").endswith("filecheck")

    @property
    def crash(self) -> str | None:
        """How it crashed, if its exit code or its output says so."""
        if self.checks and self.exit_code >= 0:
            return None
        if is_crash(self.exit_code) or self.exit_code in KILLED_IN_A_SHELL:
            return f"{self.name} {ending_of(self.exit_code)}"
        if "--crash" in (*self.prefix, *(self.argv[1:2] if self.name == "not" else ())):
            return "the command under `not --crash` crashed"
        report = crash_report_in(self.stderr) or crash_report_in(self.stdout)
        return report and f"{self.name} printed `{report}`"

    def redirections(self) -> list[str]:
        """Return the files that the shell opened for its output."""
        return [path for path in (self.stdout_path, self.stderr_path) if path]

    def shorten(self) -> None:
        """Keep only the two ends of a large output, so that a test's memory does not grow with each command."""
        self.stdout, self.stderr = _ends_of(self.stdout), _ends_of(self.stderr)
        if self.check and not self.status and len(self.check.input) > _KEPT_BYTES:
            self.check = None

    def named_files(self) -> set[str]:
        """Return every file that it may have read or written."""
        words = [*self.argv[1:], *(word.partition("=")[2] for word in self.argv[1:])]
        words += [path for path in (self.stdin_path, self.stdout_path, self.stderr_path) if path]
        return {os.path.normpath(os.path.join(self.cwd, word)) for word in words if word and not word.startswith("-")}


@dataclass(slots=True)
class RunLine:
    """A RUN line that was started, with the steps that ran."""

    line: int
    """Where it starts in the test file; 0 for a command that the config put first."""
    text: str
    """After substitutions."""
    steps: list[Step] = field(default_factory=list)
    exit_code: int = 0


@dataclass(slots=True)
class Transcript:
    """A test's verdict and how it came about. If a RUN line failed, it is the last of `lines`."""

    path: str
    verdict: Verdict
    lines: list[RunLine] = field(default_factory=list)
    reason: str = ""
    """Why it was skipped, expected to fail or stopped."""
    error: InputError | None = None
    """A fault in the test itself, such as a line that does not parse or a missing tool."""
    log: str = ""
    """The output of a test format that runs no RUN lines of ours."""
    attempts: int = 1
    seconds: float | None = None
    """Its own share, if it ran in a batch."""
    lit_result: Any = None
    """The `lit.Test.Result` of such a format, with its own code and metrics."""
    findings: tuple[str, ...] = ()
    """Lines that features add to the report of a failure."""

    @property
    def steps(self) -> list[Step]:
        return [step for line in self.lines for step in line.steps]

    def sources_of(self, step: Step) -> Iterator[Step]:
        """Yield the steps of a recorded run whose output reached `step` through pipes and files, the nearest first."""
        steps = self.steps
        last = next(index for index, each in enumerate(steps) if each is step)
        wanted, is_piped = set(step.reads), step.piped
        for earlier in reversed(steps[:last]):
            if is_source := is_piped or not wanted.isdisjoint(earlier.writes):
                yield earlier
                wanted = wanted - earlier.writes | earlier.reads
            is_piped = is_source and earlier.piped

    def expect_failure(self, condition: str) -> None:
        """Apply an XFAIL. As in lit, it excuses no timeout and no fault in the test itself."""
        if self.verdict in (Verdict.PASS, Verdict.FAIL):
            self.verdict = Verdict.XPASS if self.verdict is Verdict.PASS else Verdict.XFAIL
            self.reason = f"XFAIL: {condition}"


def _ends_of(data: bytes) -> bytes:
    if len(data) <= _KEPT_BYTES:
        return data
    half = _KEPT_BYTES // 2 - 32
    return b"%b\n[%d more bytes]\n%b" % (data[:half], len(data) - 2 * half, data[-half:])
