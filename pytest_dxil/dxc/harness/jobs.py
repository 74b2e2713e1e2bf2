"""The stages that call the library, each as DXC's harness calls it. They run in the child.

A Reply that failed can be read by FileCheck or XFail. InputError and ComError fail the test whatever follows.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.harness import versions
from pytest_dxil.dxc.harness.stage import TEST_FILE, Reply, Request
from pytest_dxil.dxc.library import Includes, Library
from pytest_dxil.dxc.option_table import CORE, DRIVER, REWRITE
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.results import UTF8, Blob, Output, Result
from pytest_dxil.errors import InputError

_AST_OPTIONS = ("ast-dump", "ast-dump-implicit")
_TEXT_OPTIONS = (*_AST_OPTIONS, "M", "MD", "MF", "verify")
_NAMED_OUTPUTS = {"Fd": Output.PDB, "Fsh": Output.SHADER_HASH, "Fre": Output.REFLECTION, "Frs": Output.ROOT_SIGNATURE}
_EDIT_IN_PLACE = 1


class _Line(Options):
    """The options of a stage, without the test file."""

    def __init__(self, request: Request, readers: int) -> None:
        _require_test_file(request)
        self.words = request.arguments.replace(TEST_FILE, "", 1).split(" ")
        super().__init__(self.words, readers)


def require_version(library: Library, request: Request) -> Reply:
    if not re.fullmatch(r"[0-9]\.[0-9]", request.arguments):
        raise InputError(f"it needs a version such as 1.6, not `{request.arguments}`")
    return Reply(lacking=versions.lacking(library, (int(request.arguments[0]), int(request.arguments[2]))))


def compile_shader(library: Library, request: Request) -> Reply:
    options = _Line(request, CORE | DRIVER | REWRITE)
    if refusal := _refusal(library, request, options, versions.lacking_to_compile):
        return refusal
    arguments = ["-fcgl"] * options.has("fcgl") + _library_arguments(options)
    source, includes = library.read(request.path), _includes(library, request)
    result = library.compile(source, request.path, _entry(options), options.profile, arguments, includes=includes)
    return _reply(library, result, options, is_text=options.has(*_TEXT_OPTIONS))


def link(library: Library, request: Request) -> Reply:
    options = _Line(request, CORE)
    if refusal := _refusal(library, request, options, versions.lacking_to_link):
        return refusal
    inputs = []
    for name in filter(None, options.input.split(";")):
        found = _find(library, request, name)
        if found is None:
            raise InputError(f"`{name}` is neither a file nor the output of an earlier -Fo")
        inputs.append((name, found))
    result = library.link(inputs, _entry(options), options.profile, _library_arguments(options))
    return _reply(library, result, options, is_text=options.has(*_AST_OPTIONS))


def rewrite(library: Library, request: Request) -> Reply:
    options = _Line(request, REWRITE)
    if options.missing:
        return _missing_value(options)
    arguments = [word for item in options.items if item.name for word in item.core_words or (f"-{item.name}",)]
    arguments += _unknown_words(options)
    result = library.rewrite(library.read(request.path), request.path, arguments, includes=_includes(library, request))
    return _reply(library, result, options, is_text=True)


def validate(library: Library, request: Request) -> Reply:
    """What the validator finds is the stage's output, and no failure."""
    _require_test_file(request)
    assembled = library.assemble(library.read(request.path))
    if not assembled.ok:
        return _failure(assembled)
    validated = library.validate(assembled.data, _EDIT_IN_PLACE)
    return Reply(stdout=b"" if validated.ok else validated.errors)


def optimize(library: Library, request: Request) -> Reply:
    passes = request.arguments.replace(TEST_FILE, "", 1).strip().split(" ")
    try:
        return Reply(stdout=library.optimize(_module(library, request), [name.strip() for name in passes])[1])
    except ComError as error:
        if error.code == E_INVALIDARG:
            raise InputError("the optimizer does not know one of these passes or options") from None
        raise


