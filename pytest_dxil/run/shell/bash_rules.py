"""What a stage of plain bash means, where that differs from lit's shell."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.run.shell.programs import new_stage
from pytest_dxil.run.shell.stage import Job, Redirections, Stage
from pytest_dxil.run.shell.syntax import Words
from pytest_dxil.system.programs import find_program

_CHANGES_BASH = ("BASH", "SHELLOPTS", "CDPATH", "POSIXLY_CORRECT", "SHLVL", "PWD", "OLDPWD", "EXECIGNORE")


def leaves_bash_plain(env: Mapping[str, str]) -> bool:
    return "PATH" in env and not any(name.startswith(_CHANGES_BASH) for name in env)


class BashRules:
    drains_pipes = False

    def __init__(self, job: Job, cwd: str, env: Mapping[str, str]) -> None:
        self._job = job
        self._cwd = os.path.realpath(cwd)
        self._env = {**env, "PWD": self._cwd, "SHLVL": "1"}
        self._built_ins: dict[str, Tool] = {
            "cd": self._change_folder,
            "echo": _echo,
            "false": _fixed_outcome(1),
            "true": _fixed_outcome(0),
            ":": _fixed_outcome(0),
        }

    def start_line(self, text: str) -> None:
        pass

    def prepare(self, words: Words, alone: bool, files: contextlib.ExitStack) -> Stage:
        name, streams = words.args[0], Redirections()
        try:
            self._redirect(words, streams, files)
        except OSError as error:
            return self._built_in(words, streams, _fixed_outcome(1, f"bash: {error.filename}: {error.strerror}\n"))
        if name in self._built_ins:
            return self._built_in(words, streams, self._built_ins[name])
        executable = find_program(name, self._env, self._cwd)
        stage = new_stage(self._job, words.args, executable, {**self._env, "_": executable or name}, self._cwd, streams)
        if stage.tool is None and stage.command.executable is None:
            stage.tool = _fixed_outcome(127, f"bash: {name}: command not found\n")
        stage.status = _signal_as_code
        return stage

    def _built_in(self, words: Words, streams: Redirections, tool: Tool) -> Stage:
        command = Command(argv=tuple(words.args), env=self._env, cwd=self._cwd)
        return Stage(command=command, streams=streams, tool=tool, status=_signal_as_code)

    def _redirect(self, words: Words, streams: Redirections, files: contextlib.ExitStack) -> None:
        for operator, target in words.redirects:
            if operator == "2>&1":
                streams.stderr = streams.stdout
            elif operator.endswith(">&2"):
                streams.stdout = streams.stderr
            else:
                mode = "rb" if operator == "<" else "ab" if operator.endswith(">>") else "wb"
                file = files.enter_context(open(os.path.join(self._cwd, target), mode))  # noqa: SIM115
                if operator == "<":
                    streams.stdin = file
                if operator[0] in ">1&":
                    streams.stdout = file
                if operator[0] in "2&":
                    streams.stderr = file

    def _change_folder(self, command: Command, stdin: bytes) -> Outcome:
        target = os.path.normpath(os.path.join(self._cwd, command.argv[1]))
        if not (os.path.isdir(target) and os.access(target, os.X_OK)):
            return Outcome(1, stderr=os.fsencode(f"bash: cd: {command.argv[1]}: No such file or directory\n"))
        self._env = {**self._env, "OLDPWD": self._cwd, "PWD": target}
        self._cwd = target
        return Outcome(0)


def _fixed_outcome(exit_code: int, message: str = "") -> Tool:
    return lambda command, stdin: Outcome(exit_code, stderr=os.fsencode(message))


def _echo(command: Command, stdin: bytes) -> Outcome:
    words, end = command.argv[1:], "\n"
    while words[:1] == ("-n",):
        words, end = words[1:], ""
    return Outcome(0, os.fsencode(" ".join(words) + end))


def _signal_as_code(exit_code: int) -> int:
    return 128 - exit_code if exit_code < 0 else exit_code
