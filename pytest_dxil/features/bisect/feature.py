"""Finds the pass behind a failed test, confirms it by a second run, and adds its change to the failure."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import diff, has_parts
from pytest_dxil.checks.read import parts_of
from pytest_dxil.compilers.compiler import MACHINE_CODE, Blame, Compiler, Kind, Pass, Stage
from pytest_dxil.compilers.dxc import Dxc
from pytest_dxil.compilers.executable import Executable
from pytest_dxil.compilers.families import KNOWN, compiler_of, stdin_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.bisect.check import Finding, Mismatch
from pytest_dxil.features.feature import Feature, Test
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.files import write_atomically
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.report.failure import describe, first_culprit
from pytest_dxil.report.text import shown_path, to_text
from pytest_dxil.run.variant import Variant
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Step, Transcript, Verdict

_SECONDS = 60.0
"""For each run of a compiler, unless the test timed out sooner."""
_TRIES = 4
_WIDTH, _DIFF_WIDTH, _DIFF_LINES = 400, 160, 12
_STOPPED = "confirmed: stopped just before the pass the fault is absent, and just after it is there"
_ALONE = "confirmed: the pass does the same when it runs alone"
_REPEATED = "confirmed: a second run has the fault with the pass, and not before it"
_UNCONFIRMED = "seen in one run: neither a stop at the pass nor the pass alone could confirm it"


class Claim(NamedTuple):
    """What is behind a failure."""

    sentence: str
    compiler: Compiler
    blamed: Pass | None = None
    proof: str = ""
    change: tuple[str, ...] = ()
    """A few lines of the pass's diff."""
    blame: Blame | None = None
    finding: Finding | None = None


class Bisect(Feature[None]):
    def observe(self, test: Test, transcript: Transcript) -> None:
        if transcript.verdict not in (Verdict.FAIL, Verdict.TIMEOUT, Verdict.UNRESOLVED) or not transcript.lines:
            return
        limit = test.timeout
        seconds = limit if limit and transcript.verdict is Verdict.TIMEOUT else max(limit, _SECONDS)
        try:
            again = recorded(test, transcript)
            claim = claim_of(again, lambda step: compiler_of(again, step, test.dxc, seconds, test.config))
        except (InputError, LimitExceeded) as error:
            transcript.findings += (_shown(f"bisect: no pass is named: {cause_of(error)}", _WIDTH),)
            return
        sentence = _with_pipelines_name(claim)
        lines = [_shown(f"bisect: {sentence}", _WIDTH), *(_shown(f"  {each}", _DIFF_WIDTH) for each in claim.change)]
        lines += [f"  {claim.proof}"] if claim.proof else []
        with contextlib.suppress(InputError, OSError):  # The claim holds without it.
            lines += [_shown(f"  {each}", None) for each in self._alone(test, claim)]
        transcript.findings += tuple(lines)

    def _alone(self, test: Test, claim: Claim) -> Iterator[str]:
        """The pass's input is kept in pytest's cache, where it outlives a rebuild of the compiler."""
        compiler, blamed = claim.compiler, claim.blamed
        if blamed and isinstance(compiler, Dxc):
            if blamed.number is not None:
                yield f"to write a test that runs the pass alone: {extraction_command(compiler, blamed)}"
        elif blamed and (folder := self.settings.cache_folder()):
            alone = compiler.pause(blamed)
            own = hashlib.sha256(test.name.encode(errors="replace")).hexdigest()[:8]
            path = Path(folder, f"{Path(test.path).stem[:60]}-{own}{alone.suffix}")
            write_atomically(path, alone.source)
            yield f"to run the pass alone: {to_paste(_words_of(alone, shown_path(str(path)), test))}"


def has_failed_command(transcript: Transcript) -> bool:
    return transcript.verdict in (Verdict.FAIL, Verdict.TIMEOUT) and bool(transcript.steps) and not transcript.error


def recorded(test: Test, first: Transcript) -> Transcript:
    """Run a failed test again. The run that gave the verdict cannot record: its processes run side by side.

    A crash that comes from damaged memory may not come each time, so the test gets a few tries to fail as it did.
    """
    alike = None
    for _ in range(1 if first.verdict is Verdict.TIMEOUT else _TRIES):
        again = test.run(Variant(record=True))
        is_as_late = (again.verdict is Verdict.TIMEOUT) == (first.verdict is Verdict.TIMEOUT)
        if has_failed_command(again) and is_as_late and len(again.lines) == len(first.lines):
            alike = again
            if describe(again).message == describe(first).message:
                break
    if not alike:
        raise InputError(again.error.cause if again.error else "the test does not fail alike when it is run again")
    return alike


