"""Spares a command the freeing of all that the server has loaded, when nothing could tell the difference."""

import atexit
import gc
import io
import sys

assert sys.platform == "linux"

from pytest_dxil.process.libc import call_libc
from pytest_dxil.process.warm.interpreter.traps import globals_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_GENERATOR: "Any" = type(_ for _ in ())


class Teardown:
    def __init__(self) -> None:
        # An exit function that is older than the server's, such as coverage's, runs after `finish`.
        self._is_last = not atexit._ncallbacks()
        self._has_finalizers = False
        self._exit_requests: list[object] = []
        self._note_exit_requests()

    def freeze(self) -> None:
        """In the server: keep the collector off what is loaded, or each child would copy the pages that it walks."""
        gc.collect()
        self._has_finalizers = self._has_finalizers or _any_finalizer()
        gc.freeze()

    def finish(self) -> None:
        """In a command, after its own exit functions: end the process now, if it would do nothing more."""
        if self._has_finalizers or _any_finalizer():
            gc.unfreeze()
            return
        exit_code = self._exit_code()
        if exit_code is None or not self._is_last or (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__):
            return
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (OSError, ValueError):
            return  # The interpreter tries again, and reports it.
        call_libc("exit", exit_code)  # It flushes C's streams, and runs the exit functions of extension modules.

    def _note_exit_requests(self) -> None:
        """Exit functions are not told the exit code. The interpreter has just read it from the exception, though."""
        slot = vars(SystemExit)["code"]

        def read(request: SystemExit) -> object:
            code = slot.__get__(request)
            if not sys._getframe().f_back:
                self._exit_requests.append(code)
            return code

        gc.get_referents(vars(SystemExit))[0]["code"] = property(read, slot.__set__, slot.__delete__, slot.__doc__)
        vars(sys).get("_clear_internal_caches", sys._clear_type_cache)()
        if sys.version_info < (3, 12):
            sys.exit = _exit_with_exception

    def _exit_code(self) -> int | None:
        if self._exit_requests:
            code = 0 if self._exit_requests[-1] is None else self._exit_requests[-1]
            return code if type(code) is int and 0 <= code <= 255 else None
        # The interpreter sets the loader when it starts the script, and removes the file name when that has ended.
        main = globals_of(sys.modules.get("__main__"))
        has_ended = type(main.get("__loader__")).__name__ == "SourceFileLoader" and "__file__" not in main
        return 0 if has_ended and not hasattr(sys, "last_value") else None


def _exit_with_exception(status: "Any" = None, /, *, _exit: "Callable[[Any], NoReturn]" = sys.exit) -> "NoReturn":
    """Before Python 3.12, `sys.exit` makes no exception object unless something catches it."""
    try:
        _exit(status)
    except SystemExit as request:
        request.__traceback__ = None
        raise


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
            return not is_standard and not item.closed and (item.writable() or bool(sys.warnoptions))
        except ValueError:  # Detached.
            return True
    return True
