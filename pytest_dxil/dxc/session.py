"""The parent's handle on one DXC library. The library itself runs in a child, where a fault costs one call."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pytest_dxil.dxc.child import UnusableLibrary, load_only, run_job
from pytest_dxil.dxc.com import ComError, ends_in_fault
from pytest_dxil.dxc.locate import Choice, verify
from pytest_dxil.errors import InputError
from pytest_dxil.process.isolation import Child, ChildCrashed
from pytest_dxil.system.exit_codes import ending_of

_Result = TypeVar("_Result")


class LibraryCrashed(ChildCrashed):
    """A crash, with whether the same call crashes a new child too."""

    def __init__(self, crash: ChildCrashed, repeats: bool) -> None:
        super().__init__(crash.exit_code, crash.stderr)
        self.repeats = repeats

    @property
    def note(self) -> str:
        if self.repeats:
            return "the crash repeats alone, in a new process"
        return "the crash does not repeat alone, in a new process: it comes and goes, or an earlier call did the damage"

    def __str__(self) -> str:
        said = self.stderr.decode(errors="replace").strip()
        return f"DXC's library {ending_of(self.exit_code)}, and {self.note}\n{said}".rstrip()


class Session:
    """Nothing is loaded until the first call. Calls from several threads take turns."""

    def __init__(self, choice: Choice, env: Mapping[str, str] | None = None) -> None:
        self.choice = choice
        self.env = env
        self._child = Child(env)
        self._turn = threading.RLock()
        self._checked = False
        self._unusable: InputError | None = None

    def call(
        self, function: Callable[..., _Result], *args: Any, deadline: float | None = None, cwd: str | None = None
    ) -> _Result:
        """Return `function(library, *args)`, run in the child in the folder `cwd`.

        Raises what it raised, InputError if there is no usable library, ChildCrashed, or TimeoutError.
        """
        if error := self.check(deadline):
            raise InputError(error.cause, error.path)
        folder = os.path.abspath(cwd or os.curdir)
        result: _Result
        with self._turn:
            try:
                result, spent = self._child.call(run_job, self.choice.path, folder, function, args, deadline=deadline)
            except UnusableLibrary as cause:  # The file has changed since the first call.
                raise self._blame_library(str(cause)) from None
            except ComError as failure:
                if ends_in_fault(failure.code):
                    self._child.close()
                raise
            if spent:
                self._child.close()
        return result

    def run(
        self, function: Callable[..., _Result], *args: Any, deadline: float | None = None, cwd: str | None = None
    ) -> _Result:
        """Like `call`, for a call that decides a test. A crash is tried again only to describe it as LibraryCrashed."""
        with self._turn:
            try:
                return self.call(function, *args, deadline=deadline, cwd=cwd)
            except ChildCrashed as crash:
                repeats = False
                try:
                    self.call(function, *args, deadline=deadline, cwd=cwd)
                except Exception as error:
                    repeats = isinstance(error, ChildCrashed)
                self.close()
                raise LibraryCrashed(crash, repeats) from None

    def check(self, deadline: float | None = None) -> InputError | None:
        """Load the library, the first time, and return why it cannot be used."""
        with self._turn:
            if not self._checked:
                try:
                    verify(self.choice)
                    self._child.call(load_only, self.choice.path, deadline=deadline)
                except InputError as error:
                    self._unusable = error
                except UnusableLibrary as cause:
                    self._unusable = self._blame_library(str(cause))
                except ChildCrashed as crash:
                    said = crash.stderr.decode(errors="replace").strip() or f"exit code {crash.exit_code}"
                    self._unusable = self._blame_library(f"ends the process that loads it: {said}")
                self._checked = True
                if self._unusable:
                    self.close()
        return self._unusable

    def close(self) -> None:
        self._child.close()

    def _blame_library(self, cause: str) -> InputError:
        return InputError(f"the DXC library ({self.choice.reason}) {cause}", self.choice.path)