def failed_step(transcript: Transcript) -> Step:
    """Return the command that failed. In a recorded run they run in turn, so the one that hangs is the last."""
    if not (step := transcript.steps[-1] if transcript.verdict is Verdict.TIMEOUT else first_culprit(transcript)):
        raise InputError("no command failed")
    return step


def claim_of(transcript: Transcript, compiler_for: Callable[[Step], Compiler | None]) -> Claim:
    """Return what is behind the failure of a recorded run, or raise InputError with why that is not known."""
    step = failed_step(transcript)
    if step.exit_code and (check := _check_of(transcript, step)) and check.failures:
        sources = [(each, compiler) for each in transcript.sources_of(step) if (compiler := compiler_for(each))]
        if not sources:
            raise InputError(f"FileCheck's input does not come from {KNOWN}")
        source, last = sources[0]
        if not source.exit_code:
            compilers = [compiler for _, compiler in sources]
            return _of_finding(Mismatch(check, compilers).finding(), is_named=len(compilers) > 1)
        if "not" in source.prefix:
            raise InputError(f"{last.name} fails as it should, and FileCheck reads its messages")
        return of_failure(last)  # The shell hid its exit code, as DXC's harness does.
    if not (compiler := compiler_for(step)):
        raise InputError(f"the command that failed is not {KNOWN}, nor a FileCheck that reads one")
    if transcript.verdict is not Verdict.TIMEOUT and (not step.exit_code or "--crash" in step.prefix):
        raise InputError(f"{compiler.name} was expected to fail in another way")
    return of_failure(compiler)


def of_failure(compiler: Compiler) -> Claim:
    if not (blame := compiler.blame()):
        raise InputError(f"{compiler.name} does not fail when it is run again")
    change: tuple[str, ...] = ()
    if breaking := blame.breaking:
        with contextlib.suppress(InputError):
            stages = [each for each in compiler.history().stages if each.maker.index == breaking.index]
            for stage in stages[-1:]:
                change = _excerpt(*_texts_of(stage, breaking.function), lambda line: "<badref>" in line)
    proof = _REPEATED if blame.is_confirmed else _UNCONFIRMED if blame.blamed else ""
    return Claim(str(blame), compiler, blame.blamed, proof, change, blame)


def extraction_command(compiler: Dxc, blamed: Pass) -> str:
    shader, *options = dxc_words(compiler)
    test = f"{Path(compiler.input).stem.lstrip('-')}.{blamed.name}.ll"
    return to_paste(["dxil-extract", "-p", *str(blamed).split(), "--checks", "none", "-o", test, shader, *options])


def dxc_words(compiler: Dxc) -> list[str]:
    """Return the shader, `--` and the options, with their paths as they are from here."""

    def from_here(path: str) -> str:
        shown = shown_path(os.path.abspath(compiler.cwd / path))
        return f"./{shown}" if shown.startswith("-") else shown

    pairs = zip(compiler.argv, compiler.argv[1:-1], strict=False)
    return [from_here(compiler.input), "--", *(from_here(word) if last[1:] == "I" else word for last, word in pairs)]


def cause_of(error: InputError | LimitExceeded) -> str:
    return " ".join((error.cause if isinstance(error, InputError) else str(error)).split("\n")[:2])


def _check_of(transcript: Transcript, step: Step) -> CheckRun | None:
    """Where FileCheck's executable ran, our port reads the same input, to tell which directive failed."""
    if not step.is_filecheck or (step.check and not step.executable):
        return step.check
    return step.check or driver.run(step.argv[1:], stdin_of(transcript, step), cwd=step.cwd, env=step.env)


def _of_finding(finding: Finding, *, is_named: bool) -> Claim:
    """`is_named` says that the text went through several compilers, so the sentence names one."""
    compiler, change, is_stopped = finding.link
    of = f" of {compiler.name}" if is_named else ""
    if not change.maker:
        return Claim(f"{finding.subject} comes from {compiler.origin}{of}", compiler, finding=finding)
    if not (stage := change.stage):
        raise InputError(f"{finding.subject} changes in {change.maker}")
    function = change.function or _function_showing(stage, finding.shows)
    sentence = f"the pass {stage.maker}{of} {finding.verb} {finding.subject}"
    sentence += f", in the function @{function}" if function else ""
    if (also := finding.also) and also.link.change.stage:
        sentence += f"; the pass {also.link.change.maker} {also.verb} {also.subject}"
    proof = _STOPPED if is_stopped else _proof(compiler, stage, function, finding.shows)
    texts = (change.before, change.after) if change.function else _texts_of(stage, function)
    return Claim(sentence, compiler, stage.maker, proof, _excerpt(*texts, finding.shows), finding=finding)


