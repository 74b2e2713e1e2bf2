"""Takes one test of a suite from its file to its verdict."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.files import Scratch
from pytest_dxil.run.shell.lit_shell import run_in_lit_shell
from pytest_dxil.run.shell.stage import Job
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.discovery import Folder, Suites
from pytest_dxil.run.suite.formats import run_format
from pytest_dxil.run.suite.locks import take_place
from pytest_dxil.run.suite.moved import read_from, with_moved_paths
from pytest_dxil.run.suite.percent_t import Leftovers
from pytest_dxil.run.suite.run_lines import Unsupported, read_directives
from pytest_dxil.run.suite.substitution import Expander, Rule, rules_of
from pytest_dxil.run.suite.xfail_and_retries import apply_xfail, with_retries
from pytest_dxil.run.tools.toolbox import Toolbox
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.transcript import Transcript, Verdict


@dataclass(slots=True, kw_only=True)
class RunOptions:
    tools: Toolbox
    env_changes: Mapping[str, str | None] = field(default_factory=dict)
    """What fixtures did to the environment. None is a removal."""
    variant: Variant = NORMAL
    keeps_output: bool = False
    expect_failure: bool | None = None
    """Overrides the test's XFAIL lines."""


class Runner:
    def __init__(self, suites: Suites, scratch: Scratch, locks: str, timeout: float | None) -> None:
        self._suites = suites
        self._scratch = scratch
        self._locks = locks
        self._timeout = timeout
        self._leftovers = Leftovers()
        self._rules: dict[Any, list[Rule]] = {}

    @property
    def temporary_variables(self) -> dict[str, str]:
        if "LIT_PRESERVES_TMP" in os.environ:
            return {}
        return dict.fromkeys(("TMP", "TMPDIR", "TEMP", "TEMPDIR"), self._scratch.path("tmp"))

    def timeout_of(self, config: Any) -> float:
        """Return 0 for none."""
        return float(config.maxIndividualTestTime if self._timeout is None else self._timeout)

    def run(self, folder: Folder, test: Any, options: RunOptions) -> Transcript:
        """`test` is a new `lit.Test.Test`, since a run adds to it."""
        test.config.environment.update(self.temporary_variables)
        if options.expect_failure:
            test.xfails.append("*")
        test.xfail_not = options.expect_failure is False
        path = test.getSourcePath()
        try:
            with self.turn_in_group(test):
                if folder.runs_scripts and test.config is folder.config:
                    transcript = self._run_script(folder, test, path, options)
                else:
                    transcript = self._run_format(folder, test, path)
            apply_xfail(test, transcript)
        except Unsupported as unsupported:
            return Transcript(path, Verdict.UNSUPPORTED, reason=str(unsupported))
        except InputError as error:
            located = error if error.path else InputError(error.cause, path)
            return Transcript(path, Verdict.UNRESOLVED, error=located)
        except OSError as error:
            return Transcript(path, Verdict.UNRESOLVED, error=InputError(f"{error.filename}: {error.strerror}", path))
        return transcript

    def turn_in_group(self, test: Any) -> contextlib.AbstractContextManager[object]:
        """Hold one of the places that the test's `parallelism_group` has, across all workers."""
        group = test.config.parallelism_group
        group = group(test) if callable(group) else group
        if group is None or not (places := self._suites.settings.parallelism_groups.get(group)):
            return contextlib.nullcontext()
        return take_place(self._locks, str(group), places)

    def expand(self, test: Any, directives: list[Any]) -> list[ScriptLine]:
        """Return the commands of a script that is not to be run."""
        path = test.getSourcePath()
        output = os.path.join(os.path.dirname(test.getExecPath()), "Output")
        return self._expander(test, path, output, os.path.basename(path)).expand(directives, path)

    def _run_script(self, folder: Folder, test: Any, path: str, options: RunOptions) -> Transcript:
        config, test_format = folder.config, folder.config.test_format
        moved = options.variant.moved
        written = read_from(test, moved[path]) if path in moved else test
        directives = read_directives(written, list(test_format.preamble_commands))
        test.allowed_retries = written.allowed_retries
        source, name = os.path.split(path)
        cwd = os.path.dirname(test.getExecPath())
        output = os.path.join(cwd, "Output")
        lines = self._expander(test, path, output, name).expand(directives, path)
        if moved:
            lines = [line._replace(text=with_moved_paths(line.text, moved, is_command=True)) for line in lines]
        if other := options.variant.tools:
            lines = [line._replace(text=other.rewrite(line.text)) for line in lines]
        needs_output = not hasattr(config, "creates_output_on_use") or any(output in line.text for line in lines)
        if needs_output and not os.path.isdir(output):
            os.makedirs(output, exist_ok=True)
        env = {**config.environment, "LIT_CURRENT_TESTCASE": test.getFullName(), **options.env_changes}
        if any("dxil-opt" in line.text for line in lines):
            env.update(options.tools.pass_variables())
        env = {variable: value for variable, value in env.items() if value is not None}
        env.update(other.environment(env) if other else {})
        uses_output = any("Output" in line.text for line in lines)
        with self._leftovers.removed(output, source, name, uses_output):
            transcript = with_retries(
                lambda: self._attempt(test, lines, cwd, env, self._new_job(path, output, config, options)),
                test.allowed_retries,
            )
        if transcript.verdict is Verdict.TIMEOUT and (seconds := self.timeout_of(config)):
            transcript.reason = f"the limit is {seconds:g} s"
        return transcript

    def _new_job(self, path: str, output: str, config: Any, options: RunOptions) -> Job:
        seconds = self.timeout_of(config) or options.variant.seconds
        return Job(
            path=path,
            config=config,
            tools=options.tools,
            temporary=os.path.join(output, os.path.basename(path) + ".tmp"),
            deadline=time.monotonic() + seconds if seconds else None,
            overlay=options.variant.files,
            keep_going=options.variant.keep_going,
            record=options.variant.record,
            keeps_output=options.keeps_output or options.variant.record,
        )

    def _attempt(self, test: Any, lines: list[ScriptLine], cwd: str, env: Mapping[str, str], job: Job) -> Transcript:
        if not test.config.test_format.execute_external:
            return run_in_lit_shell(job, lines, cwd, env)
        from pytest_dxil.run.shell.bash import run_as_bash

        return run_as_bash(job, lines, cwd, env, self._bash(), TestRunner.getTempPaths(test)[1] + ".script")

    def _bash(self) -> str:
        if not (bash := self._suites.settings.getBashPath()):
            raise InputError("the config asks for an external shell, and there is no bash on PATH")
        return str(bash)

    def _expander(self, test: Any, path: str, output: str, name: str) -> Expander:
        config, test_format = test.config, test.config.test_format
        if config not in self._rules:
            self._rules[config] = rules_of([*test_format.extra_substitutions, *config.substitutions])
        forward = bool(test_format.execute_external or self._suites.settings.params.get("use_normalized_slashes"))
        base, source = os.path.join(output, name), os.path.dirname(path)
        common = {"%s": path, "%S": source, "%p": source, "%t": base + ".tmp"}
        if forward:
            common = {pattern: value.replace("\\", "/") for pattern, value in common.items()}

        def all_pairs() -> list[tuple[str, Any]]:
            return [*test_format.extra_substitutions, *TestRunner.getDefaultSubstitutions(test, output, base, forward)]

        features = config.available_features
        return Expander(self._rules[config], common, all_pairs, features, config.recursiveExpansionLimit)

    def _run_format(self, folder: Folder, test: Any, path: str) -> Transcript:
        self._suites.activate(test.suite)
        if sys.platform == "win32" and getattr(test.config.test_format, "execute_external", False):
            self._bash()  # Without it lit writes a script for cmd.exe, which lacks the test's commands.
        output = TestRunner.getTempPaths(test)[0]
        if folder.has_scripts:  # lit would make it too late to hold the lock.
            os.makedirs(output, exist_ok=True)
        with self._leftovers.removed(output, *os.path.split(path)):
            return run_format(test, self._suites.settings, self.timeout_of(test.config))
