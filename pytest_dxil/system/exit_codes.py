"""Tells a crash from a failure. POSIX gives a negative signal, and Windows the code of an exception."""

from __future__ import annotations

import re
import signal

_BREAKPOINT = 0x80000003
# The system's own errors begin with C, and those that a program raises, as DXC does for an assertion, with E.
_EXCEPTIONS = range(0xC0000000, 0xF0000000)
KILLED_IN_A_SHELL = (132, 134, 135, 136, 137, 139)
_CRASH_REPORT = re.compile(
    rb"(?:ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|Sanitizer:DEADLYSIGNAL|Sanitizer:? CHECK failed"
    rb"|(?:\d|<unknown>): runtime error: |==\d+== (?:Invalid |Conditional jump |Use of uninit|Process terminating)"
    rb"|' (?:\(\d+\) )?panicked at |\npanic: |\ngoroutine \d+ \[|Traceback \(most recent call last\)|Fatal Python error"
    rb"|Assertion [`'\"].* failed|Assertion failed[:!]|UNREACHABLE executed|Stack dump:|PLEASE submit a bug report"
    rb"|[Ii]nternal [Cc]ompiler [Ee]rror|terminate called |terminating (?:due to|with) uncaught|Segmentation fault"
    rb"|\(core dumped\)|stack smashing detected|double free (?:or corruption|detected)|Exception in thread \""
)
DXC_INTERNAL_ERROR = re.compile(
    r"^(?:error: )?(?:(?:llvm::)?cast(?:_or_null)?<X>\(\) argument"
    r"|Internal compiler error|LLVM ERROR: |.*UNREACHABLE executed)",
    re.M | re.I,
)
"""DXC turns some of LLVM's failed assumptions into diagnostics, and on Windows its faults too."""
STACK_ENTRY = re.compile(r"^\d+\.\t(?!Program arguments)(.*?)\r?$", re.MULTILINE)
_RUNNING = re.compile(r"""Running pass (['"])(?P<name>.*)\1 on (?:function (['"])@?(?P<function>.*)\3)?""")


def is_crash(exit_code: int) -> bool:
    return exit_code < 0 or exit_code == _BREAKPOINT or exit_code in _EXCEPTIONS


def crash_report_in(output: bytes) -> str | None:
    """Return the line with which a sanitizer, a panic or a failed assertion announces itself."""
    output = b"\n" + output
    if not (found := _CRASH_REPORT.search(output)):
        return None
    line = output[output.rfind(b"\n", 0, found.end()) + 1 :].partition(b"\n")[0]
    return line.strip()[:200].decode(errors="replace")


def running_pass(said: str) -> tuple[str, str] | None:
    """Return the innermost pass of LLVM's stack dump, and its function if it had one."""
    running = [found for entry in STACK_ENTRY.findall(said) if (found := _RUNNING.match(entry))]
    functions = [found["function"] for found in running if found["function"]]
    return (running[-1]["name"], functions[-1] if functions else "") if running else None


def ending_of(exit_code: int) -> str:
    if exit_code < 0 and -exit_code in list(signal.Signals):
        return f"was killed by {signal.Signals(-exit_code).name}"
    if exit_code > 0 and is_crash(exit_code):
        return f"crashed with exception {shown_code(exit_code)}"
    return f"exited with {shown_code(exit_code)}"


def shown_code(exit_code: int) -> str:
    """Windows' large codes are known by their hexadecimal digits."""
    return f"0x{exit_code:08X}" if exit_code >= 0x80000000 else str(exit_code)
