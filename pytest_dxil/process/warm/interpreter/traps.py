"""Watches an import for anything that belongs to one command: its arguments, folder, streams, files or process."""

import _abc  # type: ignore[import-not-found]
import _signal  # type: ignore[import-not-found]
import abc
import os
import sys
import time

from pytest_dxil.process.warm import TEST_VARIABLE
from pytest_dxil.process.warm.interpreter import Impure
from pytest_dxil.process.warm.stamps import Stamps

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_EFFECTS = ("os.", "socket.", "subprocess.", "shutil.", "tempfile.", "fcntl.", "_thread.start", "sqlite3.connect")
_HARMLESS_EFFECTS = ("os.putenv", "os.unsetenv", "os.walk", "os.add_dll_directory", "socket.gethostname")
_READS = ("os.listdir", "os.scandir")
# These raise no audit event.
_CALLS: "dict[str, tuple[Any, ...]]" = {
    "uses its working folder": (os, "getcwd", "getcwdb"),
    "uses its process id": (os, "getpid", "getppid"),
    "uses its umask": (os, "umask"),
    "draws random numbers": (os, "urandom", "getrandom"),
    "inspects a file": (os, "stat", "lstat", "access", "readlink", "fstat"),
    "reads the clock": (time, "time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"),
}
_ARGUMENT_READERS = ("__len__", "__iter__", "__contains__", "__eq__", "__add__", "__repr__", "copy", "index", "count")


def is_standard(path: object) -> bool:
    """Whether code or a module with this file belongs to the standard library."""
    if not isinstance(path, str):
        return True
    return path.startswith("<frozen") or (path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path)


