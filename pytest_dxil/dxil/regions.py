"""Works out what a file with generated regions should hold."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass

from pytest_dxil.dxil import checkout, tags
from pytest_dxil.dxil.loading import named_checkout
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.program import run_program
from pytest_dxil.system.quoting import split_words

MAX_FILE_BYTES = 32 << 20
_FORMATTER_SECONDS = 300
_C_FAMILY = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl")


@dataclass(frozen=True)
class Formatter:
    """A command that reads a file's text on standard input and prints it formatted. An empty one does nothing."""

    command: str
    folder: str
    """Where it runs."""


@dataclass(frozen=True)
class Refreshed:
    path: str
    old: bytes
    new: bytes
    regions: int


def refresh(path: str, dxc_source: str | None, formatter: Formatter) -> Refreshed:
    """Run the file's tags, and then the formatter. Nothing is written."""
    old = read(path)
    text = old.decode(errors="surrogateescape")
    file_tags = tags.parse(text, path)
    regions = len({tag.region for tag in file_tags if tag.region})
    if not regions:
        return Refreshed(path, old, old, 0)
    tree = named_checkout(dxc_source) or checkout.enclosing(path)
    if tree:
        checkout.entry_module(tree)
    new = checkout.run_apart(tags.expand, text, file_tags, path, tree, blame=path)
    try:
        data = new.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InputError(f"a tag's text cannot be saved: {error.reason}", path) from None
    return Refreshed(path, old, _formatted(data, path, formatter), regions)


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB", path)
    if b"<\0p\0y\0" in data:  # Its tags would go unseen, and it would pass for fresh.
        raise InputError("it is saved as UTF-16; save it as UTF-8", path)
    return data


def _formatted(data: bytes, path: str, formatter: Formatter) -> bytes:
    argv = _formatter_argv(formatter.command, os.path.abspath(path))
    if not argv:
        return data
    program = shutil.which(os.path.join(formatter.folder, argv[0]) if os.path.dirname(argv[0]) else argv[0])
    if not program:
        raise InputError(f"the formatter {argv[0]} was not found", path)
    try:
        done = run_program([program, *argv[1:]], stdin=data, cwd=formatter.folder, seconds=_FORMATTER_SECONDS)
    except TimeoutError:
        raise InputError(f"the formatter did not end in {_FORMATTER_SECONDS} s", path) from None
    except (OSError, LimitExceeded) as error:
        raise InputError(f"the formatter failed: {error}", path) from None
    if done.exit_code:
        cause = f"the formatter exited with code {done.exit_code}\n{done.stderr.decode(errors='replace')[-2000:]}"
        raise InputError(cause.rstrip(), path)
    # One that edits in place prints nothing, or a status line, and that must not become the file.
    if any(done.stdout.count(mark) != data.count(mark) for mark in (b"<py", b":BEGIN", b":END")):
        raise InputError("the formatter's output lacks the file's tags; it must print its input, formatted", path)
    return done.stdout


def _formatter_argv(command: str, path: str) -> list[str]:
    """Return the words to run, or none if the formatter is not for this file."""
    try:
        words = split_words(command)
    except ValueError as error:
        raise InputError(f"cannot split the formatter's command {command!r}: {error}") from None
    if words and os.path.basename(words[0]).startswith("clang-format"):
        if not path.lower().endswith(_C_FAMILY):  # It takes any other text for C++ too, and ruins it.
            return []
        if "-i" in words:
            words.remove("-i")
        if not any("{path}" in word for word in words):
            words.append("--assume-filename={path}")  # So that it finds the file's .clang-format.
    return [word.replace("{path}", path) for word in words]
