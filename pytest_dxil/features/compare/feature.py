"""Runs each test with the other compiler, or says why it cannot."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from collections.abc import Mapping

from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.features.compare.note import SKIPPED, Comparison
from pytest_dxil.features.compare.other import Other, as_prefixes
from pytest_dxil.features.compare.outputs import Run, compare
from pytest_dxil.features.feature import Feature, Settings, Summary, Test
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.run.variant import Tools, Variant
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Route, Transcript, Verdict

_BISECT_SECONDS = 60.0
_LEAST_SECONDS = 15.0
_TIMES_SLOWER = 50
"""In a test with no time limit, the other compiler counts as hung after both of these."""
_NEEDS_EXECUTABLE = "they need the executable {}, which the other compiler lacks"
_NO_TOOL = "they run none of the other compiler's tools"


class Compare(Feature[Comparison]):
    reads_output = True
    note_format = 2

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._start = 0.0
        if settings.command == "dxil-merge":
            return
        self._label: str = settings.get("lit_compare")
        if not self._label:
            flag = "--lit-compare-ignore" if settings.get("lit_compare_ignore") else "--lit-compare-html"
            raise InputError(f"{flag} needs --lit-compare, with a folder of tools or a DXC library")
        try:
            self._ignored = [re.compile(pattern) for pattern in settings.get("lit_compare_ignore")]
        except re.error as error:
            raise InputError(f"--lit-compare-ignore: {error.pattern!r} is no regular expression: {error}") from None
        try:
            self._other = Other(DEMO if self._label == DEMO else os.path.abspath(settings.path("lit_compare") or ""))
        except InputError as error:
            raise InputError(f"--lit-compare: {error}") from None

    def check(self) -> None:
        if error := self._other.library_error():
            raise InputError(f"--lit-compare: {error}")

    def before(self, test: Test) -> None:
        self._start = time.monotonic()

    def observe(self, test: Test, transcript: Transcript) -> Comparison:
        try:
            return self._compare(test, transcript, time.monotonic() - self._start)
        except Exception as error:  # Nothing that happens here may change the test's verdict.
            return Comparison(self._label, f"the comparison failed with {type(error).__name__}: {error}"[:200])

    def summarize(self, notes: Mapping[str, Comparison]) -> Summary:
        from pytest_dxil.features.compare.totals import Totals

        totals, page = Totals(notes), self.settings.path("lit_compare_html")
        return Summary(totals.title, totals.lines(self.settings.verbose), pages={page: totals.html()} if page else {})

    def _compare(self, test: Test, ours: Transcript, seconds: float) -> Comparison:
        other = self._other
        note = Comparison(self._label, self._why_not(test, ours), other.lacking(ours.steps, _own_folders(test)))
        if note.why_not:
            return note
        rewrite = functools.partial(other.rewritten, own_folders=_own_folders(test))
        tools = Tools(rewrite, other.environment, other.library)
        # Listing a large `Output` folder for each of its tests would take quadratic time.
        has_files = ours.verdict is not Verdict.PASS or any("Output" in line.text for line in ours.lines)
        new = Run(ours, test.files(ours) if has_files else {})
        with test.files_set_aside() if has_files else contextlib.nullcontext():
            limit = max(_LEAST_SECONDS, _TIMES_SLOWER * seconds)
            theirs = test.run(Variant(tools=tools, keep_going=True, seconds=limit))
            old = Run(theirs, test.files(theirs) if has_files else {})
        if why_not := self._why_unused(test, theirs):
            return Comparison(self._label, why_not)
        programs = {step.executable for step in (*theirs.steps, *ours.steps) if step.executable}
        tool_folders = {os.path.dirname(path) for path in programs if other.has(program_name(path))}
        noise = Noise(_own_folders(test), tool_folders, self._ignored)
        with_views = bool(self.settings.get("lit_compare_html") or self.settings.get("lit_results"))
        lines = compare(note, old, new, noise, self.settings.path("dxc_source"), with_views)
        if note.differs and self.settings.get("lit_bisect"):
            note.parting = self._divergence(test, theirs, ours, lines)
        return note

    def _why_not(self, test: Test, ours: Transcript) -> str:
        if ours.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED):
            return SKIPPED
        if test.kind == "harness":
            return "" if self._other.library else _NO_TOOL
        if test.kind != "script" or ours.lit_result is not None:
            return "a format other than lit's ShTest runs them"
        if any(self._other.is_used_by(line.text, _own_folders(test)) for line in ours.lines):
            return ""
        outline = test.outline() if ours.verdict is not Verdict.PASS else None  # A later line may use one.
        later = outline.commands if outline else []
        return "" if any(self._other.is_used_by(line.text, _own_folders(test)) for line in later) else _NO_TOOL

    def _why_unused(self, test: Test, theirs: Transcript) -> str:
        """Two runs of one compiler must not pass for proof that nothing has changed."""
        other, is_used = self._other, test.kind == "harness" or theirs.error is not None
        for step in theirs.steps:
            is_others = other.holds(step.executable or "")
            if step.name in DXC_NAMES and other.library and not is_others and step.route is not Route.IN_PROCESS:
                return _NEEDS_EXECUTABLE.format(step.name)
            # Only where the suite has no `dxc` does bash get one that uses the library.
            if step.name == "bash" and other.library and not other.holds_dxc and _has_own_dxc(test):
                return _NEEDS_EXECUTABLE.format("dxc")
            names_one = step.name == "bash" or any(other.is_named_by(word) for word in step.argv[1:])
            is_used |= is_others or names_one or (step.name in DXC_NAMES and other.library is not None)
        return "" if is_used else _NO_TOOL

    def _divergence(self, test: Test, theirs: Transcript, ours: Transcript, lines: list[int]) -> str:
        from pytest_dxil.features.compare.divergence import divergence_of

        if test.kind == "script":
            ours = test.run(Variant(record=True))
        sessions = (lambda: test.dxc(self._other.library), test.dxc)
        return divergence_of(theirs, ours, lines, sessions, _BISECT_SECONDS, test.config)


def _own_folders(test: Test) -> tuple[str, ...]:
    """Return the folders whose files are the test's own, and no part of a build."""
    return as_prefixes(os.path.dirname(test.path), *filter(None, [test.output_folder]))


def _has_own_dxc(test: Test) -> bool:
    from pytest_dxil.run.tools.dxc import DxcTools

    return os.path.isfile(DxcTools(None).executable(test.config) or "")


FEATURE = Compare
