"""The DXC options of an extraction: taken from the shader's RUN line if need be, and cut down to what shapes the IR."""

from __future__ import annotations

import codecs
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pytest_dxil.compilers.dxc import library_words
from pytest_dxil.dxc.options import Option, Options
from pytest_dxil.errors import InputError, os_error_as
from pytest_dxil.run.shell.syntax import ScriptLine, parse_as_lit
from pytest_dxil.run.suite.run_lines import written_commands

DEBUG_OPTIONS = frozenset({"-Zi", "-Zs"})
_PATH_OPTIONS = frozenset({"I", "import-binding-table"})
# They choose what is printed or written, or what goes into the container.
_OUTPUT_OPTION = re.compile(
    r"fcgl|Odump|ast-dump.*|verify|P|M[DF]?|H|F[a-z]+|Q(strip|keep|embed|pdb)_.*|Zs[bs]|set(private|rootsignature)"
    r"|print-.*|ftime-.*|fdisable-loc-tracking|recompile|skip-serialization|encoding"
)
_SUBSTITUTION = re.compile(r"%[A-Za-z{]")


def shaping_options(words: Sequence[str], shader: Path, relative_to: Path) -> tuple[str, ...]:
    """Return the options that shape the IR, in one spelling. Paths become absolute."""
    options = Options(words)
    check_spelling(options, shader)
    if options.has("spirv"):
        raise InputError("with -spirv DXC runs no LLVM pass, so there is nothing to pause", shader)
    return library_options([each for each in options.items if not _OUTPUT_OPTION.fullmatch(each.name)], relative_to)


def library_options(options: Iterable[Option], relative_to: Path) -> tuple[str, ...]:
    """Return the options as the library takes them. Paths become absolute."""
    return with_paths(library_words(options), lambda path: os.path.abspath(relative_to / path))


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
    return library_options(Options(_run_line_words(shader)).items, shader.parent)


def _run_line_words(shader: Path, *unwanted: str) -> list[str]:
    for line in written_commands(str(shader)):
        words = [re.sub(r"%[Sp]\b", ".", word) for word in _dxc_words(line, shader)]
        options = Options(words)
        if not options.profile or options.has("link", "dumpbin", "P", *unwanted):
            continue
        try:
            check_spelling(options, shader)
        except InputError as error:
            raise InputError(error.cause, shader, line.number) from None
        if left := [word for word in words if _SUBSTITUTION.match(word) and word[:2] not in ("%s", "%t")]:
            raise InputError(f"only lit can expand '{left[0]}': give the DXC options yourself", shader, line.number)
        return words
    cause = "no DXC options were given, and no RUN line compiles it to DXIL with %dxc -T PROFILE"
    raise InputError(cause + encoding_hint(shader), shader)


def read_shader(shader: Path) -> str:
    with os_error_as("cannot be read", shader):
        data = shader.read_bytes()
    return re.sub(r"\r\n?", "\n", data.decode("utf-16" if _is_utf16(data) else "utf-8-sig", errors="replace"))


def encoding_hint(shader: Path) -> str:
    """Return a line of advice for a file in UTF-16, which DXC refuses off Windows with only an error code."""
    return "\nThe file is saved as UTF-16: save it as UTF-8." if _is_utf16(shader.read_bytes()) else ""


def _is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _dxc_words(line: ScriptLine, shader: Path) -> list[str]:
    """Return the arguments of the line's first `dxc`."""
    if not (command := re.search(r"(?:^|[\s|&;])(%?dxc(?:\.exe)?\s.*)", line.text, re.IGNORECASE)):
        return []
    # DXC's own harness has no quoting: there `;` and `\` are parts of an argument, as in `-exports \01?a;b`.
    text = re.sub(r";(?=\S)", "\0", command[1])
    _, (first, *_) = parse_as_lit(line._replace(text=text), str(shader), windows=True)[0]
    return [getattr(word, "pattern", word).replace("\0", ";") for word in first.args[1:]]
