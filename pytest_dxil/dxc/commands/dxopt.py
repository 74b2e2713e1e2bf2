"""`dxopt`: runs passes of the library's optimizer on a module, or lists them."""

from __future__ import annotations

import sys

from pytest_dxil.dxc.commands.run import ServedRun, Unserved
from pytest_dxil.dxc.results import UTF8, Blob

_LISTINGS = ("?", "passes", "pass-details")
_HELP = "Performs optimizations on a bitcode file by running a sequence of passes.\n"


def main(run: ServedRun) -> int:
    listing, pass_file, output = "?", None, ""
    rest = iter(run.words)
    for word in rest:
        option = word[1:].lower() if word.startswith(("-", "/")) else ""
        if option in ("external", "external-fn"):
            raise Unserved("the options -external and -external-fn")
        if option in _LISTINGS:
            listing = option
        elif option == "pf":
            pass_file = next(rest, None)
            if pass_file is None:
                run.print(_as_printed(_HELP))
                return 1
        elif word.lower().startswith("-o="):
            output = word[3:]
        elif word == "-" or not (word.startswith("-") or word.rfind("/") == 0):
            return _optimize(run, word, list(rest), pass_file, output)
        else:
            return _optimize(run, "-", [word, *rest], pass_file, output)
    run.print(_as_printed(_HELP) if listing == "?" else _list_passes(run, details=listing == "pass-details"))
    return 0


def _optimize(run: ServedRun, source: str, passes: list[str], pass_file: str | None, output: str) -> int:
    if pass_file is not None and passes:
        run.print(_as_printed("Cannot specify both command-line options and an pass option file.\n"))
        return 1
    module = _read(run, source)
    if pass_file:
        lines = run.library.as_utf8(_read(run, pass_file)).text.splitlines()
        passes = [line.decode(errors="replace") for line in lines if line and not line.startswith(b"#")]
    bitcode, printed = run.library.optimize(module, passes)
    # The executable pads the text to a width that counts its closing NUL, and hands printf NULL for no text.
    run.print(b" " + printed if printed else b"(null)")
    if output:
        run.write(output, bitcode)
    return 0


def _read(run: ServedRun, path: str) -> Blob:
    if path != "-":
        return run.read(path, name_it=False)
    return run.library.blob(b"".join(line + b"\n" for line in run.request.stdin.split(b"\n") if line), UTF8)


def _list_passes(run: ServedRun, *, details: bool) -> str:
    def line(name: str, description: str) -> str:
        return _as_printed(name) + (f" - {_as_printed(description)}\n" if description else "\n")

    pieces = []
    for name, description, options in run.library.passes():
        pieces.append(line(name, description if details else ""))
        if details and options:
            rows = [f"  {line(option, '' if text.lower() == 'none' else text)}" for option, text in options.items()]
            pieces += [_as_printed("Options:\n"), *rows, "\n"]
    return "".join(pieces)


def _as_printed(text: str) -> str:
    """Off Windows the executable prints a wide string with the format of a narrow one, so only its first letter."""
    return text if sys.platform == "win32" else text[:1]
