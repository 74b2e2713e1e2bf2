"""What the updater needs of a test. The plugin provides it, since only the plugin can run one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.transcript import Step, Transcript


class Subject(Protocol):
    def __hash__(self) -> int: ...

    @property
    def name(self) -> str:
        """As the user knows it."""

    @property
    def path(self) -> str: ...

    @property
    def roots(self) -> Sequence[str]:
        """Its suite's folder, then pytest's rootdir. Only files below them are edited."""

    @property
    def environment(self) -> Mapping[str, str]: ...

    @property
    def timeout(self) -> float:
        """0 for none."""

    @property
    def has_updaters(self) -> bool:
        """Whether its config has added to lit's `test_updaters`."""

    def commands(self) -> Sequence[str]:
        """Return its RUN lines after substitutions, without running them."""

    def run(self, *, keep_going: bool, overlay: Mapping[str, bytes], moved: Mapping[str, str]) -> Transcript:
        """The arguments are those of `RunOptions`."""

    def find_generator(self, name: str) -> CheckGenerator | None: ...

    def extracted_again(self, text: bytes) -> bytes | None:
        """Return None unless it is a test that `dxil-extract` wrote, with no edit since."""

    def call_updaters(self, step: Step, commands: Sequence[str], copy: str) -> None:
        """Tell the config's updaters of a command that failed. They take the file `copy` for the test."""

    def tests_of_suite(self) -> Iterable[Subject]:
        """Return them all, whether or not this run has collected them."""
