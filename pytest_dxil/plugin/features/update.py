"""`--lit-update` and the options that imply it: hands failing tests to the updater, and lists what came of it."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Any

import pytest

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.errors import InputError
from pytest_dxil.features.update import telling
from pytest_dxil.features.update.draft import Draft
from pytest_dxil.features.update.generated.generators import BUILT_IN
from pytest_dxil.features.update.judgement import Judgement
from pytest_dxil.features.update.proposal import has_passed
from pytest_dxil.features.update.updater import Updater
from pytest_dxil.plugin.features.update_subjects import ItemSubject
from pytest_dxil.plugin.run.changes import ledger_of, note_change, printable, shown, shows_only
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.transcript import Transcript


class Update(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._subjects: dict[LitItem, ItemSubject] = {}
        self._first_run = contextlib.ExitStack()
        self._started = 0.0
        self._accepted = {each for ids in config.option.lit_accept for each in ids.split(",")}
        self._notes: dict[str, dict[str, Any]] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_lit_check_generator(self, name: str) -> CheckGenerator | None:
        return BUILT_IN.get(name)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Tests that are deselected later, or left to another shard, still need their goldens."""
        if isinstance(item, LitItem):
            self.add(item)

    def add(self, item: LitItem, lit_name: str | None = None) -> None:
        self._subjects[item] = ItemSubject(item, lit_name)

    @functools.cached_property
    def _updater(self) -> Updater:
        return Updater(
            ledger=ledger_of(self.config),
            scratch=runtime_of(self.config).scratch.path(),
            tests=list(self._subjects.values()),
            writes=not shows_only(self.config),
            afresh=self.config.option.lit_regenerate,
            accepts=lambda judgement: not self._accepted.isdisjoint((judgement.id, "all")),
        )

    def before_run(self, item: LitItem) -> None:
        if item not in self._subjects:  # Another plugin made it after collection.
            self.add(item)
        if runtime_of(self.config).is_worker:
            self._first_run.enter_context(self._updater.ledger.turn(self._subjects[item].path))
        self._started = time.time()

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        self._first_run.close()
        if not (transcript.verdict.is_failure or (self._updater.afresh and has_passed(transcript))):
            return transcript
        subject = self._subjects[item]
        try:
            outcome = self._updater.update(subject, transcript, self._started, functools.partial(self._note, item))
        except OSError as error:
            item.notes["not_updated"] = printable(f"{error.filename}: {error.strerror}")
        except InputError as error:
            path = error.path and shown(self.config, error.path)
            is_obvious = (
                not error.line and error.path and os.path.realpath(error.path) == os.path.realpath(subject.path)
            )
            reason = error.cause if is_obvious else str(InputError(error.cause, path, error.line))
            item.notes["not_updated"] = printable(reason)
        else:
            if not isinstance(outcome, Judgement):
                return outcome.rerun or transcript
            item.notes["judgement"] = outcome.to_json()
        return transcript

    def _note(self, item: LitItem, draft: Draft) -> None:
        for path, content in draft.changes.items():
            note_change(item, self._updater.ledger, path, content)
        if draft.doubts:
            item.notes["accepted"] = Judgement.of("", draft).id
        for edit in draft.hand_edits:
            name = shown(self.config, edit.path)
            item.notes.setdefault("hand_edits", []).append([printable(name), printable(telling.hand_edit(name, edit))])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if notes := notes_of(report):
            self._notes[report.nodeid] = notes

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        notes = dict(sorted(self._notes.items()))
        changes = sorted(change for each in notes.values() for change in each.get("changes", ()))
        patches = {name: patch for name, _, _, patch in changes}
        verb = "would update" if shows_only(self.config) else "updated"
        terminalreporter.section(f"{verb} {len(patches)} file{'s' * (len(patches) != 1)}")
        for line in self.lines_for(notes):
            terminalreporter.line(line, yellow=line.startswith(("not updated", "to review")))
        for unknown in sorted(self._accepted - {each.get("accepted") for each in notes.values()} - {"all"}):
            terminalreporter.line(f"--lit-accept: no test of this run has the judgement {unknown}", yellow=True)
        if any("judgement" in each for each in notes.values()) and not self.config.option.lit_review:
            terminalreporter.line("--lit-review shows each edit to review and asks; --lit-accept=ID writes one")
        terminalreporter.write("".join(patches.values()))

    def lines_for(self, notes: dict[str, dict[str, Any]]) -> list[str]:
        """`notes` are those of some tests, by name."""
        is_patch = shows_only(self.config)
        changes = sorted(change for each in notes.values() for change in each.get("changes", ()))
        by_hand: dict[str, list[str]] = {}
        for name, text in (edit for each in notes.values() for edit in each.get("hand_edits", ()) if not is_patch):
            by_hand.setdefault(name, []).extend(text.split("\n"))
        lines = []
        for name, size in {name: size for name, _, size, _ in changes}.items():
            lines += [f"{'would update' if is_patch else 'updated'} {name} ({size})", *by_hand.get(name, ())]
        lines += [f"not updated {test}: {each['not_updated']}" for test, each in notes.items() if "not_updated" in each]
        for judgement in (Judgement.from_json(each["judgement"]) for each in notes.values() if "judgement" in each):
            lines.append(printable(telling.in_short(judgement, functools.partial(shown, self.config))))
        return lines


FEATURE = Update
