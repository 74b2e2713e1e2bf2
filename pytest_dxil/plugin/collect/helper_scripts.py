"""Tells a script that RUN lines call from a module of Python tests, when both are named `test_*.py`.

pytest would import the script, which then runs with pytest's arguments, and may exit.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

_SEARCHES = pytest.StashKey[dict[object, tuple[set[str], Iterator[str]]]]()
# Not compiled here, since every run with a test in Python imports this module.
_USES_PYTEST = rb"(?m)^\s*(?:import|from) pytest"
_COMMAND = rb"(?:RUN|DEFINE):.*\.py\b.*"
_SCRIPT = r"(?:%/?[Sp]/(?P<folder>[\w./+-]*/)?)?(?P<name>[\w.+-]+\.py)\b"


def is_helper_script(path: Path, parent: pytest.Collector) -> bool:
    """Whether a RUN line or a substitution names the file. One that imports pytest is pytest's in any case."""
    config, home = parent.config, getattr(parent, "home", None)
    if home is None:  # With no config, the RUN lines of its own folder and of those above count.
        suffixes = tuple(config.getini("lit_suffixes"))
        roots = [path.parent, *(each for each in path.parent.parents if each.is_relative_to(config.rootpath))]
        is_called = any(_is_called(config, path, str(root), suffixes, False) for root in roots)
        return is_called and not re.search(_USES_PYTEST, _read(str(path)))
    if re.search(_USES_PYTEST, _read(str(path))):
        return False
    if not (folder := home.folder):  # Its config is broken, so any file may be a test.
        return _is_called(config, path, str(path.parent), ("",), True)
    named = (found["name"] for _, value in folder.config.substitutions for found in re.finditer(_SCRIPT, str(value)))
    suffixes = (*folder.config.suffixes, *folder.suite.config.suffixes)
    return path.name in named or _is_called(config, path, folder.suite.source_root, suffixes, True)


def _is_called(config: pytest.Config, script: Path, root: str, suffixes: tuple[str, ...], is_deep: bool) -> bool:
    """Read only as many tests as it takes, and each once, since a suite may be large."""
    searches = config.stash.setdefault(_SEARCHES, {})
    if (root, suffixes) not in searches:
        searches[root, suffixes] = set(), _scripts_called_in(_files(root, suffixes, is_deep))
    called, unread = searches[root, suffixes]
    spellings = script.name, os.path.realpath(script)
    while called.isdisjoint(spellings):
        if (name := next(unread, None)) is None:
            return False
        called.add(name)
    return True


def _scripts_called_in(paths: Iterable[str]) -> Iterator[str]:
    """Yield the path of each script that is named from `%S`, and the bare name of any other."""
    for path in paths:
        text = _read(path)
        for command in re.findall(_COMMAND, text) if b".py" in text else ():
            for found in re.finditer(_SCRIPT, os.fsdecode(command)):
                beside = os.path.join(os.path.dirname(path), found["folder"] or "", found["name"])
                yield os.path.realpath(beside) if found[0].startswith("%") else found["name"]


def _files(root: str, suffixes: tuple[str, ...], is_deep: bool) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if is_deep and name not in ("Output", ".git")]
        yield from (os.path.join(folder, name) for name in names if name.endswith(suffixes))


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return b""
