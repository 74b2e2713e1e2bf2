"""What this process reads before its first test: its modules, and the files that conftests and plugins use."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import importlib
import os
import pickle
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from types import FrameType

from pytest_dxil.files import stamp
from pytest_dxil.process.observe import code, events
from pytest_dxil.process.observe.events import Event, PythonLog
from pytest_dxil.process.observe.inputs import UNSURE, Input, read_input

_CONFTEST = "conftest.py"
_RUNNER = {
    *sys.stdlib_module_names,
    "__main__",
    "_pytest",
    "pytest",
    "pluggy",
    "xdist",
    "execnet",
    "pytest_dxil",
    "lit",
}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_IMPORTER = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as s; s.log_imports(*sys.argv[1:3])"


class StartupLog(PythonLog):
    """Keeps each event for the packages whose code was on the stack. With `keeps_all`, `take` has every event too."""

    def __init__(self, keeps_all: bool = False) -> None:
        self.began = time.time_ns()
        self.modules: list[Input] = []
        """What `read_modules` has found."""
        self.keeps_all = keeps_all
        self._earlier_modules = set(sys.modules)
        self._read_modules: set[str] = set()
        self._looked_at: set[bytes] = set()
        self._by_package: dict[str, list[Event]] = defaultdict(list)
        super().__init__()
        sys.meta_path.append(self)

    def close(self) -> None:
        super().close()
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)

    def events_of(self, plugins: Collection[str]) -> list[Event]:
        """Return what the conftests and the packages of these modules did."""
        packages = sorted({_CONFTEST, *(name.partition(".")[0] for name in plugins)})
        return [event for package in packages for event in self._by_package.get(package, ())]

    def missed(self, plugins: Collection[str]) -> list[Event]:
        """Return what those of the modules that were imported before this log began do when another process does so."""
        if not (names := ",".join(self._earlier_modules.intersection(plugins))):
            return []
        from pytest_dxil.process.program import run_program

        with tempfile.TemporaryDirectory() as folder:
            answer = Path(folder, "events")
            has_failed = run_program([sys.executable, "-c", _IMPORTER, answer, names, *sys.path]).exit_code
            return [Event(events.UNKNOWN)] if has_failed else list(pickle.loads(answer.read_bytes()))

    def read_modules(self) -> None:
        """Add the files of our own code, of lit, of plugins and of what configs import to `modules`, each once."""
        package = glob.escape(os.path.dirname(code.FOLDER))
        libraries = [] if self._read_modules else glob.glob(os.path.join(package, "*", "*.so"))
        with self.paused():
            for path in (*libraries, *new_module_files(self._read_modules)):
                name = os.path.basename(path)
                if not (fnmatch.fnmatch(name, "test_*.py") or name.endswith("_test.py")):  # No lit test depends on it.
                    found = read_input("file", os.fsencode(os.path.realpath(path)))
                    is_newer = (stamp(path) or (0,))[0] > self.began
                    self.modules.append(found._replace(value=UNSURE, stamp=None) if is_newer else found)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As the last finder of modules, this hears of each import that fails, and notes where it looked in vain."""
        for folder in (path or sys.path) if _packages_on_stack() else ():
            for suffix in ("", ".py"):
                self._note(events.LOOK, os.path.join(str(folder), name.rpartition(".")[2] + suffix))

    def _add(self, kind: str, name: bytes = b"") -> None:
        # Python lists the folders in which it seeks a module. What it finds there, or does not, is noted by itself.
        is_import = kind == events.LIST and sys._getframe(3).f_code.co_name == "_fill_cache"
        packages = set() if is_import else _packages_on_stack()
        is_news = self.keeps_all and not (kind == events.LOOK and name in self._looked_at and os.path.isabs(name))
        if not ((packages or is_news) and (event := events.event_at(kind, name))):
            return
        self._looked_at.add(name)
        if self.keeps_all:
            self._events.append((0, event))
        if kind == events.CHANGE and not event.mode:  # Such as a temporary folder, whose name is new in each run.
            event = event._replace(kind=events.WRITE)
        for package in () if name.endswith(b".pyc") else packages:
            self._by_package[package].append(event)


log: StartupLog | None = None
"""Set before the conftests load, in a run that records footprints."""


def new_module_files(known: set[str]) -> Iterator[str]:
    """Yield the files of the modules that are not `known`, and add those. Python's own go with its version."""
    for name in sys.modules.keys() - known if len(sys.modules) != len(known) else ():
        known.add(name)
        path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if isinstance(path, str) and ("-packages" in path or not path.startswith(_STANDARD_LIBRARY)):
            yield path


def _packages_on_stack() -> set[str]:
    """Return whose code is running, but for the runner's."""
    packages = set()
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module, frame = frame.f_globals, frame.f_back  # Reading `f_code` is itself audited, and so is slow.
        is_conftest = str(module.get("__file__")).endswith(_CONFTEST)
        packages.add(_CONFTEST if is_conftest else str(module.get("__name__")).partition(".")[0])
    return packages - _RUNNER


def log_imports(answer: str, modules: str) -> None:
    """The main function of the process that imports plugins again."""
    importlib.import_module("pytest")  # As in the run itself.
    log = StartupLog()
    for name in modules.split(","):
        importlib.import_module(name)
    log.close()
    Path(answer).write_bytes(pickle.dumps(log.events_of(modules.split(","))))
