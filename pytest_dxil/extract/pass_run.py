"""One pass on one paused module, as a test's RUN line runs it: what it gives, and the CHECK lines that say so."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_dxil.checks.selection import Checks, distinguishes, distinguishing_checks
from pytest_dxil.compilers.compiler import Ending, Kind
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, Driver, Executables, InProcess
from pytest_dxil.compilers.dxc_pipeline import PAUSE
from pytest_dxil.dxc.locate import DEMO, choose
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.extract.scan import is_same

_NOT_VERIFIED = "Module bitcode is invalid."
_NO_IR = "; nothing\n"


@dataclass(frozen=True)
class PassRun:
    compiler: Driver
    ir: str
    flags: Sequence[str]
    """The last before the pause is the pass."""

    @property
    def flag(self) -> str:
        return self.flags[self.flags.index(PAUSE) - 1]

    @property
    def name(self) -> str:
        return self.flag[1:].partition(",")[0]

    @functools.cached_property
    def before(self) -> Ending:
        """Of the RUN line without the pass."""
        return optimized(self.compiler, self.ir, [flag for flag in self.flags if flag != self.flag])

    @functools.cached_property
    def after(self) -> Ending:
        return optimized(self.compiler, self.ir, self.flags)

    @functools.cached_property
    def changes_ir(self) -> bool:
        return not is_same(self.before.output, self.after.output)

    def breakage(self, known_fault: str) -> str:
        """Return what the pass has broken, if anything.

        Halfway through the pipeline the validator always has complaints. Only those of LLVM's verifier count, and one
        that is a part of `known_fault`.
        """
        if (parsed := optimized(self.compiler, self.after.output, [])).kind is not Kind.SUCCESS:
            return parsed.gist
        was, now = (validated(self.compiler, each.output) for each in (self.before, self.after))
        if _NOT_VERIFIED in now.said and _NOT_VERIFIED not in was.said:
            return now.gist
        return next((error for error in now.errors if error in known_fault and error not in was.errors), "")

    def directives(self, checks: Checks, known_fault: str, unfixed: PassRun | None) -> list[str]:
        """Return CHECK lines that fail without the pass, and on the `unfixed` compiler. The pass must end well."""
        if breakage := self.breakage(known_fault):
            raise InputError(
                f"{self.name} leaves IR that is not valid, which no CHECK line should expect: {breakage}\n"
                "`--checks none` writes a test to which `--refresh TEST --checks changed` adds them after the fix"
            )
        right = self.after.output
        wrong = [unfixed.after.output] if unfixed and unfixed.after.kind is Kind.SUCCESS else []
        wrong += [self.before.output] if self.changes_ir else []
        # If the fix is that the pass leaves the IR alone, all of it is checked.
        wrong = wrong or [_NO_IR]
        kinds: list[Checks] = [checks, "functions"] if len(wrong) > 1 else [checks]
        candidates = list(filter(None, (distinguishing_checks(each, right, kind) for kind in kinds for each in wrong)))
        for refused in (wrong, wrong[:1]):
            for candidate in candidates:
                if all(distinguishes(candidate, each, right) for each in refused):
                    return candidate
        what = "the fix is there" if unfixed else f"{self.name} ran"
        raise InputError(f"no CHECK lines were found that tell whether {what}")

    def before_fix(self, compiler: Driver) -> PassRun:
        """Return the same run on the compiler from before a fix. Raise InputError unless the fix shows in it."""
        unfixed = PassRun(compiler, self.ir, self.flags)
        if unfixed.before.kind is not Kind.SUCCESS:
            cause = "the DXC from before the fix cannot load this IR, so the test would fail there for another reason"
            raise InputError(f"{cause}: {unfixed.before.gist}")
        if self.after.kind is not Kind.SUCCESS:
            raise InputError(f"{self.name} still {self.after.kind.value}, so this DXC does not have the fix")
        if unfixed.after.kind is Kind.SUCCESS and not unfixed.differs_from(self):
            raise InputError(
                f"{self.name} gives the same IR before the fix, so no test of it on this shader guards the fix. "
                "`pytest --lit-compare` names the pass at which two compilers part"
            )
        return unfixed

    def bug(self, failure: str = "") -> str:
        """Return in words what this run from before a fix does wrong. `failure` is how its shader then ends."""
        if self.after.kind is not Kind.SUCCESS:
            return f"before the fix, {self.name} {self.after.kind.value}"
        return f"before the fix, {self.name} gives other IR" + (f", and {failure}" if failure else "")

    def differs_from(self, other: PassRun) -> bool:
        """Return whether the pass gives other IR. Two compilers may also just save one module in different ways."""
        return (self.changes_ir or other.changes_ir) and not is_same(self.after.output, other.after.output)


def optimized(compiler: Driver, ir: str, flags: Sequence[str]) -> Ending:
    return observed(compiler, compiler.run_passes(ir.encode(), flags))


def observed(compiler: Driver, ending: Ending) -> Ending:
    """Return the ending, or raise if it is a hang at the test's deadline, which says nothing about the input."""
    if ending.kind is Kind.HANG and not compiler.seconds:
        raise CompilerHung("DXC gave no answer in the time allowed. For a pass that hangs, give --timeout SECONDS")
    return ending


def validated(compiler: Driver, ir: str) -> Ending:
    """Return what the validator finds. It may crash on a module that is not finished, which is no complaint."""
    try:
        said = compiler.validate(ir.encode()) or ""
    except CompilerFailed:
        said = ""
    return Ending(Kind.INVALID if "error: " in said else Kind.SUCCESS, said)


@contextlib.contextmanager
def unfixed_compiler(library: str | None, seconds: float | None) -> Iterator[Driver | None]:
    """`library` is a file, the demo's, or a folder with `dxc` and `dxopt`."""
    if library is None:
        yield None
    elif library != DEMO and not os.path.exists(library):
        raise InputError("the DXC from before the fix is not here: say where it is, with --before-fix", library)
    elif library != DEMO and os.path.isdir(library):
        yield Executables(library, seconds=seconds)
    else:
        with contextlib.closing(Session(choose(library)._replace(reason="named by --before-fix"))) as session:
            yield InProcess(session, seconds=seconds)
