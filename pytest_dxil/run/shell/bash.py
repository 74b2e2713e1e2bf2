"""Runs the script of a suite that asks for bash: in our shell if it means the same there, else in bash."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence

from lit import TestRunner

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.files import write_atomically
from pytest_dxil.run.shell.pipeline import PipelineRun
from pytest_dxil.run.shell.script import record_run, run_chains
from pytest_dxil.run.shell.stage import Job, Redirections, Stage, new_stage
from pytest_dxil.run.shell.syntax import ScriptLine, Words, parse_plain_bash
from pytest_dxil.run.tools.stand_ins import take_fault
from pytest_dxil.run.tools.unbuilt import unbuilt_tools_of, with_bare_names
from pytest_dxil.system.programs import find_program, is_namesake
from pytest_dxil.transcript import RunLine, Transcript, Verdict

_STARTED = re.compile(rb"^# RUN: at line \d+ \((\d+)\)\n", re.MULTILINE)
_CHANGES_BASH = ("BASH", "SHELLOPTS", "CDPATH", "POSIXLY_CORRECT", "SHLVL", "PWD", "OLDPWD", "EXECIGNORE")


def run_as_bash(
    job: Job, lines: Sequence[ScriptLine], cwd: str, env: Mapping[str, str], bash: str, script_path: str
) -> Transcript:
    lines = [ScriptLine(line.number, TestRunner._expandLateSubstitutionsExternal(line.text)) for line in lines]
    chains = [chain for line in lines if (chain := parse_plain_bash(line.text)) is not None]
    plain = len(chains) == len(lines) and _leaves_bash_plain(env)
    if plain and not job.tools.must_spawn("bash", job.config):
        return run_chains(job, BashRules(job, cwd, env), lines, chains)

    def run(transcript: Transcript) -> None:
        stand_ins = job.tools.stand_ins(job.config)
        search_path = os.pathsep.join([env.get("PATH", os.defpath), stand_ins])
        script = _script_text(lines, {**env, "PATH": search_path}, job.config.pipefail)
        if unbuilt := unbuilt_tools_of(job.config):
            script, search_path = (text.replace(unbuilt, stand_ins) for text in (script, search_path))
        write_atomically(script_path, script.encode(errors="surrogateescape"))
        command = Command(argv=(bash, script_path), env={**env, "PATH": search_path}, cwd=cwd, executable=bash)
        job.tools.decline(command, f"a script, such as that of {job.path}, needs more of bash than our shell has")
        shown = [line._replace(text=with_bare_names(line.text, job.config)) for line in lines]
        whole = RunLine(shown[0].number, shown[0].text)
        transcript.lines.append(whole)
        try:
            PipelineRun(job, whole.steps, drains_pipes=True).run([Stage(command=command, streams=Redirections())])
        finally:
            _split_by_line(transcript, shown)
            fault = take_fault(stand_ins)
        if fault:
            raise fault
        transcript.lines[-1].exit_code = transcript.lines[-1].steps[0].status
        transcript.verdict = Verdict.FAIL if transcript.lines[-1].exit_code else Verdict.PASS

    return record_run(job, run)


def _script_text(lines: Sequence[ScriptLine], env: Mapping[str, str], pipefail: bool) -> str:
    # Tracing is on as under lit, where a subshell's trace can be part of what a test checks.
    setup = ["set -o pipefail"] if pipefail else []
    setup += [f"export {name}={shlex.quote(env[name])}" for name in env if name.startswith("DYLD_")]
    if _finds_namesake(env):
        setup.append(f"hash -p {shlex.quote(find_program('FileCheck', env, os.curdir) or 'FileCheck')} FileCheck")
    groups = [
        f"{{ {{ set +x; }} 2>/dev/null && echo '# RUN: at line {line.number} ({index})' >&2 && "
        f"{{ set -x; }} 2>/dev/null{f' && {{ {line.text}; }}' if line.text else ''}; }}"
        for index, line in enumerate(lines)
    ]
    return "".join(f"{command};" for command in setup) + " &&\n".join(groups) + "\n"


def _finds_namesake(env: Mapping[str, str]) -> bool:
    """Whether bash would take PyPI's `filecheck` for `FileCheck`, as it would on macOS."""
    found = shutil.which("FileCheck", path=env["PATH"])
    return bool(found and is_namesake("FileCheck", found))


def _split_by_line(transcript: Transcript, lines: Sequence[ScriptLine]) -> None:
    """Give bash's one step to the last line that it started, with the part of the log that followed."""
    steps = transcript.lines[0].steps
    started = list(_STARTED.finditer(steps[0].stderr)) if steps else []
    if started:
        count = min(int(started[-1][1]) + 1, len(lines))
        transcript.log = steps[0].stderr[: started[-1].start()].decode(errors="replace")
        steps[0].stderr = steps[0].stderr[started[-1].end() :]
        transcript.lines = [RunLine(line.number, line.text) for line in lines[:count]]
        transcript.lines[-1].steps = steps


def _leaves_bash_plain(env: Mapping[str, str]) -> bool:
    return "PATH" in env and not any(name.startswith(_CHANGES_BASH) for name in env)


class BashRules:
    drains_pipes = False

    def __init__(self, job: Job, cwd: str, env: Mapping[str, str]) -> None:
        self._job = job
        self._cwd = os.path.realpath(cwd)
        # With `_` in its place already, OLDPWD comes last, where a warm tool can do with or without it.
        self._env = {**env, "PWD": self._cwd, "SHLVL": "1", "_": ""}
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
