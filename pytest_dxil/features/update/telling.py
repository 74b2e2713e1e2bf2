"""The words in which edits and judgements are shown to the user."""

from __future__ import annotations

import re
from collections.abc import Callable

from pytest_dxil.features.update.document import decode
from pytest_dxil.features.update.draft import HandEdit
from pytest_dxil.features.update.edit import Doubt
from pytest_dxil.features.update.judgement import Judgement
from pytest_dxil.features.update.patch import unified_patch

Shown = Callable[[str], str]
"""Gives a path as the user knows it."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def hand_edit(name: str, edit: HandEdit) -> str:
    lines = [*(f"    - {line.strip()}" for line in edit.old), *(f"    + {line.strip()}" for line in edit.new)]
    return _as_text("\n".join([f"  {name}:{edit.line}", *lines]))


def in_short(judgement: Judgement, shown: Shown) -> str:
    more = f" (and {len(judgement.doubts) - 1} more)" if len(judgement.doubts) > 1 else ""
    return _as_text(f"to review {judgement.id} {judgement.test}: {_why(judgement.doubts[0], shown)}{more}")


def in_full(judgement: Judgement, shown: Shown) -> list[str]:
    """Return the diff, and under it why the edit is a judgement."""
    patches = (unified_patch(shown(path), judgement.originals[path], new) for path, new in judgement.changes.items())
    lines = decode(b"".join(patches)).replace("\r\n", "\n").removesuffix("\n").split("\n")
    return list(map(_as_text, [*lines, *(f"why: {_why(doubt, shown)}" for doubt in judgement.doubts)]))


def _why(doubt: Doubt, shown: Shown) -> str:
    return f"{shown(doubt.path)}:{f'{doubt.line}:' if doubt.line else ''} {doubt.why}"


def _as_text(text: str) -> str:
    """A compiler's output must not move the cursor over the diff that the user is judging."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
