"""The command `dxil-opt`, the same in a RUN line and on its own."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.command import Command, Outcome
from pytest_dxil.files import write_atomically
from pytest_dxil.llvm.capi import decode, encode
from pytest_dxil.llvm.errors import LlvmError, did_you_mean
from pytest_dxil.llvm.job import Job, Result, pass_listing, version
from pytest_dxil.llvm.locate import LIBRARY_VARIABLE, find_library
from pytest_dxil.llvm.passes import Analysis, Pass, Registry, load_passes
from pytest_dxil.llvm.pause import INEXACT, Paused, read_replaceable
from pytest_dxil.llvm.runner import Runner

USAGE = """\
usage: dxil-opt [options] [FILE]

Run LLVM's passes and Python ones on FILE or standard input: IR, bitcode or a DXIL container.

  -passes=PIPELINE, -p    the passes, in opt's syntax
  -NAME                   one pass; several run in their order
  -O0 -O1 -O2 -O3 -Os -Oz the pass default<On>
  -S                      write text, not bitcode
  -o FILE                 write there, not to standard output
  -f                      write bitcode to a terminal, or a paused test over another file
  -disable-output         write no module
  -mtriple=TRIPLE         replace the module's triple
  -verify-each            verify after each of LLVM's passes too
  -disable-verify         never verify
  -pause-before=NAME[,N]  stop before the Nth invocation of a pass, and write a test of it
  -load-passes=MODULE     add the passes of pytest_dxil_passes() in a module or a .py file
  -libllvm=PATH           the library, or its folder, opt or llvm-config
  -print-passes           list the passes
  -version, -help
"""
_VALUED = ("passes", "o", "mtriple", "pause-before", "load-passes", "libllvm")
_SWITCHES = ("S", "f", "disable-output", "verify-each", "disable-verify", "print-passes", "version", "help")
_ALIASES = {"p": "passes", "h": "help"}


@dataclass
class Options:
    inputs: list[str] = field(default_factory=list)
    named_passes: list[str] = field(default_factory=list)
    switches: set[str] = field(default_factory=set)
    values: dict[str, list[str]] = field(default_factory=dict)

    def value(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    @property
    def input(self) -> str:
        return self.inputs[0] if self.inputs else "-"

    @property
    def passes(self) -> str:
        return self.value("passes", ",".join(self.named_passes))

    @property
    def runs_passes(self) -> bool:
        return not self.switches & {"print-passes", "version", "help"}


def parse_options(arguments: Sequence[str]) -> Options:
    """Any `-NAME` may be a pass, which argparse would take for `-o` or `-p` and a value."""
    options = Options()
    words = iter(arguments)
    for word in words:
        option = re.fullmatch(r"--?([^-=][^=<]*(?:<.*>)?)(?:=(.*))?", word, re.DOTALL)
        if word == "--":
            options.inputs += words
        elif not option:
            options.inputs.append(word)
        elif (name := _ALIASES.get(option[1], option[1])) in _VALUED:
            value = next(words, None) if option[2] is None else option[2]
            if value is None:
                raise LlvmError(f"{word} needs a value")
            options.values.setdefault(name, []).append(value)
        else:
            _add_flag(options, name, option[2])
    if len(options.inputs) > 1:
        raise LlvmError(f"give one input file, not {' and '.join(options.inputs)}")
    if options.named_passes and "passes" in options.values:
        name = options.named_passes[0]
        hint = did_you_mean(name, _VALUED + _SWITCHES)
        raise LlvmError(f"-{name} is no option of dxil-opt, and beside -passes= it cannot be a pass{hint}")
    return options


def _add_flag(options: Options, name: str, value: str | None) -> None:
    if name in _SWITCHES and value in (None, "1", "true"):
        options.switches.add(name)
    elif name in _SWITCHES and value in ("0", "false"):
        options.switches.discard(name)
    elif value is not None:
        raise LlvmError(f"unknown option -{name}={value}{did_you_mean(name, _VALUED)}")
    else:
        options.named_passes.append(f"default<{name}>" if re.fullmatch("O[0-3sz]", name) else name)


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
        found = runner.call(job.library, version)
        return Result(encode(f"dxil-opt on LLVM version {found}, from {job.library}\n"))
    if "print-passes" in options.switches:
        ours = "".join(f"  {name}\n" for name in sorted(job.registry.step_names()))
        return Result(encode(f"{runner.call(job.library, pass_listing)}Python passes:\n{ours}"))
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
