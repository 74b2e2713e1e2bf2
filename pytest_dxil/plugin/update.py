"""`--lit-update` and `--lit-update-diff`."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically
from pytest_dxil.plugin.feature import Feature, notes_of
from pytest_dxil.transcript import Transcript, Verdict
from pytest_dxil.update import golden, safety
from pytest_dxil.update.draft import Draft, Place, read_if_present
from pytest_dxil.update.generators import BUILT_IN
from pytest_dxil.update.ledger import Ledger, on_trial
from pytest_dxil.update.patch import count_lines, unified_patch

if TYPE_CHECKING:
    from pytest_dxil.plugin.items import LitItem

_PASSED = (Verdict.PASS, Verdict.FLAKYPASS)
_ATTEMPTS = 4
"""Another worker may change a shared file while we work out an edit of it."""


def apply_change(item: pytest.Item, path: str | os.PathLike[str], new_bytes: bytes) -> bool:
    """Write a file and list it in the summary. Under --lit-update-diff, record the patch instead and return False."""
    old = read_if_present(os.fspath(path))
    writes = not _shows_only(item.config)
    if writes and old != new_bytes:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        write_atomically(path, new_bytes)
    if old != new_bytes:
        _note_change(item, os.fspath(path), old, new_bytes)
    return writes


def _shows_only(config: pytest.Config) -> bool:
    return bool(config.getoption("lit_update_diff"))


def _shown(config: pytest.Config, path: str) -> str:
    folder = os.path.realpath(config.invocation_params.dir)
    is_reachable = os.path.splitdrive(folder)[0] == os.path.splitdrive(path)[0]
    return (os.path.relpath(os.path.realpath(path), folder) if is_reachable else path).replace(os.sep, "/")


def _printable(data: str | bytes) -> str:
    """A report crosses from a worker as UTF-8."""
    raw = data if isinstance(data, bytes) else data.encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def _note_change(item: Any, path: str, old: bytes | None, new: bytes) -> None:
    name = _shown(item.config, path)
    patch = unified_patch(name, old, new)
    added, removed = count_lines(patch)
    change = [_printable(name), f"+{added} -{removed}", _printable(patch) if _shows_only(item.config) else ""]
    item.notes.setdefault("changes", []).append(change)


def _scratch(transcript: Transcript) -> str:
    """A script starts in the folder that holds the one of `%t`."""
    start = next((step.cwd for step in transcript.steps), os.path.dirname(transcript.path))
    return os.path.join(start, "Output")


def _suite_folder(test: Path) -> Path:
    configured = (folder for folder in test.parents if any(folder.glob("lit.cfg*")))
    return next(configured, test.parent)


class Update(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._folder: str = getattr(config, "workerinput", {}).get("lit_update_folder", "")
        if not os.path.isdir(self._folder):
            self._folder = tempfile.mkdtemp(prefix="pytest-dxil-update-")
            config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))
        self._ledger = Ledger(self._folder)
        self._changes: set[tuple[str, ...]] = set()
        self._refusals: dict[str, str] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lit_update_folder"] = self._folder

    @pytest.hookimpl(trylast=True)
    def pytest_lit_check_generator(self, name: str) -> CheckGenerator | None:
        return BUILT_IN.get(name)

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if transcript.verdict in _PASSED:
            self._rely_on_goldens(item, transcript)
        elif transcript.verdict.is_failure:
            try:
                return self._update(item, transcript) or transcript
            except OSError as error:
                item.notes["not_updated"] = _printable(f"{error.filename}: {error.strerror}")
            except InputError as error:
                path = error.path and _shown(self.config, error.path)
                item.notes["not_updated"] = _printable(str(InputError(error.cause, path, error.line)))
        return transcript

    def _rely_on_goldens(self, item: LitItem, transcript: Transcript) -> None:
        for step in transcript.steps:
            if safety.name_of(step) == "diff" and not step.exit_code:
                for operand in golden.split_arguments(step.argv)[1]:
                    path = os.path.join(step.cwd, operand)
                    if os.path.isfile(path) and not path.startswith(_scratch(transcript)):
                        self._ledger.rely_on(path, read_if_present(path) or b"", item.nodeid)

    def _update(self, item: LitItem, transcript: Transcript) -> Transcript | None:
        """Return the run that passed, if the files were written."""
        if transcript.verdict != Verdict.FAIL:
            raise InputError(f"its verdict is {transcript.verdict.value}, which no new expectation would change")
        for _ in range(_ATTEMPTS):
            draft = self._draft(item, transcript)
            with self._ledger.lock:
                if any(read_if_present(path) != content for path, content in draft.originals.items()):
                    continue
                files = {os.fspath(item.path)}.union(*map(safety.files_named_by, transcript.steps))
                if not draft.changes and not any(map(self._ledger.was_changed, files)) and not draft.originals:
                    raise InputError("it passes when it is run again, so its output is not the same from run to run")
                return self._commit(item, draft)
        raise InputError("something else keeps changing its files")

    def _draft(self, item: LitItem, transcript: Transcript) -> Draft:
        from pytest_dxil.extract.record import is_unedited
        from pytest_dxil.update.proposal import Subject, propose

        path = os.fspath(item.path)
        extracted = Draft()
        if is_unedited(old := extracted.read(Place(path))):
            from pytest_dxil.plugin.extract import updated_test

            if (new := updated_test(item, old)) != old:
                safety.refuse_changed_script(old, new)
                extracted.write(Place(path), new)
            return extracted
        roots = {
            form(root) for root in (self.config.rootpath, _suite_folder(item.path)) for form in (str, os.path.realpath)
        }
        subject = Subject(
            path=path,
            roots=sorted(roots),
            scratch=_scratch(transcript),
            run=lambda keep_going, overlay: item.run(keep_going=keep_going, overlay=overlay or None),
            find_generator=lambda name: self.config.hook.pytest_lit_check_generator(name=name),
        )
        return propose(subject)

    def _commit(self, item: LitItem, draft: Draft) -> Transcript | None:
        for path in draft.goldens:
            self._ledger.refuse_rivalry(path, draft.changes[path], item.nodeid)
        rerun = None
        if not _shows_only(self.config):
            with on_trial(draft) as keep:
                rerun = item.run()
                if rerun.verdict not in _PASSED:
                    line = rerun.lines[-1].line if rerun.lines else None
                    raise InputError(f"it still fails with the edit, in the RUN line at {line}, so that was taken back")
                keep()
        for path, content in draft.changes.items():
            _note_change(item, path, draft.originals[path], content)
            self._ledger.mark_changed(path)
            if path in draft.goldens:
                self._ledger.rely_on(path, content, item.nodeid)
        return rerun

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = notes_of(report)
        self._changes.update(map(tuple, notes.get("changes", ())))
        if "not_updated" in notes:
            self._refusals[report.nodeid] = notes["not_updated"]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        verb = "would update" if _shows_only(self.config) else "updated"
        count = len({name for name, _, _ in self._changes})
        terminalreporter.section(f"{verb} {count} file{'s' * (count != 1)}")
        for name, size, _ in sorted(self._changes):
            terminalreporter.line(f"{verb} {name} ({size})")
        for test, reason in sorted(self._refusals.items()):
            terminalreporter.line(f"not updated {test}: {reason}", yellow=True)
        for _, _, patch in sorted(self._changes):
            terminalreporter.write(patch)


FEATURE = Update
