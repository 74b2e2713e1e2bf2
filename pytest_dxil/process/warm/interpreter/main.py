"""The server's life.

The interpreter was started on the script as usual. When it is about to open the file, an audit hook runs the script's
first imports and serves. Each child returns from the hook, so it is the interpreter itself that runs the script and
ends the process: the stack, tracebacks and exit codes have nothing of ours in them.
"""

import _ast
import atexit
import marshal
import mmap
import os
import sys

assert sys.platform == "linux"

from pytest_dxil.process.serving import Server, reply
from pytest_dxil.process.warm.interpreter import FORKING, REPORT_BYTES, REPORTS, SPOILT, STALE, Impure
from pytest_dxil.process.warm.interpreter.answers import Subclasses, remember_entry_points
from pytest_dxil.process.warm.interpreter.entering import enter
from pytest_dxil.process.warm.interpreter.watch import Watch, file_of, is_standard
from pytest_dxil.process.warm.stamps import Stamps

_CONTROL, _REPORTS = 3, 4
_FORKS_FOR_EACH_SAMPLE = 4
"""To report its subclass checks costs a command about as much as it saves the next."""


def install() -> None:
    stamps = Stamps()
    watch = Watch(stamps)
    waiting = True

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        nonlocal waiting
        if watch.is_armed:
            watch.audit(event, arguments)
        elif waiting and event in ("cpython.run_file", "cpython.run_module"):
            waiting = False
            try:
                _ScriptServer(str(arguments[0]), watch, stamps).serve()
            except BaseException as error:
                _tell(_explain(error))
                os._exit(1)
            hook.__cantrace__ = False  # type: ignore[attr-defined]

    hook.__cantrace__ = True  # type: ignore[attr-defined]  # Or neither the watch nor coverage would see the imports.
    sys.addaudithook(hook)


def _tell(text: str) -> None:
    os.write(_CONTROL, os.fsencode(text))


def _explain(error: BaseException) -> str:
    return str(error) if isinstance(error, Impure) else f"loading it raises {error!r}"


class _ScriptServer:
    def __init__(self, script: str, watch: Watch, stamps: Stamps) -> None:
        self._watch, self._stamps = watch, stamps
        self._reports = mmap.mmap(_REPORTS, 0)
        self._pid = self._forks = 0
        self._subclasses: Subclasses | None = None
        atexit.register(self._at_exit)  # Before the tool's own, so it runs after them.
        stamps.add([script])
        imports = compile(_leading_imports(script), script, "exec")
        main = sys.modules["__main__"]
        main.__file__ = script
        watch.run(lambda: exec(imports, {"__name__": "__main__"}))
        del main.__file__
        self._settle()
        self._server = Server(_CONTROL, [])

    def serve(self) -> None:
        """Return only in a child."""
        _tell(str(os.getpid()))
        while request := self._server.next_request():
            answer = STALE if self._stamps.changed() else self._preload(*request.body[0])
            reply(request.replies, answer, last=answer != FORKING)
            if answer != FORKING:
                request.release()
                break
            self._forks += 1
            if not (pid := os.fork()):
                self._pid = os.getpid()
                return enter(request)
            request.release()
            self._server.follow(pid, request)
        self._server.finish()
        os._exit(0)

    def _preload(self, names: list[str], questions: list[tuple[int, int]]) -> int:
        try:
            for name in names:
                if name not in sys.modules:
                    self._watch.run(lambda: __import__(name))  # noqa: B023
        except BaseException as error:
            _tell(f"{name}\n{_explain(error)}")
            return SPOILT
        if names:
            if not self._subclasses:
                self._subclasses = Subclasses()
                remember_entry_points()
            self._subclasses.survey()
        if self._subclasses:
            self._subclasses.answer(questions)
        if names or questions:
            self._settle()
        return FORKING

    def _settle(self) -> None:
        self._loaded = set(sys.modules)

    def _at_exit(self) -> None:
        if os.getpid() != self._pid:
            return
        new = [name for name in list(sys.modules) if name not in self._loaded]
        imported = [name for name in new if not is_standard(file_of(sys.modules[name]))]
        asked = self._subclasses.asked() if self._subclasses and self._forks % _FORKS_FOR_EACH_SAMPLE == 0 else []
        report = marshal.dumps((imported[:500], asked[:400]))
        if len(report) <= REPORT_BYTES:
            at = self._forks % REPORTS * REPORT_BYTES
            self._reports[at + 1 : at + len(report)] = report[1:]
            self._reports[at] = report[0]  # Last, since it shows the worker that the slot is full.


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
