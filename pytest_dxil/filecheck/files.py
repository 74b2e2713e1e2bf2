"""The files and the standard input that one run reads."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Mapping

from pytest_dxil.filecheck.source import Refusal
from pytest_dxil.filecheck.versions import OnlyTheExecutable
from pytest_dxil.limits import MAX_REDIRECTED_BYTES, LimitExceeded

STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")
_READ_SIZE = 1 << 16


class Files:
    def __init__(
        self,
        cwd: str,
        stdin: bytes | Callable[[], bytes] = b"",
        overlay: Mapping[str, bytes] | None = None,
        leaves_streams: bool = False,
    ) -> None:
        """`leaves_streams` is for a run that the executable may have to repeat: a named pipe can be read only once."""
        self._leaves_streams = leaves_streams
        self.cwd = cwd
        self._stdin = stdin
        self._overlay = overlay or {}

    def read(self, name: str) -> bytes:
        if name in self._overlay:
            return self._overlay[name]
        if name in STDIN_NAMES:
            stdin, self._stdin = self._stdin, b""
            return stdin() if callable(stdin) else stdin
        chunks, size = [], 0
        path = name and os.path.join(self.cwd, name)
        if self._leaves_streams and name != os.devnull and not stat.S_ISREG(os.stat(path).st_mode):
            raise OnlyTheExecutable(f"{name} is no regular file")
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(max(size, _READ_SIZE)):
                chunks.append(chunk)
                if (size := size + len(chunk)) >= MAX_REDIRECTED_BYTES // 2:
                    raise LimitExceeded(f"{name}: FileCheck reads no file of {MAX_REDIRECTED_BYTES >> 31} GiB or more")
        return b"".join(chunks)

    def open(self, name: str, role: str) -> bytes:
        try:
            return self.read(name)
        except OSError as error:
            raise Refusal(os.fsencode(f"Could not open {role} file '{name}': {error.strerror}\n")) from None
