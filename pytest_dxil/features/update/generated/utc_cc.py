"""The style of Clang's `update_cc_test_checks.py`: that of the script for `opt`, above each function of the source."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence

from pytest_dxil.checks import Section
from pytest_dxil.features.update.generated.c_source import CSource, name_in_source
from pytest_dxil.features.update.generated.utc import GLOBALS, UtcStyle


class CcStyle(UtcStyle):
    leader = "//"
    tool = ""

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__(lines)
        self._source = CSource(lines)
        self._labels = "\n".join(line for line in lines if "-LABEL:" in line)

    def defines(self, name: str) -> bool:
        return name.startswith("@") and self._source.start_of(name) is not None

    def anchor(self, section: Section) -> int | None:
        if self._at_end:
            return None
        if section.name == GLOBALS:
            return next((index for index, line in enumerate(self._lines) if "-LABEL:" in line), None)
        return self._source.start_of(section.source, section.nth) if section.source else None

    def _options_for(self, name: str) -> argparse.Namespace | None:
        """A macro may hide a function's definition from us, but not from the script that gave it checks."""
        index = self._source.start_of(name)
        options = self._options_at[-1 if index is None or self._at_end else index]
        if self._at_end or re.search(rf"{re.escape(name)}(?![\w$.])", self._labels):
            return options
        is_named = not options.functions or any(regex.search(name_in_source(name)) for regex in options.functions)
        return options if index is not None and options.enabled and is_named else None

    def _ends_block(self, line: str) -> bool:
        return line.strip() in ("//", "//.") or not line.lstrip().startswith("//")
