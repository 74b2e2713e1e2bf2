"""What runs beside the library, in the session's child. Results are plain values, since they are pickled."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_dxil.dxc import spirv_text
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8
from pytest_dxil.process.isolated_child import take_stderr

_TEXT_OUTPUTS = ("Odump", "ast-dump", "ast-dump-implicit", "M", "verify")


def compile_shader(
    library: Library, name: str, source: bytes | None, words: Sequence[str]
) -> tuple[bool, bytes, bytes | None, bytes]:
    """Return whether it compiled, the product, its text (None if that needs spirv-dis), and the diagnostics."""
    options = Options(words)
    blob = library.read(name) if source is None else library.blob(source, UTF8)
    result = library.compile(blob, name, options.entry, options.profile, options.core_arguments, options.defines)
    if not result.ok:
        return False, b"", b"", result.diagnostics
    if options.has(*_TEXT_OUTPUTS):
        return True, b"", result.text, result.errors
    if options.has("spirv"):
        return True, result.data, spirv_text.plain_text(library, result.data, options), result.errors
    text = b"" if options.profile.startswith("rootsig") else library.disassemble(result.data)
    return True, result.data, text, result.errors


def optimize(library: Library, module: bytes, flags: Sequence[str]) -> bytes:
    """Return what the passes printed."""
    return library.optimize(module, flags)[1]


def compile_once(
    library: Library, name: str, source: bytes | None, words: Sequence[str]
) -> tuple[bool, bool, bytes | None, bytes, bytes]:
    """Return whether it compiled, whether it met an internal error, its text, its product and its diagnostics."""
    ok, binary, text, diagnostics = compile_shader(library, name, source, words)
    return ok, library.spent and not ok, text, binary, diagnostics if ok else take_stderr() + diagnostics


def preprocessed(library: Library, name: str, words: Sequence[str]) -> bytes | None:
    options = Options(words)
    result = library.preprocess(library.read(name), name, options.core_arguments, options.defines)
    return result.text if result.ok else None


def validation_errors(library: Library, module: bytes) -> bytes | None:
    """Return what the validator says of LLVM text, or None if no container can be made of it."""
    assembled = library.assemble(module)
    return library.validate(assembled.data).errors if assembled.ok else None
