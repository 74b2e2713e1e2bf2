"""A shader's pipeline, stopped before one pass."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.checks.paused import defused
from pytest_dxil.checks.telling import Checks, telling_checks
from pytest_dxil.compilers.dxc_drivers import CompilerFailed
from pytest_dxil.compilers.dxc_pipeline import PAUSE, RESUME, Invocation, analyses_for, flags_to_resume
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import portable_path, read_shader, with_paths
from pytest_dxil.extract.record import TestFile
from pytest_dxil.extract.reduced import showing_each_change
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
        self._is_reduced = False
        self.before, self.remaining = shader.pipeline.split(invocation)
        try:
            self.ir = defused(shader.resumable_after(self.before))
        except CompilerFailed as failure:
            raise self._explained(f"the pipeline cannot be paused before {invocation.name}", failure) from None

    @functools.cached_property
    def flags(self) -> list[str]:
        """Of the RUN line."""
        bare = [RESUME, self.invocation.flag, PAUSE, "-S"]
        full = [RESUME, *analyses_for(self.invocation, self.before), *bare[1:]]
        if full == bare or self.invocation.name in _ALIAS_USERS:
            return full
        try:
            return bare if is_same(self._run(bare), self._run(full)) else full
        except CompilerFailed:
            return full

    @functools.cached_property
    def without_pass(self) -> str:
        try:
            return self._run(self._other_flags)
        except CompilerFailed as failure:
            raise self._explained(
                f"DXC cannot load the IR that it paused before {self.invocation.name}", failure
            ) from None

    @functools.cached_property
    def with_pass(self) -> str:
        try:
            return self._run(self.flags)
        except CompilerFailed as failure:
            _ = self.without_pass  # If that fails too, the pass is not to blame.
            what = f"{self.invocation.name}, or the pause after it, fails (`--checks none` writes a test that shows it)"
            raise self._explained(what, failure) from None

    @functools.cached_property
    def changes_ir(self) -> bool:
        return not is_same(self.without_pass, self.with_pass)

    @functools.cached_property
    def resumed(self) -> str:
        try:
            return self._run([*flags_to_resume(self.before, self.remaining), "-S"])
        except CompilerFailed as failure:
            raise CompilerFailed(f"the remaining passes fail: {failure.cause}", self.shader.path) from None

    @functools.cached_property
    def inexact(self) -> Inexact | None:
        try:
            straight = self.shader.straight
        except CompilerFailed as failure:
            return Inexact("the pause is not verified, because a straight compile fails", failure.cause)
        try:
            difference = program_diff(straight, self.shader.optimize(self.resumed, RELOAD))
        except CompilerFailed as failure:
            return Inexact("resuming the remaining passes fails", failure.cause)
        if not difference:
            return None
        lost = "the pause loses" if self._is_exact_unpaused(straight) else "dxc -fcgl loses"
        cause = f"resuming does not give the DXIL of a straight compile, because of what {lost}"
        changed = (line[:200] for line in difference.unified() if not line.startswith(" "))
        return Inexact(cause, "\n".join(["--- straight", "+++ resumed", *itertools.islice(changed, _SHOWN_DIFF_LINES)]))

    def reduced(self, checks: Checks) -> Pause:
        """Return the same pause in a smaller module. Its flags, and its word on a resume, stay those of the whole."""
        _ = self.inexact, self.without_pass
        if checks != "none" and not self.changes_ir:
            return self
        smaller = copy.copy(self)
        for of_whole in ("without_pass", "with_pass", "changes_ir", "resumed"):
            vars(smaller).pop(of_whole, None)
        smaller.ir = defused(showing_each_change(self.ir, self.shader.optimize, self.flags, self._other_flags))
        smaller._is_reduced = True
        return smaller

    def test(self, folder: Path, checks: Checks, *, embed_source: bool = False) -> TestFile:
        """Return the test to store in `folder`."""
        path = self.shader.path
        arguments = [
            *self.invocation.selector.split(),
            *["--checks", checks] * (checks != "changed"),
            *["--reduce"] * self._is_reduced,
            *["--embed-source"] * embed_source,
            ("./" * path.name.startswith("-")) + portable_path(path, folder),
            "--",
            *with_paths(self.shader.options, lambda each: portable_path(each, folder)),
        ]
        directives = [] if checks == "none" else self._directives(checks)
        note = f"{self.inexact.cause}." if self.inexact else ""
        return TestFile(self.flags, arguments, note, directives, self.ir, source=read_shader(path) * embed_source)

    @property
    def _other_flags(self) -> list[str]:
        return [flag for flag in self.flags if flag != self.invocation.flag]

    def _directives(self, checks: Checks) -> list[str]:
        if not self.changes_ir:
            raise InputError(self._nothing_changed(), self.shader.path)
        directives = telling_checks(self.without_pass, self.with_pass, checks)
        if directives is None:
            raise InputError(
                f"no CHECK lines were found that tell whether {self.invocation.name} ran", self.shader.path
            )
        return directives

    def _nothing_changed(self) -> str:
        this = self.invocation
        others = [each for each in self.shader.pipeline.invocations if each.name == this.name and each != this]
        opening = f"{this.name} changes nothing here ({this.selector}), so no test of it could fail."
        if changing := [each.selector for each in others if self._other_changes_ir(each)]:
            return f"{opening} These invocations of it do change the IR:" + "".join(f"\n  {each}" for each in changing)
        changing = [each.selector for each in scan(self.shader).changing if each.name != this.name]
        rest = "".join(f"\n  {each}" for each in changing)
        opening += " Its other invocations change nothing either." * bool(others)
        return f"{opening} These passes change the IR:{rest}"

    def _other_changes_ir(self, invocation: Invocation) -> bool:
        try:
            return Pause(self.shader, invocation).changes_ir
        except CompilerFailed:
            return False

    def _run(self, flags: Sequence[str]) -> str:
        return self.shader.optimize(self.ir, tuple(flags))

    def _is_exact_unpaused(self, straight: str) -> bool:
        try:
            return not program_diff(straight, self.shader.optimize(self.shader.unpaused, RELOAD))
        except CompilerFailed:
            return False

    def _explained(self, what: str, failure: CompilerFailed) -> CompilerFailed:
        """The optimizer reports only a code where the compiler has a diagnostic."""
        if failure.path:
            return failure
        cause = f"{what}: {failure.cause}"
        try:
            _ = self.shader.straight
        except CompilerFailed as straight_failure:
            cause += f"\nA straight compile fails too:\n{straight_failure.cause}"
        else:
            if "!dx.precise" in self.shader.high_level or "-precise-output" in self.shader.options:
                cause += "\nUntil hlsl-dxil-precise has run, DXC marks `precise` values in a way that it cannot save."
        return CompilerFailed(cause, self.shader.path)
