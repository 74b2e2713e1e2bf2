"""`--lit-update` and `--lit-update-diff`."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.errors import InputError
from pytest_dxil.plugin.run.changes import ledger_of, note_change, printable, shown, shows_only
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.transcript import Step, Transcript, Verdict
from pytest_dxil.update import safety
from pytest_dxil.update.draft import Draft, Place, read_if_present
from pytest_dxil.update.generated.generators import BUILT_IN
from pytest_dxil.update.ledger import Ledger, on_trial
from pytest_dxil.update.sharing import Mentions


def _scratch(transcript: Transcript) -> str:
    """A script starts in the folder that holds the one of `%t`."""
    return os.path.join(transcript.steps[0].cwd, "Output")


def _suite_folder(item: LitItem) -> Path:
    return Path(item.home.folder.suite.source_root) if item.home.folder else item.path.parent


class Update(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._changes: list[list[Any]] = []
        self._refusals: dict[str, str] = {}
        self._items: list[LitItem] = []
        self._first_run = contextlib.ExitStack()

    @pytest.hookimpl(trylast=True)
    def pytest_lit_check_generator(self, name: str) -> CheckGenerator | None:
        return BUILT_IN.get(name)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Tests that are deselected later, or left to another shard, still need their goldens."""
        if isinstance(item, LitItem):
            self._items.append(item)

    @functools.cached_property
    def _ledger(self) -> Ledger:
        return ledger_of(self.config)

    @functools.cached_property
    def _mentions(self) -> Mentions:
        return Mentions({os.fspath(item.path) for item in self._items})

    def before_run(self, item: LitItem) -> None:
        if runtime_of(self.config).is_worker:
            self._first_run.enter_context(self._ledger.turn(os.fspath(item.path)))

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        self._first_run.close()
        try:
            return (transcript.verdict.is_failure and self._update(item, transcript)) or transcript
        except OSError as error:
            item.notes["not_updated"] = printable(f"{error.filename}: {error.strerror}")
        except InputError as error:
            path = error.path and shown(self.config, error.path)
            is_obvious = not error.line and error.path == os.fspath(item.path)
            reason = error.cause if is_obvious else str(InputError(error.cause, path, error.line))
            item.notes["not_updated"] = printable(reason)
        return transcript

    def _update(self, item: LitItem, transcript: Transcript) -> Transcript | None:
        """Return the run that passed, if the files were written."""
        if transcript.verdict != Verdict.FAIL:
            raise InputError(f"its verdict is {transcript.verdict.value}, which no new expectation would change")
        if not transcript.steps:
            raise transcript.error or InputError("it ran no FileCheck or diff command of its own")
        named = {os.fspath(item.path)}.union(*map(Step.named_files, transcript.steps))
        draft = Draft({})
        if not self._ledger.any_tried(named):
            try:
                self._propose(item, transcript, draft)
            except InputError:
                if not self._ledger.any_tried(named | set(draft.originals)):
                    raise
        named.update(draft.originals)
        with self._ledger.lock:
            if self._ledger.any_tried(named):  # For another test, so what we saw of the files may be out of date.
                draft = Draft(self._ledger.latest(named) if shows_only(self.config) else {})
                self._propose(item, transcript, draft)
            elif not draft.originals:
                raise InputError("it passes when it is run again, so its output is not the same from run to run")
            return self._commit(item, draft)

    def _run(self, item: LitItem, overlay: Mapping[str, bytes], keep_going: bool = False) -> Transcript:
        with self._ledger.turn(os.fspath(item.path)):
            return item.run(keep_going=keep_going, overlay=overlay)

    def _propose(self, item: LitItem, transcript: Transcript, draft: Draft) -> None:
        from pytest_dxil.extract.record import is_unedited
        from pytest_dxil.update.proposal import Subject, propose

        path = os.fspath(item.path)
        if is_unedited(read_if_present(path) or b""):
            from pytest_dxil.plugin.features.extract import updated_test

            if (new := updated_test(item, old := draft.read(Place(path)))) != old:
                safety.refuse_changed_script(old, new)
                draft.write(Place(path), new)
            return
        roots = {form(root) for root in (self.config.rootpath, _suite_folder(item)) for form in (str, os.path.realpath)}
        subject = Subject(
            path=path,
            roots=sorted(roots),
            scratch=_scratch(transcript),
            run=lambda overlay: self._run(item, overlay, keep_going=True),
            find_generator=lambda name: item.ihook.pytest_lit_check_generator(name=name),
        )
        propose(subject, draft)

    def _commit(self, item: LitItem, draft: Draft) -> Transcript | None:
        writes = not shows_only(self.config)
        for path in draft.changes:
            self._ledger.mark_tried(path)
        relying = [each for each in self._sharers(item, draft) if not self._run(each, draft.pending).verdict.is_failure]
        with on_trial(draft, writes=writes) as keep:
            rerun = self._run(item, {}) if writes else None
            if rerun and rerun.verdict not in (Verdict.PASS, Verdict.FLAKYPASS):
                line = rerun.lines[-1].line if rerun.lines else None
                raise InputError("it still fails with the edit, so that was taken back", item.path, line)
            for other in relying:
                if self._run(other, {} if writes else draft.overlay).verdict.is_failure:
                    raise InputError(f"the edit would make {other.nodeid} fail, which reads the same file")
            keep()
        for path, content in draft.changes.items():
            note_change(item, self._ledger, path, draft.originals[path], content)
        return rerun

    def _sharers(self, item: LitItem, draft: Draft) -> list[LitItem]:
        shared = (path for path in draft.changes if path != os.fspath(item.path))
        tests = {test for path in shared for test in self._mentions.tests_naming(path)}
        return [other for other in self._items if other is not item and os.fspath(other.path) in tests] if tests else []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = notes_of(report)
        self._changes += notes.get("changes", ())
        if "not_updated" in notes:
            self._refusals[report.nodeid] = notes["not_updated"]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        verb = "would update" if shows_only(self.config) else "updated"
        latest = {name: (size, patch) for name, _, size, patch in sorted(self._changes)}
        terminalreporter.section(f"{verb} {len(latest)} file{'s' * (len(latest) != 1)}")
        for name, (size, _) in latest.items():
            terminalreporter.line(f"{verb} {name} ({size})")
        for test, reason in sorted(self._refusals.items()):
            terminalreporter.line(f"not updated {test}: {reason}", yellow=True)
        for _, patch in latest.values():
            terminalreporter.write(patch)


FEATURE = Update
