"""Follows an output back to the commands that made it: what a crash left must never become an expectation."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Sequence

from pytest_dxil.system.exit_codes import ending_of, is_crash
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step

IsMade = Callable[[str], bool]
"""Whether the test may have written the file at this path, as opposed to its being one of the user's."""

_OUTPUT_OPTION = re.compile(r"--?(?:o|out|output|output-file|F[a-z]+)")
_ANSWER_BY_EXIT_CODE = ("FileCheck", "filecheck", "diff", "grep", "cmp", "test")
_KILLED_IN_A_SHELL = (132, 134, 135, 136, 137, 139)
_CRASH_REPORT = re.compile(
    rb"(?:ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|Sanitizer:DEADLYSIGNAL|Sanitizer:? CHECK failed"
    rb"|(?:\d|<unknown>): runtime error: |==\d+== (?:Invalid |Conditional jump |Use of uninit|Process terminating)"
    rb"|' (?:\(\d+\) )?panicked at |\npanic: |\ngoroutine \d+ \[|Traceback \(most recent call last\)|Fatal Python error"
    rb"|Assertion [`'\"].* failed|Assertion failed[:!]|UNREACHABLE executed|Stack dump:|PLEASE submit a bug report"
    rb"|[Ii]nternal [Cc]ompiler [Ee]rror|terminate called |terminating (?:due to|with) uncaught|Segmentation fault"
    rb"|\(core dumped\)|stack smashing detected|double free (?:or corruption|detected)|Exception in thread \""
)


def name_of(step: Step) -> str:
    """DXC's harness takes a command's name in any case, and its `filecheck` is not the Python one."""
    is_in_harness = step.check is not None and step.check.dialect == "dxc-harness"
    return "FileCheck" if is_in_harness else program_name(step.argv[0])


def crash_report_in(output: bytes) -> str | None:
    """Return the line with which a sanitizer, a panic or a failed assertion announces itself."""
    output = b"\n" + output
    if not (found := _CRASH_REPORT.search(output)):
        return None
    line = output[output.rfind(b"\n", 0, found.end()) + 1 :].partition(b"\n")[0]
    return line.strip()[:200].decode(errors="replace")


def crash_of(step: Step) -> str | None:
    """Return how the command crashed, if it did."""
    name = name_of(step)
    if name in _ANSWER_BY_EXIT_CODE and step.exit_code >= 0:
        return None
    if is_crash(step.exit_code) or step.exit_code in _KILLED_IN_A_SHELL:
        return f"{name} {ending_of(step.exit_code)}"
    if "--crash" in (*step.prefix, *(step.argv[1:2] if name == "not" else ())):
        return "the command under `not --crash` crashed"
    report = crash_report_in(step.stderr) or crash_report_in(step.stdout)
    return report and f"{name} printed `{report}`"


def has_failed(step: Step) -> bool:
    """A `not` that ran as a program of its own hides the exit code."""
    return name_of(step) == "not" or (bool(step.exit_code) and name_of(step) not in _ANSWER_BY_EXIT_CODE)


def describe_failure(step: Step) -> str:
    ending = crash_of(step) or f"{name_of(step)} {ending_of(step.exit_code)}"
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
    name = name_of(step)
    words = [word for option, word in itertools.pairwise(step.argv) if _OUTPUT_OPTION.fullmatch(option)]
    words += [word.partition("=")[2] for word in step.argv if _OUTPUT_OPTION.fullmatch(word.partition("=")[0])]
    words += [path for path in (step.stdout_path, step.stderr_path) if path]
    words += step.argv[1:] if name == "tee" else step.argv[-1:] if name in ("cp", "mv", "split-file") else ()
    return {os.path.normpath(os.path.join(step.cwd, word)) for word in words if word} - {os.devnull}
