"""The updater's note: the edits that would make one test pass, in a form that holds in any checkout."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rapidfuzz import fuzz

from pytest_dxil import diff

_LINES_AHEAD = 20
_TIED = re.compile(rb"-(?:NEXT|SAME|EMPTY|LABEL)(?:\{LITERAL\})?:")
_WORD = re.compile(r"\[\[[^\[\]]*(?:\[[^\[\]]*\][^\[\]]*)*\]\]|-?\d+\.\d+(?:e[-+]?\d+)?|[%@!#$]?\w+|\S")


@dataclass(frozen=True, order=True)
class Hunk:
    """Neighbouring lines of a file, with their endings, and those that replace them."""

    start: int
    """The index of the first in the file as it was."""
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]

    @property
    def stop(self) -> int:
        return self.start + len(self.old)


@dataclass(frozen=True)
class Edit:
    """What is accepted or rejected as one: a hunk of what a person wrote, or all that a program changes in a file."""

    path: str
    """From the run's root, with forward slashes."""
    hunks: tuple[Hunk, ...]
    question: str = ""
    """What a reviewer is asked. Equal edits have the same, and one that needs no review has none."""
    output: tuple[str, ...] = ()
    """The lines of the real output around the one that it is about."""
    target: int = -1
    """That line among them, unless it is gone."""

    @property
    def line(self) -> int:
        return self.hunks[0].start + 1 if self.hunks else 1

    @property
    def may_take_other_line(self) -> bool:
        """Whether it changes a directive that could match further down, on a line that the old output had too."""
        return self.target >= 0 and bool(self.hunks[0].old) and not _TIED.search(self.hunks[0].new[0])

    @property
    def group(self) -> str:
        return digest(self.question.encode(errors="replace"))[:8]

    @property
    def id(self) -> str:
        """It follows from the edit alone, so it accepts what was shown and nothing else."""
        return digest(ascii((self.path, self.hunks)).encode())[:8]


@dataclass
class Note:
    edits: list[Edit] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)
    """The digest of each file that the edits were made for."""
    is_proven: bool = False
    """The test passed on copies of the edited files, and nothing in that run could tell them from the files."""
    readers: list[str] = field(default_factory=list)
    """The other tests that read those files, and must go on passing."""
    refusal: str = ""
    """Why there are no edits."""


def digest(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()


def lines_of(data: bytes | None) -> list[bytes]:
    return io.BytesIO(data or b"").readlines()


def hunks_between(old: bytes | None, new: bytes) -> list[Hunk]:
    before, after = lines_of(old), lines_of(new)
    changes = diff.changes(before, after)
    if len(before) == len(after):
        # Where `a 1`, `a 2` became `a 2`, `a 3`, the shortest diff would move a line that has only changed.
        differing = [at for at in range(len(before)) if before[at] != after[at]]
        if len(differing) <= sum(len(each.old) + len(each.new) for each in changes):
            return [Hunk(at, (before[at],), (after[at],)) for at in differing]
    return [
        Hunk(gone.start, tuple(before[gone.start : gone.stop]), tuple(after[come.start : come.stop]))
        for gone, come in changes
    ]


def pair_by_likeness(
    old: Sequence[str], new: Sequence[str], *, enough: int = 0, slack: int = 0
) -> Iterator[diff.Change]:
    """Cut a stretch in which every line differs into single lines that changed, and the lines between those.

    Two lines count as one that changed if they are `enough` alike, in percent, and neither has a better partner nearby.
    The partner is sought as far ahead as the two lengths differ, and `slack` lines more.
    """

    def score(at: int, to: int) -> tuple[float, int]:
        return fuzz.ratio(old[at], new[to]), -abs(len(old) - at - (len(new) - to))

    i = j = 0
    for at in range(len(old)):
        spare = len(new) - j - (len(old) - at)
        old_ahead, new_ahead = (min(max(each, 0) + slack, _LINES_AHEAD) for each in (-spare, spare))
        scores = {to: score(at, to) for to in range(j, len(new))[: new_ahead + 1]}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best][0] < enough:
            continue
        if all(score(other, best) <= scores[best] for other in range(at + 1, len(old))[:old_ahead]):
            if (i, j) != (at, best):
                yield diff.Change(range(i, at), range(j, best))
            yield diff.Change(range(at, at + 1), range(best, best + 1))
            i, j = at + 1, best + 1
    if old[i:] or new[j:]:
        yield diff.Change(range(i, len(old)), range(j, len(new)))


def applied(data: bytes | None, hunks: Iterable[Hunk]) -> bytes:
    lines, result, done = lines_of(data), list[bytes](), 0
    for hunk in sorted(set(hunks)):
        result += [*lines[done : hunk.start], *hunk.new]
        done = hunk.stop
    return b"".join([*result, *lines[done:]])


def changed_words(old: str, new: str) -> list[tuple[slice, slice]]:
    """Return each stretch of words in which two lines differ, in the one and in the other."""
    before, after = list(_WORD.finditer(old)), list(_WORD.finditer(new))
    olds, news = [word[0] for word in before], [word[0] for word in after]
    changes = diff.changes(olds, news)
    if len(olds) == len(news) and sum(map(str.__ne__, olds, news)) <= len(changes):  # A diff slides along operands.
        changes = [diff.Change(range(at, at + 1), range(at, at + 1)) for at in range(len(olds)) if olds[at] != news[at]]
    return [(_stretch(before, gone), _stretch(after, come)) for gone, come in changes]


def _stretch(words: Sequence[re.Match[str]], indices: range) -> slice:
    if indices:
        return slice(words[indices[0]].start(), words[indices[-1]].end())
    end = words[indices.start - 1].end() if indices.start else 0
    return slice(end, end)
