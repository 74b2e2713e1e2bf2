"""A job object: the group in which Windows keeps processes and all that they start, even after a parent has ended."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from ctypes import c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_PROCESS_ACCESS = 0x1 | 0x100 | 0x800  # To terminate it, to put it in a job, and to resume it.
_ACCOUNTING, _EXTENDED_LIMITS = 1, 9
# Without the first, a program that asks to leave its job could not start a process, though it can under lit.
_BREAKAWAY_OK, _KILL_ON_JOB_CLOSE = 0x800, 0x2000
_ENDING_SECONDS = 10

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = c_void_p


class _Limits(ctypes.Structure):
    _fields_ = (
        ("times", c_uint64 * 2),
        ("flags", c_uint32),
        ("working_set_and_process_count_and_affinity", c_size_t * 4),
        ("priority_and_io_counters", c_uint64 * 7),
        ("memory", c_size_t * 4),
    )


class _Accounting(ctypes.Structure):
    _fields_ = (("times", c_uint64 * 4), ("totals", c_uint32 * 2), ("active", c_uint32), ("terminated", c_uint32))


class JobObject:
    """Its members end with this process, however that ends: Windows then closes the job's only handle."""

    def __init__(self) -> None:
        self._handle = c_void_p(_checked(_kernel.CreateJobObjectW(None, None)))
        # Not at exit, when a launcher that closes later still needs it.
        weakref.finalize(self, _kernel.CloseHandle, self._handle).atexit = False
        limits = _Limits(flags=_BREAKAWAY_OK | _KILL_ON_JOB_CLOSE)
        size = ctypes.sizeof(limits)
        _checked(_kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), size))

    def start(self, argv: str | Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """The process joins before its first instruction, so it cannot start another outside the job."""
        process = subprocess.Popen(argv, creationflags=_CREATE_SUSPENDED, **options)
        try:
            self._admit(process.pid)
        except BaseException:
            process.kill()
            process.wait()
            raise
        return process

    def kill(self) -> None:
        """End every member, and wait until they have let go of their files."""
        _checked(_kernel.TerminateJobObject(self._handle, 1))
        deadline = time.monotonic() + _ENDING_SECONDS  # A process that is stuck in a driver never ends.
        while self._members() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _admit(self, pid: int) -> None:
        process = c_void_p(_checked(_kernel.OpenProcess(_PROCESS_ACCESS, False, pid)))
        try:
            _checked(_kernel.AssignProcessToJobObject(self._handle, process))
            # ResumeThread needs the handle of the thread, which Popen closes.
            if status := ctypes.windll.ntdll.NtResumeProcess(process):
                raise ctypes.WinError(ctypes.windll.ntdll.RtlNtStatusToDosError(status))
        finally:
            _kernel.CloseHandle(process)

    def _members(self) -> int:
        counts = _Accounting()
        size = ctypes.sizeof(counts)
        _checked(_kernel.QueryInformationJobObject(self._handle, _ACCOUNTING, ctypes.byref(counts), size, None))
        return int(counts.active)


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
