"""The questions of a review, and the answers so far. Equal edits are one question. `review_screen` shows it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_dxil.features.update.edits import Edit
from pytest_dxil.report.text import counted

Answer = Literal["accept", "reject", "skip"]


@dataclass
class Group:
    question: str
    id: str
    edits: list[Edit] = field(default_factory=list)
    tests: set[str] = field(default_factory=set)

    @property
    def size(self) -> str:
        lines = sum(max(len(hunk.old), len(hunk.new)) for edit in self.edits for hunk in edit.hunks)
        return f"in {counted(lines, 'line')} of {counted(len(self.tests), 'test')}"

    def examples(self, most: int = 3) -> list[Edit]:
        """Return edits from far apart, since neighbours tend to be alike."""
        count = min(most, len(self.edits))
        return [self.edits[at * (len(self.edits) - 1) // max(count - 1, 1)] for at in range(count)]


def groups_of(waiting: Iterable[tuple[str, Edit]]) -> list[Group]:
    """Return the largest first. Two tests that propose one edit of a shared file count it once."""
    groups: dict[str, Group] = {}
    seen = set()
    for test, edit in waiting:
        group = groups.setdefault(edit.question, Group(edit.question, edit.group))
        group.tests.add(test)
        if edit.id not in seen:
            seen.add(edit.id)
            group.edits.append(edit)
    return sorted((group for group in groups.values() if group.edits), key=lambda group: -len(group.edits))


class Position(NamedTuple):
    group: int
    edit: int | None = None
    """Among the group's, while they are asked one by one."""


class Review:
    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self.position = Position(0)
        self.answers: dict[str, Answer] = {}
        """By the id of the edit."""
        self._history: list[tuple[Position, list[str]]] = []

    @property
    def is_done(self) -> bool:
        return self.position.group == len(self.groups)

    @property
    def group(self) -> Group:
        return self.groups[self.position.group]

    @property
    def tally(self) -> str:
        answers = list(self.answers.values())
        accepted, rejected = answers.count("accept"), answers.count("reject")
        left = sum(len(group.edits) for group in self.groups) - accepted - rejected
        return f"{accepted} accepted, {rejected} rejected, {left} left"

    def answer(self, answer: Answer, *, for_rest: bool = False) -> None:
        """Answer for the whole group, or one by one for this edit, or `for_rest` of its group too."""
        group, at = self.position
        stop = len(self.group.edits) if at is None or for_rest else at + 1
        ids = [edit.id for edit in self.group.edits[at:stop]]
        self._history.append((self.position, ids))
        self.answers.update(dict.fromkeys(ids, answer))
        self.position = Position(group + 1) if stop == len(self.group.edits) else Position(group, stop)

    def one_by_one(self) -> None:
        if self.position.edit is None and len(self.group.edits) > 1:
            self._history.append((self.position, []))
            self.position = Position(self.position.group, 0)

    def undo(self) -> None:
        if self._history:
            self.position, ids = self._history.pop()
            for each in ids:
                del self.answers[each]
