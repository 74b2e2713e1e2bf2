"""What the updater needs that only pytest's side has: tests that were not collected, and items that make a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.plugin.options import may_have_run_lines
from pytest_dxil.plugin.items import Home, ScriptItem
from pytest_dxil.run.suite.discovery import Folder


def apply_change(item: Any, path: str | os.PathLike[str], seen: bytes, new: bytes) -> bool:
    """Have the update replace what was `seen` in a file. Return False under `--lit-update-diff`, which writes nothing.

    Raises InputError if the file is not to be edited.
    """
    update = item.config.pluginmanager.get_plugin("dxil-features.update").feature
    item.notes["update"] = update.to_json(update.note_of_file(os.path.abspath(path), seen, new))
    return not item.config.option.lit_update_diff


def items_of_suite(item: ScriptItem) -> Iterator[ScriptItem]:
    suite = item.folder.suite
    for folder, names in _folders(item, Folder(suite, (), suite.config)):
        path = Path(folder.source_path)
        home = Home(item.home.runtime, path, path, folder)
        yield from (ScriptItem.from_parent(item.session, name=name, home=home) for name in names)


def _folders(item: ScriptItem, folder: Folder) -> Iterator[tuple[Folder, list[str]]]:
    """Yield the names of the tests in each folder. One whose config is broken has none that pass."""
    has_config = not hasattr(folder.config, "creates_output_on_use")
    try:
        folder = item.home.runtime.suites.folder(folder.suite, folder.parts) if has_config else folder
        entries = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in os.scandir(folder.source_path))
    except (InputError, OSError):
        return
    files = [name for name, is_folder in entries if not is_folder]
    if not has_config:
        named = (name for name in files if name.endswith(tuple(item.config.getini("lit_suffixes"))))
        yield folder, [name for name in named if may_have_run_lines(Path(folder.source_path, name))]
    elif folder.has_scripts:
        yield folder, folder.select_by_suffix(files)
    for name in (name for name, is_folder in entries if is_folder and folder.searches(name) and name[0] != "."):
        inner = Folder(folder.suite, (*folder.parts, name), folder.config)
        if not item.home.runtime.suites.config_in(inner.source_path):
            yield from _folders(item, inner)
