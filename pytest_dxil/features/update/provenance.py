"""Follows an output back to the commands that made it: what a crash left must never become an expectation."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Sequence

from pytest_dxil.system.exit_codes import ending_of
from pytest_dxil.transcript import Step

IsMade = Callable[[str], bool]
"""Whether the test may have written the file at this path, as opposed to its being one of the user's."""

_OUTPUT_OPTION = re.compile(r"--?(?:o|out|output|output-file|F[a-z]+)")


def has_failed(step: Step) -> bool:
    """A `not` that ran as a program of its own hides the exit code."""
    return step.name == "not" or (bool(step.exit_code) and not step.checks)


def describe_failure(step: Step) -> str:
    ending = step.crash or f"{step.name} {ending_of(step.exit_code)}"
    return f"{ending}, and a crash or an error never becomes an expectation"


def is_in_output_folder(path: str) -> bool:
    return f"{os.sep}Output{os.sep}" in path


def source_among(
    steps: Sequence[Step], is_bad: Callable[[Step], object], is_made: IsMade = is_in_output_folder
) -> Step | None:
    """Return a bad command whose output may reach the last step, through pipes or files.

    A command may write files that it does not name. So after a bad one, a file that the test made is trusted only if
    a good command is known to have written it, and no bad one has named it since.
    """
    writers: dict[str, Step | None] = {}
    source = latest_bad = None
    for step in steps:
        written, source = _files_written_by(step), source if step.piped else None
        read = _files_named_by(step) - written
        for path in sorted(read):
            known = next((each for each in _path_and_folders(path) if each in writers), None)
            if known:
                source = source or writers[known]
            elif latest_bad and not source and os.path.isfile(path) and is_made(path):
                source = latest_bad
        if step is not steps[-1] and is_bad(step):
            source = latest_bad = step
            written |= {path for path in read if is_made(path) and path != step.cwd}
        writers.update(dict.fromkeys(written, source))
    return source


def _path_and_folders(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [path] if parent == path else [path, *_path_and_folders(parent)]


def _files_named_by(step: Step) -> set[str]:
    """With those that are joined to an option, as in `-o/tmp/x`. A word that names no file is left out."""
    joined = (re.sub(r"^-[A-Za-z]+?(?=[/\\]|[A-Za-z]:[/\\])|^@", "", word) for word in step.argv[1:])
    paths = step.named_files() | {os.path.normpath(word) for word in joined if os.path.isabs(word)}
    return {path for path in paths if os.path.lexists(path) or is_in_output_folder(path)}


def _files_written_by(step: Step) -> set[str]:
    name = step.name
    words = [word for option, word in itertools.pairwise(step.argv) if _OUTPUT_OPTION.fullmatch(option)]
    words += [word.partition("=")[2] for word in step.argv if _OUTPUT_OPTION.fullmatch(word.partition("=")[0])]
    words += [path for path in (step.stdout_path, step.stderr_path) if path]
    words += step.argv[1:] if name == "tee" else step.argv[-1:] if name in ("cp", "mv", "split-file") else ()
    return {os.path.normpath(os.path.join(step.cwd, word)) for word in words if word} - {os.devnull}
