"""SPIR-V as text from the installed SPIRV-Tools, where `linked_spirv_tools` finds none in the library."""

from __future__ import annotations

from pytest_dxil.errors import InputError


class NoDisassembler(InputError):
    """There is no `spirv-dis` to run."""


def run_spirv_dis(program: str | None, binary: bytes, *, color: bool = False, offsets: bool = False) -> bytes:
    """Return the text that `dxc` shows. Raises InputError if `program` is None or fails."""
    import subprocess  # A child that makes no SPIR-V should not pay for it.

    if program is None:
        raise NoDisassembler("SPIR-V text needs spirv-dis on PATH: install Debian's spirv-tools, or the Vulkan SDK")
    argv = [program, "--color" if color else "--no-color", *(["--offsets"] if offsets else []), "-"]
    try:
        done = subprocess.run(argv, input=binary, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"cannot be started: {error.strerror}", program) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise InputError(f"cannot read the compiler's SPIR-V, so it may be older than the compiler: {cause}", program)
    return done.stdout


def disassemble(binary: bytes, path: str | None = None) -> bytes:
    """Like `run_spirv_dis`, with the one on the search path `path` (by default the process's)."""
    import shutil

    return run_spirv_dis(shutil.which("spirv-dis", path=path), binary)
