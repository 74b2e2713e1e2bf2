"""What the two runs of one test came to. It crosses from a worker, and is stored in a shard's results."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from pytest_dxil.checks.ir_diff import Diff, Row
from pytest_dxil.checks.read import Language, Output
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.edits import Edit

SKIPPED = "they are skipped"
_MOST_VIEWS = 8
_MOST_VIEW_BYTES = 64 << 20


@dataclass(slots=True)
class Comparison:
    """Each pair has the other compiler's side first. Format 1 lacks `ignored`."""

    other: str
    """The other compiler, as the user named it."""
    why_not: str = ""
    """Why the test was not compared, if it was not."""
    lacking: list[str] = field(default_factory=list)
    """Tools and plugins of the test that the other compiler has none of."""
    verdicts: Annotated[list[str], msgspec.Meta(max_length=2)] = field(default_factory=list)
    """Empty if they are the same."""
    edits: list[Edit] = field(default_factory=list)
    binaries: list[str] = field(default_factory=list)
    """The outputs that differ and are no text."""
    ignored: list[str] = field(default_factory=list)
    """The kinds of difference that were set aside."""
    instructions: tuple[int, int] | None = None
    """In the IR that differs."""
    operations: dict[str, tuple[int, int]] = field(default_factory=dict)
    parting: str = ""
    """Where the compilers diverge, without the function. Results files have it under this name."""
    views: str = ""
    """Whole diffs for the page, packed."""

    @property
    def differs(self) -> bool:
        return bool(self.verdicts or self.edits)

    def keep_diffs(self, diffs: Sequence[tuple[str, Diff]]) -> None:
        views = [[where, diff.old.lines, diff.new.lines, diff.rows] for where, diff in diffs[:_MOST_VIEWS]]
        if views and len(data := json.dumps(views).encode()) < _MOST_VIEW_BYTES:
            self.views = base64.b64encode(zlib.compress(data, 1)).decode()

    def diffs(self) -> list[tuple[str, Diff]]:
        try:
            text = zlib.decompressobj().decompress(base64.b64decode(self.views), _MOST_VIEW_BYTES) or b"[]"
            views = msgspec.convert(json.loads(text), list[tuple[str, list[str], list[str], list[Row]]])
        except (ValueError, msgspec.ValidationError, zlib.error):
            raise InputError("the diffs of a comparison are damaged") from None
        return [
            (where, Diff(Output(old, Language.TEXT), Output(new, Language.TEXT), rows))
            for where, old, new, rows in views
        ]
