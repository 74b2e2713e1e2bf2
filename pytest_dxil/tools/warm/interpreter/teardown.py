"""Spares a command the freeing of all that the server has loaded, when nothing could tell the difference."""

import gc
import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GENERATOR = type(_ for _ in ())


class Teardown:
    def __init__(self) -> None:
        self._has_finalizers = False

    def freeze(self) -> None:
        """In the server: keep the collector off what is loaded, or each child would copy the pages that it walks."""
        gc.collect()
        self._has_finalizers = self._has_finalizers or _any_finalizer()
        gc.freeze()

    def prepare(self) -> None:
        """In a command, after its last `atexit` function."""
        if self._has_finalizers or _any_finalizer() or sys.gettrace() or "coverage" in sys.modules:
            gc.unfreeze()
            return
        # The interpreter empties the modules that it finds here. A frozen cycle keeps the others as they are.
        kept: list[object] = [sys.modules.pop(name) for name in sys.modules.keys() - {"sys", "builtins"}]
        kept.append(kept)
        gc.freeze()


def _any_finalizer() -> bool:
    """Whether freeing an object that is not frozen would run code, such as the flush of a file left open."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")} - {io.StringIO, io.BytesIO}
    return bool(kinds) and any(map(_is_unfinished, [item for item in objects if type(item) in kinds]))


def _is_unfinished(item: "Any") -> bool:
    if type(item) is _GENERATOR:
        return item.gi_frame is not None
    if type(item) in (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO):
        streams = [stream for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__) if stream]
        try:
            is_standard = any(item in (stream, stream.buffer, getattr(stream.buffer, "raw", 0)) for stream in streams)
            return not is_standard and not item.closed
        except ValueError:  # Detached.
            return True
    return True
