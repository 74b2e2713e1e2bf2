"""The command `dxil-opt`, the same in a RUN line and on its own."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.command import Command, Outcome
from pytest_dxil.files import write_atomically
from pytest_dxil.llvm.capi import decode, encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.job import Job, Result
from pytest_dxil.llvm.locate import LIBRARY_VARIABLE, find_library
from pytest_dxil.llvm.opt_options import USAGE, Options, parse_options
from pytest_dxil.llvm.pass_test import read_replaceable
from pytest_dxil.llvm.passes import Analysis, Pass
from pytest_dxil.llvm.pause import INEXACT, Paused
from pytest_dxil.llvm.registry import Registry, load_passes
from pytest_dxil.llvm.runner import Runner


def run_opt(
    command: Command, stdin: bytes, runner: Runner, library: str | None, passes: Iterable[Pass | Analysis]
) -> Outcome:
    """Raise InputError for a fault of the installation or of a plugin, which `not dxil-opt` must not hide."""
    try:
        options = parse_options(command.argv[1:])
        if "help" in options.switches:
            return Outcome(0, USAGE.encode())
        job = _job(command, options, library, passes)
        result = _run(command, options, job, stdin, runner)
    except LlvmError as error:
        result = Result(exit_code=1, error=str(error))
    stderr = result.printed + (encode(f"dxil-opt: {result.error}\n") if result.error else b"")
    if command.merge_stderr:
        return Outcome(result.exit_code, stderr + result.output)
    return Outcome(result.exit_code, result.output, stderr)


def _job(command: Command, options: Options, library: str | None, passes: Iterable[Pass | Analysis]) -> Job:
    if named := options.value("libllvm"):
        library = os.path.join(command.cwd, named)
    path = [str(getattr(command.config, "llvm_tools_dir", None) or ""), command.env.get("PATH", "")]
    switches = options.switches
    return Job(
        library=find_library(library or command.env.get(LIBRARY_VARIABLE), os.pathsep.join(filter(None, path))),
        registry=Registry([*passes, *load_passes(options.values.get("load-passes", []), command.cwd)]),
        cwd=command.cwd,
        env=dict(command.env),
        name="<stdin>" if options.input == "-" else options.input,
        passes=options.passes,
        triple=options.value("mtriple"),
        output=None if "disable-output" in switches else "text" if "S" in switches else "bitcode",
        verify="disable-verify" not in switches,
        verify_each="verify-each" in switches,
    )


def _run(command: Command, options: Options, job: Job, stdin: bytes, runner: Runner) -> Result:
    if "version" in options.switches:
        return Result(encode(f"dxil-opt on LLVM version {runner.version(job.library)}, from {job.library}\n"))
    if "print-passes" in options.switches:
        ours = "".join(f"  {name}\n" for name in sorted(job.registry.step_names()))
        return Result(encode(f"{runner.pass_listing(job.library)}Python passes:\n{ours}"))
    try:
        source = stdin if options.input == "-" else Path(command.cwd, options.input).read_bytes()
    except OSError as error:
        raise LlvmError(f"error: Could not open input file: {error.strerror}", options.input) from None
    job = dataclasses.replace(job, source=source)
    pausing = "pause-before" in options.values
    result = _pause(command, options, job, runner) if pausing else runner.run(job, command.deadline)
    destination = options.value("o", "-")
    if result.exit_code or destination == "-" or job.output is None:
        return result
    try:
        write_atomically(os.path.join(command.cwd, destination), result.output)
    except OSError as error:
        return Result(b"", result.printed, 1, f"{destination}: error: Could not write output file: {error.strerror}")
    return dataclasses.replace(result, output=b"")


def _pause(command: Command, options: Options, job: Job, runner: Runner) -> Result:
    place = re.fullmatch(r"([^,]+)(?:,([0-9]{1,9}))?", options.value("pause-before"))
    if not place:
        raise LlvmError("-pause-before takes a pass's name, or a name, a comma and the number of its invocation")
    files = options.values.get("load-passes", [])
    loads = [os.path.join(command.cwd, load) if load.endswith(".py") else load for load in files]

    def run_passes(ir: str | None, passes: str) -> str:
        return decode(runner.run(job.on_text(ir, passes), command.deadline).or_raise())

    destination = os.path.join(command.cwd, options.value("o", "-"))
    if "f" not in options.switches and os.path.isfile(destination):
        read_replaceable(destination, force=False)
        user_files.check_writable(destination)
    paused = Paused(run_passes, job.passes, place[1], int(place[2] or 1), loads)
    test = paused._test(os.path.dirname(destination))
    return Result(test, b"" if paused.resumes_exactly else encode(f"dxil-opt: warning: {INEXACT}\n"))
