"""What a feature is, and all that it sees of a run."""

from __future__ import annotations

import dataclasses
import importlib
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

import msgspec

from pytest_dxil.errors import InputError
from pytest_dxil.run.variant import NORMAL, Variant

if TYPE_CHECKING:
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.run.suite.run_lines import Outline
    from pytest_dxil.transcript import Step, Transcript

Note = TypeVar("Note")
Kind = Literal["script", "harness", "other"]
"""RUN lines under lit's rules, a test of DXC's HLSLFileCheck harness, or another format such as GoogleTest."""


class Terminal(Protocol):
    def section(self, title: str, **colours: bool) -> None: ...

    def line(self, text: str = "", **colours: bool) -> None:
        """The colours are such as `red=True` and `bold=True`."""

    def ask(self, question: str) -> str:
        """Return the line that the user types, or "" at the end of the input."""

    def taken(self) -> AbstractContextManager[None]:
        """Hand the real standard streams to this process and its children, also during a test."""


@dataclass(frozen=True, slots=True)
class Settings:
    """What a feature has of the command that runs it."""

    get: Callable[[str], Any]
    """Returns a flag or an ini key by its name with underscores, such as `lit_lint`."""
    path: Callable[[str], str | None]
    """The same, as an absolute path."""
    verbose: bool
    command: Literal["pytest", "dxil-lit", "dxil-merge"] = "pytest"
    root: str = "."
    """The folder that ini keys are relative to."""
    has_workers: bool = False
    """The tests run in other processes than the one that has the terminal."""
    terminal: Terminal | None = None
    """None in a worker."""
    tests: Callable[[], Sequence[Test]] = list
    """Returns all the collected tests, also those that do not run. It is for `select`, `before` and `observe`."""
    shared_folder: Callable[[], str] = str
    """Returns a scratch folder that this run's processes on one machine share."""
    cache_folder: Callable[[], str | None] = lambda: None
    """Returns a folder in pytest's cache, which outlives the run. `dxil-lit` has none."""
    rerun: Callable[[str], Transcript | None] = lambda name: None
    """Runs the test of this name here, with its fixtures, if this run has it. It is for `summarize` and `finish`."""


class Test(Protocol):
    @property
    def name(self) -> str:
        """As the user knows it: pytest's node id, or lit's name under `dxil-lit`."""

    @property
    def lit_name(self) -> str:
        """lit's `suite :: path`, which is the same under both commands."""

    @property
    def kind(self) -> Kind: ...

    @property
    def path(self) -> str: ...

    @property
    def config(self) -> Any:
        """The lit config of its folder, or None."""

    @property
    def timeout(self) -> float:
        """0 for none."""

    @property
    def terms(self) -> Mapping[str, Any] | None:
        """What decides its verdict besides its config and files, or None if a fixture or a mark may do anything.

        It has the key `python` if the user's own Python code takes part in its run, and under `plugins` the modules
        whose hooks or fixtures do.
        """

    @property
    def roots(self) -> Sequence[str]:
        """Its suite's folder, then pytest's rootdir if there is one."""

    def tests_of_suite(self) -> Iterable[Test]:
        """Return them all, whether or not this run has collected them."""

    def hook(self, hook: str, /, **arguments: Any) -> Any:
        """Call one of our hooks, as the plugins and `conftest.py` files of its folder implement it."""

    def updaters(self) -> Callable[[Step, Sequence[str], str], None] | None:
        """Return what calls the config's `test_updaters`, given a failed step, the commands and a copy of the test."""

    def extracted_again(self, text: bytes) -> bytes:
        """Return a test that `dxil-extract` wrote, brought up to date."""

    def outline(self) -> Outline | None:
        """Return what its script says, without running it. None if it has no script, or one that does not parse."""

    def dxc(self, library: str | None = None) -> Session:
        """Return the library that its DXC commands use, or this one in their surroundings."""

    @property
    def output_folder(self) -> str | None:
        """The folder of its `%t`, if it has one."""

    def files(self, transcript: Transcript) -> dict[str, bytes]:
        """Return what lies under `%t` now, and the files that the shell of this run wrote to."""

    def files_set_aside(self) -> AbstractContextManager[None]:
        """Put this around other runs, to have the first run's `%t` back afterwards."""

    def run(self, variant: Variant = NORMAL) -> Transcript:
        """Run it once more. Nothing of this run is reported."""

    def report(self, transcript: Transcript) -> None:
        """Let this run give the verdict, in place of the first."""


@dataclass(slots=True)
class Selection:
    """The tests that a feature keeps from running. They are never reported as passed."""

    left_out: list[str]
    """By name."""
    word: str = "deselected"
    """What the last lines of the run count them as."""
    may_be_all: bool = False
    """A run that is left with no test exits with 0."""
    leaves_others_out: bool = False
    """Python tests, which a feature does not see, do not run either."""
    facts: Any = None
    """Lists, dicts, strings, bytes and numbers that `observe` or `summarize` needs, such as why each test runs."""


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
    note_format = 1
    """Of a note that is stored. A note of a later format is refused."""
    selection: Selection | None = None
    """What `select` returned. It is set in every process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def check(self) -> None:
        """Raise InputError if the run would be in vain. Called once, so it may take a while."""

    def select(self, tests: Sequence[Test]) -> Selection | None:
        """Choose among the tests that filters and shards have left. Called once on each machine, before any runs."""
        return None

    def inspect(self, test: Test) -> Note | None:
        """Return what there is to say of a test that is only listed, as by `--collect-only`."""
        return None

    def inspect_file(self, path: str, suffixes: Sequence[str]) -> Note | None:
        """The same for a file that is no test, as it has none of these suffixes. Called for each, so be quick."""
        return None

    def before(self, test: Test) -> None:
        """Called just before the test's first run."""

    def observe(self, test: Test, transcript: Transcript) -> Note | None:
        """Return what there is to say of a test that has run. Lines added to its `findings` go into its failure."""
        return None

    def summarize(self, notes: Mapping[str, Note]) -> Summary | None:
        """Return what to say of the whole run, given each test's note by the test's name."""
        return None

    def finish(self, notes: Mapping[str, Note]) -> Collection[str]:
        """Use the terminal below the summary, unless the run was interrupted. Return the failed tests that pass now.

        If those are all of them, the run exits with 0.
        """
        return ()

    def close(self) -> None:
        """Release what `observe` has started."""

    @classmethod
    def to_json(cls, note: Note) -> Any:
        value = msgspec.to_builtins(note, str_keys=True)
        return {"format": cls.note_format, **value} if dataclasses.is_dataclass(note) else value

    @classmethod
    def from_json(cls, value: Any) -> Note:
        kind = typing.get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]
        number = value.get("format") if dataclasses.is_dataclass(kind) and isinstance(value, dict) else 1
        if type(number) is not int or number < 1:
            raise InputError(f"it is damaged: its format is {number!r:.40}")
        if number > cls.note_format:
            raise InputError(f"it has format {number}, and this pytest-dxil reads {cls.note_format}: upgrade it")
        try:
            note: Note = msgspec.convert(value, kind, str_keys=True)
        except msgspec.ValidationError as error:
            raise InputError(f"it is damaged: {error}") from None
        return note


def load(name: str) -> type[Feature[Any]]:
    kind: type[Feature[Any]] = importlib.import_module(f"pytest_dxil.features.{name}.feature").FEATURE
    return kind