def globals_of(module: object) -> "dict[str, Any]":
    """Anything may be in `sys.modules`, and asking a lazy module for an attribute would load it."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


class Traps:
    """A context in which imports run. It raises Impure as it ends, and stamps the files that they read."""

    def __init__(self) -> None:
        self.armed = False
        self.has_left_traces = False
        self._fault = ""
        self._stamps = Stamps()
        self._files: list[str] = []
        self._get_random_state: Callable[[], object] | None = None  # Kept, since `random` may be a hidden module.
        self._patches = [
            (module, name, getattr(module, name), self._trap(what, getattr(module, name)))
            for what, (module, *names) in _CALLS.items()
            for name in names
        ]
        self._patches.append((os, "register_at_fork", os.register_at_fork, self._note_seed(os.register_at_fork)))

    def watching(self, stamps: Stamps) -> "Traps":
        self._stamps = stamps
        return self

    def __enter__(self) -> None:
        self._fault, self._files = "", []
        self._began = time.time_ns()
        self._modules = set(sys.modules)
        self._descriptors = os.listdir("/proc/self/fd")
        self._replace_streams()
        self._spy_on_arguments()
        self._spy_on_environment()
        self._note_random_state()
        for module, name, function, trap in self._patches:
            setattr(module, name, trap)
            for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if function in functions:
                    functions.add(trap)
        self.registrations: list[tuple[type, type]] = []
        abc._abc_register = self._register  # type: ignore[attr-defined]
        self.armed = True

    def __exit__(self, *_: object) -> None:
        self.armed = False
        abc._abc_register = _abc._abc_register  # type: ignore[attr-defined]
        for module, name, function, trap in self._patches:
            if getattr(module, name) is trap:
                setattr(module, name, function)
        os.environ._data = os.environb._data = dict(dict.items(os.environ._data))  # type: ignore[attr-defined]
        for name in (*_ARGUMENT_READERS, "__getitem__"):
            delattr(self._spy, name)
        if sys.getrefcount(sys.argv) == 2:  # Nobody has kept it, as in `def main(argv=sys.argv)`.
            sys.argv = list(sys.argv)
        lasting_fault = self._lasting_fault()
        self.has_left_traces = bool(lasting_fault)
        if fault := self._fault or lasting_fault:
            raise Impure(f"an import {fault}")
        modules = [globals_of(sys.modules[name]) for name in sys.modules.keys() - self._modules]
        files = [str(path) for module in modules if not is_standard(path := module.get("__file__"))] + self._files
        self._stamps.add(files)
        if self._stamps.changed_since(self._began):
            raise Impure("its files change while it is loaded")

    def audit(self, event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "open":
            writes = arguments[2] & (os.O_ACCMODE | os.O_CREAT)
            self._notice("writes a file" if writes else "reads a file", None if writes else arguments[0])
        elif event in _READS:
            self._notice("lists a folder", arguments[0])
        elif event.startswith(_EFFECTS) and event not in _HARMLESS_EFFECTS:
            self._notice(f"calls {event}")

    def stop(self, what: str) -> None:
        self._fault = what
        raise Impure(f"an import {what}")

    def _register(self, abstract: type, subclass: type) -> object:
        self.registrations.append((abstract, subclass))
        return _abc._abc_register(abstract, subclass)

    def _notice(self, what: str, path: object = None) -> None:
        """Stop the import before the call takes effect, unless it only reads a file that every command would."""
        self.armed = False
        try:
            caller = _caller(sys._getframe(2))
            name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
            is_shared = name.startswith("/") and not name.startswith(("/dev/", "/proc/self", "/proc/thread-self"))
            if is_shared and caller != "coverage" and (caller != "importlib" or what == "lists a folder"):
                self._files += [] if is_standard(name + "/") else [name]
            elif caller == "tool" or (caller == "standard library" and what == "uses its working folder"):
                self.stop(what)
        finally:
            self.armed = True

    def _trap(self, what: str, function: "Callable[..., Any]") -> "Callable[..., Any]":
        def trap(*arguments: "Any", **options: "Any") -> "Any":
            if self.armed:
                self._notice(what, arguments[0] if arguments and what == "inspects a file" else None)
            return function(*arguments, **options)

        return _Unbound(trap, function)

    def _note_random_state(self) -> None:
        """A fork gets a new state, which is right only if no import has seeded or used the old one."""
        self._get_random_state = globals_of(sys.modules.get("random")).get("getstate", self._get_random_state)
        self._random_state = self._get_random_state and self._get_random_state()

    def _note_seed(self, register: "Callable[..., None]") -> "Callable[..., Any]":
        """This call is the last thing that `random` does as it is imported, before anyone else can use it."""

        def register_at_fork(**handlers: object) -> None:
            if not self._get_random_state:
                self._note_random_state()
            register(**handlers)

        return _Unbound(register_at_fork, register)

    def _spy_on_arguments(self) -> None:
        def reader(name: str) -> "Callable[..., Any]":
            def read(argv: list[str], *arguments: object) -> "Any":
                if self.armed and (name, arguments) != ("__getitem__", (0,)):
                    self._notice("reads the arguments")
                return getattr(list, name)(argv, *arguments)

            return read

        self._spy = type(sys.argv) if type(sys.argv) is not list else type("list", (list,), {})
        for name in (*_ARGUMENT_READERS, "__getitem__"):
            setattr(self._spy, name, reader(name))
        if type(sys.argv) is list:
            sys.argv = self._spy(sys.argv)

    def _spy_on_environment(self) -> None:
        test_variable = os.fsencode(TEST_VARIABLE)

        def read(variables: dict[bytes, bytes], name: bytes) -> bytes:
            if self.armed and name == test_variable:
                self._notice("reads the name of the test")
            return dict.__getitem__(variables, name)

        spy = type("dict", (dict,), {"__getitem__": read})
        os.environ._data = os.environb._data = spy(os.environ._data)  # type: ignore[attr-defined]

    def _replace_streams(self) -> None:
        """One file serves as all three, so any read or write moves its position."""
        scratch = os.memfd_create("pytest-dxil")
        os.pwrite(scratch, b"\n", 0)
        for stream in range(3):
            os.dup2(scratch, stream)
        os.close(scratch)
        self._streams = sys.stdin, sys.stdout, sys.stderr

    def _lasting_fault(self) -> str:
        if self._streams != (sys.stdin, sys.stdout, sys.stderr):
            return "replaces a standard stream"
        sys.stdout.flush()
        sys.stderr.flush()
        if os.lseek(0, 0, os.SEEK_CUR):
            return "prints, or reads the input"
        if len(os.listdir("/proc/self/task")) > 1:
            return "starts a thread"
        if os.listdir("/proc/self/fd") != self._descriptors:
            return "keeps a file open"
        if _signal.getsignal(_signal.SIGCHLD) != _signal.SIG_DFL or _signal.getitimer(_signal.ITIMER_REAL)[0]:
            return "sets an alarm or handles SIGCHLD"
        if self._get_random_state and self._get_random_state() != self._random_state:
            return "seeds or draws random numbers"
        return ""


class _Unbound:
    """Stands for a built-in function. Kept in a class, a plain function would turn into a method."""

    def __init__(self, trap: "Callable[..., Any]", function: "Callable[..., Any]") -> None:
        self._trap = trap
        self.__wrapped__ = function

    def __call__(self, *arguments: object, **options: object) -> object:
        return self._trap(*arguments, **options)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)


def _caller(frame: "FrameType | None") -> str:
    """On whose behalf a call is made: that of the innermost module which is being imported, as a rule."""
    is_finding = False
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.partition(".")[0] == "coverage":
            return "coverage"
        if module == "platform" and is_standard(frame.f_code.co_filename):
            return "platform"  # It may run a program, but only to learn what is true of the whole machine.
        if module in ("importlib._bootstrap_external", "_frozen_importlib_external", "zipimport"):
            return "importlib"
        if frame.f_code.co_name == "find_spec":
            is_finding = True  # The standard library probes for other systems' modules, and a tool's finder is asked.
        elif not module.startswith(__package__):
            if not is_standard(frame.f_code.co_filename):
                return "tool"
            if frame.f_code.co_name == "<module>":
                return "importlib" if is_finding else "standard library"
        frame = frame.f_back
    return "standard library"
