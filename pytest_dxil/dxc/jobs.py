"""What runs beside the library, in the session's child. Results are plain values, since they are pickled."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_dxil.dxc import spirv_text
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8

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


def parse_error(library: Library, module: bytes) -> bytes:
    return library.assemble(module).errors
