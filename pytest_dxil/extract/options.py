"""The DXC options of an extraction: taken from the shader's RUN line if need be, and cut down to what shapes the IR."""

from __future__ import annotations

import codecs
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pytest_dxil.dxc.options import Option, Options
from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.run_lines import written_commands

DEBUG_OPTIONS = frozenset({"-Zi", "-Zs"})
_PATH_OPTIONS = frozenset({"I", "import-binding-table"})
# They choose what is printed or written, or what goes into the container.
_OUTPUT_OPTION = re.compile(
    r"fcgl|Odump|ast-dump.*|verify|P|M[DF]?|H|F[a-z]+|Q(strip|keep|embed|pdb)_.*|Zs[bs]|set(private|rootsignature)"
    r"|print-.*|ftime-.*|fdisable-loc-tracking|recompile|skip-serialization|encoding"
)
_FILE_OPTION = re.compile(r"F[a-z]+")
_SUBSTITUTION = re.compile(r"%[A-Za-z{]")


def shaping_options(words: Sequence[str], shader: Path, relative_to: Path) -> tuple[str, ...]:
    """Return the options that shape the IR, in one spelling. Paths become absolute."""
    options = Options(words)
    check_spelling(options, shader)
    if options.has("spirv"):
        raise InputError("with -spirv DXC runs no LLVM pass, so there is nothing to pause", shader)
    return _spelt([each for each in options.items if not _OUTPUT_OPTION.fullmatch(each.name)], relative_to)


def library_options(words: Sequence[str], relative_to: Path) -> tuple[str, ...]:
    """The same, with those that choose what DXC prints, and without those that name a file to write."""
    return _spelt([each for each in Options(words).items if not _FILE_OPTION.fullmatch(each.name)], relative_to)


def _spelt(options: Iterable[Option], relative_to: Path) -> tuple[str, ...]:
    words: list[str] = []
    for option in options:
        if option.name == "T":  # The executable raises old profiles; the library does not.
            words += ["-T", re.sub(r"^([a-z]s)_[45]_\d$", r"\1_6_0", option.values[0])]
        elif option.core_words:
            words += ["-" + option.core_words[0][1:], *option.core_words[1:]]
    return with_paths(words, lambda path: os.path.abspath(relative_to / path))


def check_spelling(options: Options, shader: str | Path) -> None:
    if options.unknown or options.missing:
        fault = (
            f"does not know '{options.unknown[0]}'" if options.unknown else f"needs a value after '{options.missing}'"
        )
        raise InputError(f"dxc {fault}", shader)
    if not options.profile:
        raise InputError("the DXC options name no profile: add one, such as -T ps_6_0", shader)


def with_paths(words: Sequence[str], convert: Callable[[str], str]) -> tuple[str, ...]:
    """Convert each path among options that `shaping_options` has spelt."""
    return tuple(
        convert(word) if previous[1:] in _PATH_OPTIONS and previous[0] == "-" else word
        for previous, word in zip(["", *words], words, strict=False)
    )


def portable_path(path: str | Path, start: Path) -> str:
    """Return the way from `start` to `path`, or only its name if that way would spell out this machine's folders."""
    path, start = Path(os.path.abspath(path)), Path(os.path.abspath(start))
    common = next((folder for folder in (start, *start.parents) if path.is_relative_to(folder)), None)
    machine_folders = (Path(os.path.expanduser("~")), Path(tempfile.gettempdir()))
    is_shared = common and not any(folder.is_relative_to(common) for folder in machine_folders)
    if is_shared or path == start or (common == start and start.parents):
        return Path(os.path.relpath(path, start)).as_posix()
    return path.name


def run_line_options(shader: Path, *, debug_info: bool) -> tuple[str, ...]:
    """Return the options of the shader's first RUN line that compiles it to DXIL."""
    words = _run_line_words(shader, "spirv")
    kept = [word for word in words if debug_info or "-" + word[1:] not in DEBUG_OPTIONS]
    return shaping_options(kept, shader, shader.parent)


def run_line_library_options(shader: Path) -> tuple[str, ...]:
    """Return the options of the first RUN line that compiles the shader, to DXIL or to SPIR-V."""
    return library_options(_run_line_words(shader), shader.parent)


def _run_line_words(shader: Path, *unwanted: str) -> list[str]:
    for line, text in written_commands(str(shader)):
        words = [re.sub(r"%[Sp]\b", ".", word) for word in _dxc_words(text, shader, line)]
        options = Options(words)
        if not options.profile or options.has("link", "dumpbin", "P", *unwanted):
            continue
        try:
            check_spelling(options, shader)
        except InputError as error:
            raise InputError(error.cause, shader, line) from None
        if left := [word for word in words if _SUBSTITUTION.match(word) and word[:2] not in ("%s", "%t")]:
            raise InputError(f"only lit can expand '{left[0]}': give the DXC options yourself", shader, line)
        return words
    cause = "no DXC options were given, and no RUN line compiles it to DXIL with %dxc -T PROFILE"
    raise InputError(cause + encoding_hint(shader), shader)


def read_shader(shader: Path) -> str:
    try:
        data = shader.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", shader) from None
    return re.sub(r"\r\n?", "\n", data.decode("utf-16" if _is_utf16(data) else "utf-8-sig", errors="replace"))


def encoding_hint(shader: Path) -> str:
    """Off Windows DXC refuses UTF-16 with nothing but an error code."""
    return "\nThe file is saved as UTF-16: save it as UTF-8." if _is_utf16(shader.read_bytes()) else ""


def _is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _dxc_words(run_line: str, shader: Path, line: int) -> list[str]:
    """Return the arguments of the line's first `dxc`."""
    command = re.search(r"(?:^|[\s|&;])%?dxc(?:\.exe)?\s(.*)", run_line, re.IGNORECASE)
    # DXC's own harness has no quoting: there `;` and `\` are parts of an argument, as in `-exports \01?a;b`.
    lexer = shlex.shlex(command[1] if command else "", posix=True, punctuation_chars="|&<>")
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "\\" if '\\"' in run_line else ""
    words = []
    try:
        for word in lexer:
            if word and not word.strip("|&<>"):
                break
            words.append(word)
    except ValueError as error:
        raise InputError(f"the RUN line does not parse: {str(error).lower()}", shader, line) from None
    return words
