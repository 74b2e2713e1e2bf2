"""The server's life.

The interpreter was started on the script as usual. When it is about to open the file, an audit hook runs the script's
first imports and serves. Each child returns from the hook, so it is the interpreter itself that runs the script and
ends the process: the stack, tracebacks and exit codes have nothing of ours in them.
"""

import _ast
import atexit
import gc
import io
import marshal
import mmap
import os
import sys
import time

assert sys.platform == "linux"

from pytest_dxil.process.serving import Request, Server, call_c, reply
from pytest_dxil.process.warm import OWN_VARIABLES
from pytest_dxil.process.warm.interpreter import REPORT_BYTES, REPORTS, Impure
from pytest_dxil.process.warm.interpreter.heap import Heap
from pytest_dxil.process.warm.interpreter.methods import CompiledMethods
from pytest_dxil.process.warm.interpreter.watch import Watch, file_of, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONTROL, _REPORTS = 3, 4
_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_KEPT_FOR_THE_KERNEL: list[bytes] = []
_ARENAS = os.path.join(os.path.dirname(__file__), "_arenas.abi3.so")


def install() -> None:
    watch = Watch()
    waiting = True

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        nonlocal waiting
        if watch.is_armed:
            watch.audit(event, arguments)
        elif waiting and event in ("cpython.run_file", "cpython.run_module"):
            waiting = False
            try:
                _ScriptServer(str(arguments[0]), watch).serve()
            except BaseException as error:
                _tell("R", _explain(error))
                os._exit(1)
            hook.__cantrace__ = False  # type: ignore[attr-defined]

    hook.__cantrace__ = True  # type: ignore[attr-defined]  # Or neither the watch nor coverage would see the imports.
    sys.addaudithook(hook)


def _tell(kind: str, *texts: object) -> None:
    """Send records, as the shim does."""
    rest = os.fsencode("".join(f"{kind}{text}\0" for text in texts))
    while rest:
        rest = rest[os.write(_CONTROL, rest) :]


def _explain(error: BaseException) -> str:
    return str(error) if isinstance(error, Impure) else f"loading it raises {error!r}"


