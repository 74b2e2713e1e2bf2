"""The `lit_config` that configs see. Its errors become values, where lit's print and end the process."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

import lit.discovery
import lit.LitConfig

import pytest_dxil
from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.locks import config_lock

_LIT_FOLDER = os.path.dirname(lit.__file__) + os.sep
_OUR_FOLDER = os.path.join(pytest_dxil.__path__[0], "")
_REFUSED = {
    "useValgrind": "commands that are served in process cannot run under Valgrind",
    "noExecute": "--collect-only and --show-tests list the tests without running them",
    "isWindows": "RUN lines are read as on the system that runs them",
    "order": "only the command line chooses the order",
    "update_tests": "only the command line may ask to rewrite tests",
}
"""What a config may change under lit, and we would not follow."""
_LACKS_A_SETTING = re.compile(r"AttributeError: '(?:NoneType|TestingConfig)' object|No site specific")
_HINT = (
    "This config seems to need the lit.site.cfg.py that a build writes for it. Run the same folder of the build tree,\n"
    "or add --lit-site-config BUILD/.../lit.site.cfg.py (the ini key lit_site_configs keeps that)."
)


class Settings(lit.LitConfig.LitConfig):  # type: ignore[misc]
    def __init__(self, paths: Sequence[str], params: Mapping[str, Any], timeout: int | None) -> None:
        self.faults: list[InputError] = []
        self.warnings: list[str] = []
        self.shared_folder: str | None = None
        """Set in a worker that loads configs beside others: a folder that they all see."""
        self._forced_timeout = timeout
        self.suite_timeout: int | None = None
        """What the config being loaded gave to `maxIndividualTestTime`, as was usual before lit 23."""
        super().__init__(
            progname="lit",
            path=paths,
            diagnostic_level="note",
            useValgrind=False,
            valgrindLeakCheck=False,
            valgrindArgs=[],
            noExecute=False,
            debug=False,
            isWindows=sys.platform == "win32",
            order="smart",
            params=params,
            parallelism_groups={},
        )

    def turn_to_load(self) -> contextlib.AbstractContextManager[object]:
        return config_lock(self.shared_folder) if self.shared_folder else contextlib.nullcontext()

    def __setattr__(self, name: str, value: Any) -> None:
        is_config = name in _REFUSED and not sys._getframe(1).f_code.co_filename.startswith((_LIT_FOLDER, _OUR_FOLDER))
        if is_config and value != getattr(self, name):
            raise ValueError(f"pytest-dxil cannot honour a config that sets lit_config.{name}: {_REFUSED[name]}")
        super().__setattr__(name, value)

    @property
    def maxIndividualTestTime(self) -> int | None:
        if self._forced_timeout is not None or self.suite_timeout is not None:
            return self.suite_timeout if self._forced_timeout is None else self._forced_timeout
        # Older configs compare it with a number. To lit itself None means that nothing overrides the suite.
        return None if sys._getframe(1).f_code.co_filename.startswith(_LIT_FOLDER) else 0

    @maxIndividualTestTime.setter
    def maxIndividualTestTime(self, seconds: int | None) -> None:
        if seconds is not None and (not isinstance(seconds, int) or seconds < 0):
            self.fatal(f"maxIndividualTestTime must be a whole number of seconds, not {seconds!r}")
        self.suite_timeout = seconds

    def _write_message(self, kind: str, message: object) -> None:
        if kind in ("error", "fatal"):
            self.faults.append(_fault(str(message)))
        elif kind == "warning":
            self.warnings.append(str(_at_caller(str(message), traceback.extract_stack())))


def _fault(message: str) -> InputError:
    error = sys.exc_info()[1]
    if error is None or not message.startswith("unable to parse config file"):
        return _at_caller(message, traceback.extract_stack())
    return fault_of(error, error.__traceback__)


def fault_of(error: BaseException, frames: TracebackType | None) -> InputError:
    """Name the line of the user's code that led to `error`."""
    if isinstance(error, SyntaxError):
        return InputError(f"SyntaxError: {error.msg}", error.filename, error.lineno)
    cause = f"the config exits with {error.code!r}" if isinstance(error, SystemExit) else None
    return _at_caller(cause or f"{type(error).__name__}: {error}", traceback.extract_tb(frames))


def _at_caller(message: str, frames: Sequence[traceback.FrameSummary]) -> InputError:
    in_config = [frame for frame in frames if ".cfg" in os.path.basename(frame.filename)]
    outside = [frame for frame in frames if not frame.filename.startswith((_LIT_FOLDER, _OUR_FOLDER))]
    frame = next(reversed(in_config or outside), None)
    return InputError(message, frame.filename, frame.lineno) if frame else InputError(message)


def with_site_config_hint(error: InputError, argument: str, settings: Any) -> InputError:
    """Add advice if the config was loaded without the site config that a build writes for it."""
    folders = (Path(argument), *Path(argument).parents)
    found = next(filter(None, (lit.discovery.dirContainsTestSuite(str(each), settings) for each in folders)), None)
    if not found or ".site." in Path(found).name:
        return error
    if _LACKS_A_SETTING.match(error.cause) or any(Path(found).parent.glob("lit.site.cfg*.in")):
        return InputError(f"{error.cause}\n{_HINT}", error.path, error.line)
    return error
