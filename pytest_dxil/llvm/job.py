"""One run of a pipeline: what goes to the child process, what the child does with it, and what comes back."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_dxil.llvm import capi
from pytest_dxil.llvm.capi import encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.passes import Registry, extend_import_path
from pytest_dxil.llvm.pipeline import Pipeline
from pytest_dxil.llvm.reading import read
from pytest_dxil.process.isolated_child import take_stderr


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


def run_job(library: str, job: Job, import_path: list[str]) -> Result:
    api = capi.load(library)
    extend_import_path(import_path)
    os.chdir(job.cwd)
    if os.environ != job.env:
        os.environ.clear()
        os.environ.update(job.env)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            output = _run(api, job)
    except LlvmError as error:
        return Result(printed=take_stderr(), exit_code=1, error=str(error))
    return Result(output, take_stderr())


def _run(api: capi.Api, job: Job) -> bytes:
    with contextlib.closing(read(api, job.source, job.name, job.triple)) as unit:
        if job.verify:
            unit.verify(f"{job.name}: error: input module is broken!")
        Pipeline(unit, job.registry, verify=job.verify, verify_each=job.verify_each).run(job.passes)
        if job.output is None:
            return b""
        return unit.text() if job.output == "text" else unit.bitcode()


def version(library: str) -> str:
    return ".".join(map(str, capi.load(library).version))


def pass_listing(library: str) -> str:
    """Return what `opt -print-passes` prints, or nothing if the library hides its C++ names."""
    # The C API has no list of passes. This member function prints a fixed text and never reads its object.
    api = capi.load(library)
    print_names = api.cpp("_ZN4llvm11PassBuilder14printPassNamesERNS_11raw_ostreamE")
    error_stream = api.cpp("_ZN4llvm4errsEv")
    if not print_names or not error_stream:
        return ""
    print_names(None, error_stream())
    return capi.decode(take_stderr())
