"""Takes one test of a suite from its file to its verdict."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.files import Scratch
from pytest_dxil.run.copies import Copies
from pytest_dxil.run.shell.lit_shell import run_in_lit_shell
from pytest_dxil.run.shell.stage import Job
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.discovery import Folder, Suites
from pytest_dxil.run.suite.formats import OurShell, run_format
from pytest_dxil.run.suite.locks import take_place
from pytest_dxil.run.suite.percent_t import Leftovers
from pytest_dxil.run.suite.run_lines import Unsupported, read_directives
from pytest_dxil.run.suite.substitution import Expander, Rule, rules_of
from pytest_dxil.run.suite.updaters import read_from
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
    copies: Copies | None = None
    """Those of the variant's files. The runner makes them."""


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
        if options.variant.files and not options.copies:
            with Copies(options.variant.files, self._scratch.path()) as copies:
                return copies.restore(self.run(folder, test, replace(options, copies=copies)))
        test.config.environment.update(self.temporary_variables)
        if options.expect_failure:
            test.xfails.append("*")
        test.xfail_not = options.expect_failure is False
        path = test.getSourcePath()
        try:
            with self.turn_in_group(test):
                if folder.runs_scripts and test.config is folder.config:
                    transcript = self._run_script(test, options)
                else:
                    transcript = self._run_format(folder, test, options)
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
        """Return the commands of a script after substitutions."""
        return self._expander(test).expand(directives, test.getSourcePath())

    def _run_script(self, test: Any, options: RunOptions) -> Transcript:
        """Do what lit's plain `ShTest` does."""
        path, test_format = test.getSourcePath(), test.config.test_format
        written = read_from(test, options.copies.for_test(path)) if options.copies else test
        directives = read_directives(written, list(test_format.preamble_commands))
        test.allowed_retries = written.allowed_retries
        lines, output = self.expand(test, directives), _output_folder(test)
        source, name = os.path.split(path)
        is_needed = not hasattr(test.config, "creates_output_on_use") or any(output in line.text for line in lines)
        if is_needed and not os.path.isdir(output):
            os.makedirs(output, exist_ok=True)
        uses_output = not options.copies and any("Output" in line.text for line in lines)
        with self._leftovers.removed(output, source, name, uses_output):
            return self._run_lines(options, test, lines, test_format.execute_external, os.path.join(output, name))

    def _run_format(self, folder: Folder, test: Any, options: RunOptions) -> Transcript:
        self._suites.activate(test.suite)
        test_format, settings = test.config.test_format, self._suites.settings
        if sys.platform == "win32" and getattr(test_format, "execute_external", False):
            self._bash()  # Without it lit writes a script for cmd.exe, which lacks the test's commands.
        output = _output_folder(test)
        if folder.has_scripts:  # lit would make it too late to hold the lock.
            os.makedirs(output, exist_ok=True)
        shell = OurShell(settings, functools.partial(self._run_lines, options))
        with self._leftovers.removed(output, *os.path.split(test.getSourcePath()), not options.copies):
            transcript = run_format(test, settings, self.timeout_of(test.config), shell)
        if shell.why_unused and transcript.verdict is not Verdict.UNSUPPORTED:
            options.tools.declined[f"the format {type(test_format).__name__}"] = shell.why_unused
        return transcript

    def _run_lines(
        self, options: RunOptions, test: Any, lines: list[ScriptLine], is_bash: bool, base: str
    ) -> Transcript:
        """Run an expanded script, whose `%t` is `base` with a suffix."""
        if copies := options.copies:
            texts = copies.redirect([line.text for line in lines], test.getSourcePath(), base + ".tmp")
            lines = [line._replace(text=text) for line, text in zip(lines, texts, strict=True)]
            base = copies.place_of(base)
        if other := options.variant.tools:
            lines = [line._replace(text=other.rewrite(line.text)) for line in lines]
        if self._suites.settings.per_test_coverage:  # Only a process of its own writes a profile.
            lines, options = _with_profiles(test, lines), replace(options, tools=replace(options.tools, spawn_all=True))
        changed = {**test.config.environment, "LIT_CURRENT_TESTCASE": test.getFullName(), **options.env_changes}
        if any("dxil-opt" in line.text for line in lines):
            changed.update(options.tools.pass_variables())
        env = {variable: value for variable, value in changed.items() if value is not None}
        env.update(other.environment(env) if other else {})
        cwd = os.path.dirname(test.getExecPath())

        def attempt() -> Transcript:
            job = self._new_job(test, base, options)
            if not is_bash:
                return run_in_lit_shell(job, lines, cwd, env)
            from pytest_dxil.run.shell.bash import run_as_bash

            return run_as_bash(job, lines, cwd, env, self._bash(), base + ".script")

        transcript = with_retries(attempt, test.allowed_retries)
        if transcript.verdict is Verdict.TIMEOUT and (seconds := self.timeout_of(test.config)):
            transcript.reason = f"the limit is {seconds:g} s"
        return transcript

    def _new_job(self, test: Any, base: str, options: RunOptions) -> Job:
        seconds = self.timeout_of(test.config) or options.variant.seconds
        return Job(
            path=test.getSourcePath(),
            config=test.config,
            tools=options.tools,
            temporary=base + ".tmp",
            forward_slashes=self._forward_slashes,
            deadline=time.monotonic() + seconds if seconds else None,
            keep_going=options.variant.keep_going,
            record=options.variant.record,
            keeps_output=options.keeps_output or options.variant.record,
        )

    @property
    def _forward_slashes(self) -> bool:
        return bool(self._suites.settings.params.get("use_normalized_slashes"))

    def _bash(self) -> str:
        if not (bash := self._suites.settings.getBashPath()):
            raise InputError("the config asks for an external shell, and there is no bash on PATH")
        return str(bash)

    def _expander(self, test: Any) -> Expander:
        config, test_format = test.config, test.config.test_format
        if config not in self._rules:
            self._rules[config] = rules_of([*test_format.extra_substitutions, *config.substitutions])
        forward = bool(test_format.execute_external or self._forward_slashes)
        path, output = test.getSourcePath(), _output_folder(test)
        base, source = os.path.join(output, os.path.basename(path)), os.path.dirname(path)
        common = {"%s": path, "%S": source, "%p": source, "%t": base + ".tmp"}
        if forward:
            common = {pattern: value.replace("\\", "/") for pattern, value in common.items()}

        def all_pairs() -> list[tuple[str, Any]]:
            return [*test_format.extra_substitutions, *TestRunner.getDefaultSubstitutions(test, output, base, forward)]

        features = config.available_features
        return Expander(self._rules[config], common, all_pairs, features, config.recursiveExpansionLimit)


def _output_folder(test: Any) -> str:
    return os.path.join(os.path.dirname(test.getExecPath()), "Output")


def _with_profiles(test: Any, lines: list[ScriptLine]) -> list[ScriptLine]:
    """Name a profile for each RUN line, as lit does for `per_test_coverage`."""
    name = "_".join(test.path_in_suite)
    return [
        line._replace(text=f"export LLVM_PROFILE_FILE={name}-%p-%m{index}.profraw; {line.text}")
        for index, line in enumerate(lines)
    ]
