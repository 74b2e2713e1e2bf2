"""The server's life.

The interpreter was started on the script as usual. When it is about to open the file, an audit hook runs the script's
first imports and serves. Each child returns from the hook, so it is the interpreter itself that runs the script and
ends the process: the stack, tracebacks and exit codes have nothing of ours in them.
"""

import _ast
import atexit
import io
import marshal
import mmap
import os
import sys

assert sys.platform == "linux"

from pytest_dxil.process.serving import Request, Server, reply
from pytest_dxil.process.warm import TEST_VARIABLE
from pytest_dxil.process.warm.interpreter import FORKING, SPOILT, STALE, Impure
from pytest_dxil.process.warm.interpreter.caches import EntryPoints, SubclassAnswers
from pytest_dxil.process.warm.interpreter.late import LateImports
from pytest_dxil.process.warm.interpreter.lessons import Lessons
from pytest_dxil.process.warm.interpreter.teardown import Teardown
from pytest_dxil.process.warm.interpreter.traps import Traps
from pytest_dxil.process.warm.stamps import Stamps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONTROL, _LESSONS = 3, 4
_REPORT_BYTES = 1 << 18
_SAMPLE = 5  # Reporting its subclass checks costs a command about as much as it saves the next.


def install() -> None:
    traps = Traps()
    waiting = True

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        nonlocal waiting
        if traps.armed:
            traps.audit(event, arguments)
        elif waiting and event in ("cpython.run_file", "cpython.run_module"):
            waiting = False
            try:
                _ScriptServer(traps, str(arguments[0])).serve()
            except BaseException as error:
                _greet(str(error) if isinstance(error, Impure) else f"loading it raises {error!r}")
                os._exit(1)
            hook.__cantrace__ = False  # type: ignore[attr-defined]

    hook.__cantrace__ = True  # type: ignore[attr-defined]  # Or coverage would not see the imports.
    sys.addaudithook(hook)


def _greet(text: str) -> None:
    os.write(_CONTROL, os.fsencode(text))


class _ScriptServer:
    def __init__(self, traps: Traps, script: str) -> None:
        self._traps = traps
        self._teardown = Teardown()
        self._forks = 0
        self._report: mmap.mmap | None = None
        self._reports: dict[int, mmap.mmap] = {}
        atexit.register(self._at_exit)  # Before the tool's own, so it runs after them.
        self._stamps = Stamps()
        self._stamps.add([script])
        imports = _leading_imports(script)
        main = sys.modules["__main__"]
        main.__file__ = script
        with traps.watching(self._stamps):
            exec(compile(imports, script, "exec"), {"__name__": "__main__"})
        del main.__file__
        self._entry_points = EntryPoints()
        self._subclasses = SubclassAnswers()
        self._lessons = Lessons(_LESSONS)
        self._late = LateImports(traps, self._lessons)
        self._teardown.freeze()
        self._server = Server(_CONTROL, [])

    def serve(self) -> None:
        """Return only in a child."""
        _greet(str(os.getpid()))
        while request := self._server.next_request():
            answer = STALE if self._stamps.changed() else self._learn()
            reply(request.replies, answer, last=answer != FORKING)
            if answer != FORKING:
                request.release()
                break
            self._forks += 1
            report = mmap.mmap(-1, _REPORT_BYTES)
            if not (pid := os.fork()):
                self._report, self._pid = report, os.getpid()
                return self._enter(request)
            self._reports[pid] = report
            request.release()
            self._server.follow(pid, request)
        self._server.finish()
        os._exit(0)

    def _learn(self) -> int:
        questions = []
        for pid in self._reports.keys() - self._server.running():
            with self._reports.pop(pid) as report:
                if report[0]:
                    imports, asked = marshal.loads(report)
                    self._lessons.note(*imports)
                    questions += asked
        self._subclasses.answer(questions)
        try:
            if self._late.load_wanted():
                self._subclasses.survey()
                self._teardown.freeze()
        except Impure:
            return SPOILT
        return FORKING

    def _enter(self, request: Request) -> None:
        arguments, test, umask = request.body
        request.enter(umask)
        os.closerange(_CONTROL, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        if TEST_VARIABLE in os.environ:
            os.environb[os.fsencode(TEST_VARIABLE)] = test
        sys.argv[1:] = sys.orig_argv[-1:] = [os.fsdecode(word) for word in arguments]
        for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
            assert stream
            _reopen(stream)
        self._entry_points.install()

    def _at_exit(self) -> None:
        if self._report is not None and os.getpid() == self._pid:
            imported = marshal.dumps(
                (self._late.imported(), self._subclasses.asked() if self._forks % _SAMPLE == 0 else [])
            )
            if len(imported) <= _REPORT_BYTES:
                self._report.write(imported)
            self._teardown.finish()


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
