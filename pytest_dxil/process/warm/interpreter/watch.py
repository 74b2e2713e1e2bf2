"""Stops an import that takes anything from its process which a command has for itself.

The audit hook shows it the files and the effects, and a profile function shows it each call of a built-in function.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
import time

assert sys.platform == "linux"

from pytest_dxil.process.warm import OWN_VARIABLES
from pytest_dxil.process.warm.interpreter import Impure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_EFFECTS = ("os.", "socket.", "subprocess.", "fcntl.", "_thread.start", "sqlite3.connect", "ctypes.dl")
_HARMLESS_EFFECTS = ("os.putenv", "os.unsetenv", "os.walk", "socket.gethostname")
_INSPECTIONS = ("stat", "lstat", "access", "readlink")  # Only a wrapper can see their paths.
# Of the functions of `os`, `time` and the standard streams. Those in the first row are judged by their arguments.
_HARMLESS_CALLS = {
    *_INSPECTIONS, "open", "listdir", "scandir", "putenv", "unsetenv",
    "close", "read", "fspath", "_path_normpath", "_path_splitroot_ex", "uname", "sysconf", "confstr", "cpu_count",
    "sched_getaffinity", "getuid", "geteuid", "getgid", "getegid", "strerror", "isatty", "get_terminal_size", "fileno",
    "flush", "sleep", "get_clock_info",
}  # fmt: skip
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_OWN_VARIABLE = "uses PWD or the name of the test"
_CLOCK_METHODS = ("now", "utcnow", "today")
_RANDOM_METHODS = ("seed", "random", "getrandbits", "getstate", "setstate")
# Of `resource`, `uuid`, `ssl` and `threading`.
_OTHER_SOURCES = ("getrusage", "generate_time_safe", "RAND_bytes", "get_native_id")
_METHODS = {*_CLOCK_METHODS, *_RANDOM_METHODS, *_OTHER_SOURCES}


def is_standard(path: object) -> bool:
    """Whether code or a module with this file belongs to the standard library."""
    if not isinstance(path, str):
        return True
    return path.startswith("<frozen") or (path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path)


def file_of(module: object) -> object:
    """Anything may be in `sys.modules`, and asking a lazy module for an attribute would load it."""
    is_module = issubclass(type(module), type(sys))
    return object.__getattribute__(module, "__dict__").get("__file__") if is_module else None


class Watch:
    def __init__(self) -> None:
        self.is_armed = False
        self._fault = ""
        self._files: list[str] = []

    def run(self, imports: "Callable[[], object]") -> list[str]:
        """Return the files that they read. Raise Impure if they have left anything that a fork must not inherit."""
        self._fault, self._files = "", []
        modules, descriptors = set(sys.modules), os.listdir("/proc/self/fd")
        streams = sys.stdin, sys.stdout, sys.stderr
        undo = [self._spy_on_arguments("argv"), self._spy_on_arguments("orig_argv"), self._spy_on_environment()]
        undo += [self._spy_on_calls(os, name) for name in (*_INSPECTIONS, "getcwd", "getcwdb", "getpid")]
        undo += [self._spy_on_calls(time, name + unit) for name in _CLOCKS for unit in ("", "_ns")]
        sys.setprofile(self._profiler())
        self.is_armed = True
        try:
            imports()
        finally:
            self.is_armed = False
            sys.setprofile(None)
            for step in undo:
                step()
        if streams != (sys.stdin, sys.stdout, sys.stderr):
            self._fault = "replaces a standard stream"
        if fault := self._fault or _lasting_fault(descriptors):
            raise Impure(f"an import {fault}")
        files = [file_of(sys.modules[name]) for name in sys.modules.keys() - modules]
        return [str(path) for path in files if not is_standard(path)] + self._files

    def audit(self, event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "open" and arguments[2] & (os.O_ACCMODE | os.O_CREAT):
            self._notice("writes a file")
        elif event in ("open", "os.listdir", "os.scandir"):
            self._notice("reads a file" if event == "open" else "lists a folder", arguments[0])
        elif event == "import" and not is_standard(arguments[1]):  # Only an extension module comes with its file.
            self._fault = f"loads the extension module {arguments[0]}, whose calls cannot be watched"
            raise Impure(f"an import {self._fault}")
        elif event in ("os.putenv", "os.unsetenv") and os.fsdecode(arguments[0]) in OWN_VARIABLES:
            self._notice(_OWN_VARIABLE)
        elif event.startswith(_EFFECTS) and event not in _HARMLESS_EFFECTS:
            self._notice(f"calls {event}")

    def _notice(self, what: str, path: object = None) -> None:
        """Stop the import before the call takes effect, unless it only reads a file that every command would."""
        if not self.is_armed:
            return
        self.is_armed = False
        try:
            caller = _caller(sys._getframe(1))
            name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
            own = ("/dev/", "/proc/self", "/proc/thread-self", "/proc/uptime", "/proc/sys/kernel/random")
            if name.startswith("/") and not name.startswith(own):
                if caller != "coverage" and (caller != "importlib" or what == "lists a folder"):
                    self._files += [] if is_standard(name + "/") else [name]
            elif caller == "tool" or (caller == "standard library" and "getcwd" in what):
                self._fault = self._fault or what
                raise Impure(f"an import {what}")
        finally:
            self.is_armed = True

    def _profiler(self) -> "Callable[[FrameType, str, Any], None]":
        owners = {sys.modules["posix"]: "os", time: "time"}
        for name in ("stdin", "stdout", "stderr"):
            stream = getattr(sys, name)
            owners |= dict.fromkeys((stream, stream.buffer, getattr(stream.buffer, "raw", stream)), name)
        watched = {id(owner): name for owner, name in owners.items()}
        names = _METHODS.union(*map(dir, owners))

        def profile(frame: "FrameType", event: str, function: "Any") -> None:
            if event == "c_call" and function.__name__ in names:  # The name comes first, since each `id` is audited.
                name, owner = function.__name__, function.__self__
                if id(owner) not in watched:
                    if what := _use_of_method(name, owner, frame):
                        self._notice(what)
                elif name not in _HARMLESS_CALLS:
                    self._notice(f"calls {watched[id(owner)]}.{name}")

        return profile

    def _spy_on_arguments(self, name: str) -> "Callable[[], None]":
        def method(real: "Callable[..., Any]") -> "Callable[..., Any]":
            def call(words: list[str], *arguments: object, **options: object) -> "Any":
                if real != list.__getitem__ or arguments != (0,):
                    self._notice("uses the arguments")
                return real(words, *arguments, **options)

            return call

        kept = ("__new__", "__init__", "__getattribute__", "__class_getitem__")
        methods = {key: method(real) for key, real in vars(list).items() if callable(real) and key not in kept}
        methods["__radd__"] = method(lambda words, other: NotImplemented)
        words = getattr(sys, name)
        spy = type(words) if type(words) is not list else type("list", (list,), {})
        identity = id(words := words if type(words) is spy else spy(words))
        setattr(sys, name, words)
        for key, value in methods.items():
            setattr(spy, key, value)

        def undo() -> None:
            for key in methods:
                delattr(spy, key)
            if id(getattr(sys, name, None)) != identity:
                self._fault = "replaces the arguments"
            elif sys.getrefcount(getattr(sys, name)) == 2:  # Nobody has kept it, as in `def main(argv=sys.argv)`.
                setattr(sys, name, list(getattr(sys, name)))

        return undo

    def _spy_on_environment(self) -> "Callable[[], None]":
        def read(variables: dict[bytes, bytes], name: bytes) -> bytes:
            if os.fsdecode(name) in OWN_VARIABLES:
                self._notice(_OWN_VARIABLE)
            return dict.__getitem__(variables, name)

        def undo() -> None:
            real.clear()
            real.update(dict.items(spy))
            os.environ._data = os.environb._data = real  # type: ignore[attr-defined]

        real = os.environ._data  # type: ignore[attr-defined]
        spy = os.environ._data = os.environb._data = type("dict", (dict,), {"__getitem__": read})(real)  # type: ignore[attr-defined]
        return undo

    def _spy_on_calls(self, module: "Any", name: str) -> "Callable[[], None]":
        """The profiler sees no arguments, and no call that C code makes, as for `functools.partial`."""
        real = getattr(module, name)

        def call(_: object, *arguments: object, **options: object) -> object:
            if name in _INSPECTIONS:
                self._notice("inspects a file", arguments[0] if arguments else None)
            else:
                self._notice(f"calls {module.__name__}.{name}")
            return real(*arguments, **options)

        # An import may keep it, so it poses as the built-in: in a class it is no method, and sets take it for that.
        poses = {"__call__": call, "__getattr__": lambda _, key: getattr(real, key), "__hash__": lambda _: hash(real)}
        spy = type(name, (), {**poses, "__eq__": lambda me, other: other is me or other is real})()
        setattr(module, name, spy)

        def undo() -> None:
            type(spy).__call__ = real
            if getattr(module, name) is spy:
                setattr(module, name, real)

        return undo


def _use_of_method(name: str, owner: object, frame: "FrameType") -> str:
    if name in _OTHER_SOURCES:
        return f"calls {name}"
    kinds = [kind.__module__ for kind in (owner if isinstance(owner, type) else type(owner)).__mro__]
    if name in _CLOCK_METHODS and "datetime" in kinds:
        return "reads the clock"
    # A fork seeds the module's own generator anew. Any other is the same in each process, if it was given a seed.
    is_shared = owner is getattr(sys.modules.get("random"), "_inst", None)
    if "_random" in kinds and (is_shared or (name == "seed" and frame.f_locals.get("a") is None)):
        return "seeds or draws random numbers"
    return ""


def _lasting_fault(descriptors: list[str]) -> str:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.lseek(0, 0, os.SEEK_CUR):  # One file serves as all three streams, so any read or write moves its position.
        return "prints, or reads the input"
    if len(os.listdir("/proc/self/task")) > 1:
        return "starts a thread"
    if os.listdir("/proc/self/fd") != descriptors:
        return "keeps a file open"
    if _signal.getsignal(_signal.SIGCHLD) != _signal.SIG_DFL or any(_signal.getitimer(kind)[0] for kind in range(3)):
        return "sets an alarm or handles SIGCHLD"
    return ""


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
