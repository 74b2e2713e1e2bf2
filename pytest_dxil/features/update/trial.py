"""Runs a test against a draft. The edited files are copies, so no kill and no failure leaves an edit behind."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pytest_dxil.features.update.ledger import Ledger
from pytest_dxil.features.update.sharing import spellings_in, words_in
from pytest_dxil.features.update.subject import Subject
from pytest_dxil.transcript import Step, Transcript

MAX_NEIGHBOURS = 1000
MAX_NEIGHBOUR_BYTES = 32 << 20

_NAMED = re.compile(rb"""["<]([^"<>\0\n]{1,200})[">]|(?<![\w./+-])([\w./+-]{1,200}\.\w{1,10})(?![\w./+-])""")


class Trials:
    def __init__(self, ledger: Ledger, scratch: str) -> None:
        self._ledger = ledger
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="trial-", dir=scratch))

    def place_of(self, path: str) -> str:
        """A copy's path ends in the whole of the original's, since checks may name some of its folders."""
        drive, rest = os.path.splitdrive(os.path.normpath(path))
        return os.path.join(self._root, re.sub(r"\W", "", drive), rest.lstrip(os.sep))

    def original_of(self, text: str) -> str:
        """Return a path or an argument as it would be with no copies."""
        if os.name == "nt":
            root = re.escape(self._root).replace(r"\\", r"[\\/]")
            return re.sub(rf"{root}[\\/](\w)(?=[\\/])", r"\1:", text)
        return text.replace(self._root, "")

    def is_named_in(self, text: str) -> bool:
        return self.original_of(text) != text

    @contextlib.contextmanager
    def copies(self, files: Mapping[str, bytes]) -> Iterator[dict[str, str]]:
        """Yield the copy of each file. Beside it are copies of the files that it names, such as its headers.

        Links would be cheaper, but a test that copies a link and writes to the copy would change the user's file.
        """
        try:
            for path, content in {**_neighbours(files), **files}.items():
                copy = Path(self.place_of(path))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                with contextlib.suppress(FileNotFoundError):
                    copy.chmod(os.stat(path).st_mode | 0o200)
            yield {path: self.place_of(path) for path in files}
        finally:
            shutil.rmtree(self._root, ignore_errors=True)

    def run(
        self, subject: Subject, files: Mapping[str, bytes], *, keep_going: bool = False, on_copies: bool = True
    ) -> Transcript:
        """`files` has the drafts by their real paths. The transcript's commands name the originals.

        Without copies, only the commands that run in our process, such as FileCheck and `diff`, read the drafts.
        """
        spellings = spellings_in(subject) if files else {}
        spelt = {path: files[real] for path, real in spellings.items() if real in files}
        overlay = {**files, **{os.path.normpath(path): content for path, content in spelt.items()}}
        copied, folders = _to_copy(subject, files, spellings) if on_copies else ({}, [])
        with self.copies(copied) as moved, self._ledger.turn(subject.path):
            moved.update({folder: self.place_of(folder) for folder in folders})
            transcript = subject.run(keep_going=keep_going, overlay=overlay, moved=moved)
        if moved:
            transcript.path = self.original_of(transcript.path)
            for line in transcript.lines:
                line.text, line.steps = self.original_of(line.text), list(map(self._with_originals, line.steps))
        return transcript

    def _with_originals(self, step: Step) -> Step:
        original = self.original_of
        return dataclasses.replace(
            step,
            # A variable's value must still match the output.
            argv=tuple(word if word.startswith("-D") else original(word) for word in step.argv),
            stdin_path=step.stdin_path and original(step.stdin_path),
            check=step.check and dataclasses.replace(step.check, check_file=original(step.check.check_file)),
            compared=step.compared and {original(path): content for path, content in step.compared.items()},
        )


def _to_copy(
    subject: Subject, files: Mapping[str, bytes], spellings: Mapping[str, str]
) -> tuple[dict[str, bytes], list[str]]:
    """Return the files to copy, and the folders whose copies the commands are to name."""
    copied = {path: files[real] for path, real in spellings.items() if real in files}
    named = {spellings.get(word) for word in words_in(subject.commands())} if files else set()
    folders = []
    # A file that no command names is found from the test's own place, or in a folder that one does name.
    for real in files.keys() - named:
        copied.setdefault(subject.path, Path(subject.path).read_bytes())
        copied[real] = files[real]
        for folder in (path for path, target in spellings.items() if Path(target) in Path(real).parents):
            if os.path.normpath(folder) == os.path.dirname(subject.path):
                folders.append(folder)
            elif not Path(subject.path).is_relative_to(os.path.normpath(folder)):
                folders.append(folder)
                inside = (path for path in Path(folder).rglob("*") if _is_small_file(str(path)))
                for path in itertools.islice(inside, MAX_NEIGHBOURS):
                    copied[str(path)] = files.get(os.path.realpath(path)) or path.read_bytes()
    return copied, folders


def _is_small_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= MAX_NEIGHBOUR_BYTES


def _neighbours(files: Mapping[str, bytes]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    waiting = [(os.path.normpath(path), content) for path, content in files.items()]
    seen = {path for path, _ in waiting}
    while waiting and len(found) < MAX_NEIGHBOURS:
        for path in _named_in(*waiting.pop()):
            if path not in seen and _is_small_file(path):
                found[path] = Path(path).read_bytes()
                waiting.append((path, found[path]))
            seen.add(path)
    return found


def _named_in(path: str, content: bytes) -> Iterable[str]:
    names = {(quoted or bare).decode(errors="replace") for quoted, bare in _NAMED.findall(content)}
    return {os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in names if not os.path.isabs(name)}
