"""Tells which family of compilers a command belongs to, and gives the `Compiler` for a step of a test."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_dxil.command import Command
from pytest_dxil.compilers import dxc, dxc_drivers, executable
from pytest_dxil.compilers.clang import Clang
from pytest_dxil.compilers.compiler import Compiler, Ending, Kind, text_of
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.compilers.llvm import Llc, Opt
from pytest_dxil.compilers.mlir import MlirOpt
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError, os_error_as
from pytest_dxil.files import stamp
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.program import run_program
from pytest_dxil.transcript import Step, Transcript, Verdict

KNOWN = "a compiler like dxc, opt, llc, clang or mlir-opt"
EXECUTABLES: dict[str, type[executable.Executable]] = {each.family: each for each in (Opt, Llc, Clang, MlirOpt)}
_FAMILIES = ("dxc", "dxopt", *EXECUTABLES)
# An option that each family's `--help` lists, and that none of the later ones does.
_SIGNS = {
    "mlir-opt": r"--mlir-print-ir-after-all\b",
    "clang": r"-Xclang\b",
    "dxc": r"[-/]fspv-print-all\b|[-/]Odump\b",
    "dxopt": r"-dxilgen\b",  # DXC's own `opt`.
    "llc": r"--run-pass=",
    "opt": r"--passes=",
}
_HELP_SECONDS = 20


def family_of(command: Command) -> str | None:
    """Return the family that the config's `compilers` gives, or else the program's `--help`, or else its name."""
    declared = getattr(command.config, "compilers", None) or {}
    if not isinstance(declared, Mapping) or not all(each is None or each in _FAMILIES for each in declared.values()):
        raise InputError(f"config.compilers must map names of programs to one of {', '.join(_FAMILIES)}, or to None")
    if command.name in declared:
        return str(declared[command.name]) if declared[command.name] else None
    name = command.name.lower()
    if name == "dxopt" or not command.executable:
        # Without an executable DXC's library served it. In DXC's harness `opt` is the library's optimizer too.
        return {"dxc": "dxc", "dxopt": "dxopt", "opt": "dxopt"}.get(name)
    env = tuple(command.env.items())
    family = _family_by_help(command.argv[0], command.executable, stamp(command.executable), env)
    return family or (name if name in _FAMILIES else None)


def compiler_of(
    transcript: Transcript, step: Step, session: Callable[[], Session], seconds: float, config: Any = None
) -> Compiler | None:
    """Return None unless this step of a recorded run is a compiler.

    `session` gives DXC's library, `seconds` bounds each run, and `config` is the test's lit config.
    """
    if not step.argv or step.checks:
        return None
    command = Command(
        argv=step.argv, env=step.env or os.environ, cwd=step.cwd, executable=step.executable, config=config
    )
    family, said = family_of(command), _said_by(step)
    if family == "dxopt" and step.exit_code and not said:  # It prints its errors as it does its output.
        said = text_of(step.stdout)
    has_hung = transcript.verdict is Verdict.TIMEOUT and step is transcript.steps[-1]
    kind = (
        Kind.HANG
        if has_hung
        else (dxc_drivers if family in ("dxc", "dxopt") else executable).kind_of(step.exit_code, said)
    )
    reads_stdin = step.piped or bool(step.stdin_path)
    word = "" if reads_stdin else input_among(step.argv, step.cwd, transcript.path)
    if family == "dxc":
        return dxc.Dxc(InProcess(session(), seconds=seconds), step.argv[1:], step.cwd, Ending(kind, said))
    if family == "dxopt":
        flags = [each for each in step.argv[1:] if each.startswith("-") and each != "-" and not each.startswith("-o=")]
        source = _read(step, word) if word else stdin_of(transcript, step)
        return dxc.Dxopt(InProcess(session(), seconds=seconds), source, flags, Ending(kind, said))
    if family is None or not step.executable:
        return None
    expected = Ending(kind, said, text_of(_output_of(transcript, step)))
    return EXECUTABLES[family](command, seconds, word, None if word else stdin_of(transcript, step), expected)


def stdin_of(transcript: Transcript, step: Step) -> bytes:
    """Return the standard input of a step of a recorded run."""
    if step.stdin_path:
        return _read(step, step.stdin_path)
    steps = transcript.steps
    return next(steps[index - 1].stdout for index, each in enumerate(steps) if each is step) if step.piped else b""


def input_among(argv: Sequence[str], cwd: str, test: str | os.PathLike[str]) -> str:
    """Return the word that names the input: the test itself if it is there, and else the last file."""
    words = executable.without_options(argv, "o|load|load-pass-plugin|load-dialect-plugin|include")[1:]
    files = [word for word in words if not word.startswith("-") and os.path.isfile(os.path.join(cwd, word))]
    own = (word for word in files if os.path.realpath(os.path.join(cwd, word)) == os.path.realpath(test))
    return next(own, files[-1] if files else "")


@functools.lru_cache(maxsize=64)
def _family_by_help(name: str, path: str, _stamp: object, env: tuple[tuple[str, str], ...]) -> str | None:
    # In a folder of its own, since a script may ignore its arguments and write files.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = run_program([name, "--help"], env=dict(env), cwd=scratch, seconds=_HELP_SECONDS, executable=path)
        except (OSError, LimitExceeded):
            return None
    text = text_of(done.stdout)
    return next((family for family, sign in _SIGNS.items() if re.search(rf"^\s*(?:{sign})", text, re.MULTILINE)), None)


def _said_by(step: Step) -> str:
    path = step.stdout_path if step.merge_stderr else step.stderr_path
    if path and os.path.isfile(os.path.join(step.cwd, path)):
        return text_of(_read(step, path))
    return text_of(step.stdout if step.merge_stderr else step.stderr)


def _output_of(transcript: Transcript, step: Step) -> bytes:
    """Return what the step wrote, or nothing if that is mixed with its messages or was overwritten since."""
    named = [path for path in executable.option_values(step.argv, "o") if path != "-"]
    if not named and step.merge_stderr:
        return b""
    if not (path := named[-1] if named else step.stdout_path):
        return step.stdout
    whole = os.path.normpath(os.path.join(step.cwd, path))
    writers = [each for each in transcript.steps if whole in each.writes]
    return _read(step, path) if len(writers) == 1 and os.path.isfile(whole) else b""


def _read(step: Step, path: str) -> bytes:
    with os_error_as("cannot be read", path):
        return Path(step.cwd, path).read_bytes()
