"""A module of LLVM's, under `opt` or `llc`. LLVM's own `llvm-reduce` makes the cuts."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.command import Command
from pytest_dxil.compilers.dxc_drivers import text_of
from pytest_dxil.compilers.families import stdin_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.reduce import llvm_reduce
from pytest_dxil.features.reduce.goal import Request, quoted, run_line
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.features.trace.rerun import Executable, Rerun, without_output
from pytest_dxil.process.capture import capture
from pytest_dxil.system.exit_codes import running_pass
from pytest_dxil.system.programs import find_program, program_name
from pytest_dxil.transcript import Step, Transcript, Verdict

_TOOL = re.compile(r"(?:opt|llc)(-\d+)?")
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_TARGET_OPTION = re.compile(r"--?m(?:triple|arch|cpu|attr)=.*")
_NOT_MODULE = re.compile(r"^(?:\s*[;#] ?[A-Z][-\w]*:|; ModuleID|source_filename).*\n", re.MULTILINE)
_MESSAGE = re.compile(r"(?:LLVM ERROR|error): .*|Assertion .*|.*\nUNREACHABLE executed.*")
# Places, numbers and names of values change as a module shrinks. So do the operands of a node that is not selected.
_INCIDENTAL = re.compile(r"^(?:.*error: )+(?:.*?:\d+:\d+: )?|\b(?:0x[0-9a-f]+|t?\d+)\b|%(?!llvm\.)[-\w$.]+")
_NODE = re.compile(r"(Cannot select: ).*?: .*? = ([\w:]+).*")


class _Symptom(NamedTuple):
    kind: Kind
    pass_name: str
    message: str

    @classmethod
    def of(cls, rerun: Rerun) -> _Symptom:
        found = _MESSAGE.search(rerun.said)
        message = _INCIDENTAL.sub("", _NODE.sub(r"\1\2", found[0])) if found else ""
        return cls(rerun.kind, (running_pass(rerun.said) or ("", ""))[0], " ".join(message.split()))

    def __str__(self) -> str:
        place = f" in the pass {self.pass_name}" * bool(self.pass_name)
        return self.kind.value + place + f": {self.message}" * bool(self.message)


def is_tool(word: str) -> bool:
    return bool(_TOOL.fullmatch(program_name(word)))


def given_command(request: Request, seconds: float) -> Executable:
    """The words after `--` are the command, with or without the input's name."""
    words = without_output(request.words)
    if not (path := find_program(words[0], os.environ, os.getcwd())):
        raise InputError(f"there is no {words[0]} on PATH")
    argv = tuple(word for word in words if Path(word) != request.source) + _language_of(request.source.name)
    command = Command(argv=argv, env=dict(os.environ), cwd=os.getcwd(), executable=path)
    return Executable(command, _bytes_of(request.source), seconds)


def command_of_test(request: Request, transcript: Transcript, seconds: float) -> Executable:
    """Return the first `opt` or `llc` that failed, or else the one that ran last. Its pipes must be recorded."""
    steps = [step for step in transcript.steps if is_tool(step.argv[0]) and step.executable]
    if not steps:
        cause = transcript.error.cause if transcript.error else transcript.reason
        if transcript.verdict is not Verdict.UNSUPPORTED and not transcript.error:
            cause = "it starts no opt or llc that is on its PATH"
        raise InputError(f"{cause}. Give the command after --, as in `-- llc -O2`", request.source)
    step = next((each for each in steps if each.exit_code), steps[-1])
    words = without_output(step.argv)
    named = _input_file(step, words, request.source)
    argv = tuple(word for word in words if word != named) + _language_of(named)
    command = Command(argv=argv, env=dict(step.env or os.environ), cwd=step.cwd, executable=step.executable)
    return Executable(command, _bytes_of(Path(step.cwd, named)) if named else stdin_of(transcript, step), seconds)


def shrink(request: Request, executable: Executable) -> None:
    command, reducer = executable.command, _beside(executable.command, "llvm-reduce")
    module = _disassembled(executable) if executable.stdin.startswith(_BITCODE) else executable.stdin
    first = replace(executable, stdin=module).run(())
    symptom = _Symptom.of(first)
    failure = None if first.kind is Kind.SUCCESS else f"{command.name} {symptom}"
    request.watcher.begin(request.goal(failure, first.output + first.said), text_of(module))
    is_mir = "mir" in re.findall(r"\0--?x[=\0](\w+)", "\0".join(command.argv))
    header = run_line("#" if is_mir else ";", [command.name, *map(quoted, without_output(command.argv)[1:]), "< %s"])
    answers: dict[bytes, bool] = {}

    def holds(candidate: bytes) -> bool:
        if (digest := hashlib.sha256(candidate).digest()) not in answers:
            rerun = replace(executable, stdin=candidate).run(())
            if request.keep:
                answers[digest] = rerun.kind is first.kind and bool(request.keep.search(rerun.output + rerun.said))
            else:
                answers[digest] = _Symptom.of(rerun) == symptom
        better = f"{header}\n{_plain(candidate)}" if answers[digest] else None
        request.watcher.tried(len(answers), better)
        return answers[digest]

    options = [word for word in command.argv if is_mir and _TARGET_OPTION.fullmatch(word)]
    llvm_reduce.run(reducer, options, "input.mir" if is_mir else "input.ll", module, holds)


def _plain(module: bytes) -> str:
    """The first trial is of the input as it is, with its RUN and CHECK lines."""
    return _NOT_MODULE.sub("", text_of(module)).lstrip("\n")


def _input_file(step: Step, words: Sequence[str], test: Path) -> str:
    if step.piped or step.stdin_path:
        return ""
    files = [word for word in words[1:] if not word.startswith("-") and os.path.isfile(os.path.join(step.cwd, word))]
    return next((word for word in files if Path(step.cwd, word).samefile(test)), files[-1] if files else "")


def _language_of(name: str) -> tuple[str, ...]:
    """`llc` tells it by the file's suffix, which its standard input does not have."""
    return ("-x=mir",) * name.endswith(".mir")


def _beside(command: Command, name: str) -> str:
    """Only a tool of the same LLVM is sure to read and write the same IR."""
    folder = os.path.dirname(os.path.realpath(command.executable or ""))
    suffix = re.sub(r"^[a-z]+", "", command.name)
    if not (path := shutil.which(name, path=folder) or find_program(name + suffix, command.env, command.cwd)):
        raise InputError(f"there is no {name} beside {command.executable}, nor on PATH: build or install it")
    return path


def _disassembled(executable: Executable) -> bytes:
    path = _beside(executable.command, "llvm-dis")
    done = capture(replace(executable.command, argv=(path,), executable=path), executable.stdin)
    if done.exit_code:
        raise InputError(f"the input of {executable.command.name} cannot be read: {text_of(done.stderr).strip()}")
    return done.stdout


def _bytes_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
