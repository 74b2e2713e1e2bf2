"""The generated checks that a file has, and the conventions by which they are laid out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pytest_dxil.checks import Section
from pytest_dxil.filecheck.records import Directive


@dataclass(slots=True, eq=False)
class Block:
    """One prefix's existing checks of one section."""

    name: str
    """The section's. It may be one that the output no longer has."""
    directives: list[Directive]
    exclusions: list[Directive] = field(default_factory=list)
    """The CHECK-NOT lines among them, which a person added."""

    @property
    def prefix(self) -> str:
        return self.directives[0].prefix

    @property
    def start(self) -> int:
        return self.directives[0].line - 1

    @property
    def end(self) -> int:
        """The index of the line after its last."""
        return max(directive.line for directive in (self.directives[-1], *self.exclusions))


class Style(Protocol):
    """What differs between our own generated checks and those of LLVM's script. An instance is for one file."""

    leader: str
    """What starts a comment."""
    unused_note: str
    """The line above the checks that stand in for prefixes with none of their own."""
    separator: str | None
    """The line between two prefixes' checks of a function, in a style whose blocks have no closing line."""

    def defines(self, name: str) -> bool:
        """Tell whether the test's own input has the function of this section."""

    def sections(self, output: str) -> Sequence[Section]: ...

    def blocks(self, directives: Sequence[Directive], sections: Sequence[Section]) -> list[Block]:
        """Group one prefix's directives. Those left out are a person's."""

    def anchor(self, section: Section) -> int | None:
        """Return the index of the line that a section's first checks go above."""

    def frame(self, name: str) -> tuple[str | None, str | None]:
        """Return the comment lines that go before and after a section's checks."""
