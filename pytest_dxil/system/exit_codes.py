"""Tells a crash from a failure. POSIX gives a negative signal, and Windows the code of an exception."""

from __future__ import annotations

import signal

_BREAKPOINT = 0x80000003
# The system's own errors begin with C, and those that a program raises, as DXC does for an assertion, with E.
_EXCEPTIONS = range(0xC0000000, 0xF0000000)


def is_crash(exit_code: int) -> bool:
    return exit_code < 0 or exit_code == _BREAKPOINT or exit_code in _EXCEPTIONS


def ending_of(exit_code: int) -> str:
    if exit_code < 0 and -exit_code in list(signal.Signals):
        return f"was killed by {signal.Signals(-exit_code).name}"
    if exit_code > 0 and is_crash(exit_code):
        return f"crashed with exception {shown_code(exit_code)}"
    return f"exited with {shown_code(exit_code)}"


def shown_code(exit_code: int) -> str:
    """Windows' large codes are known by their hexadecimal digits."""
    return f"0x{exit_code:08X}" if exit_code >= 0x80000000 else str(exit_code)
