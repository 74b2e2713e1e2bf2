"""Gives a fork all that a fresh interpreter would have taken from its command."""

import io
import os
import sys
import time

assert sys.platform == "linux"

from pytest_dxil.process.libc import call_libc
from pytest_dxil.process.serving import Request
from pytest_dxil.process.warm import TEST_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_KEPT_FOR_THE_KERNEL: list[bytes] = []


def enter(request: Request) -> None:
    _, arguments, environment, umask = request.body
    request.enter(umask)
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    if (name := os.fsencode(TEST_VARIABLE)) in os.environb:
        os.environb[name] = environment[name]
    sys.argv[1:] = sys.orig_argv[-1:] = [os.fsdecode(word) for word in arguments]
    _show_in_proc(list(map(os.fsencode, sys.orig_argv)), list(map(b"=".join, environment.items())))
    for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
        assert stream
        _reopen(stream)
    # The standard library's own imports may read the clock and draw numbers. `random` sees to its seed itself.
    logging: Any = sys.modules.get("logging")
    if hasattr(logging, "_startTime"):
        logging._startTime = time.time_ns() if isinstance(logging._startTime, int) else time.time()


def _show_in_proc(argv: list[bytes], variables: list[bytes]) -> None:
    """Point /proc/self/cmdline and environ at the command's own. The fields are those of `struct prctl_mm_map`."""
    _KEPT_FOR_THE_KERNEL.append(text := b"\0".join([*argv, *variables, b""]))
    first = id(text) + bytes.__basicsize__ - 1
    middle = first + sum(map(len, argv)) + len(argv)
    with open("/proc/self/stat", "rb", buffering=0) as file:
        stat = dict(enumerate(file.read(2048).rpartition(b")")[2].split(), 3))  # Numbered as in proc(5).
    brk = int(stat[47]) + (call_libc("sbrk", 0) - int(stat[47])) % 2**32  # The call gives only the low half.
    code_and_data = [int(stat[number]) for number in (26, 27, 45, 46, 47)]
    fields = [*code_and_data, brk, int(stat[28]), first, middle, middle, first + len(text), 0]
    layout = b"".join(field.to_bytes(8, sys.byteorder) for field in fields) + bytes(4) + b"\xff" * 4
    call_libc("prctl", _PR_SET_MM, _PR_SET_MM_MAP, layout, len(layout), 0)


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
