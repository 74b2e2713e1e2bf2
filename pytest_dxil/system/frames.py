"""Room on the interpreter's stack of frames, so that a test's speed does not depend on how deep pytest's calls are.

From 3.11 on, CPython keeps frames in blocks of 16 kB. It maps a block for the call that does not fit the last one, and
unmaps it when that call returns. A loop at such an edge pays two system calls and a page fault for each call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_SLOTS = 1 << 15
"""A block's size is a power of two, so a frame of a little over this many slots leaves almost as many free."""


def with_room(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Call the function from a frame so large that all calls below it fit into that frame's block."""

    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        return function(*arguments, **keywords)

    call.__code__ = call.__code__.replace(co_stacksize=_SLOTS)
    return functools.wraps(function)(call)
