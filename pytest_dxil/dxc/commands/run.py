"""One run of a served executable, in the child: its request, its console and its files."""

from __future__ import annotations

import errno
import importlib
import os
from typing import NamedTuple, NoReturn

from pytest_dxil.dxc.com import E_INVALIDARG, SYSTEM_ERROR, ComError, MissingClass, describe_system_error, ends_in_fault
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.results import UNKNOWN_CODE_PAGE, UTF8, WIDE, WIDE_CODEC, Blob, Result
from pytest_dxil.process.isolated_child import take_stderr

_AS_WINDOWS = {errno.ENOENT: 3, errno.EACCES: 5, errno.EINVAL: 123, errno.ENOSPC: 112}
# These name the child's descriptors, not the command's.
_OWN_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/self/")
_JOBS = {"dxa": "Assembly", "dxopt": "Operation", "dxr": "Compilation", "dxv": "Validation"}
_DXCS_FAILURES = {
    0x8007000E: "Out of Memory.",
    E_INVALIDARG: "Invalid argument.",
    0x80AA000D: "Invalid DXIL container.",
    0x80AA000E: "DXIL container is missing DXIL part.",
    0x80AA0011: "DXIL container already contains the given part.",
    0x80AA0012: "DXIL container does not contain the given part.",
    0x80AA0015: "DXIL container is missing Debug Info part.",
    0x80AA001B: "Internal Compiler Error - LLVM Fatal Error!",
    0x80AA001C: "Internal Compiler Error - UNREACHABLE executed!",
    0x80AA001D: "Internal Compiler Error - Cast of incompatible type!",
}


class Invocation(NamedTuple):
    name: str
    argv: tuple[str, ...]
    stdin: bytes = b""
    spirv_dis: str | None = None
    external_validator: bool = False
    """DXC_DXIL_DLL_PATH is set for the command."""


class Unserved(Exception):
    """We cannot run this command as its executable would. The message names the part that we cannot."""


class Exit(Exception):
    """Ends the command with the exit code that is its argument."""


def serve(library: Library, request: Invocation) -> tuple[int, bytes, bytes]:
    """Return the exit code, standard output and standard error."""
    run = ServedRun(library, request)
    tool = importlib.import_module(f"{__package__}.{request.name.replace('dxl', 'dxc')}")
    if not all(_is_utf8(os.fsencode(word)) for word in request.argv):
        raise Unserved("an argument that is not UTF-8")
    try:
        exit_code = tool.main(run)
    except MissingClass as missing:
        raise Unserved(f"this command: {missing}") from None
    except Exit as end:
        exit_code = end.args[0]
    except ComError as error:
        library.spent |= ends_in_fault(error.code)
        _report_failure(run, error)
        exit_code = 1
    return exit_code, _in_text_mode(bytes(run.stdout)), _in_text_mode(bytes(run.stderr) + take_stderr())


def _report_failure(run: ServedRun, error: ComError) -> None:
    """Print a failed call as the executable does, each in its own way."""
    name, code = run.request.name, f"error code 0x{error.code:08x}."
    if name == "dxopt":
        run.console((error.message or f"{_JOBS[name]} failed - {code}\n").encode())
    elif name in _JOBS:
        run.print(error.message or f"{_JOBS[name]} failed - {code}")
    else:
        cause = _DXCS_FAILURES.get(error.code, f"{code}\n")
        run.console((error.message or f"dxc failed : {cause}").encode(), error=True)
    run.print("\n")


def _in_text_mode(printed: bytes) -> bytes:
    """The executables print through the C library, which ends lines with CRLF on Windows."""
    return printed.replace(b"\n", os.linesep.encode())


class ServedRun:
    def __init__(self, library: Library, request: Invocation) -> None:
        self.library = library
        self.request = request
        self.words = request.argv[1:]
        self.stdout = bytearray()
        self.stderr = bytearray()

    def print(self, text: str | bytes, *, error: bool = False) -> None:
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        if error:
            self.stderr += take_stderr() + data  # What the library wrote came first.
        else:
            self.stdout += data

    def console(self, text: bytes, *, error: bool = False) -> None:
        """Print as DXC's console helper does: up to a NUL, then a newline, and nothing if it is not UTF-8."""
        line = text.partition(b"\0")[0]
        if text and _is_utf8(line):
            self.print(line + b"\n", error=error)

    def console_blob(self, blob: Blob | None, *, error: bool = False) -> None:
        code_page = blob.code_page if blob else None
        if blob and code_page in (UTF8, WIDE):
            text = blob.text
            self.console(text if text or code_page == UTF8 else b"\0", error=error)

    def show_errors(self, result: Result, *, warnings: bool) -> None:
        if warnings or not result.ok:
            self.console_blob(result.error_blob, error=True)

    def read(self, path: str, *, name_it: bool = True) -> Blob:
        """`name_it` says whether the executable names the file when it cannot read it."""
        _refuse_own_descriptor(path)
        try:
            return self.library.read(path)
        except ComError as error:
            if not name_it:
                raise
            _fail_on_file(error.code, path)

    def write(self, path: str, data: bytes) -> None:
        """Write in place, as the executables do: the path may be a device or a link."""
        if path in ("/dev/stdout", "/dev/stderr"):
            self.print(data, error=path == "/dev/stderr")
            return
        _refuse_own_descriptor(path)
        try:
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
                file.write(data)
        except OSError as error:
            number = error.errno or 0
            _fail_on_file(SYSTEM_ERROR | (_AS_WINDOWS.get(number, number) if os.name == "nt" else number), path)

    def write_text(self, path: str, text: bytes, code_page: int) -> None:
        # DXC writes UTF-16's byte order mark even before UTF-32.
        self.write(path, b"\xff\xfe" + text.decode(errors="replace").encode(WIDE_CODEC) if code_page == WIDE else text)

    def write_blob(self, path: str, blob: Blob | None, code_page: int = UTF8) -> None:
        if blob is None:
            return
        if blob.code_page is None or code_page == UNKNOWN_CODE_PAGE:
            self.write(path, blob.data)
        else:
            self.write_text(path, blob.text, code_page)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _refuse_own_descriptor(path: str) -> None:
    if path.startswith(_OWN_DESCRIPTORS):
        raise Unserved(f"the file {path}")


def _fail_on_file(code: int, path: str) -> NoReturn:
    is_systems = code & 0xFFFF_0000 == SYSTEM_ERROR
    raise ComError(code, f"{describe_system_error(code & 0xFFFF)} {path}" if is_systems else path) from None
