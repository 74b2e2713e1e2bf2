"""The other compiler, and how a test's commands are turned to it."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping

from pytest_dxil.dxc.executables import LIBRARY_NAME, library_of
from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.errors import InputError
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.system.programs import LIBRARY_PATH_VARIABLE, find_program, program_name
from pytest_dxil.system.quoting import to_paste

CHECKERS = frozenset(["FileCheck", "filecheck", "not", "count", "split-file", "diff", "cmp", "fc", "xfail"])
"""They judge a compiler's output, and are no part of it."""
_ROOT = r"(?:/|[A-Za-z]:[/\\])"
_PATH = re.compile(rf"""(?<=["']){_ROOT}[^"'\n]+(?=["'])|(?<![^\s=|&;(`]){_ROOT}[^\s"'|&;<>()`]+""")
_WORD = re.compile(r"""[^\s"'|&;<>()`=]+""")
_HEADERS = re.compile(r"clang[/\\][\d.]+(?=[/\\]|$)")


class Other:
    """`given` is a folder of tools, a DXC library or `demo`. Raises InputError if it is none of them."""

    def __init__(self, given: str) -> None:
        self.given = given
        self.folder = ""
        """Empty for a library."""
        self.library: str | None = given
        self._names: dict[str, str] = {}
        self._is_program = functools.cache(lambda path: find_program(path, {}, os.curdir) is not None)
        if os.path.isdir(given):
            self._read_folder(given)
        elif given != DEMO and not os.path.isfile(given):
            raise InputError("there is no such folder of tools or DXC library", given)

    def _read_folder(self, given: str) -> None:
        if not _programs_in(given) and _programs_in(inner := os.path.join(given, "bin")):
            given = inner
        self.folder, self._names = given, _programs_in(given)
        libraries = [os.path.join(given, each, LIBRARY_NAME) for each in (".", "lib", "../lib")]
        if dxc := self._names.get("dxc"):
            self.library = library_of(dxc, "dxc", {})
        else:
            self.library = next(map(os.path.normpath, filter(os.path.isfile, libraries)), None)
        if not (self._names or self.library):
            raise InputError(f"this folder has no programs, and no {LIBRARY_NAME}", given)

    def has(self, name: str) -> bool:
        return name in self._names or (name in DXC_NAMES and self.library is not None)

    @property
    def holds_dxc(self) -> bool:
        return "dxc" in self._names

    def is_named_in(self, text: str) -> bool:
        return any(self.has(program_name(word)) for word in _WORD.findall(text))

    def holds(self, path: str) -> bool:
        own = self._names.get(program_name(path))
        return own is not None and _slashed(path) == _slashed(own)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """A config may point the loader at its own build's libraries, which the other's tools must not load."""
        changes = {"PATH": self.folder} if self._names else {}
        if self._names and LIBRARY_PATH_VARIABLE != "PATH" and env.get(LIBRARY_PATH_VARIABLE):
            changes[LIBRARY_PATH_VARIABLE] = os.pathsep.join([self.folder, _libraries_of(self.folder)])
        return {name: os.pathsep.join(filter(None, [first, env.get(name)])) for name, first in changes.items()}

    def rewritten(self, command: str, own_folders: tuple[str, ...]) -> str:
        """Replace each tool that is named by its path, and the plugins and headers of its build.

        What lies in `own_folders` belongs to the test.
        """
        paths = {path for path in _PATH.findall(command) if not _slashed(path).startswith(own_folders)}
        twins = {path: twin for path in paths if (twin := self._names.get(program_name(path)))}
        twins = {path: twin for path, twin in twins.items() if self._is_program(path)}
        for libraries in {_libraries_of(os.path.dirname(tool)) for tool in twins}:
            inside = (path for path in paths if os.path.normpath(path).startswith(libraries + os.sep))
            twins = {**{path: twin for path in inside for twin in self._twins_in_lib(path, libraries)}, **twins}

        def replacement(found: re.Match[str]) -> str:
            if (twin := twins.get(found[0])) is None:
                return found[0]
            twin = twin.replace(os.sep, "/")
            return twin if command[found.start() - 1 : found.start()] in ("'", '"') else to_paste([twin])

        return _PATH.sub(replacement, command) if twins else command

    def _twins_in_lib(self, path: str, libraries: str) -> Iterator[str]:
        """Clang's headers lie in a folder that is named after its version."""
        rest = _HEADERS.sub("clang/*", glob.escape(os.path.relpath(path, libraries)))
        yield from sorted(glob.glob(os.path.join(glob.escape(_libraries_of(self.folder)), rest)))[-1:]


def as_prefixes(*folders: str) -> tuple[str, ...]:
    return tuple(_slashed(os.path.join(folder, "")) for folder in folders)


def _slashed(path: str) -> str:
    return os.path.normcase(path).replace(os.sep, "/")


def _libraries_of(folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.pardir, "lib"))


def _programs_in(folder: str) -> dict[str, str]:
    try:
        names = set(map(program_name, os.listdir(folder))) - CHECKERS
    except OSError as error:
        if os.path.isdir(folder):
            raise InputError(f"cannot be read: {error.strerror}", folder) from None
        return {}
    names = {name for name in names if not re.search(r"\.(dll|dylib|so[.\d]*|lib|pdb)$", name)}
    return {name: path for name in names if (path := find_program(name, {"PATH": folder}, folder))}
