"""Runs the script of a suite that asks for bash: in our shell if it means the same there, else in bash."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence

from lit import TestRunner

from pytest_dxil.command import Command
from pytest_dxil.files import write_atomically
from pytest_dxil.run.shell.bash_rules import BashRules, leaves_bash_plain
from pytest_dxil.run.shell.pipeline import PipelineRun
from pytest_dxil.run.shell.plain_bash import parse_plain_bash
from pytest_dxil.run.shell.script import record_run, run_chains
from pytest_dxil.run.shell.stage import Job, Redirections, Stage
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.tools.stand_ins import take_fault
from pytest_dxil.run.tools.unbuilt import unbuilt_tools_of, with_bare_names
from pytest_dxil.system.programs import find_program, is_namesake
from pytest_dxil.transcript import RunLine, Transcript, Verdict

_STARTED = re.compile(rb"^# RUN: at line \d+ \((\d+)\)\n", re.MULTILINE)


def run_as_bash(
    job: Job, lines: Sequence[ScriptLine], cwd: str, env: Mapping[str, str], bash: str, script_path: str
) -> Transcript:
    lines = [ScriptLine(line.number, TestRunner._expandLateSubstitutionsExternal(line.text)) for line in lines]
    chains = [chain for line in lines if (chain := parse_plain_bash(line.text)) is not None]
    plain = len(chains) == len(lines) and leaves_bash_plain(env)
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
    setup = ["set -o pipefail"] * pipefail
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
