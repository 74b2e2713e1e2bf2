"""Runs the suites of Windows' TAEF, which hold DXC's unit tests there, with the format that the checkout's lit has."""

from __future__ import annotations

import functools
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

import lit.formats
import lit.Test

_FORMAT_FILE = os.path.join("utils", "lit", "lit", "formats", "taef.py")


class TaefTest(lit.formats.TestFormat):  # type: ignore[misc]
    """Where DXC's own format is not found, the suite is one skipped test, so that it does not vanish unseen."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._args, self._options = args, options

    def getTestsInDirectory(self, suite: Any, parts: tuple[str, ...], lit_config: Any, config: Any) -> Iterator[Any]:
        if parts:
            return
        if own := self._own_format(config):
            yield from own.getTestsInDirectory(suite, parts, lit_config, config)
        else:
            yield lit.Test.Test(suite, ("taef",), config)

    def execute(self, test: Any, lit_config: Any) -> Any:
        if own := self._own_format(test.config):
            return own.execute(test, lit_config)
        return lit.Test.Result(lit.Test.UNSUPPORTED, f"TAEF tests need {_FORMAT_FILE} under the config's llvm_src_root")

    def _own_format(self, config: Any) -> Any:
        """It is new each time, since one lists its tests only once."""
        root = getattr(config, "llvm_src_root", None)
        format_class = root and _load(os.path.join(root, _FORMAT_FILE))
        return format_class(*self._args, **self._options) if format_class else None


@functools.cache
def _load(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("lit.formats.taef", path)  # It imports its neighbours.
    if not (spec and spec.loader and os.path.isfile(path)):
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.TaefTest
