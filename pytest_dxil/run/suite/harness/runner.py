"""Runs one HLSLFileCheck test and records it. The stages that need DXC's library are in `dxc/harness.py`."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pytest_dxil.dxc import harness
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.harness import TEST_FILE, StageInput, StageOutput
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.session import LibraryCrashed, Session
from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.filecheck import driver
from pytest_dxil.limits import LIBRARY_CALL_SECONDS, LimitExceeded
from pytest_dxil.process.program import run_program
from pytest_dxil.run.suite.harness.lines import (
    MAX_LINE_BYTES,
    SourceLine,
    Stage,
    read_run_lines,
    refuse_hidden_run_lines,
)
from pytest_dxil.system.exit_codes import ending_of
from pytest_dxil.transcript import Route, RunLine, Step, Transcript, Verdict

_FROM_STDERR = "-input-file=stderr"

_JOBS: dict[str, Callable[[Library, StageInput], StageOutput]] = {
    "%dxc": harness.compile_shader,
    "%dxl": harness.link,
    "%dxr": harness.rewrite,
    "%dxv": harness.validate,
    "%opt": harness.optimize,
    "%d3dreflect": harness.reflect,
    "%listparts": harness.list_parts,
    "%dxilver": harness.require_version,
}

_READ_FAILURES = ("filecheck", "%filecheck", "xfail")
_BUILTINS = (*_READ_FAILURES, "tee", "fc")


def _compare_files(step: Step, arguments: str, before: Step | None, test: str) -> None:
    names = arguments.split(" ", 1)
    if before or len(names) != 2:
        raise InputError("it takes two files, and must be the first command")
    stem = os.path.splitext(test)[0]
    first, second = (Path(re.sub("%[tb]", lambda _: stem, name.strip())) for name in names)
    try:
        if first.read_bytes() != second.read_bytes():
            step.exit_code, step.stderr = 1, os.fsencode(f"{first} and {second} differ")
    except OSError as error:
        step.exit_code, step.stderr = 1, os.fsencode(f"{error.filename}: {error.strerror}")


def _filecheck_options(word: str) -> list[str]:
    option, equals, value = word.partition("=")
    if word == _FROM_STDERR:
        return ["-allow-empty"]
    if equals and option == "-check-prefix":
        return [word]
    if equals and option == "-check-prefixes":
        return [f"-check-prefix={prefix}" for prefix in value.split(",") if prefix]
    if word.startswith("-D") and len(definition := [part for part in word[2:].split("=") if part]) == 2:
        return ["-D" + "=".join(definition)]
    raise InputError(
        f"in DXC's harness it takes {TEST_FILE}, -check-prefix=, -check-prefixes=, -DNAME=VALUE and {_FROM_STDERR},"
        f" but not `{word}`"
    )


def run_file(
    path: str,
    session: Session,
    deadline: float | None = None,
    *,
    keep_going: bool = False,
) -> Transcript:
    """Run a test's RUN lines up to the first that fails. A fault of the test is recorded, never raised.

    `keep_going` goes on after a mismatch.
    """
    run = _TestRun(os.path.abspath(path), session, deadline)
    transcript = Transcript(path, Verdict.FAIL, run.lines)
    try:
        transcript.verdict, transcript.reason = run.all_lines(path, keep_going)
    except InputError as error:
        transcript.error = error if error.path else InputError(error.cause, path, run.line_number)
    except TimeoutError as error:
        transcript.verdict, transcript.reason = Verdict.TIMEOUT, str(error) or "the test ran out of time"
    except LimitExceeded as error:
        transcript.error = InputError(str(error), path, run.line_number)
    except LibraryCrashed as crash:
        step = run.lines[-1].steps[-1]
        step.exit_code = step.status = run.lines[-1].exit_code = crash.exit_code or 1
        step.stderr = crash.stderr
        transcript.reason = f"DXC's library crashed, and {crash.note}"
    return transcript


class _TestRun:
    def __init__(self, path: str, session: Session, deadline: float | None) -> None:
        self.lines: list[RunLine] = []
        self.line_number = 0
        self._path = path
        self._text = b""
        self._deadline = deadline
        self._session = session
        self._cwd = os.getcwd()
        self._files: dict[str, bytes] = {}

    def all_lines(self, path: str, keep_going: bool) -> tuple[Verdict, str]:
        try:
            self._text = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", path) from None
        if not (sources := read_run_lines(self._text)):
            refuse_hidden_run_lines(self._text, path)
        skipped = []
        for source in sources:
            self.line_number = source.line
            lacking = self._line(source)
            if self.lines[-1].exit_code and not (keep_going and self.lines[-1].steps[-1].check):
                return Verdict.FAIL, _cut_note(source)
            if lacking:
                skipped.append(lacking)
        if any(line.exit_code for line in self.lines):
            return Verdict.FAIL, ""
        if sources and len(skipped) == len(sources):
            return Verdict.UNSUPPORTED, "; ".join(dict.fromkeys(skipped))
        return Verdict.PASS, ""

    def _line(self, source: SourceLine) -> str:
        """Run a line. Return what the library lacks, if that ended the line before it checked anything."""
        # It counts as failed until it ends, so that the record is right whatever interrupts it.
        line = RunLine(source.line, source.text.strip().replace(TEST_FILE, self._path), exit_code=1)
        self.lines.append(line)
        lacking = ""
        try:
            for stage in source.stages():
                if line.steps and line.steps[-1].exit_code and stage.name.lower() not in _READ_FAILURES:
                    break
                if lacking := self._stage(stage, line.steps):
                    break
        except InputError as error:
            if source.cut and not error.path:
                raise InputError(f"{error.cause} ({_cut_note(source)})") from None
            raise
        line.exit_code = line.steps[-1].exit_code
        return "" if any(step.check for step in line.steps) else lacking

    def _stage(self, stage: Stage, steps: list[Step]) -> str:
        name = stage.name.lower()
        if name not in _JOBS and name not in _BUILTINS:
            hint = "".join(f": did you mean `{near}`?" for near in nearest_names(name, [*_JOBS, *_BUILTINS])[:1])
            raise InputError(f"DXC's harness has no command `{stage.name}`{hint}")
        before = steps[-1] if steps else None
        argv = (stage.name.removeprefix("%"), *(w.replace(TEST_FILE, self._path) for w in stage.arguments.split()))
        step = Step(argv=argv, cwd=self._cwd, route=Route.IN_PROCESS, piped=bool(before), status=1)
        steps.append(step)
        lacking = ""
        try:
            if name in _BUILTINS:
                self._builtin(name, step, stage.arguments, before)
            else:
                lacking = self._call(_JOBS[name], step, stage.arguments, before)
        except ComError as error:
            raise InputError(f"{stage.name}: {error}") from None
        except InputError as error:
            raise error if error.path else InputError(f"{stage.name}: {error.cause}") from None
        step.status = step.exit_code
        return lacking

    def _builtin(self, name: str, step: Step, arguments: str, before: Step | None) -> None:
        if name == "fc":
            _compare_files(step, arguments, before, self._path)
        elif before is None:
            raise InputError("it must follow another command")
        elif name == "tee":
            step.stdout, step.stderr = before.stdout, before.stderr
        elif name != "xfail":
            self._check_output(step, arguments.split(), before)
        elif not before.exit_code:
            step.exit_code, step.stderr = 1, b"XFail expected a failure from previous command"

    def _check_output(self, step: Step, words: list[str], before: Step) -> None:
        """FileCheck reads the errors of a stage that failed, and the output of one that did not."""
        if TEST_FILE not in words:
            raise InputError(f"it needs {TEST_FILE} among its arguments")
        argv = [self._path, *(option for word in words if word != TEST_FILE for option in _filecheck_options(word))]
        text = before.stderr if before.exit_code or _FROM_STDERR in words else before.stdout
        files = {self._path: self._text}
        run = driver.run(argv, text, cwd=step.cwd, dialect="dxc-harness", deadline=self._deadline, files=files)
        step.check, run.input = run, text
        step.exit_code, step.stdout, step.stderr = run.exit_code, run.stdout, run.stderr

    def _call(
        self, job: Callable[[Library, StageInput], StageOutput], step: Step, arguments: str, before: Step | None
    ) -> str:
        request = StageInput(self._path, arguments, before.stdout if before else None, self._files)
        tools = self._session.choice.tools
        dxa = shutil.which("dxa", path=tools) if tools and job is harness.reflect else None
        job = harness.reflected_container if dxa else job
        reply = self._session.run(job, request, deadline=self._deadline, cwd=self._cwd)
        if dxa and not reply.exit_code:
            reply = self._dump_reflection(dxa, reply.stdout)
        step.exit_code, step.stdout, step.stderr = reply.exit_code, reply.stdout, reply.stderr
        self._files.update(reply.files)
        return reply.lacking

    def _dump_reflection(self, dxa: str, container: bytes) -> StageOutput:
        """DXC's printer is not in its library. The build's `dxa` has it, with whatever the user has changed in it."""
        seconds = LIBRARY_CALL_SECONDS if self._deadline is None else self._deadline - time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "shader").write_bytes(container)
            try:
                done = run_program(
                    [dxa, "-dumpreflection", "shader"], env=self._session.env, cwd=folder, seconds=seconds
                )
            except TimeoutError:
                raise
            except OSError as error:
                raise InputError(f"cannot be started: {error.strerror}", dxa) from None
        if done.exit_code:
            raise InputError(f"{dxa} {ending_of(done.exit_code)}: {os.fsdecode(done.stderr + done.stdout).strip()}")
        return StageOutput(stdout=done.stdout)


def _cut_note(source: SourceLine) -> str:
    return f"DXC's harness reads only the first {MAX_LINE_BYTES} bytes of this RUN line" if source.cut else ""
