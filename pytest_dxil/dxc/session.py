"""The parent's handle on one DXC library. The library itself runs in a child, where a fault costs one call."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pytest_dxil.dxc.child import UnusableLibrary, run_job
from pytest_dxil.dxc.locate import Choice, verify
from pytest_dxil.errors import InputError
from pytest_dxil.isolation import Child

_Result = TypeVar("_Result")


class Session:
    """Nothing is loaded until the first call."""

    def __init__(self, choice: Choice, env: Mapping[str, str] | None = None) -> None:
        self.choice = choice
        self._child = Child(env)
        self._verified = False

    def call(
        self, function: Callable[..., _Result], *args: Any, deadline: float | None = None, cwd: str | None = None
    ) -> _Result:
        """Return `function(library, *args)`, run in the child in the folder `cwd`.

        Raises what it raised, InputError if there is no usable library, ChildCrashed, or TimeoutError.
        """
        if not self._verified:
            verify(self.choice)
            self._verified = True
        folder = os.path.abspath(cwd or os.curdir)
        result: _Result
        try:
            result, spent = self._child.call(run_job, self.choice.path, folder, function, args, deadline=deadline)
        except UnusableLibrary as error:
            raise InputError(f"the DXC library ({self.choice.reason}) {error}", self.choice.path) from None
        if spent:
            self._child.close()
        return result

    def close(self) -> None:
        self._child.close()
