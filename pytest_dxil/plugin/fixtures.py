"""The public fixtures. Every pytest run loads this module, so each imports its subject on first use."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.plugin import options

if TYPE_CHECKING:
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.dxil import Database, Operation
    from pytest_dxil.extract.api import Dxc
    from pytest_dxil.llvm.fixture import Llvm
    from pytest_dxil.spirv import Spirv

RUNNING_TEST = pytest.StashKey[pytest.Item]()
_PACKAGE = Path(__file__).parent.parent
_INLINE = "<checks>"


@pytest.fixture(scope="session")
def filecheck(pytestconfig: pytest.Config) -> Callable[..., None]:
    """`filecheck(output, checks)` fails the test unless the output matches the CHECK lines."""
    from pytest_dxil.filecheck import driver
    from pytest_dxil.limits import LimitExceeded
    from pytest_dxil.report.check_excerpt import describe

    def filecheck(output: str | bytes, checks: str | bytes | os.PathLike[str], *options: str) -> None:
        """`checks` is the text of a check file, or its path as a `Path`. `options` are FileCheck's."""
        __tracebackhide__ = True
        if isinstance(checks, os.PathLike):
            name, files = os.path.abspath(checks), {}
        else:
            name, files = _INLINE, {_INLINE: _to_bytes(checks, "checks")}
        try:
            check = driver.run([*options, name], _to_bytes(output, "output"), files=files)
        except LimitExceeded as error:
            raise pytest.fail.Exception(str(error)) from None
        if check.exit_code:
            whole_log = pytestconfig.get_verbosity() > 0
            pytest.fail(check.stderr.decode(errors="replace") if whole_log else "\n".join(describe(check)))
        if check.stdout:
            pytest.fail("an option asked for help or the version, so nothing was checked")

    return filecheck


@pytest.fixture(scope="session")
def dxc(pytestconfig: pytest.Config, _dxil_caller: Caller) -> Dxc:
    """Compiles HLSL, runs DXC's passes, and pauses before one."""
    from pytest_dxil.dxc.locate import refuse_demo_in_checkout
    from pytest_dxil.extract.api import Dxc
    from pytest_dxil.plugin.collect.directories import is_harness_folder
    from pytest_dxil.plugin.collect.folders import dxc_config_of
    from pytest_dxil.plugin.runtime import runtime_of

    tools = runtime_of(pytestconfig).dxc

    def session(library: str | None) -> Session:
        test = _dxil_caller.test
        chosen = tools.session_of(library) if library else tools.session(dxc_config_of(test))
        _dxil_caller.libraries[f"DXC library: {chosen.choice}"] = None
        refuse_demo_in_checkout(chosen.choice, str(test.path))
        return chosen

    source = options.path_setting(pytestconfig, "dxc_source")
    return Dxc(session, _dxil_caller.folder, source, is_harness=lambda folder: is_harness_folder(pytestconfig, folder))


@pytest.fixture(scope="session")
def llvm(pytestconfig: pytest.Config, _dxil_caller: Caller) -> Llvm:
    """Parses LLVM IR into modules, and runs pass pipelines on them."""
    from pytest_dxil.plugin.runtime import runtime_of

    with _without_traceback():
        return runtime_of(pytestconfig).llvm.fixture(_dxil_caller.close_later)


@pytest.fixture(scope="session")
def spirv(_dxil_caller: Caller) -> Spirv:
    """Builds, assembles, validates and dumps SPIR-V."""
    from pytest_dxil.spirv import Spirv, grammar

    with _without_traceback():
        grammar.find_tool("spirv-dis")
    return Spirv()


@pytest.fixture(scope="session")
def dxil_db(pytestconfig: pytest.Config, _dxil_caller: Caller) -> Database:
    """The database of DXIL's operations, passes and rules."""
    with _without_traceback():
        return _database(pytestconfig)


@pytest.fixture(scope="session")
def _dxil_caller(pytestconfig: pytest.Config) -> Caller:
    caller = Caller(pytestconfig)
    pytestconfig.pluginmanager.register(caller)
    return caller


class Caller:
    """Follows which test or fixture is using ours, which last for the session so that fixtures of any scope can."""

    def __init__(self, config: pytest.Config) -> None:
        self.libraries: dict[str, None] = {}
        """A line for each of DXC's libraries that this phase of the test has used."""
        self._config = config
        self._shared: list[Any] = []
        """The definitions of the fixtures that are being set up, and that outlive the test."""
        self._closers: list[Callable[[], None]] = []

    @property
    def test(self) -> pytest.Item:
        return self._config.stash[RUNNING_TEST]

    def folder(self) -> Path:
        """Return where relative paths start. A fixture that spans folders must not depend on which test came first."""
        import inspect

        if self._shared and self._shared[-1].scope in ("package", "session"):
            return Path(inspect.getfile(inspect.unwrap(self._shared[-1].func))).parent
        return self.test.path.parent

    def close_later(self, close: Callable[[], None]) -> None:
        """Call `close` when the test ends. What a shared fixture makes is left to the garbage collector."""
        if not self._shared:
            self._closers.append(close)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        self._shared.append(fixturedef)
        try:
            return (yield)
        finally:
            self._shared.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        from pytest_dxil.errors import InputError

        if self.libraries:
            item.add_report_section(call.when, "dxc", "\n".join(self.libraries))
            self.libraries.clear()
        while call.when == "teardown" and self._closers:
            self._closers.pop()()
        error = call.excinfo
        if error and error.errisinstance((InputError, ReferenceError)) and not self._config.option.fulltrace:
            _drop_our_frames(error.tb)  # The fault is the user's to fix, and our source would only bury its cause.


def _drop_our_frames(entry: TracebackType) -> None:
    while following := entry.tb_next:
        if Path(following.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
            entry.tb_next = following.tb_next
        else:
            entry = following


def parametrize_operations(metafunc: pytest.Metafunc) -> None:
    """Run a test that takes `dxil_op` once for each operation, unless it has its own values for that."""
    for own in metafunc.definition.iter_markers("parametrize"):
        names = own.args[0] if own.args else own.kwargs["argnames"]
        if "dxil_op" in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return
    marker = metafunc.definition.get_closest_marker("dxil_ops") or pytest.mark.dxil_ops.mark
    with _without_traceback(f"{metafunc.definition.nodeid}: "):
        operations = _choose(_database(metafunc.config), *marker.args, **marker.kwargs)
    if not operations:  # pytest would skip the test, which is easy to miss.
        pytest.fail(f"{metafunc.definition.nodeid}: dxil_ops chooses no operation", pytrace=False)
    metafunc.parametrize("dxil_op", operations, ids=[operation.name for operation in operations])


def _choose(
    database: Database, *keys: int | str, where: Callable[[Operation], object] | None = None
) -> list[Operation]:
    named = [database.operation(key) for key in keys] or [each for each in database.operations if not each.reserved]
    return [operation for operation in named if where is None or where(operation)]


def _database(config: pytest.Config) -> Database:
    from pytest_dxil.dxil import load

    return load(options.path_setting(config, "dxc_source"))


@contextlib.contextmanager
def _without_traceback(prefix: str = "") -> Iterator[None]:
    from pytest_dxil.errors import InputError

    try:
        yield
    except InputError as error:
        raise pytest.fail.Exception(f"{prefix}{error}", pytrace=False) from None


def _to_bytes(text: object, role: str) -> bytes:
    __tracebackhide__ = True
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if not isinstance(text, bytes | bytearray):
        raise TypeError(f"filecheck: the {role} must be str or bytes, not {type(text).__name__}")
    return bytes(text)
