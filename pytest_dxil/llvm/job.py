"""One run of a pipeline, as it goes to the child and comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_dxil.llvm.capi import encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.registry import Registry


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    library: str
    registry: Registry
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    source: bytes = field(default=b"", repr=False)
    name: str = "<stdin>"
    passes: str = ""
    triple: str = ""
    output: Literal["text", "bitcode"] | None = "text"
    verify: bool = True
    verify_each: bool = False

    def on_text(self, ir: str | None, passes: str) -> Job:
        """Return a job that prints what `passes` make of `ir`, or for None of this job's own input."""
        job = self if ir is None else replace(self, source=encode(ir), name="<stdin>", triple="")
        return replace(job, passes=passes, output="text")


@dataclass(frozen=True, slots=True)
class Result:
    output: bytes = b""
    printed: bytes = b""
    """All that the passes wrote, to either stream."""
    exit_code: int = 0
    """Negative for a signal."""
    error: str = ""

    def or_raise(self) -> bytes:
        if self.exit_code:
            raise LlvmError(f"{self.error}\n{self.printed.decode(errors='backslashreplace')}".rstrip())
        return self.output
