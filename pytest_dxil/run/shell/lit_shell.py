"""Runs a script as lit's internal shell does. The built-ins and redirections are lit's own code."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import lit.builtin_commands
import lit.util
from lit import InprocBuiltins, ShCommands, ShellEnvironment, TestRunner

from pytest_dxil.command import Command, Outcome
from pytest_dxil.errors import InputError
from pytest_dxil.run.shell.script import run_chains
from pytest_dxil.run.shell.stage import Job, Redirections, ScriptAborted, Stage, Stream, Target, new_stage
from pytest_dxil.run.shell.syntax import ScriptLine, Words, parse_as_lit
from pytest_dxil.run.tools import cat_diff
from pytest_dxil.run.tools.not_ import negate_as_lit
from pytest_dxil.system.programs import passing_over_namesakes
from pytest_dxil.transcript import Route, Step, Transcript, Verdict

_SCRIPTS = os.path.dirname(os.path.abspath(lit.builtin_commands.__file__))
_BUILT_INS: dict[str, Callable[[Any, Any], Any]] = {
    ":": InprocBuiltins.executeBuiltinColon,
    "@echo": InprocBuiltins.executeBuiltinEcho,
    **{
        name: getattr(InprocBuiltins, f"executeBuiltin{name.title()}")
        for name in ("cd", "echo", "export", "mkdir", "popd", "pushd", "rm", "ulimit", "umask")
    },
}
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""")
_AS_COMMAND = r"(?:^|[|;&])\s*"
_ADVICE = {
    r"(\|&)": "write 2>&1 |",
    r"(\$\(|`)": "send the output to a file, and read that with %{readfile:FILE}",
    r"([<>]\()": "send the output to a file",
    r"(<<<?)": "use echo and a pipe",
    r"(\$[A-Z_]{2,}\b|\$\{\w+\})": "use a substitution, such as one that DEFINE: makes",
    rf"{_AS_COMMAND}([A-Za-z_]\w*=)": "put env before it",
    rf"{_AS_COMMAND}(\(|\{{(?=\s))": "give each command a RUN line of its own",
    rf"{_AS_COMMAND}(for|while|if|case|source|unset|set)\s": "move this into a script",
}


def run_in_lit_shell(job: Job, lines: Sequence[ScriptLine], cwd: str, env: Mapping[str, str]) -> Transcript:
    try:
        chains = [parse_as_lit(line, job.path, sys.platform == "win32") for line in lines]
    except InputError as error:
        transcript = Transcript(job.path, Verdict.UNRESOLVED, error=error)
        failed = [line.text for line in lines if line.number == error.line]
    else:
        transcript = run_chains(job, LitRules(job, cwd, env), lines, chains)
        failed = [line.text for line in transcript.lines if line.exit_code or transcript.error][-1:]
    if failed and transcript.verdict.is_failure:
        transcript.reason = transcript.reason or _bash_hint(failed[0])
    return transcript


