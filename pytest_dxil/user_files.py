"""The one guard through which a user's file is replaced: by the updater, `dxil-extract` and `dxil-opt`.

A test that one of our commands writes whole has a *seal*, which shows later whether a person has edited it:

    ; COMMAND format N, digest HEX.
"""

from __future__ import annotations

import codecs
import hashlib
import os
import re
import stat
from pathlib import Path

from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically

FORMAT = 1
SEAL = re.compile(r"^; (?P<command>dxil-\w+) format (?P<format>\d{1,9}), digest (?P<digest>\w*)\.", re.MULTILINE)


def read(path: str | os.PathLike[str]) -> bytes | None:
    """Return None if there is no such file."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError("this is not a regular file", path)
        return Path(path).read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a read-only file, though its folder or root's rights would let us replace it."""
    if os.path.exists(path) and not (os.stat(path).st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError("it is read-only, so it is left alone", path)


def replace(path: str | os.PathLike[str], new: bytes, *, seen: bytes | None) -> None:
    """Write `new`, unless the file no longer holds what the caller has `seen`. Its owner, mode and links stay."""
    if (read(path) or b"") != (seen or b""):
        raise InputError("it was changed during the run, so it is left as it is now", path)
    check_writable(path)
    try:
        write_atomically(path, new)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from None


def read_replaceable(path: str | os.PathLike[str], command: str, *, force: bool) -> bytes:
    """Return what `command` is about to write over. Raise InputError if a person's work would be lost."""
    old = read(path) or b""
    if old.strip() and not force:
        refuse_newer(old, path)
        if not is_unedited(old, command):
            seal = SEAL.search(text_of(old))
            fault = "was edited by hand" if seal and seal["command"] == command else f"was not made by {command}"
            raise InputError(f"this file {fault}, so it is not overwritten: delete it, or force the command", path)
    return old


def refuse_newer(data: bytes, path: str | os.PathLike[str]) -> None:
    text = text_of(data)
    if (seal := SEAL.search(text)) and int(seal["format"]) > FORMAT:
        cause = f"this test has format {seal['format']}, and we know up to {FORMAT}: upgrade pytest-dxil"
        raise InputError(cause, path, text.count("\n", 0, seal.start()) + 1)


def empty_seal(command: str) -> str:
    """Return the line that `sealed` fills in."""
    return f"; {command} format {FORMAT}, digest ."


def sealed(text: str) -> str:
    return _with_digest(text, digest(text))


def is_unedited(data: bytes, command: str) -> bool:
    """Tell whether this is a test as `command` wrote it, apart from what editors and git do to blanks."""
    text = text_of(data)
    seal = SEAL.search(text)
    return bool(seal and seal["command"] == command and seal["digest"] == digest(text))


def digest(text: str) -> str:
    lines = _with_digest(text, "").encode(errors="surrogateescape").split(b"\n")
    return hashlib.sha256(b"\n".join(b" ".join(line.split()) for line in lines)).hexdigest()[:16]


def _with_digest(text: str, value: str) -> str:
    seal = SEAL.search(text)
    return text[: seal.start("digest")] + value + text[seal.end("digest") :] if seal else text


def text_of(data: bytes) -> str:
    """Return a file without its BOM, and without blanks at the ends of its lines."""
    lines = data.decode("utf-8-sig", errors="surrogateescape").rstrip().split("\n")
    return "".join(line.rstrip() + "\n" for line in lines)


def saved_like(old: bytes, new: bytes) -> bytes:
    """Give `new` the line endings and the BOM of the file that it replaces."""
    bom = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    return bom + (re.sub(rb"\r?\n", b"\r\n", new) if re.match(rb"[^\n]*\r\n", old) else new)