def _texts_of(stage: Stage, function: str) -> tuple[str, str]:
    if not function:
        return stage.before, stage.after
    return parts_of(stage.before).get(function, ""), parts_of(stage.after).get(function, "")


def _function_showing(stage: Stage, shows: Callable[[str], bool]) -> str:
    old, new = parts_of(stage.before), parts_of(stage.after)
    return next((name for name in {**old, **new} if name and shows(old.get(name, "")) != shows(new.get(name, ""))), "")


def _proof(compiler: Compiler, stage: Stage, function: str, shows: Callable[[str], bool]) -> str:
    runs = compiler.stopped(stage.maker)
    if runs and any(each.kind is not Kind.SUCCESS for each in runs):
        runs = None
    if stage.after.startswith(MACHINE_CODE):  # A stopped run has it in another form.
        has_it = [shows(parts_of(each.output).get(function, "")) for each in runs or ()]
        return _STOPPED if has_it == [False, True] else _UNCONFIRMED
    if runs and has_parts(runs[0].output, stage.before, function) and has_parts(runs[1].output, stage.after, function):
        return _STOPPED
    with contextlib.suppress(InputError):
        if has_parts(compiler.pause(stage.maker).run().output, stage.after, function):
            return _ALONE
    if runs:
        raise InputError(
            f"a run that is stopped at the pass {stage.maker} does not repeat what that pass was seen to do"
        )
    return _UNCONFIRMED


def _excerpt(before: str, after: str, shows: Callable[[str], bool]) -> tuple[str, ...]:
    """Return the part of a diff around the first changed line that `shows` takes."""
    unified = [re.sub(r",? !dbg !\d+", "", line) for line in diff(before, after).unified() if line[1:].strip()]
    # A line that only uses a value which was made anew reads the same on both sides.
    same = {line[1:] for line in unified if line[0] == "-"} & {line[1:] for line in unified if line[0] == "+"}
    same = {line for line in same if not shows(line)}
    lines = [f" {line[1:]}" if line[1:] in same else line for line in unified if line[0] != "-" or line[1:] not in same]
    changed = [index for index, line in enumerate(lines) if line[0] in "+-"]
    focus = next((index for index in changed if shows(lines[index][1:])), changed[0] if changed else 0)
    start = max(min(focus - _DIFF_LINES // 2, len(lines) - _DIFF_LINES), 0)
    rest = sum(not start <= index < start + _DIFF_LINES for index in changed)
    more = [f"[{rest} more changed line{'s' if rest > 1 else ''}, which dxil-trace shows]"] if rest else []
    return *("..." if line[0] == "@" else line for line in lines[start + (not start) : start + _DIFF_LINES]), *more


def _with_pipelines_name(claim: Claim) -> str:
    """LLVM shows a plugin's pass, and one that is required, by its class. Its user knows it from `-passes`."""
    if claim.blamed and claim.compiler.family in ("opt", "clang") and not claim.blamed.name.islower():
        with contextlib.suppress(InputError):
            own = re.match(r"-passes=(?:.*[(,])?([^<)]+)", claim.compiler.pause(claim.blamed).argv[-1])
            if own and own[1] != claim.blamed.name:
                return claim.sentence.replace(f"pass {claim.blamed}", f"pass {claim.blamed} ({own[1]})", 1)
    return claim.sentence


def _words_of(alone: Compiler, path: str, test: Test) -> list[str]:
    """A variable that the RUN line sets may matter to the pass, so it is set again."""
    if not isinstance(alone, Executable):
        return [alone.argv[0], path, *alone.argv[1:]]
    usual = {**getattr(test.config, "environment", os.environ), "LIT_CURRENT_TESTCASE": test.lit_name}
    changed = [f"{name}={value}" for name, value in alone.command.env.items() if usual.get(name) != value]
    program = [*(["env", *changed] if changed and os.name != "nt" else []), shown_path(alone.command.executable or "")]
    program[-1] = program[-1] if os.path.dirname(program[-1]) else os.path.join(os.curdir, program[-1])
    return [*program, *alone.argv[1:], path, "-o", "-"]


def _shown(text: str, width: int | None) -> str:
    return to_text(text.encode(errors="replace"), width)


FEATURE = Bisect
