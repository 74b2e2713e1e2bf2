"""What runs beside the library, in the session's child."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_dxil.dxc.jobs import compile_shader
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.process.isolated_child import take_stderr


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
