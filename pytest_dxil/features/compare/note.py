"""What the two runs of one test came to. It crosses from a worker, and is stored in a shard's results, as JSON."""

from __future__ import annotations

import base64
import contextlib
import gc
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from pytest_dxil.checks.ir_diff import Diff, Row
from pytest_dxil.checks.read import Language, Output
from pytest_dxil.dxil.counts import count_instructions, count_operations
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.edits import Edit, edits_of
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.features.compare.outputs import Run, differing
from pytest_dxil.features.compare.texts import diff_of, is_ir
from pytest_dxil.transcript import Verdict

FORMAT = 1
SKIPPED = "they are skipped"
_MOST_EDITS = 100
_MOST_VIEWS = 8
_MOST_VIEW_BYTES = 64 << 20


@dataclass(slots=True)
class Note:
    other: str
    """The other compiler, as the user named it."""
    why_not: str = ""
    """Why the test was not compared, if it was not."""
    lacking: list[str] = field(default_factory=list)
    """Tools of the test that the other compiler has none of."""
    verdicts: list[str] = field(default_factory=list)
    """With the other compiler and with this one, if they differ. Each pair below is in that order too."""
    edits: list[Edit] = field(default_factory=list)
    binaries: list[str] = field(default_factory=list)
    """The outputs that differ and are no text."""
    instructions: list[int] = field(default_factory=list)
    """In the IR that differs."""
    operations: dict[str, list[int]] = field(default_factory=dict)
    parting: str = ""
    """Where the compilers part, without the function."""
    views: str = ""
    """Whole diffs for the page, packed."""

    @property
    def differs(self) -> bool:
        return bool(self.verdicts or self.edits)

    def to_json(self) -> dict[str, Any]:
        given = {each.name: value for each in fields(self) if (value := getattr(self, each.name))}
        return {"format": FORMAT, **given, **({"edits": list(map(list, self.edits))} if self.edits else {})}

    @classmethod
    def from_json(cls, value: Any) -> Note:
        if isinstance(value, dict) and isinstance(number := value.get("format"), int) and number > FORMAT:
            raise InputError(f"a comparison has format {number}, newer than the {FORMAT} that this pytest-dxil reads")
        try:
            note = cls(**{name: each for name, each in value.items() if name != "format"})
            note.edits = [Edit(*each) for each in note.edits]
            texts = [note.other, note.why_not, note.parting, note.views, *note.lacking, *note.verdicts, *note.binaries]
            "".join(texts + [text for edit in note.edits for text in (edit.name, edit.where, *edit.lines)])
            pairs = [*filter(None, [note.instructions]), *note.operations.values()]
            if all(type(old) is type(new) is int for old, new in pairs) and len(note.verdicts) in (0, 2):
                return note
        except (AttributeError, TypeError, ValueError):
            pass
        raise InputError(f"this is not the comparison of a test: {value!r:.100}")

    def diffs(self) -> list[tuple[str, Diff]]:
        try:
            text = zlib.decompressobj().decompress(base64.b64decode(self.views), _MOST_VIEW_BYTES) or b"[]"
            return [(str(where), _stored(old, new, rows)) for where, old, new, rows in json.loads(text)]
        except (TypeError, ValueError, zlib.error):
            raise InputError("the diffs of a comparison are damaged") from None


def _stored(old: list[str], new: list[str], rows: list[list[Any]]) -> Diff:
    sides = (Output(list(map(str, lines)), Language.TEXT) for lines in (old, new))
    return Diff(next(sides), next(sides), [Row(*row) for row in rows])


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A diff makes very many objects and no cycles, and each pass of the collector would walk them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collector()
def compare(note: Note, old: Run, new: Run, noise: Noise, dxc_source: str | None, with_views: bool) -> list[int]:
    """Fill in the note, and return the RUN lines whose output differs."""
    verdicts = [Verdict.PASS if each is Verdict.FLAKYPASS else each for each in (old[0].verdict, new[0].verdict)]
    if verdicts[0] is not verdicts[1]:
        note.verdicts = [each.value for each in verdicts]
    edits: dict[str, Edit] = {}
    views, lines = [], []
    for pair in differing(old, new):
        if b"\0" in pair.old or b"\0" in pair.new:
            note.binaries.append(pair.where)
            continue
        texts = [each.decode(errors="backslashreplace") for each in (pair.old, pair.new)]
        sides, as_ir = noise.without(texts[0], texts[1]), all(map(is_ir, texts))
        if sides[0] != sides[1] and (diff := diff_of(*sides, as_ir)):
            edits = {**{edit.name: edit for edit in edits_of(diff, pair.where)}, **edits}
            views.append([pair.where, diff.old.lines, diff.new.lines, diff.rows])
            lines.append(pair.line)
            if as_ir:
                _count(note, texts, dxc_source)
    note.edits = list(edits.values())[:_MOST_EDITS]
    if with_views and views and len(data := json.dumps(views[:_MOST_VIEWS]).encode()) < _MOST_VIEW_BYTES:
        note.views = base64.b64encode(zlib.compress(data, 1)).decode()
    return lines


def _count(note: Note, texts: list[str], dxc_source: str | None) -> None:
    counts = map(count_instructions, texts)
    note.instructions = [total + count for total, count in zip(note.instructions or [0, 0], counts, strict=True)]
    for side, text in enumerate(texts):
        for name, count in (count_operations(text, dxc_source) if "@dx.op." in text else Counter()).items():
            note.operations.setdefault(name, [0, 0])[side] += count
