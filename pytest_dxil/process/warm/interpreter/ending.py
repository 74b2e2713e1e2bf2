"""Spares a command the freeing of its objects, one by one, when that would run no code.

The interpreter still ends as it always does. It only finds no module left to take apart.
"""

import atexit
import gc
import io
import sys

assert sys.platform == "linux"

from _weakref import ref

from pytest_dxil.process.warm.interpreter.watch import file_of, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GENERATOR: "Any" = type(_ for _ in ())
_FUNCTION: "Any" = type(lambda: None)
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
# Their objects write as they are freed, and have no `__del__` to show for it.
_DATABASES = ("_sqlite3", "_dbm", "_gdbm")


class Ending:
    def __init__(self) -> None:
        # An exit function that is older than the server's, such as coverage's, runs after `finish`.
        self._may_hurry = not atexit._ncallbacks()

    def freeze(self) -> None:
        """In the server: keep the collector off what is loaded, or each child would copy the pages that it walks."""
        gc.collect()
        if _runs_code_when_freed(gc.get_objects(), sys.modules):
            self._may_hurry = False
        self._modules = set(sys.modules)
        gc.freeze()

    def finish(self) -> None:
        """In a command, after its own exit functions."""
        may_hurry = self._may_hurry and (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__)
        if not may_hurry or _runs_code_when_freed(gc.get_objects(), sys.modules.keys() - self._modules):
            gc.unfreeze()
        else:
            kept: list[object] = [*sys.modules.values(), *map(vars, [sys, sys.modules["builtins"]])]
            kept.append(kept)  # A frozen cycle is never freed.
            gc.freeze()
            sys.modules.clear()


def _runs_code_when_freed(objects: "list[Any]", modules: "Any") -> bool:
    for name in modules:
        path = file_of(sys.modules[name])
        if name in _DATABASES or not (is_standard(path) or str(path).endswith((".py", ".pyc"))):
            return True
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__") or issubclass(kind, ref)}
    kinds -= {io.StringIO, io.BytesIO}
    return any(map(_is_unfinished, [item for item in objects if type(item) in kinds]))


def _is_unfinished(item: "Any") -> bool:
    if isinstance(item, ref) and not hasattr(item, "__del__"):
        # The standard library's callbacks only tidy its own tables. Those of `weakref.finalize` are off by now.
        callback = item.__callback__
        if type(callback) is _FUNCTION:
            return not is_standard(callback.__code__.co_filename)
        is_built_in = isinstance(callback, type(len)) and type(callback.__self__) is ref
        return not (callback is None or is_built_in or type(callback).__module__ == "weakref")
    if type(item) is _GENERATOR:
        return item.gi_frame is not None
    if type(item) in _FILES:
        streams = [stream for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__) if stream]
        try:
            is_stream = any(item in (stream, stream.buffer, getattr(stream.buffer, "raw", 0)) for stream in streams)
            return not is_stream and not item.closed and (item.writable() or _shows_resource_warnings())
        except ValueError:  # Detached.
            return True
    return True


def _shows_resource_warnings() -> bool:
    for action, text, category, module, line in getattr(sys.modules.get("warnings"), "filters", ()):
        if issubclass(ResourceWarning, category) and (action != "ignore" or not (text or module or line)):
            return bool(action != "ignore")
    return "warnings" in sys.modules
