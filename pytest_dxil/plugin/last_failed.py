"""Lets `--lf` and `--ff` know what has failed or passed under `dxil-lit` or lit since pytest last ran.

lit keeps each test's latest time in `.lit_test_times.txt`, negative for a failure. pytest's cache has a copy of that
file as pytest last saw it, so a line that the copy lacks is a run that pytest has not heard of.
"""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.items import LitItem
from pytest_dxil.report.text import printable

_KEY = "cache/lastfailed"


def records_of(items: Iterable[pytest.Item]) -> dict[str, str]:
    """Return the path of lit's record for each suite that has one, with the folder of the suite's tests."""
    roots = {}
    for home in {item.home for item in items if isinstance(item, LitItem)}:
        if home.folder and not home.id_suffix:
            depth = len(home.folder.parts)
            roots[home.folder.suite.exec_root] = home.path.parents[depth - 1] if depth else home.path
    records = {os.path.join(folder, ".lit_test_times.txt"): str(root) for folder, root in roots.items()}
    return {record: root for record, root in records.items() if os.path.isfile(record)}


def tell_this_run(config: pytest.Config, items: list[pytest.Item]) -> None:
    news = _news(config, records_of(items), config.cache.get(_KEY, {}))
    private.set_last_failed(config, {item: news[item.nodeid] for item in items if item.nodeid in news})


def tell_later_runs(config: pytest.Config, records: Mapping[str, str], ran: Collection[str]) -> None:
    """Call it after pytest has stored its own failures. Its word on the tests that it `ran` is newer than lit's."""
    failures = config.cache.get(_KEY, {})
    with contextlib.suppress(OSError):  # As pytest does for a cache that it cannot write.
        if news := _news(config, records, failures):
            failures.update({name: fails for name, fails in news.items() if name not in ran})
            config.cache.set(_KEY, {name: True for name, fails in failures.items() if fails})
        for record in records:
            if _is_new(config, record):
                shutil.copy2(record, _copy_of(config, record))


def _news(config: pytest.Config, records: Mapping[str, str], failures: Collection[str]) -> dict[str, bool]:
    """Return by node id whether a test fails now. Of those that pass it has only the known `failures`."""
    news: dict[str, bool] = {}
    for record, root in records.items():
        if not _is_new(config, record):
            continue
        lines = (line.partition(" ") for line in _lines(record) - _lines(_copy_of(config, record)))
        fails = {os.path.normpath(os.path.join(root, name)): seconds.startswith("-") for seconds, _, name in lines}
        news |= {name: False for name in failures if os.path.normpath(config.rootpath / name) in fails}
        for path in (path for path, has_failed in fails.items() if has_failed):
            # A format may find many tests in a file. lit's pieces of a GoogleTest binary are no tests of pytest's.
            if os.path.exists(path.partition("::")[0]) or os.path.isfile(os.path.dirname(path)):
                is_near = Path(path).drive == config.rootpath.drive
                name = os.path.relpath(path, config.rootpath) if is_near else path
                news[printable(name.replace(os.sep, "/"))] = True
    return news


def _copy_of(config: pytest.Config, record: str) -> Path:
    return config.cache.mkdir("dxil") / f"lit-times-{hashlib.sha256(os.fsencode(record)).hexdigest()[:16]}"


def _is_new(config: pytest.Config, record: str) -> bool:
    try:
        return not filecmp.cmp(record, _copy_of(config, record))
    except OSError:
        return os.path.isfile(record)


def _lines(path: str | Path) -> set[str]:
    try:
        return set(os.fsdecode(Path(path).read_bytes()).splitlines())
    except OSError:
        return set()
