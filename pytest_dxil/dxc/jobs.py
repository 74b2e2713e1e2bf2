"""What runs beside the library, in the session's child. Results are plain values, since they are pickled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_dxil.dxc import spirv_text
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8
from pytest_dxil.process.isolated_child import take_stderr

_TEXT_OUTPUTS = ("Odump", "ast-dump", "ast-dump-implicit", "M", "verify")


class Built(NamedTuple):
    ok: bool
    diagnostics: bytes
    text: bytes | None = b""
    """None if it needs spirv-dis."""
    binary: bytes = b""
    faulted: bool = False
    """It failed on an internal error."""


def compile_shader(library: Library, name: str, source: bytes | None, words: Sequence[str]) -> Built:
    """Unlike the fixture's compile, this writes no file, whatever the options name."""
    options = Options(words)
    blob = library.read(name) if source is None else library.blob(source, UTF8)
    result = library.compile(blob, name, options.entry, options.profile, options.core_arguments, options.defines)
    if not result.ok:
        return Built(False, take_stderr() + result.diagnostics, faulted=library.spent)
    if options.has(*_TEXT_OUTPUTS):
        return Built(True, result.errors, result.text)
    if options.has("spirv"):
        return Built(True, result.errors, spirv_text.plain_text(library, result.data, options), result.data)
    text = b"" if options.profile.startswith("rootsig") else library.disassemble(result.data)
    return Built(True, result.errors, text, result.data)


def optimize(library: Library, module: bytes, flags: Sequence[str]) -> bytes:
    """Return what the passes printed."""
    return library.optimize(module, flags)[1]


def preprocessed(library: Library, name: str, words: Sequence[str]) -> bytes | None:
    options = Options(words)
    result = library.preprocess(library.read(name), name, options.core_arguments, options.defines)
    return result.text if result.ok else None


def validation_errors(library: Library, module: bytes) -> bytes | None:
    """Return what the validator says of LLVM text, or None if no container can be made of it."""
    assembled = library.assemble(module)
    return library.validate(assembled.data).errors if assembled.ok else None
