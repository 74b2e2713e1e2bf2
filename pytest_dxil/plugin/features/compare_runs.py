"""Runs one test with the other compiler, for `--lit-compare`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import tempfile
import time
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.command import Command, Tool
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.features.compare.note import SKIPPED, Note, compare
from pytest_dxil.features.compare.other import CHECKERS, Other, as_prefixes
from pytest_dxil.features.compare.outputs import Run, run_with_files, set_aside
from pytest_dxil.features.compare.repeats import unless_repeated
from pytest_dxil.plugin.options import path_setting
from pytest_dxil.plugin.run.again import dxc_session
from pytest_dxil.plugin.run.items import HarnessItem, LitItem, ScriptItem
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.run.suite.percent_t import owned_by
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.run.tools.dxc import DxcTools
from pytest_dxil.run.variant import Variant
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Route, Transcript, Verdict

if TYPE_CHECKING:
    from pytest_dxil.run.suite.runner import RunOptions

_BISECT_SECONDS = 60.0
_LEAST_SECONDS = 15.0
_TIMES_SLOWER = 50
"""In a test with no time limit, the other compiler counts as hung after both of these."""
_SYSTEM_FOLDERS = ("/bin", "/usr/bin")
_NEEDS_EXECUTABLE = "they need the executable {}, which the other compiler lacks"
_NO_TOOL = "they run none of the other compiler's tools"
_real = functools.cache(os.path.realpath)


class Rival:
    def __init__(self, config: pytest.Config, other: Other, label: str) -> None:
        self._config, self._other, self._label = config, other, label
        self._dxc = DxcTools(other.library)
        self._stand_ins: dict[Any, str] = {}

    def library_error(self) -> InputError | None:
        """A folder may well be used for its other tools alone."""
        if self._other.folder or not self._other.library:
            return None
        return self._dxc.session_of(self._other.library, "named by --lit-compare").check()

    def close(self) -> None:
        self._dxc.close()

    def compare(self, item: LitItem, ours: Transcript, seconds: float) -> Note:
        """`seconds` is how long the normal run took. Nothing that happens here may change its verdict."""
        try:
            return self._compare(item, ours, seconds)
        except Exception as error:
            return Note(self._label, f"the comparison failed with {type(error).__name__}: {error}"[:200])

    def _compare(self, item: LitItem, ours: Transcript, seconds: float) -> Note:
        note = Note(self._label, self._why_not(item, ours), self._lacking(ours))
        if note.why_not:
            return note
        old, new = self._both(item, ours, max(_LEAST_SECONDS, _TIMES_SLOWER * seconds))
        if why_not := self._why_unused(item, old.transcript):
            return Note(self._label, why_not)
        option = self._config.option
        with_views = bool(option.lit_compare_html or option.lit_results)
        noise = Noise(self._own_folders(item), self._tool_folders(old.transcript, ours))
        lines = compare(note, old, new, noise, path_setting(self._config, "dxc_source"), with_views)
        if note.differs and option.lit_bisect:
            note.parting = self._parting(item, old.transcript, ours, lines)
        return note

    def _why_not(self, item: LitItem, ours: Transcript) -> str:
        if ours.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED):
            return SKIPPED
        if isinstance(item, HarnessItem):
            return "" if self._other.library else _NO_TOOL
        if not (isinstance(item, ScriptItem) and item.folder.runs_scripts):
            return "a format other than lit's ShTest runs them"
        if any(self._other.is_named_in(line.text) for line in ours.lines):
            return ""
        outline = item.outline() if ours.verdict is not Verdict.PASS else None  # A later line may use one.
        return "" if outline and any(self._other.is_named_in(line.text) for line in outline.commands) else _NO_TOOL

    def _lacking(self, ours: Transcript) -> list[str]:
        programs = {step.executable for step in ours.steps if step.executable and self._other.folder}
        absent = (path for path in programs if not (self._other.has(program_name(path)) or ".tmp" in path))
        names = {program_name(path) for path in absent if os.path.dirname(_real(path)) not in _SYSTEM_FOLDERS}
        return sorted(name for name in names - CHECKERS if not name.startswith("python"))

    def _why_unused(self, item: LitItem, theirs: Transcript) -> str:
        """Two runs of one compiler must not pass for proof that nothing has changed."""
        other, is_used = self._other, isinstance(item, HarnessItem) or theirs.error is not None
        for step in theirs.steps:
            name = program_name(step.argv[0]) if step.argv else ""
            is_others = other.holds(step.executable or "")
            if name in DXC_NAMES and other.library and not is_others and step.route is not Route.IN_PROCESS:
                return _NEEDS_EXECUTABLE.format(name)
            if name == "bash" and other.library and not other.holds_dxc:
                dxc = self._dxc.executable(item.folder.config)
                if dxc and os.path.isfile(dxc):  # Only where there is none does bash get one that uses the library.
                    return _NEEDS_EXECUTABLE.format("dxc")
            starts_one = name == "bash" or any(other.holds(word) or other.has(word) for word in step.argv[1:])
            is_used |= is_others or starts_one or (name in DXC_NAMES and other.library is not None)
        return "" if is_used else _NO_TOOL

    def _both(self, item: LitItem, ours: Transcript, most_seconds: float) -> tuple[Run, Run]:
        if isinstance(item, HarnessItem):
            deadline = time.monotonic() + (self._config.option.lit_timeout or most_seconds)
            return Run(item.run_on(self._session(item), deadline, Variant(keep_going=True)), {}), Run(ours, {})
        assert isinstance(item, ScriptItem)
        output, source = os.path.join(item.folder.exec_path, "Output"), item.folder.source_path
        may_write = ours.verdict is not Verdict.PASS or any("Output" in line.text for line in ours.lines)

        def written() -> list[str]:
            return owned_by(output, source, item.name) if may_write else []

        entries = written()
        new = run_with_files(ours, (os.path.join(output, name) for name in entries))
        with set_aside(output, entries) as made:
            try:
                theirs = item.run(
                    Variant(tools=functools.partial(self._adapt, item, ours, most_seconds), keep_going=True)
                )
            finally:
                made += written()
            return run_with_files(theirs, (os.path.join(output, name) for name in made)), new

    def _adapt(self, item: ScriptItem, ours: Transcript, most_seconds: float, options: RunOptions) -> RunOptions:
        def find_tool(command: Command) -> Tool | None:
            if self._other.library and command.name in DXC_NAMES:
                return self._dxc.find(command)
            tool = options.tools.find_tool(command=command)
            return unless_repeated(tool, ours) if tool and command.name == "FileCheck" else tool

        config = item.folder.config
        stand_ins = self._stand_ins_for if self._other.library else options.tools.stand_ins
        env = {name: value for name, value in {**config.environment, **options.env_changes}.items() if value}
        return dataclasses.replace(
            options,
            tools=dataclasses.replace(options.tools, find_tool=find_tool, stand_ins=stand_ins, declined={}),
            env_changes={**options.env_changes, **self._other.environment(env)},
            rewrite=functools.partial(self._other.rewritten, own_folders=self._own_folders(item)),
            most_seconds=most_seconds,
        )

    def _stand_ins_for(self, config: Any) -> str:
        from pytest_dxil.run.tools.stand_ins import write_stand_ins

        if config not in self._stand_ins:
            self._stand_ins[config] = tempfile.mkdtemp(prefix="other-", dir=runtime_of(self._config).scratch.path())
            write_stand_ins(self._stand_ins[config], config, self._other.library)
        return self._stand_ins[config]

    def _session(self, item: LitItem) -> Session:
        return self._dxc.session(item.home.dxc_config if isinstance(item, HarnessItem) else item.folder.config)

    def _own_folders(self, item: LitItem) -> tuple[str, ...]:
        folder = item.home.folder
        if folder is None:
            return as_prefixes(str(item.home.path))
        return as_prefixes(folder.source_path, os.path.join(folder.exec_path, "Output"))

    def _tool_folders(self, theirs: Transcript, ours: Transcript) -> set[str]:
        programs = {step.executable for step in (*theirs.steps, *ours.steps) if step.executable}
        return {os.path.dirname(path) for path in programs if self._other.has(program_name(path))}

    def _parting(self, item: LitItem, theirs: Transcript, ours: Transcript, lines: list[int]) -> str:
        from pytest_dxil.features.compare.bisecting import where_they_part

        if isinstance(item, ScriptItem) and any(step.piped and not step.check for step in ours.steps):
            with contextlib.suppress(OSError):
                ours = item.run(Variant(record=True))
        sessions = (lambda: self._session(item), lambda: dxc_session(item))
        return where_they_part(theirs, ours, lines, sessions, _BISECT_SECONDS)
