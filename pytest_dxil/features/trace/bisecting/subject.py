"""What we ask of a compiler's command."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.changes import Change
from pytest_dxil.features.trace.ending import Kind


class Subject:
    """One command of a compiler. Each method raises InputError, with the cause, if it cannot answer."""

    name: str
    origin: str
    """Where the text comes from that is there before the first pass."""
    prints_comments = True
    """Whether the IR between passes has the comments that the output has."""

    def history(self) -> list[Change]:
        """Return every change to the IR, in order. If the compiler fails, the list ends there."""
        raise NotImplementedError

    def views(self, function: str | None) -> Iterator[Iterable[Change]]:
        """Yield each way to see the changes to a function, or to all, with the last change first."""
        yield (each for each in reversed(self.history()) if function in (None, each.function))

    def failure(self) -> str:
        """Say where the compiler crashes, hangs or reports an error."""
        raise NotImplementedError


def placed(name: str, kind: Kind, pass_name: str, function: str) -> str:
    return f"{name} {kind.value} in the pass {pass_name}{on_function(function)}"


def on_function(function: str) -> str:
    return f", on the function @{function}" * bool(function)


def not_again(name: str) -> InputError:
    return InputError(f"{name} does not fail when it is run again")
