"""Which part of a folder the command line names, also where it names tests by their place in a build tree."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.runtime import runtime_of

Selection: TypeAlias = "dict[str, Selection] | None"
"""The selected entries of a folder, each with its own selection. None is all of it."""

REDIRECTED = pytest.StashKey[dict[Path, Selection]]()
"""For the folder of a config whose tests are somewhere else, which of those tests were named."""


def selection_in(session: pytest.Session, folder: Path) -> Selection:
    named = private.named_paths(session)
    if folder in named or not named.isdisjoint(folder.parents):
        return None
    return _selection_of(path.relative_to(folder).parts for path in named if path.is_relative_to(folder))


def redirect_arguments(config: pytest.Config, paths: Sequence[Path]) -> None:
    """Put its config's folder in place of a path in a build tree, which lit takes although it does not exist."""
    Protocol.start(config)
    suites = runtime_of(config).suites
    named: dict[Path, list[tuple[str, ...]]] = {}
    arguments = list(config.args)
    for index, path in enumerate(paths):
        try:
            suite, parts = suites.locate(str(path))
        except InputError:
            # An item will tell the cause, if pytest finds the argument.
            if not path.exists() and (broken := next(filter(None, map(suites.config_in, path.parents)), None)):
                arguments[index] = broken
            continue
        if suite is None:
            continue
        root = path.parents[len(parts) - 1] if parts else path
        if not is_same_folder(root, suite.source_root) and os.path.exists(suite.getSourcePath(parts)):
            named.setdefault(root, []).append(parts)
            arguments[index] = str(root)
    if arguments != config.args or named:
        nested = {str(root) for root in named if not named.keys().isdisjoint(root.parents)}
        config.args = [argument for argument in dict.fromkeys(arguments) if argument not in nested]
    config.stash[REDIRECTED] = {
        root: _selection_of(places) for root, places in named.items() if set(paths).isdisjoint(root.parents)
    }


def drop_nested_arguments(config: pytest.Config) -> None:
    """pytest 8 loses a folder's own tests if something inside it is named too. pytest 9 does what we do here."""
    if int(pytest.version_tuple[0]) < 9 and not config.option.keepduplicates:
        paths = {argument: options.argument_path(config, argument) for argument in config.args}
        named = set(paths.values())
        config.args = [name for name, path in paths.items() if named.isdisjoint(path.parents) or not path.exists()]


def redirected_below(config: pytest.Config, folder: Path) -> list[Path]:
    """Return the outermost redirected folders inside this one. Its collector stands for them among the arguments."""
    inside = {root for root in config.stash.get(REDIRECTED, {}) if folder in root.parents}
    return sorted(root for root in inside if inside.isdisjoint(root.parents))


def is_same_folder(path: Path, real_path: str) -> bool:
    return str(path) == real_path or os.path.realpath(path) == os.path.realpath(real_path)


def _selection_of(places: Iterable[tuple[str, ...]]) -> Selection:
    by_entry: dict[str, list[tuple[str, ...]]] = {}
    for place in places:
        if not place:
            return None
        by_entry.setdefault(place[0], []).append(place[1:])
    return {entry: _selection_of(rest) for entry, rest in by_entry.items()}
