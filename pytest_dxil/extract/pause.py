"""A shader's pipeline, stopped before one pass."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.paused import defused
from pytest_dxil.compilers.compiler import Ending, Kind
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, Driver
from pytest_dxil.compilers.dxc_pipeline import Invocation, flags_of, flags_to_resume, flags_to_run_alone
from pytest_dxil.errors import InputError, located_in
from pytest_dxil.extract import reduced
from pytest_dxil.extract.options import portable_path, read_shader, with_paths
from pytest_dxil.extract.pass_run import PassRun, observed, unfixed_compiler
from pytest_dxil.extract.record import NOT_VERIFIED, Recipe, Request, TestFile
from pytest_dxil.extract.scan import is_same, program_diff, scan
from pytest_dxil.extract.shader import RELOAD, Shader

# They keep their analyses even where this shader does not need them, since an edited test may.
_ALIAS_USERS = frozenset({"gvn", "dse", "licm", "mldst-motion", "memcpyopt", "dxil-gvn-hoist"})
_SHOWN_DIFF_LINES = 8


class Inexact(NamedTuple):
    """Why a resume does not give the DXIL of a straight compile, or cannot be compared with it."""

    cause: str
    """One line, the same on every machine."""
    detail: str

    def __str__(self) -> str:
        return f"{self.cause}:\n{self.detail}"


class Pause:
    def __init__(self, shader: Shader, invocation: Invocation) -> None:
        self.shader = shader
        self.invocation = invocation
        self.before, self.remaining = shader.pipeline.split(invocation)
        try:
            self.ir = defused(shader.resumable_after(self.before))
        except CompilerFailed as failure:
            if failure.path:
                raise
            raise self._explained(f"the pipeline cannot be paused before {invocation.name}", failure.cause) from None

    @functools.cached_property
    def run(self) -> PassRun:
        """The RUN line has the analyses that are alive at the pause, unless the pass does the same without them."""
        full = PassRun(self.shader.driver, self.ir, flags_to_run_alone(self.invocation, self.before))
        bare = replace(full, flags=flags_to_run_alone(self.invocation, []))
        if full.before.kind is not Kind.SUCCESS:
            raise self._explained(f"DXC cannot load the IR that it paused before {full.name}", full.before.said)
        if full == bare or full.name in _ALIAS_USERS or self._straight.kind is Kind.HANG:
            return full
        is_sound = full.after.kind is Kind.SUCCESS and bare.after.kind is Kind.SUCCESS
        return bare if is_sound and is_same(bare.after.output, full.after.output) else full

    @property
    def with_pass(self) -> str:
        if (after := self.run.after).kind is not Kind.SUCCESS:
            what = f"{self.run.name}, or the pause after it, {after.kind.value}"
            raise self._explained(f"{what} (`--checks none` writes a test that shows it)", after.said)
        return after.output

    @functools.cached_property
    def resumed(self) -> str:
        try:
            return self.shader.driver.optimize(self.ir.encode(), [*self._resume, "-S"])
        except CompilerFailed as failure:
            raise CompilerFailed(f"the remaining passes fail: {failure.cause}", self.shader.path) from None

    @functools.cached_property
    def inexact(self) -> Inexact | None:
        if (straight := self._straight).kind is not Kind.SUCCESS:
            return Inexact(NOT_VERIFIED, straight.said)
        try:
            difference = self._difference(self.resumed)
        except CompilerFailed as failure:
            return Inexact("resuming the remaining passes fails", failure.cause)
        if not difference:
            return None
        lost = "the pause loses" if self._is_exact_unpaused() else "dxc -fcgl loses"
        cause = f"resuming does not give the DXIL of a straight compile, because of what {lost}"
        changed = (line[:200] for line in difference.unified() if not line.startswith(" "))
        return Inexact(cause, "\n".join(["--- straight", "+++ resumed", *itertools.islice(changed, _SHOWN_DIFF_LINES)]))

    def test(self, folder: Path, recipe: Recipe) -> TestFile:
        """Return the test to store in `folder`."""
        path = self.shader.path
        with located_in(path):
            run, shows, directives = self._tested(recipe)
        arguments = [
            *self.invocation.selector.split(),
            *recipe.words(folder),
            ("./" if path.name.startswith("-") else "") + portable_path(path, folder),
            "--",
            *with_paths(self.shader.words, lambda each: portable_path(each, folder)),
        ]
        note, source = (
            f"{self.inexact.cause}." if self.inexact else "",
            read_shader(path) if recipe.embed_source else "",
        )
        return TestFile(run.flags, arguments, note, directives, run.ir, source=source, shows=shows)

    @property
    def _resume(self) -> list[str]:
        return flags_to_resume(self.before, self.remaining)

    @property
    def _straight(self) -> Ending:
        return observed(self.shader.driver, self.shader.straight)

    def _tested(self, recipe: Recipe) -> tuple[PassRun, str, list[str]]:
        """Return the run that the test makes, the bug that it shows, and its CHECK lines."""
        run, has_checks = self.run, recipe.checks != "none"
        if has_checks and self.with_pass and not (run.changes_ir or recipe.before_fix):
            raise InputError(self._nothing_changed())
        with unfixed_compiler(recipe.before_fix, run.compiler.seconds) as old:
            unfixed = run.before_fix(old) if old else None
            failure = (
                observed(old, Shader(old, self.shader.path, self.shader.words).straight) if old else self._straight
            )
            if recipe.reduce or recipe.keep:
                conditions = self._conditions(unfixed, failure, recipe)
                hangs = Kind.HANG in (failure.kind, (unfixed or run).after.kind)
                run = replace(run, ir=defused(reduced.shrunk(run, conditions, hangs=hangs).ir))
                unfixed = run.before_fix(old) if old else None
            directives = run.directives(recipe.checks, _words_for(self._straight), unfixed) if has_checks else []
            return run, unfixed.bug(_words_for(failure)) if unfixed else _words_for(failure), directives

    def _conditions(self, unfixed: PassRun | None, failure: Ending, recipe: Recipe) -> list[reduced.Condition]:
        """`failure` is how the shader ends, on the compiler from before the fix if there is one."""
        run, buggy = self.run, unfixed or self.run
        conditions = [reduced.matching(run, regex) for regex in recipe.keep]
        conditions.append(reduced.needing_the_fix(run, unfixed) if unfixed else reduced.doing_the_same(run))
        if buggy.after.kind is not Kind.SUCCESS:
            return conditions
        if failure.kind is not Kind.SUCCESS and (later := reduced.failing_later(buggy, self._resume, failure)):
            return [*conditions, later]
        if not (unfixed or recipe.keep) and (failure.kind is not Kind.SUCCESS or not run.changes_ir):
            cause = f"{_words_for(failure)}, but not when it resumes from this pause"
            cause = f"{run.name} changes nothing here" if failure.kind is Kind.SUCCESS else cause
            raise InputError(f"{cause}. So --reduce could cut the bug out: say what to keep, with --keep REGEX")
        return conditions

    def _nothing_changed(self) -> str:
        this = self.invocation
        others = [each for each in self.shader.pipeline.invocations if each.name == this.name and each != this]
        opening = f"{this.name} changes nothing here ({this.selector}), so no test of it could fail."
        if changing := [each.selector for each in others if self._other_changes_ir(each)]:
            return f"{opening} These invocations of it do change the IR:" + "".join(f"\n  {each}" for each in changing)
        changing = [each.selector for each in scan(self.shader).changing if each.name != this.name]
        rest = "".join(f"\n  {each}" for each in changing)
        opening += " Its other invocations change nothing either." if others else ""
        return f"{opening} These passes change the IR:{rest}"

    def _other_changes_ir(self, invocation: Invocation) -> bool:
        try:
            other = Pause(self.shader, invocation)
            return bool(other.with_pass) and other.run.changes_ir
        except CompilerFailed:
            return False

    def _difference(self, dxil: str) -> Diff:
        """Return how a finished module differs from that of a straight compile."""
        return program_diff(self._straight.output, self.shader.driver.optimize(dxil.encode(), RELOAD))

    def _is_exact_unpaused(self) -> bool:
        flags = [*flags_of(self.shader.pipeline.invocations), "-S"]
        try:
            return not self._difference(self.shader.driver.optimize(self.shader.module, flags))
        except CompilerFailed:
            return False

    def _explained(self, what: str, said: str) -> CompilerFailed:
        """The optimizer may have only a code where the compiler has a diagnostic."""
        cause = f"{what}: {said}" if said else what
        if self._straight.kind is not Kind.SUCCESS:
            cause += f"\nA straight compile {self._straight.kind.value} too\n{self._straight.said}".rstrip()
        elif b"!dx.precise" in self.shader.module or "-precise-output" in self.shader.words:
            cause += "\nUntil hlsl-dxil-precise has run, DXC marks `precise` values in a way that it cannot save."
        return CompilerFailed(cause, self.shader.path)


def shader_of(request: Request, compiler: Driver, folder: Path) -> Shader:
    """Return the shader that a request names. Relative paths start at `folder`."""
    path, limited = folder / request.shader, compiler.limited(request.timeout)
    return Shader(limited, path, request.options, debug_info=request.debug_info, relative_to=folder)


def pause_of(request: Request, compiler: Driver, folder: Path) -> Pause:
    shader = shader_of(request, compiler, folder)
    return Pause(shader, shader.find(request.pass_name, request.invocation, request.prepass))


def _words_for(failure: Ending) -> str:
    """They are the same on every machine, which the words of a crash are not."""
    if failure.kind is Kind.SUCCESS:
        return ""
    has_message = failure.kind in (Kind.INVALID, Kind.ERROR) and failure.errors
    return f"DXC {failure.kind.value} on the shader" + (f": {failure.gist}" if has_message else "")
