"""The files and the standard input that one run reads."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from pytest_dxil.filecheck.source import Refusal
from pytest_dxil.limits import MAX_REDIRECTED_BYTES, LimitExceeded

STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")
_READ_SIZE = 1 << 16


class Files:
    def __init__(
        self, cwd: str, stdin: bytes | Callable[[], bytes] = b"", overlay: Mapping[str, bytes] | None = None
    ) -> None:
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
        with open(name and os.path.join(self.cwd, name), "rb", buffering=0) as file:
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
