"""With `lit_preload`, spares each command the freeing of modules that it never used, which would cost all the gain.

A collection can be seen only by a finalizer that it runs, or through the module `gc`. While a tool has neither, the
loaded objects stay frozen. As soon as it has one, they are given back, and Python collects and ends as it always does.
"""

import _imp
import _weakref
import gc
import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The standard library's callbacks of weak references, which only drop an entry from a table.
_SILENT_CALLBACKS = {
    "ReferenceType._destroy",
    "ReferenceType._localdummy_destroyed",
    "WeakSet.__init__.<locals>._remove",
    "WeakKeyDictionary.__init__.<locals>.remove",
    "WeakValueDictionary.__init__.<locals>.remove",
}


class Heap:
    def __init__(self) -> None:
        self._is_frozen = False
        self._is_seen = "gc" in sys.modules
        create_builtin = _imp.create_builtin

        def create(spec: "ModuleSpec") -> "ModuleType":
            if spec.name == "gc":
                self._give_back()
            return create_builtin(spec)

        _imp.create_builtin = create  # `importlib.import_module` raises no audit event.

    def freeze(self) -> None:
        """In the server, after it has loaded something."""
        if self._is_seen or _has_finalizer(gc.get_objects()):
            self._give_back()
        else:
            gc.freeze()
            self._is_frozen = True

    def end(self) -> None:
        """In a command, after its `atexit` functions."""
        if self._is_frozen and _has_finalizer(gc.get_objects()):
            self._give_back()

    def _give_back(self) -> None:
        if self._is_frozen:
            gc.freeze()  # So the newer objects stay behind the loaded ones, and are finalized after them.
            gc.unfreeze()
        self._is_frozen, self._is_seen = False, True


def _has_finalizer(objects: "list[Any]") -> bool:
    """Whether freeing one of them runs code. Python flushes a standard stream by itself, unless it was replaced."""
    pairs = (sys.__stdin__, "stdin"), (sys.__stdout__, "stdout"), (sys.__stderr__, "stderr")
    streams: list[Any] = [stream for stream, name in pairs if getattr(sys, name, None) is stream]
    for inner in ("buffer", "raw"):
        streams += [getattr(stream, inner, None) for stream in streams]
    try:
        kinds = set(map(type, objects))
        if kinds & {_weakref.ProxyType, _weakref.CallableProxyType}:  # A proxy hides its callback.
            return True
        references = {kind for kind in kinds if issubclass(kind, _weakref.ref)}
        finalized = {kind for kind in kinds if any("__del__" in vars(base) for base in kind.__mro__)}
        finalized -= {io.StringIO, io.BytesIO}
        for item in objects:
            if (kind := type(item)) is io.FileIO and item.closed:
                continue
            if kind in finalized and not any(item is stream for stream in streams):
                return True
            if kind in references and item.__callback__ and item.__callback__.__qualname__ not in _SILENT_CALLBACKS:
                return True
    except Exception:  # A class may have no hash, and a callback no name.
        return True
    return False
