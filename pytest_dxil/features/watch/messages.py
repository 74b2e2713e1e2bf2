"""What the watching process and the resident tell each other."""

from __future__ import annotations

from typing import NamedTuple

STOP = "stop"
"""Asks the resident to end its round early."""


class Order(NamedTuple):
    """One round. With the defaults it is the run that the user asked for."""

    arguments: list[str] | None = None
    """Paths to collect in place of the user's."""
    names: list[str] | None = None
    """The node ids to run."""
    files: list[str] | None = None
    """Every test in these files runs too, since there may be new ones."""
    needs_workers: bool = True


class Inputs(NamedTuple):
    """What one run of a test depended on. The paths have no links among their folders."""

    files: list[str]
    """With its tools, and with files that it missed."""
    folders: list[str]
    """Any file below these may count."""
    libraries: list[str]
    """Folders in which its tools look for shared libraries."""
    packages: list[str]
    """Folders from which its tools import Python modules."""


class Place(NamedTuple):
    path: str
    argument: str
    """What names its file on pytest's command line."""
    root: str
    """The folder around it that is watched as a whole."""


class Collected(NamedTuple):
    names: list[str]
    broken: list[str]
    """Files that could not be collected."""
    roots: dict[str, list[str]]
    """The files of the tests, by the folder to watch. A test may hang before any has told its inputs."""


class Ran(NamedTuple):
    name: str
    place: Place
    inputs: Inputs
    has_failed: bool
    start: float
    seconds: float


class Loaded(NamedTuple):
    """Python modules and settings, which a process reads only once."""

    paths: list[str]


class Ended(NamedTuple):
    exit_code: int
    is_cut_short: bool
    """By `-x` or an error, so the tests that are left must not start by themselves."""
    is_spent: bool
    """The resident takes no more orders."""
