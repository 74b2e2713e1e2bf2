"""The EXTRACT directives of a shader, and the stored tests that follow from them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_dxil import user_files
from pytest_dxil.checks.telling import telling_checks, tells
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, Driver, argument_for
from pytest_dxil.compilers.dxc_pipeline import PAUSE
from pytest_dxil.errors import InputError
from pytest_dxil.extract import record
from pytest_dxil.extract.options import read_shader
from pytest_dxil.extract.record import TestFile
from pytest_dxil.extract.request import Request, stored_request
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
        """The `stored` test keeps its CHECK lines while they do their job, though we would write others today."""
        if isinstance(self.request, InputError):
            raise self.request
        try:
            pause = self.request.pause(compiler, self.shader.parent)
            test = pause.test(self.shader.parent, self.request.checks, embed_source=self.request.embed_source)
            test = test._replace(optimizer=record.HARNESS_OPTIMIZER) if for_harness else test
            if test.directives and record.is_unedited(stored):
                kept = test._replace(directives=TestFile.parse(stored, self.test_path).directives)
                is_same = record.is_same_test(stored, kept.to_bytes())
                if is_same and tells(kept.directives, pause.without_pass, pause.with_pass):
                    return kept.to_bytes()
            return test.to_bytes()
        except InputError as error:
            is_placeless = error.line is None and error.path in (None, str(self.shader))
            raise InputError(error.cause, self.shader, self.line) if is_placeless else error from None


def directives_of(shader: Path) -> Iterator[Directive]:
    """A directive with a fault is yielded too, so that it fails one item and not the collection."""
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


def replacement(path: Path, old: bytes, new: bytes) -> bytes:
    """Return `new` as it should be stored, unless that would hide a regression of the pass."""
    if old.strip():
        was, now = TestFile.parse(old, path), TestFile.parse(new, path)
        is_same_input = record.is_same_ir(was.ir, now.ir) and (was.flags, was.arguments) == (now.flags, now.arguments)
        lost = [each for each in was.directives if each.startswith("CHECK-NOT:") and each not in now.directives]
        if is_same_input and lost:
            cause = f"the IR is as it was, but an update would drop `{lost[0]}`. If that is meant, run"
            raise InputError(f"{cause} {to_paste(['dxil-extract', '--refresh', str(path)])}", path)
    return user_files.saved_like(old, new)


def rechecked(compiler: Driver, path: Path, data: bytes) -> bytes:
    """Return a stored test with the same IR and RUN line, and CHECK lines for what its pass does now."""
    test = TestFile.parse(data, path)
    checks = stored_request(test.arguments, path).checks
    if checks == "none" or PAUSE not in test.flags:
        raise InputError("this test was extracted without CHECK lines", path)
    tested = test.flags[test.flags.index(PAUSE) - 1]
    try:
        before = compiler.optimize(test.ir.encode(), [flag for flag in test.flags if flag != tested])
        after = compiler.optimize(test.ir.encode(), test.flags)
    except CompilerFailed as failure:
        raise InputError(f"dxopt fails: {failure.cause}", path) from None
    directives = telling_checks(before, after, checks)
    if directives is None:
        raise InputError(f"{tested} no longer changes this IR, so the test could not fail without it", path)
    return test._replace(directives=directives).to_bytes()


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
    name = request.pass_name.partition(",")[0]
    return name + ".prepass" * request.prepass + f".{request.invocation}" * (request.invocation != 1)
