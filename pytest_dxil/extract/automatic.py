"""Keeps stored tests in step: with the EXTRACT directives of their shader, and with what their pass does now."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_dxil import diff, user_files
from pytest_dxil.checks.selection import distinguishes
from pytest_dxil.compilers.compiler import Kind
from pytest_dxil.compilers.dxc_drivers import Driver, argument_for
from pytest_dxil.compilers.dxc_pipeline import PAUSE
from pytest_dxil.errors import InputError, located_in
from pytest_dxil.extract import record
from pytest_dxil.extract.options import read_shader
from pytest_dxil.extract.pass_run import PassRun, unfixed_compiler
from pytest_dxil.extract.pause import pause_of
from pytest_dxil.extract.record import Recipe, Request, TestFile, stored_request
from pytest_dxil.system.quoting import to_paste

_DIRECTIVE = re.compile(r"\s*//\s*EXTRACT:(.*)")


class Directive(NamedTuple):
    shader: Path
    line: int
    name: str
    """The pass, as in `gvn`, `simplifycfg.2` or `simplifycfg.prepass`."""
    request: Request | InputError

    @property
    def test_path(self) -> Path:
        return self.shader.with_suffix(f".{self.name}.ll")

    def extract(self, compiler: Driver, stored: bytes = b"", *, for_harness: bool) -> bytes:
        """Return the test. The `stored` one keeps its CHECK lines while they do their job."""
        if isinstance(self.request, InputError):
            raise self.request
        try:
            folder = self.shader.parent
            pause = pause_of(self.request, compiler, folder)
            test = pause.test(folder, self.request.recipe(folder))
            test = test._replace(optimizer=record.HARNESS_OPTIMIZER) if for_harness else test
            if test.directives and record.is_unedited(stored):
                kept = test._replace(directives=TestFile.parse(stored, self.test_path).directives)
                run = replace(pause.run, ir=test.ir)
                is_same = record.is_same_test(stored, kept.to_bytes()) and not self.request.before_fix
                if is_same and distinguishes(kept.directives, run.before.output, run.after.output):
                    return kept.to_bytes()
            return test.to_bytes()
        except InputError as error:
            is_placeless = error.line is None and error.path in (None, str(self.shader))
            raise InputError(error.cause, self.shader, self.line) if is_placeless else error from None


def directives_of(shader: Path) -> Iterator[Directive]:
    """Yield the EXTRACT lines. One with a fault is yielded too, so that it fails one item and not the collection."""
    lines_by_name: dict[str, int] = {}
    try:
        source = read_shader(shader)
    except InputError as error:
        yield Directive(shader, 1, "line1", error)
        return
    for number, line in enumerate(source.split("\n"), 1):
        if found := _DIRECTIVE.match(line):
            try:
                request = _parse(found[1], shader, number)
                name = _name_of(request)
                if lines_by_name.setdefault(name, number) != number:
                    raise InputError(f"line {lines_by_name[name]} extracts this pass already", shader, number)
            except InputError as error:
                yield Directive(shader, number, f"line{number}", error)
            else:
                yield Directive(shader, number, name, request)


def difference(old: bytes, new: bytes) -> list[str]:
    """Return the lines that say why the stored test is not the one that is extracted now."""
    if not old.strip():
        state = "is missing: pytest --lit-update writes it"
    elif record.is_unedited(old):
        state = "is stale: pytest --lit-update refreshes it"
    else:
        state = "was edited by hand: undo that, or remove the directive to keep the test as your own"
    stored, extracted = (data.decode(errors="replace").splitlines() for data in (old, new))
    return [f"the extracted test {state}", "--- stored", "+++ extracted", *diff.unified(stored, extracted, context=1)]


def updated(compiler: Driver, path: Path, data: bytes, extracted: Callable[[Path], bytes | None]) -> bytes:
    """Return a failing extracted test brought up to date, or raise InputError if no edit is safe.

    `extracted` is given the test's shader, and returns what a directive of it makes of this test, if one does.
    """
    test = TestFile.parse(data, path)
    request, refresh = stored_request(test.arguments, path), to_paste([record.COMMAND, "--refresh", str(path)])
    if (new := extracted(path.parent / request.shader)) is None:
        if request.checks == "none":
            cause = "this test was extracted without CHECK lines. Once its pass is right, add them with"
            raise InputError(f"{cause} {refresh} --checks changed", path)
        if test.shows:
            cause = f"this test guards a fix ({test.shows}). If its new output is right, run"
            raise InputError(f"{cause} {refresh} --checks {request.checks or 'changed'}", path)
        new = rechecked(compiler, path, test, request.recipe(path.parent)).to_bytes()
    return data if record.is_same_test(data, new) else replacement(path, data, new)


def replacement(path: Path, old: bytes, new: bytes) -> bytes:
    """Return `new` as it should be stored, unless that would hide a regression of the pass."""
    if old.strip():
        was, now = TestFile.parse(old, path), TestFile.parse(new, path)
        check_keeps_its_bug(path, was, now)
        is_same_input = record.is_same_ir(was.ir, now.ir) and (was.flags, was.arguments) == (now.flags, now.arguments)
        lost = [each for each in was.directives if each.startswith("CHECK-NOT:") and each not in now.directives]
        if is_same_input and lost:
            cause = f"the IR is as it was, but an update would drop `{lost[0]}`. If that is meant, run"
            raise InputError(f"{cause} {to_paste([record.COMMAND, '--refresh', str(path)])}", path)
    return user_files.saved_like(old, new)


def check_keeps_its_bug(path: Path, was: TestFile, now: TestFile) -> None:
    """Refuse a test that was reduced again after its bug was fixed, when nothing told the reducer what to keep."""
    request = stored_request(now.arguments, path)
    if was.bug and request.reduce and not (now.bug or request.keep or record.is_same_ir(was.ir, now.ir)):
        raise InputError(
            f"this test shows a bug that this DXC does not have ({was.bug}), so reducing again could cut it out.\n"
            f"{to_paste([record.COMMAND, '--refresh', str(path)])} --checks changed keeps the IR, and writes its CHECK "
            "lines. To reduce again, give --before-fix LIBRARY or --keep REGEX",
            path,
        )


def rechecked(compiler: Driver, path: Path, test: TestFile, recipe: Recipe) -> TestFile:
    """Return a stored test with the same IR and RUN line, and CHECK lines for what its pass does now."""
    if PAUSE not in test.flags or "--" not in test.arguments:
        raise InputError("its header is not as dxil-extract wrote it, so it is not known what it tests", path, 1)
    run, directives, shows = PassRun(compiler, test.ir, test.flags), list[str](), test.shows
    with located_in(path):
        if recipe.checks != "none":
            if run.after.kind is not Kind.SUCCESS:
                cause = f"{run.name} {run.after.kind.value}, so there is nothing to check\n{run.after.said}"
                raise InputError(cause.rstrip())
            if not (run.changes_ir or test.bug):
                raise InputError(f"{run.name} no longer changes this IR, so the test could not fail without it")
            with unfixed_compiler(recipe.before_fix, compiler.seconds) as old:
                unfixed = run.before_fix(old) if old else None
                directives = run.directives(recipe.checks, test.shows, unfixed)
                shows = shows or (unfixed.bug() if unfixed else "")
    # The recorded words are the pass, the recipe, the shader, and then DXC's options.
    first = next(index for index, word in enumerate(test.arguments) if re.match("--(?!prepass)", word))
    shader = test.arguments.index("--") - 1
    arguments = [*test.arguments[: min(first, shader)], *recipe.words(path.parent), *test.arguments[shader:]]
    return test._replace(arguments=arguments, directives=directives, shows=shows)


def _parse(text: str, shader: Path, line: int) -> Request:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"the directive does not parse: {str(error).lower()}", shader, line) from None
    if not words or not re.fullmatch(r"\w[-\w]*(,.*)?", words[0]):
        raise InputError("EXTRACT: must be followed by the name of a pass, without its dash", shader, line)
    request = stored_request([argument_for(shader), "-p", *words], shader, line)
    if request.options and not request.options[0].startswith(("-", "/")):
        raise InputError(
            f"'{request.options[0]}' is not a DXC option: each pass needs a directive of its own", shader, line
        )
    return request


def _name_of(request: Request) -> str:
    name = request.pass_name.partition(",")[0] + (".prepass" if request.prepass else "")
    return name if request.invocation == 1 else f"{name}.{request.invocation}"