class LitRules:
    drains_pipes = True

    def __init__(self, job: Job, cwd: str, env: Mapping[str, str]) -> None:
        self._job = job
        self._state = ShellEnvironment.ShellEnvironment(cwd, env)

    def start_line(self, text: str) -> None:
        if "%{readfile:" in text:  # lit echoes the line first, so a file that the line itself writes is missed.
            try:
                TestRunner._expandLateSubstitutions(None, [text], self._state.cwd)
            except ShellEnvironment.InternalShellError as error:
                raise ScriptAborted(error.message) from None

    def prepare(self, words: Words, alone: bool, files: contextlib.ExitStack) -> Stage | Step:
        """Return a stage to start, or the step of a built-in, which has run and ends its pipeline."""
        try:
            return self._prepare(words, alone, files)
        except ShellEnvironment.InternalShellError as error:
            raise ScriptAborted(error.message.removeprefix("Error: ")) from None

    def _prepare(self, words: Words, alone: bool, files: contextlib.ExitStack) -> Stage | Step:
        args = list(words.args)
        if any(isinstance(arg, str) and "%{readfile:" in arg for arg in args):
            args = TestRunner._expandLateSubstitutions(words, args, self._state.cwd, self._job.forward_slashes)
        state, nots, rest = self._strip_prefix(args)
        prefix = tuple(map(str, args[: len(args) - len(rest)]))
        if not rest:
            return _listing_stage(state, prefix, _redirect(words, state, files))
        name = rest[0] = ShellEnvironment.expand_glob(rest[0], state.cwd)[0]
        if name in _BUILT_INS and (alone or name != "echo"):
            if state is not self._state:
                raise ScriptAborted(f"'env' cannot call '{name}'")
            if "--crash" in nots:
                raise ScriptAborted(f"'not --crash' cannot call '{name}'")
            if not alone:
                raise ScriptAborted(f"'{name}' cannot be part of a pipeline")
            return self._run_built_in(rest, words.redirects, prefix, nots)
        if sys.platform == "win32":
            rest[1:] = [_without_dev_null(arg, files) for arg in rest[1:]]
        stage = self._new_stage(state, nots, rest, _redirect(words, state, files))
        stage.prefix = prefix if "--crash" in nots else prefix + stage.prefix
        return stage

    def _strip_prefix(self, args: list[Any]) -> tuple[Any, list[str], list[Any]]:
        """Return the state that leading `env`s give, the leading `not`s and `!`s, and the command itself."""
        state, nots = self._state, []
        while args and args[0] in ("env", "not", "!"):
            if args[0] == "env":
                if state is self._state:
                    state = ShellEnvironment.ShellEnvironment(state.cwd, state.env, state.umask)
                args = ShellEnvironment.updateEnv(state, args)
                continue
            count = 2 if args[:2] == ["not", "--crash"] else 1
            if len(args) == count:
                raise ScriptAborted(f"'{args[0]}' requires a subcommand")
            nots += args[:count]
            args = args[count:]
        return state, nots, args

    def _run_built_in(self, args: list[Any], redirects: Any, prefix: tuple[str, ...], nots: list[str]) -> Step:
        step = Step(argv=tuple(map(str, args)), cwd=self._state.cwd, route=Route.IN_PROCESS, prefix=prefix)
        if args[0] not in ("mkdir", "rm", ":") and any(isinstance(arg, ShCommands.GlobItem) for arg in args):
            raise InputError(f"the built-in '{args[0]}' takes no glob: quote the `*` or `?`")
        self._state.env = dict(self._state.env)  # Earlier commands keep the environment that they ran in.
        result = _BUILT_INS[args[0]](ShCommands.Command(args, redirects), self._state)
        step.exit_code = result.exitCode
        step.status = negate_as_lit(nots, result.exitCode) if len(nots) % 2 else result.exitCode
        step.stdout, step.stderr = os.fsencode(result.stdout), os.fsencode(result.stderr)
        for operator, target in redirects:
            if operator in ((">",), (">>",)):
                step.stdout_path = os.path.join(step.cwd, str(target))
        return step

    def _new_stage(self, state: Any, nots: list[str], args: list[Any], streams: Redirections) -> Stage:
        argv = ShellEnvironment.expand_glob_expressions(args, state.cwd)
        script = argv[0] if argv[0] in cat_diff.NAMES else None
        if script:  # Under lit this lasts for the rest of the test.
            state.env = {**state.env, "PYTHONPATH": os.path.dirname(_SCRIPTS)}
        expects_crash = "--crash" in nots
        if script and not (expects_crash or state.ulimit or self._job.tools.must_spawn(script, self._job.config)):
            stage = new_stage(self._job, argv, None, state.env, state.cwd, streams)
            stage.tool = stage.tool or cat_diff.serve
        else:
            if script:
                argv = cat_diff.spawned_form(argv)
            stage = self._new_program(state, nots + argv if expects_crash else argv, streams)
        stage.umask = state.umask
        if nots and not expects_crash:
            stage.status = functools.partial(negate_as_lit, nots)
        return stage

    def _new_program(self, state: Any, argv: list[str], streams: Redirections) -> Stage:
        executable, env = self._find(argv[0], state), state.env
        if executable and state.ulimit:
            env = {**env, **{f"LIT_INTERNAL_ULIMIT_{name}": str(value) for name, value in state.ulimit.items()}}
            argv, executable = [sys.executable, os.path.join(_SCRIPTS, "_launch_with_limit.py"), *argv], sys.executable
        stage = new_stage(self._job, argv, executable, env, state.cwd, streams)
        if stage.command.executable is None and stage.tool is None:
            raise ScriptAborted(f"{argv[0]!r}: command not found")
        if executable and state.umask != -1 and stage.command.executable:
            stage.tool = None  # Only a process has a mask of its own.
        return stage

    def _find(self, name: str, state: Any) -> str | None:
        if name.startswith(".") and os.path.isfile(path := os.path.join(state.cwd, name)):
            return path
        # lit would try an absolute path once for each folder.
        folders = os.curdir if os.path.isabs(name) else state.env.get("PATH", self._state.env.get("PATH", ""))
        return passing_over_namesakes(lit.util.which, name, folders)


def _listing_stage(state: Any, argv: tuple[str, ...], streams: Redirections) -> Stage:
    """`env` with no command. lit 23 ends the pipeline there, so a FileCheck after it would pass without running."""
    listing = os.fsencode("".join(f"{name}={value}\n" for name, value in sorted(state.env.items())))
    command = Command(argv=argv, env=state.env, cwd=state.cwd)
    return Stage(command=command, streams=streams, tool=lambda command, stdin: Outcome(0, listing))


def _without_dev_null(arg: Any, files: contextlib.ExitStack) -> Any:
    """Windows has no such device, so lit puts an empty file in its place, also within an argument."""
    if not isinstance(arg, str) or "/dev/null" not in arg:
        return arg
    path = os.path.join(files.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "null")
    open(path, "xb").close()
    return arg.replace("/dev/null", path)


def _redirect(words: Words, state: Any, files: contextlib.ExitStack) -> Redirections:
    if not words.redirects:
        return Redirections()
    opened: list[tuple[str, str, IO[Any], str]] = []
    try:
        stdin, stdout, stderr = ShellEnvironment.processRedirects(words, None, state, opened)
    finally:
        for entry in opened:
            files.enter_context(entry[2])
    if stderr is None:
        raise ScriptAborted("standard error cannot be redirected to standard input")
    errors: Target = {subprocess.PIPE: Stream.LOG, subprocess.STDOUT: Stream.PIPE}.get(stderr, stderr)
    return Redirections(stdin, Stream.PIPE if stdout == subprocess.PIPE else stdout, errors)


def _bash_hint(text: str) -> str:
    """Return a sentence on the first syntax of bash in a line, which lit's shell takes for plain words."""
    unquoted = _QUOTED.sub("''", text)
    for pattern, advice in _ADVICE.items():
        if found := re.search(pattern, unquoted):
            return f"{found[1]!r} is bash's syntax, and this suite runs in lit's shell, which lacks it: {advice}"
    return ""
