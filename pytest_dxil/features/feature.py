"""What a feature is, and all that it sees of a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from pytest_dxil.run.variant import NORMAL, Variant

if TYPE_CHECKING:
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.run.suite.run_lines import Outline
    from pytest_dxil.transcript import Transcript

Note = TypeVar("Note")


@dataclass(frozen=True, slots=True)
class Settings:
    """The options of the command that runs a feature."""

    get: Callable[[str], Any]
    """Returns a flag or an ini key by its name with underscores, such as `lit_lint`."""
    path: Callable[[str], str | None]
    """The same, as an absolute path."""
    verbose: bool


class Test(Protocol):
    @property
    def name(self) -> str:
        """As the user knows it."""

    @property
    def path(self) -> str: ...

    @property
    def config(self) -> Any:
        """The lit config of its folder, or None."""

    @property
    def timeout(self) -> float:
        """0 for none."""

    def outline(self) -> Outline | None:
        """Return what its script says, without running it. None if it has no script, or one that does not parse."""

    def dxc(self) -> Session:
        """Return the library that its DXC commands use."""

    def run(self, variant: Variant = NORMAL) -> Transcript:
        """Run it once more. Nothing of this run is reported."""

    def report(self, transcript: Transcript) -> None:
        """Let this run give the verdict, in place of the first."""


@dataclass(slots=True)
class Summary:
    """What a feature says at the end of a run."""

    title: str
    lines: list[str]
    fails: bool = False
    """The run must not exit with 0."""
    pages: dict[str, str] = field(default_factory=dict)
    """Text to write, by path."""


class Feature(Generic[Note]):
    """`Note` is a dataclass, or any other type that msgspec converts. InputError stops a run before its first test.

    The tests may run in many processes, each with an instance of its own, so only notes get from `observe` to
    `summarize`.
    """

    reads_output = False
    """It needs all that each command printed. Otherwise only the last pipeline's large outputs are kept whole."""
    records = False
    """It needs a test's first run to be recorded, as by `Variant.record`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def check(self) -> None:
        """Raise InputError if the run would be in vain. Called once, so it may take a while."""

    def before(self, test: Test) -> None:
        """Called just before the test's first run."""

    def observe(self, test: Test, transcript: Transcript) -> Note | None:
        """Return what there is to say of a test that has run. Lines added to its `findings` go into its failure."""
        return None

    def summarize(self, notes: Mapping[str, Note]) -> Summary | None:
        """Return what to say of the whole run, given each test's note by the test's name."""
        return None

    def close(self) -> None:
        """Release what `observe` has started."""
