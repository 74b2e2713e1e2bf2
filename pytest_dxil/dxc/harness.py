"""The stages of DXC's HLSLFileCheck harness that call the library, each as DXC calls it. They run in the child.

A StageOutput that failed can be read by FileCheck or XFail. InputError and ComError fail the test whatever follows.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.library import Includes, Library
from pytest_dxil.dxc.options import CORE, DRIVER, REWRITE, Options
from pytest_dxil.dxc.results import UTF8, Blob, Output, Result
from pytest_dxil.errors import InputError

TEST_FILE = "%s"

_AST_OPTIONS = ("ast-dump", "ast-dump-implicit")
_TEXT_OPTIONS = (*_AST_OPTIONS, "M", "MD", "MF", "verify")
_NAMED_OUTPUTS = {"Fd": Output.PDB, "Fsh": Output.SHADER_HASH, "Fre": Output.REFLECTION, "Frs": Output.ROOT_SIGNATURE}
_EDIT_IN_PLACE = 1

Version = tuple[int, int]

_PROFILE = re.compile(r"([^_]*)_([0-9]+)_([0-9]+|x)")
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)")


class StageInput(NamedTuple):
    path: str
    """The test file, absolute."""
    arguments: str
    piped: bytes | None
    """The output of the stage before, or None for the first."""
    files: Mapping[str, bytes]
    """The test's folder in memory: what its earlier stages wrote with -Fo and the like."""


class StageOutput(NamedTuple):
    exit_code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    files: tuple[tuple[str, bytes], ...] = ()
    lacking: str = ""
    """What the stage needs and the library does not have. The RUN line ends there, and does not fail."""


class _Line(Options):
    """The options of a stage, without the test file."""

    def __init__(self, request: StageInput, readers: int) -> None:
        _require_test_file(request)
        self.words = request.arguments.replace(TEST_FILE, "", 1).split(" ")
        super().__init__(self.words, readers)


def require_version(library: Library, request: StageInput) -> StageOutput:
    if not re.fullmatch(r"[0-9]\.[0-9]", request.arguments):
        raise InputError(f"it needs a version such as 1.6, not `{request.arguments}`")
    return StageOutput(lacking=_lacking(library, (int(request.arguments[0]), int(request.arguments[2]))))


def compile_shader(library: Library, request: StageInput) -> StageOutput:
    options = _Line(request, CORE | DRIVER | REWRITE)
    if refusal := _refusal(library, request, options, _lacking_to_compile):
        return refusal
    arguments = (["-fcgl"] if options.has("fcgl") else []) + _library_arguments(options)
    source, includes = library.read(request.path), _includes(library, request)
    result = library.compile(source, request.path, _entry(options), options.profile, arguments, includes=includes)
    return _reply(library, result, options, is_text=options.has(*_TEXT_OPTIONS))


def link(library: Library, request: StageInput) -> StageOutput:
    options = _Line(request, CORE)
    if refusal := _refusal(library, request, options, _lacking_to_link):
        return refusal
    inputs = []
    for name in filter(None, options.input.split(";")):
        found = _find(library, request, name)
        if found is None:
            raise InputError(f"`{name}` is neither a file nor the output of an earlier -Fo")
        inputs.append((name, found))
    result = library.link(inputs, _entry(options), options.profile, _library_arguments(options))
    return _reply(library, result, options, is_text=options.has(*_AST_OPTIONS))


def rewrite(library: Library, request: StageInput) -> StageOutput:
    options = _Line(request, REWRITE)
    if options.missing:
        return _missing_value(options)
    arguments = [word for item in options.items if item.name for word in item.core_words or (f"-{item.name}",)]
    arguments += _unknown_words(options)
    result = library.rewrite(library.read(request.path), request.path, arguments, includes=_includes(library, request))
    return _reply(library, result, options, is_text=True)


def validate(library: Library, request: StageInput) -> StageOutput:
    """What the validator finds is the stage's output, and no failure."""
    _require_test_file(request)
    assembled = library.assemble(library.read(request.path))
    if not assembled.ok:
        return _failure(assembled)
    validated = library.validate(assembled.data, _EDIT_IN_PLACE)
    return StageOutput(stdout=b"" if validated.ok else validated.errors)


def optimize(library: Library, request: StageInput) -> StageOutput:
    passes = request.arguments.replace(TEST_FILE, "", 1).strip().split(" ")
    return StageOutput(stdout=library.optimize(_module(library, request), [name.strip() for name in passes])[1])


def list_parts(library: Library, request: StageInput) -> StageOutput:
    assembled = library.assemble(_module(library, request))
    if not assembled.ok:
        return _failure(assembled)
    parts = library.parts(assembled.data)
    rows = [b"#%d - %s (%d bytes)\n" % (index, kind, len(content)) for index, (kind, content) in enumerate(parts)]
    return StageOutput(stdout=b"Part count: %d\n" % len(parts) + b"".join(rows))


def reflected_container(library: Library, request: StageInput) -> StageOutput:
    """The first half of `reflect`. Its output is the container, for the build's own printer."""
    if request.arguments != TEST_FILE or request.piped is None:
        raise InputError(f"it takes only {TEST_FILE}, and must follow another command")
    assembled = library.assemble(library.blob(request.piped, UTF8) if request.piped else library.read(request.path))
    return StageOutput(stdout=assembled.data) if assembled.ok else _failure(assembled)