class _ScriptServer:
    def __init__(self, script: str, watch: Watch) -> None:
        self._watch = watch
        self._reports = mmap.mmap(_REPORTS, 0)
        self._pid = self._forks = 0
        self._heap: Heap | None = None
        self._methods = CompiledMethods()
        self._has_huge_pages = _use_huge_pages()
        atexit.register(self._at_exit)  # Before the tool's own, so it runs after them.
        imports = compile(_leading_imports(script), script, "exec")
        main = sys.modules["__main__"]
        main.__file__ = script

        def load() -> None:
            exec(imports, {"__name__": "__main__"})
            gc.collect()  # Or each fork's collector would soon walk all that is loaded, and so copy its pages.

        _tell("F", script, *watch.run(load))
        del main.__file__
        self._methods.install()
        self._loaded = set(sys.modules)
        self._server = Server(_CONTROL, [])

    def serve(self) -> None:
        """Return only in a child. A request is a command, or a list of what to do ahead of the commands."""
        _tell("P", os.getpid())
        _tell("D", "")
        while request := self._server.next_request():
            is_command = isinstance(request.body, tuple)
            reply(request.replies, 0, last=not is_command)
            if is_command:
                self._forks += 1
                if not (pid := os.fork()):
                    if self._has_huge_pages:  # Commands leave most of what was preloaded alone.
                        call_c("leave_server", int(not self._heap), library=_ARENAS)
                    self._pid = os.getpid()
                    return _enter(request)
                self._server.follow(pid, request)
            request.release()
            if not is_command and not self._prepare(*request.body):
                break
        self._server.finish()
        os._exit(0)

    def _prepare(self, names: list[str], texts: list[str]) -> bool:
        """Return False if a module has done what it must not."""
        if names and not self._preload(names):
            return False
        self._methods.add(texts)
        _tell("D", "")
        return True

    def _preload(self, names: list[str]) -> bool:
        self._heap = self._heap or Heap()
        try:
            for name in names:
                if name not in sys.modules:
                    _tell("F", *self._watch.run(lambda: __import__(name)))  # noqa: B023
        except BaseException as error:
            _tell("R", f"{name}\n{_explain(error)}")
            return False
        self._loaded = set(sys.modules)
        gc.collect()
        self._heap.freeze()
        return True

    def _at_exit(self) -> None:
        if os.getpid() != self._pid:
            return
        new = [name for name in list(sys.modules) if name not in self._loaded]
        imported = [name for name in new if not is_standard(file_of(sys.modules[name]))]
        texts = list(dict.fromkeys(self._methods.missed))[:300]
        while len(report := marshal.dumps((imported[:500], texts))) > REPORT_BYTES and texts:
            del texts[len(texts) // 2 :]
        if len(report) <= REPORT_BYTES:
            at = self._forks % REPORTS * REPORT_BYTES
            self._reports[at + 1 : at + len(report)] = report[1:]
            self._reports[at] = report[0]  # Last, since it shows the worker that the slot is full.
        if self._heap:
            self._heap.end()


def _use_huge_pages() -> bool:
    """arenas.c says why. Return False if it was not built, or the system has no such pages."""
    try:
        with open("/sys/kernel/mm/transparent_hugepage/enabled", "rb") as file:
            if b"[never]" in file.read():
                return False
        call_c("use_huge_pages", library=_ARENAS)
    except OSError:
        return False
    return True


def _leading_imports(script: str) -> _ast.Module:
    """Return the imports that every run of the script starts with."""
    if not os.path.isabs(script):
        raise Impure("it is a folder or an archive")
    with open(script, "rb") as file:
        tree = compile(file.read(), script, "exec", _ast.PyCF_ONLY_AST)
    assert isinstance(tree, _ast.Module)
    for index, statement in enumerate(tree.body):
        is_text = isinstance(statement, _ast.Expr) and isinstance(statement.value, _ast.Constant)
        if not is_text and not isinstance(statement, (_ast.Import, _ast.ImportFrom)):
            del tree.body[index:]
            break
    return tree


def _enter(request: Request) -> None:
    """Give a fork all that a fresh interpreter would have taken from its command."""
    arguments, environment, umask = request.body
    request.enter(umask)
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    for name in environment.keys() & map(os.fsencode, OWN_VARIABLES):
        os.environb[name] = environment[name]
    sys.argv[1:] = sys.orig_argv[-1:] = [os.fsdecode(word) for word in arguments]
    _show_in_proc(list(map(os.fsencode, sys.orig_argv)), list(map(b"=".join, environment.items())))
    for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
        assert stream
        _reopen(stream)
    # The standard library's own imports may read the clock and draw numbers. `random` sees to its seed itself.
    logging: Any = sys.modules.get("logging")
    if hasattr(logging, "_startTime"):
        logging._startTime = time.time_ns() if isinstance(logging._startTime, int) else time.time()


def _show_in_proc(argv: list[bytes], variables: list[bytes]) -> None:
    """Point /proc/self/cmdline and environ at the command's own. The fields are those of `struct prctl_mm_map`."""
    _KEPT_FOR_THE_KERNEL.append(text := b"\0".join([*argv, *variables, b""]))
    first = id(text) + bytes.__basicsize__ - 1
    middle = first + sum(map(len, argv)) + len(argv)
    with open("/proc/self/stat", "rb", buffering=0) as file:
        stat = dict(enumerate(file.read(2048).rpartition(b")")[2].split(), 3))  # Numbered as in proc(5).
    brk = int(stat[47]) + (call_c("sbrk", 0) - int(stat[47])) % 2**32  # The call gives only the low half.
    code_and_data = [int(stat[number]) for number in (26, 27, 45, 46, 47)]
    fields = [*code_and_data, brk, int(stat[28]), first, middle, middle, first + len(text), 0]
    layout = b"".join(field.to_bytes(8, sys.byteorder) for field in fields) + bytes(4) + b"\xff" * 4
    call_c("prctl", _PR_SET_MM, _PR_SET_MM_MAP, layout, len(layout), 0)


def _reopen(stream: io.TextIOWrapper) -> None:
    """A stream remembers whether it can seek, and where it is. Modules may hold on to it, so renew it in place."""
    buffer: Any = stream.buffer
    old = getattr(buffer, "raw", buffer)
    raw: Any = io.FileIO(old.fileno(), old.mode, closefd=False)
    raw.name = old.name
    if buffer is old:
        buffer = raw
    else:
        size = raw._blksize if sys.version_info < (3, 14) else max(raw._blksize, io.DEFAULT_BUFFER_SIZE)
        type(buffer).__init__(buffer, raw, size)
    settings = stream.encoding, stream.errors, "\n", stream.line_buffering, stream.write_through
    io.TextIOWrapper.__init__(stream, buffer, *settings)
