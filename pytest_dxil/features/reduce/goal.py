"""What all kinds of input share: the goal's wording, the file that holds the best so far, and its RUN line."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_dxil.errors import InputError


class Watcher(Protocol):
    def begin(self, goal: str, text: str) -> None:
        """`goal` says what must go on happening."""

    def tried(self, trials: int, better: str | None) -> None:
        """Called as the search goes on. `better` is the file to write, if there is a new one."""


@dataclass(frozen=True, slots=True)
class Request:
    source: Path
    output: Path
    words: list[str]
    """What came after `--`."""
    keep: re.Pattern[str] | None
    watcher: Watcher

    def goal(self, failure: str | None, said: str) -> str:
        """Raise InputError unless the input shows what is to be kept. `failure` is None if the compiler succeeds."""
        if self.keep is None:
            if failure is None:
                raise InputError("the compiler does not fail on it, so say what to keep with --keep REGEX", self.source)
            return failure
        if not self.keep.search(said):
            what = "the compiler's output" if failure is None else f"what the compiler says ({failure})"
            raise InputError(f"nothing in {what} matches --keep '{self.keep.pattern}'", self.source)
        return f"{failure}, with words that match" if failure else "the output matches"

    def reporter(self, start: str, file_of: Callable[[str], str]) -> Callable[[str | None], None]:
        """Return a listener for a search that begins at `start`, which is the first best."""
        self.watcher.tried(0, file_of(start))
        trials = itertools.count(1)
        return lambda better: self.watcher.tried(next(trials), better and file_of(better))


def run_line(comment: str, words: Iterable[str]) -> str:
    """Each of the `words` is quoted already."""
    text = " ".join(words)
    if re.search(r"[\r\n]", text):
        raise InputError("an option that holds a line break cannot be recorded in a RUN line")
    return f"{comment} RUN: {text}\n"


def quoted(word: str) -> str:
    """Return one word of a RUN line, in which lit finds no substitution."""
    return shlex.quote(word).replace("%", "%%")
