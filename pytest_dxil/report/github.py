"""Shows failures on GitHub Actions: each beside its line, and all on the summary page of the run."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.report.causes import Causes
from pytest_dxil.report.result import Result, path_within
from pytest_dxil.report.text import counted

_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_MAX_MESSAGE_CHARACTERS = 4000
_MAX_SUMMARY_BYTES = 900_000
"""GitHub drops a step's summary that is larger than 1 MiB."""


def annotation(failure: Result) -> str:
    path = path_within(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), failure.path)
    file, title = path.translate(_PROPERTY), failure.name.translate(_PROPERTY)
    message = (failure.text or failure.reason)[:_MAX_MESSAGE_CHARACTERS].translate(_MESSAGE)
    return f"::error file={file},line={max(failure.line, 1)},title={title}::{message}"


@contextlib.contextmanager
def commands_paused(write_line: Callable[[str], object]) -> Iterator[None]:
    """Put this around a tool's output, which GitHub would otherwise search for commands."""
    if not os.environ.get("GITHUB_ACTIONS"):
        yield
        return
    token = os.urandom(16).hex()
    write_line(f"::stop-commands::{token}")
    try:
        yield
    finally:
        write_line(f"::{token}::")


def write_step_summary(failures: Sequence[Result], faults: Sequence[str] = ()) -> str:
    """Add the failures to the file that GITHUB_STEP_SUMMARY names, if any. Return a warning to show, or ""."""
    if not ((path := os.environ.get("GITHUB_STEP_SUMMARY")) and (failures or faults)):
        return ""
    text = "\n".join([*faults, *Causes(failures).lines("The log of a run with -v")]).rstrip()
    data = text.encode(errors="backslashreplace")
    title = f"{counted(len(failures), 'test')} failed" if failures else "The run is not complete"
    try:
        with open(path, "ab") as file:
            if len(data) > (room := max(_MAX_SUMMARY_BYTES - file.tell(), 0)):
                data = data[:room].rpartition(b"\n")[0] + b"\n[cut here: the step's log has the rest]"
            # Longer than any run of backticks in the text, which therefore stays text.
            fence = b"`" * (max(map(len, re.findall(rb"`+", data)), default=0) + 3)
            file.write(b"\n### %b\n\n%btext\n%b\n%b\n" % (title.encode(), fence, data, fence))
    except OSError as error:
        return f"warning: GITHUB_STEP_SUMMARY: {path}: {error.strerror}"
    return ""