def list_parts(library: Library, request: Request) -> Reply:
    assembled = library.assemble(_module(library, request))
    if not assembled.ok:
        return _failure(assembled)
    parts = library.parts(assembled.data)
    rows = [b"#%d - %s (%d bytes)\n" % (index, kind, len(content)) for index, (kind, content) in enumerate(parts)]
    return Reply(stdout=b"Part count: %d\n" % len(parts) + b"".join(rows))


def reflect(library: Library, request: Request) -> Reply:
    from pytest_dxil.dxc.printers.reflection import print_reflection

    if request.arguments != TEST_FILE or request.piped is None:
        raise InputError(f"it takes only {TEST_FILE}, and must follow another command")
    assembled = library.assemble(library.blob(request.piped, UTF8) if request.piped else library.read(request.path))
    if not assembled.ok:
        return _failure(assembled)
    text = print_reflection(library, library.blob(assembled.data))
    return Reply(1, stderr=b"Unable to find DXIL part") if text is None else Reply(stdout=text)


def _require_test_file(request: Request) -> None:
    if TEST_FILE not in request.arguments:
        raise InputError(f"it needs {TEST_FILE} among its arguments")


def _module(library: Library, request: Request) -> Blob:
    if TEST_FILE in request.arguments:
        return library.read(request.path)
    if request.piped is None:
        raise InputError(f"it needs {TEST_FILE} among its arguments, or a command before it")
    return library.blob(request.piped, UTF8)


def _entry(options: Options) -> str:
    """Unlike the executable, the harness has no default."""
    return options.entry if options.profile.startswith("lib_") else options.value("E")


def _library_arguments(options: _Line) -> list[str]:
    keeps_reflection = not options.has("Qstrip_reflect", "Qstrip_reflect_from_dxil")
    return ["-Qkeep_reflect_in_dxil"] * keeps_reflection + options.core_arguments + _unknown_words(options)


def _unknown_words(options: _Line) -> list[str]:
    """Return each option that is not in our table, and what may be its values. The library judges: it may be newer."""
    words, inputs, follows = [], options.values(""), False
    for word in filter(None, options.words if options.unknown else ()):
        if follows := word in options.unknown or (follows and word in inputs):
            words.append(word)
    return words


def _missing_value(options: Options) -> Reply:
    return Reply(1, stderr=os.fsencode(f"Argument to '{options.missing}' is missing."))


def _refusal(
    library: Library, request: Request, options: _Line, lacking: Callable[[Library, Options], str]
) -> Reply | None:
    """Return the reply of a stage that must not start. Wrong options come before versions."""
    if options.missing:
        return _missing_value(options)
    if options.has("Vn") and not options.has("Fh"):
        return Reply(1, stderr=b"Cannot specify a header variable name when not writing a header.")
    try:
        reason = lacking(library, options)
    except InputError:
        if fault := _option_fault(library, request, options):
            return fault
        raise
    return (_option_fault(library, request, options) or Reply(lacking=reason)) if reason else None


def _option_fault(library: Library, request: Request, options: _Line) -> Reply | None:
    """Have the library check options without compiling: too new a profile can abort it."""
    result = library.preprocess(b"\n", request.path, _library_arguments(options))
    return _failure(result) if result.status == E_INVALIDARG else None


def _find(library: Library, request: Request, name: str) -> Blob | None:
    try:
        return library.blob(request.files[name]) if name in request.files else library.read(name)
    except ComError:
        return None


def _includes(library: Library, request: Request) -> Includes:
    return (lambda name: _find(library, request, name)) if request.files else None


def _failure(result: Result, files: tuple[tuple[str, bytes], ...] = ()) -> Reply:
    return Reply(result.status & 0xFF or 1, stderr=result.errors, files=files)


def _reply(library: Library, result: Result, options: Options, *, is_text: bool) -> Reply:
    outputs = [result.output(kind) for option, kind in _NAMED_OUTPUTS.items() if options.has(option)]
    if options.has("Fo"):
        outputs.append((result.blob, options.value("Fo")))
    files = tuple((name, blob.data) for blob, name in outputs if blob and name)
    if not result.ok:
        return _failure(result, files)
    return Reply(0, result.text if is_text else library.disassemble(result.blob or b""), result.errors, files)