def reflect(library: Library, request: StageInput) -> StageOutput:
    from pytest_dxil.dxc.printers.reflection import print_reflection

    if (container := reflected_container(library, request)).exit_code:
        return container
    text = print_reflection(library, container.stdout)
    return StageOutput(1, stderr=b"Unable to find DXIL part") if text is None else StageOutput(stdout=text)


def _require_test_file(request: StageInput) -> None:
    if TEST_FILE not in request.arguments:
        raise InputError(f"it needs {TEST_FILE} among its arguments")


def _module(library: Library, request: StageInput) -> Blob:
    if TEST_FILE in request.arguments:
        return library.read(request.path)
    if request.piped is None:
        raise InputError(f"it needs {TEST_FILE} among its arguments, or a command before it")
    return library.blob(request.piped, UTF8)


def _entry(options: Options) -> str:
    """Unlike the executable, the harness has no default."""
    return options.entry if options.profile.startswith("lib_") else options.value("E")


def _library_arguments(options: _Line) -> list[str]:
    implied = [] if options.has("Qstrip_reflect", "Qstrip_reflect_from_dxil") else ["-Qkeep_reflect_in_dxil"]
    return implied + options.core_arguments + _unknown_words(options)


def _unknown_words(options: _Line) -> list[str]:
    """Return each option that is not in our table, and what may be its values. The library judges: it may be newer."""
    words, inputs, follows = [], options.values(""), False
    for word in filter(None, options.words if options.unknown else ()):
        if follows := word in options.unknown or (follows and word in inputs):
            words.append(word)
    return words


def _missing_value(options: Options) -> StageOutput:
    return StageOutput(1, stderr=os.fsencode(f"Argument to '{options.missing}' is missing."))


def _refusal(
    library: Library, request: StageInput, options: _Line, what_lacks: Callable[[Library, Options], str]
) -> StageOutput | None:
    """Return the reply of a stage that must not start. Wrong options come before versions."""
    if options.missing:
        return _missing_value(options)
    if options.has("Vn") and not options.has("Fh"):
        return StageOutput(1, stderr=b"Cannot specify a header variable name when not writing a header.")
    try:
        reason = what_lacks(library, options)
    except InputError:
        if fault := _option_fault(library, request, options):
            return fault
        raise
    return (_option_fault(library, request, options) or StageOutput(lacking=reason)) if reason else None


def _option_fault(library: Library, request: StageInput, options: _Line) -> StageOutput | None:
    """Have the library check options without compiling: too new a profile can abort it."""
    result = library.preprocess(b"\n", request.path, _library_arguments(options))
    return _failure(result) if result.status == E_INVALIDARG else None


def _find(library: Library, request: StageInput, name: str) -> Blob | None:
    try:
        return library.blob(request.files[name]) if name in request.files else library.read(name)
    except ComError:
        return None


def _includes(library: Library, request: StageInput) -> Includes:
    return (lambda name: _find(library, request, name)) if request.files else None


def _failure(result: Result, files: tuple[tuple[str, bytes], ...] = ()) -> StageOutput:
    return StageOutput(result.status & 0xFF or 1, stderr=result.errors, files=files)


def _reply(library: Library, result: Result, options: Options, *, is_text: bool) -> StageOutput:
    outputs = [result.output(kind) for option, kind in _NAMED_OUTPUTS.items() if options.has(option)]
    if options.has("Fo"):
        outputs.append((result.blob, options.value("Fo")))
    files = tuple((name, blob.data) for blob, name in outputs if blob and name)
    if not result.ok:
        return _failure(result, files)
    return StageOutput(0, result.text if is_text else library.disassemble(result.blob or b""), result.errors, files)


@functools.cache
def _versions(library: Library) -> tuple[Version, Version]:
    return library.version(), library.validator_version()


def _lacking(library: Library, needed: Version, *, of_validator: bool = True) -> str:
    """Return why the library cannot serve a DXIL version, or nothing if it can."""
    compiler, validator = _versions(library)
    part, version = ("validator", validator) if of_validator and compiler >= needed else ("compiler", compiler)
    return "needs DXIL {}.{}, but the {} is {}.{}".format(*needed, part, *version) if version < needed else ""


def _needed_by_profile(options: Options) -> Version | None:
    """Return None for a profile that any version serves. Raise InputError if there is none that parses."""
    found = _PROFILE.fullmatch(options.profile)
    if not found:
        raise InputError(f"`{options.profile}` is not a profile" if options.profile else "there is no -T PROFILE")
    stage, major, minor = found.groups()
    return None if stage == "rootsig" or minor == "x" else (max(int(major), 6) - 5, int(minor))


def _lacking_to_link(library: Library, options: Options) -> str:
    needed = _needed_by_profile(options)
    return _lacking(library, needed, of_validator=not options.has("Vd")) if needed else ""


def _lacking_to_compile(library: Library, options: Options) -> str:
    needed = _needed_by_profile(options)
    if needed is None:
        return ""
    internal = options.value("select-validator") == "internal"
    asked = _VERSION.fullmatch(options.value("validator-version"))
    unvalidated_profile = options.profile.startswith("lib_") and needed < (1, 3)
    reason = _lacking(library, needed, of_validator=not (internal or asked or unvalidated_profile))
    if reason or not asked or internal or options.has("Vd"):
        return reason
    return _lacking(library, (int(asked[1]), int(asked[2])))
