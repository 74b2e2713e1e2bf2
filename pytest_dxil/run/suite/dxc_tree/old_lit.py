"""What the lit that DXC carries, LLVM 3.7's, has of its own: its directives, and the format for Windows' TAEF.

A condition is a list of words between commas, not an expression, so any text may follow `UNSUPPORTED:`: a test may
use it as a prefix of FileCheck. `DEFINE:`, `REDEFINE:` and `ALLOW_RETRIES:` mean nothing.
"""

from __future__ import annotations

import functools
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

import lit.formats
import lit.Test
from lit import TestRunner

from pytest_dxil.dxc import tree

DXC_TRIPLE = "dxil-ms-dx"
_CONDITIONS = ("REQUIRES:", "UNSUPPORTED:", "XFAIL:")

_FORMAT_FILE = os.path.join("utils", "lit", "lit", "formats", "taef.py")


@functools.cache
def is_for_old_lit(suite: Any) -> bool:
    """That lit cannot load a config whose name ends in `.py`."""
    root = suite.source_root
    is_dxcs = getattr(suite.config, "target_triple", None) == DXC_TRIPLE or tree.clang_suite_near(root)
    return bool(is_dxcs) and os.path.isfile(f"{root}/lit.cfg") and not os.path.exists(f"{root}/lit.cfg.py")


def parse_script(test: Any, require_script: bool) -> Any:
    """Answer as lit's `parseIntegratedTestScript` does: with the commands, or with the result of a skip."""
    commands, words = _read(test.getSourcePath())
    if require_script and not commands:
        raise ValueError("Test has no 'RUN:' line")
    if commands and commands[-1].needs_continuation():
        raise ValueError(f"Test has unterminated 'RUN:' directive (with '\\') {commands[-1].get_location()}")
    features, triple = test.config.available_features, getattr(test.suite.config, "target_triple", None) or ""
    if any(word == "*" or word in features or word in triple for word in words["XFAIL:"]):
        test.xfails.append("*")
    if test.exclude_xfail and test.isExpectedToFail():
        return lit.Test.Result(lit.Test.EXCLUDED, "excluding XFAIL tests")
    if missing := [word for word in words["REQUIRES:"] if word not in features]:
        return lit.Test.Result(lit.Test.UNSUPPORTED, f"requires {', '.join(missing)}")
    present = [word for word in words["UNSUPPORTED:"] if word in features or (word and word in triple)]
    if present and not test.unsupported_not:
        return lit.Test.Result(lit.Test.UNSUPPORTED, f"unsupported with {', '.join(present)}")
    if (limits := test.config.limit_to_features) and not set(limits).intersection(words["REQUIRES:"]):
        return lit.Test.Result(lit.Test.UNSUPPORTED, f"requires none of limit_to_features: {', '.join(limits)}")
    return commands


def _read(path: str) -> tuple[list[Any], dict[str, list[str]]]:
    commands: list[Any] = []
    words: dict[str, list[str]] = {keyword: [] for keyword in _CONDITIONS}
    parser = TestRunner.IntegratedTestKeywordParser("RUN:", TestRunner.ParserKind.COMMAND, initial_value=commands)
    for line, keyword, text in TestRunner.parseIntegratedTestScriptCommands(path, ["RUN:", *_CONDITIONS, "END."]):
        if keyword == "RUN:":
            parser.parseLine(line, text)
        elif keyword in words:
            words[keyword] += [word.strip() for word in text.split(",")]
        elif not text.strip():
            break
    return commands, words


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
