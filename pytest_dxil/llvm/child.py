"""What the child process does for the runner."""

from __future__ import annotations

import contextlib
import os
import sys

from pytest_dxil.llvm import capi
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.importing import extend_import_path
from pytest_dxil.llvm.job import Job, Result
from pytest_dxil.llvm.pipeline import Pipeline
from pytest_dxil.llvm.reading import read
from pytest_dxil.process.isolated_child import take_stderr


def run_job(job: Job, import_path: list[str]) -> Result:
    api = capi.load(job.library)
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
