"""Shows judgements one by one, and writes those that the user accepts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pytest_dxil.errors import InputError
from pytest_dxil.features.update import guard, telling
from pytest_dxil.features.update.edit import Rename
from pytest_dxil.features.update.judgement import Judgement
from pytest_dxil.features.update.ledger import written

_ANSWERS = {
    **dict.fromkeys(("a", "accept", "y", "yes"), "accept"),
    **dict.fromkeys(("r", "reject", "n", "no"), "reject"),
    **dict.fromkeys(("s", "skip"), "skip"),
    **dict.fromkeys(("q", "quit"), "quit"),
}


@dataclass
class Review:
    say: Callable[[str], None]
    ask: Callable[[str], str]
    """Shows a question and returns the line that answers it, or "" once there are no more."""
    shown: telling.Shown
    accepted: list[Judgement] = field(default_factory=list)
    rejected: list[Judgement] = field(default_factory=list)
    _renames: set[Rename] = field(default_factory=set)

    def go_through(self, judgements: Sequence[Judgement]) -> None:
        """With nobody to answer, it shows them all and writes none."""
        for number, judgement in enumerate(judgements, 1):
            self.say(f"\n[{number}/{len(judgements)}] {judgement.id} {judgement.test}")
            if twin := next((each for each in self.accepted if each.changes == judgement.changes), None):
                self.say(f"it is the edit that was accepted for {twin.test}")
                self.accepted.append(judgement)
                continue
            for line in telling.in_full(judgement, self.shown):
                self.say(line)
            answer = (
                "accept" if judgement.is_settled_by(self._renames) else self._answer(judgement, judgements[number:])
            )
            if answer == "quit":
                return
            if answer == "accept":
                self._write(judgement)
            elif answer == "reject":
                self.rejected.append(judgement)

    def _answer(self, judgement: Judgement, later: Sequence[Judgement]) -> str:
        renames = self._renames | judgement.renames
        others = sum(each.is_settled_by(renames) and not each.is_settled_by(self._renames) for each in later)
        offer = f" e: accept, and the {others} more with only this rename," if others else ""
        while line := self.ask(f"a: accept,{offer} r: reject, s: skip, q: quit? "):
            if others and line.strip().lower() == "e":
                self._renames = renames
                return "accept"
            if answer := _ANSWERS.get(line.strip().lower()):
                return answer
        return "skip"

    def _write(self, judgement: Judgement) -> None:
        try:
            for path in judgement.changes:
                guard.check_file(path)
            with written(judgement.changes, judgement.originals) as keep:
                keep()
        except InputError as error:
            self.say(f"not written: {InputError(error.cause, error.path and self.shown(error.path))}")
        except OSError as error:
            self.say(f"not written: {error.filename}: {error.strerror}")
        else:
            self.accepted.append(judgement)
            self.say(f"accepted: {', '.join(map(self.shown, judgement.changes))}")
