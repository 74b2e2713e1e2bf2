"""Scratch copies that a test's commands read in place of the user's files. This is how `Variant.files` is run."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import AnyStr

from pytest_dxil.transcript import Step, Transcript

MAX_NEIGHBOURS = 1000
MAX_NEIGHBOUR_BYTES = 32 << 20

_NAMED = re.compile(rb"""["<]([^"<>\0\n]{1,200})[">]|(?<![\w./+-])([\w./+-]{1,200}\.\w{1,10})(?![\w./+-])""")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'<>|;&])+""")
_OPTION = re.compile(r"^-[A-Za-z]+?(?=[/\\]|[A-Za-z]:[/\\])|^@")


def paths_in(commands: Iterable[str]) -> set[str]:
    """Return all that may be a path: each word, an option's value, and the words of a command in quotes.

    The shell's parser would not do, since it looks neither inside `sh -c '...'` nor at bash's syntax.
    """
    words = set()
    for quoted in _WORD.findall("\n".join(commands).replace("\0", "")):
        word = re.sub("[\"']", "", quoted)
        for part in {word, *word.split()}:
            words |= {_OPTION.sub("", part), part.partition("=")[2]}
    return words - {""}


class Copies:
    """Links would be cheaper, but a test that copies a link and writes to the copy would change the user's file."""

    def __init__(self, files: Mapping[str, bytes], scratch: str) -> None:
        self._files = {os.path.realpath(path): content for path, content in files.items()}
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="copies-", dir=scratch))
        self._made: set[str] = set()

    def __enter__(self) -> Copies:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    def place_of(self, path: str) -> str:
        """A copy's path ends in the whole of the original's, since checks may name some of its folders."""
        drive, rest = os.path.splitdrive(os.path.normpath(path))
        return os.path.join(self._root, re.sub(r"\W", "", drive), rest.lstrip(os.sep))

    def of(self, path: str) -> str:
        """Return the copy of a file or folder. Beside a file are copies of those that it names, such as its headers."""
        inside = map(str, Path(path).rglob("*")) if os.path.isdir(path) else [path]
        waiting = [os.path.normpath(each) for each in itertools.islice(inside, MAX_NEIGHBOURS)]
        most = len(self._made) + 2 * MAX_NEIGHBOURS
        while waiting and len(self._made) < most:
            if (each := waiting.pop()) not in self._made and (content := self._content_of(each)) is not None:
                self._made.add(each)
                copy = Path(self.place_of(each))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                if os.path.exists(each):
                    copy.chmod(os.stat(each).st_mode | 0o200)
                waiting[:0] = _named_in(each, content)
        return self.place_of(path)

    def _content_of(self, path: str) -> bytes | None:
        is_small = os.path.isfile(path) and os.path.getsize(path) <= MAX_NEIGHBOUR_BYTES
        content = self._files.get(os.path.realpath(path))
        return Path(path).read_bytes() if content is None and is_small else content

    def for_test(self, path: str) -> str:
        """Return the file to read a test's RUN lines from."""
        return self.of(path) if os.path.realpath(path) in self._files else path

    def redirect(self, commands: Sequence[str], test: str, temporary: str) -> list[str]:
        """Return the commands as they name the copies. `%t` moves too, as another worker may be running this test."""
        words = paths_in(commands)
        targets = {word: os.path.realpath(word) for word in words if os.path.isabs(word)}
        moved = {word: self.of(word) for word, real in targets.items() if real in self._files}
        named, relative = set(targets.values()), {os.path.basename(word) for word in words - targets.keys()}
        # A file that no command names in full is found from the test's own place, or in a folder that one does name.
        for real in (each for each in self._files if each not in named or os.path.basename(each) in relative):
            self.of(real)
            moved.update({word: self.of(word) for word in targets if os.path.normpath(word) == test})
            for folder in (word for word, target in targets.items() if Path(target) in Path(real).parents):
                if os.path.normpath(folder) == os.path.dirname(test):
                    moved[folder] = os.path.dirname(self.of(test))
                elif not Path(test).is_relative_to(os.path.normpath(folder)):
                    moved[folder] = self.of(folder)
        os.makedirs(os.path.dirname(self.place_of(temporary)), exist_ok=True)
        starts = dict.fromkeys((temporary, temporary.replace("\\", "/")), self.place_of(temporary))
        return [with_moved_paths(command, moved, starts, is_command=True) for command in commands]

    def restored(self, text: AnyStr) -> AnyStr:
        """Return a path, a command or an output as it would be with no copies."""
        if isinstance(text, bytes):
            return self.restored(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if os.name == "nt":
            root = re.escape(self._root).replace(r"\\", r"[\\/]")
            return re.sub(rf"{root}[\\/](\w)(?=[\\/])", r"\1:", text)
        return text.replace(self._root, "")

    def restore(self, transcript: Transcript) -> Transcript:
        """Let the record of a run name the originals, so that nobody else need know of the copies."""
        transcript.path = self.restored(transcript.path)
        for line in transcript.lines:
            line.text, line.steps = self.restored(line.text), list(map(self._restored_step, line.steps))
        return transcript

    def _restored_step(self, step: Step) -> Step:
        restored, check = self.restored, step.check
        if check:
            options = dataclasses.replace(
                check.options,
                check_file=restored(check.options.check_file),
                input_file=restored(check.options.input_file),
                defines=list(map(restored, check.options.defines)),
            )
            check = dataclasses.replace(
                check, options=options, check_file=restored(check.check_file), input=restored(check.input)
            )
        return dataclasses.replace(
            step,
            argv=tuple(map(restored, step.argv)),
            cwd=restored(step.cwd),
            stdout=restored(step.stdout),
            stderr=restored(step.stderr),
            stdin_path=step.stdin_path and restored(step.stdin_path),
            stdout_path=step.stdout_path and restored(step.stdout_path),
            stderr_path=step.stderr_path and restored(step.stderr_path),
            check=check,
            compared=step.compared and {restored(path): restored(data) for path, data in step.compared.items()},
            reads=frozenset(map(restored, step.reads)),
            writes=frozenset(map(restored, step.writes)),
        )


def with_moved_paths(
    text: str, moved: Mapping[str, str], starts: Mapping[str, str] | None = None, *, is_command: bool = False
) -> str:
    """Replace each whole path of `moved`, so not the `%s` of `%s.out`, and each of `starts` whatever follows it."""
    places = {**moved, **(starts or {})}

    def replacement(found: re.Match[str]) -> str:
        path = places[found[0]] if "\\" in found[0] else places[found[0]].replace("\\", "/")
        is_bare = not re.search("[\"']", re.sub(r""""[^"]*"|'[^']*'""", "", text[: found.start()]))
        return f'"{path}"' if is_command and is_bare and " " in path else path

    ends = {path: r"(?![\w./\\+-])" if path in moved else "" for path in sorted(places, key=len, reverse=True)}
    return re.sub("|".join(re.escape(path) + end for path, end in ends.items()), replacement, text) if places else text


def _named_in(path: str, content: bytes) -> set[str]:
    names = {(quoted or bare).decode(errors="replace") for quoted, bare in _NAMED.findall(content)}
    paths = (os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in names if not os.path.isabs(name))
    return set(filter(os.path.isfile, paths))
