"""The `filecheck` fixture."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

import pytest

from pytest_dxil.filecheck import driver
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.report.check_excerpt import describe

_INLINE = "<checks>"


def make(request: pytest.FixtureRequest) -> Iterator[Callable[..., None]]:
    def filecheck(output: str | bytes, checks: str | bytes | os.PathLike[str], *options: str) -> None:
        """`checks` is the text of a check file, or its path as a `Path`. `options` are FileCheck's."""
        __tracebackhide__ = True
        if isinstance(checks, os.PathLike):
            name, files = os.path.abspath(checks), {}
        else:
            name, files = _INLINE, {_INLINE: _to_bytes(checks, "checks")}
        try:
            check = driver.run([*options, name], _to_bytes(output, "output"), files=files)
        except LimitExceeded as error:
            raise pytest.fail.Exception(str(error)) from None
        if check.exit_code:
            whole_log = request.config.get_verbosity() > 0
            pytest.fail(check.stderr.decode(errors="replace") if whole_log else "\n".join(describe(check)))
        if check.stdout:
            pytest.fail("an option asked for help or the version, so nothing was checked")

    yield filecheck


def _to_bytes(text: object, role: str) -> bytes:
    __tracebackhide__ = True
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if not isinstance(text, bytes | bytearray):
        raise TypeError(f"filecheck: the {role} must be str or bytes, not {type(text).__name__}")
    return bytes(text)
