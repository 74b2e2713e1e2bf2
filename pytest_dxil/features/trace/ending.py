"""How one call of DXC ended."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_dxil.compilers.dxc_drivers import (
    CompilerCrashed,
    CompilerFailed,
    CompilerHung,
    InProcess,
    argument_for,
    text_of,
)
from pytest_dxil.dxc import jobs, spirv_text
from pytest_dxil.system.exit_codes import DXC_INTERNAL_ERROR

_ERROR = re.compile(r"^(?:.*?\b)??error: (.+)", re.MULTILINE)
_VALIDATION = "error: validation errors"
_HEADINGS = ("validation errors", "Module bitcode is invalid.")
_NO_SIGNING = re.compile(r"^warning: DXIL(\.dll| signing library).*\n*", re.MULTILINE)


class Kind(enum.Enum):
    SUCCESS = "compiles"
    CRASH = "crashes"
    HANG = "hangs"
    INVALID = "fails validation"
    ERROR = "reports an error"


@dataclass(frozen=True, slots=True)
class Ending:
    kind: Kind
    said: str = ""
    """The diagnostics, or how the process ended."""
    output: str = ""

    @property
    def gist(self) -> str:
        """The words by which this failure is known again, without its place in the source."""
        return next(iter(errors_in(self.said)), self.said.rpartition("\n")[2])

    def is_like(self, other: Ending) -> bool:
        if self.kind is Kind.INVALID:  # The validator reports all that it finds, in an order of its own.
            return other.kind is Kind.INVALID and unnumbered(self.gist) in map(unnumbered, errors_in(other.said))
        return self.kind is other.kind and unnumbered(self.gist) == unnumbered(other.gist)


def errors_in(said: str) -> list[str]:
    return [error.strip() for error in _ERROR.findall(said) if error.strip() not in _HEADINGS]


def unnumbered(text: str) -> str:
    return re.sub(r"(?<![\w.])(?:0x[0-9a-fA-F]{9,}|(?<=[%!#])\d+)\b", "N", text)


def of_compile(compiler: InProcess, shader: Path, options: Sequence[str]) -> Ending:
    def compile_it() -> Ending:
        ok, faulted, text, binary, diagnostics = compiler.call(
            jobs.compile_once, argument_for(shader), compiler.source, options, cwd=shader.absolute().parent
        )
        said = _NO_SIGNING.sub("", text_of(diagnostics)).strip()
        if ok:
            return Ending(Kind.SUCCESS, said, text_of(spirv_text.disassemble(binary) if text is None else text))
        if faulted or DXC_INTERNAL_ERROR.search(said):
            return Ending(Kind.CRASH, said)
        return Ending(Kind.INVALID if _VALIDATION in said else Kind.ERROR, said)

    return _of(compile_it)


def of_passes(compiler: InProcess, module: str, flags: Sequence[str]) -> Ending:
    return _of(lambda: Ending(Kind.SUCCESS, output=compiler.optimize(module.encode(), flags)))


def _of(call: Callable[[], Ending]) -> Ending:
    try:
        return call()
    except CompilerHung:
        return Ending(Kind.HANG)
    except CompilerFailed as failure:
        return Ending(Kind.CRASH if isinstance(failure, CompilerCrashed) else Kind.ERROR, failure.cause)
