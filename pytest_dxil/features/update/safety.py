"""Rules that a proposer needs while it chooses its text. The guard has those that apply to a finished edit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import Pieces, substitute
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.document import decode
from pytest_dxil.features.update.pattern import occurs, parts_of
from pytest_dxil.filecheck.records import Directive


def refuse_excluded_text(exclusions: Iterable[Directive], dropped: Sequence[str], added: Sequence[str]) -> None:
    """A CHECK-NOT looks only between matches, so a new check of the text that it forbids would disarm it."""
    for exclusion in exclusions:
        parts = parts_of(exclusion)
        forbidden = [line for line in added if occurs(parts, line)]
        if len(forbidden) > sum(occurs(parts, line) for line in dropped):
            directive = f"{exclusion.prefix}-NOT" if exclusion.line else "--implicit-check-not"
            cause = f"{directive} forbids {decode(exclusion.pattern)!r}, and the output has {forbidden[0].strip()!r}"
            raise InputError(cause, line=exclusion.line or None)


def without_folders(piece: str | Value, folders: Sequence[str]) -> Pieces:
    """A path of this machine would fail the test on every other."""
    if not isinstance(piece, str) or not any(folder in piece for folder in folders):
        return [piece]
    any_folder = re.compile("|".join(map(re.escape, sorted(folders, key=len, reverse=True))))
    return substitute([piece], any_folder, lambda match: [Value(match[0], ".*")])
