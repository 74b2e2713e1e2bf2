"""How any item changes a user's file under `--lit-update`, and gets it listed in the summary."""

from __future__ import annotations

import os
from typing import Any

import pytest

from pytest_dxil.features.update import guard
from pytest_dxil.features.update.draft import read_if_present
from pytest_dxil.features.update.ledger import Ledger, written
from pytest_dxil.features.update.patch import count_lines, unified_patch
from pytest_dxil.plugin.run.runtime import runtime_of


def apply_change(item: pytest.Item, path: str | os.PathLike[str], seen: bytes, new: bytes) -> bool:
    """Write a file and list it in the summary. Under --lit-update-diff, record the patch instead and return False.

    `new` was made from `seen`. Raises InputError if the file was saved since, or is not to be edited.
    """
    ledger, writes, name = ledger_of(item.config), not shows_only(item.config), os.path.abspath(path)
    with ledger.lock:
        if (old := read_if_present(name)) != new:
            guard.check_file(name)
            ledger.mark_tried(name, old)
            if writes:
                with written({name: new}, {name: None if old is None else seen}) as keep:
                    keep()
            note_change(item, ledger, name, new)
    return writes


def ledger_of(config: pytest.Config) -> Ledger:
    return Ledger(runtime_of(config).shared_folder)


def shows_only(config: pytest.Config) -> bool:
    return bool(config.getoption("lit_update_diff"))


def shown(config: pytest.Config, path: str) -> str:
    folder = os.path.realpath(config.invocation_params.dir)
    is_reachable = os.path.splitdrive(folder)[0] == os.path.splitdrive(path)[0]
    return (os.path.relpath(os.path.realpath(path), folder) if is_reachable else path).replace(os.sep, "/")


def printable(data: str | bytes) -> str:
    """A report crosses from a worker as UTF-8."""
    raw = data if isinstance(data, bytes) else data.encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def note_change(item: Any, ledger: Ledger, path: str, new: bytes) -> None:
    """The note covers all of the run's edits of the file so far, so the last one alone is shown."""
    name = shown(item.config, path)
    edits, first = ledger.record(path, new)
    patch = unified_patch(name, first, new)
    added, removed = count_lines(patch)
    change = [printable(name), edits, f"+{added} -{removed}", printable(patch) if shows_only(item.config) else ""]
    item.notes.setdefault("changes", []).append(change)
