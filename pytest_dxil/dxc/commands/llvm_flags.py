"""The command lines of `dxa` and `dxv`, which LLVM's option parser reads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_dxil.dxc.commands.run import Exit, ServedRun, Unserved

_TRUE, _FALSE = ("", "true", "TRUE", "True", "1"), ("false", "FALSE", "False", "0")
_HELP_NAMES = ("help", "h", "?")


class Flag(NamedTuple):
    help: str
    value: str = ""
    """What the help calls its value. A switch has none."""


class Syntax(NamedTuple):
    overview: str
    input: str
    flags: Mapping[str, Flag]


def read_flags(run: ServedRun, syntax: Syntax) -> tuple[str, dict[str, str]]:
    """Return the input and the value of each flag that is set, or print the help or the errors and raise Exit."""
    known = {**syntax.flags, "help": Flag("Print help")}
    inputs: list[str] = []
    flags: dict[str, str] = {}
    errors: list[str] = []
    rest = iter(run.words)
    for word in rest:
        if word == "--":
            inputs += rest
        elif word.startswith("@"):
            raise Unserved(f"the response file {word}")
        elif word == "-" or not word.startswith("-"):
            inputs.append(word)
        else:
            errors += _read_flag(run, word, rest, known, flags)
    if len(inputs) > 1:
        limit = f"Can specify at most 1 positional arguments: See: {run.request.argv[0]} -help"
        errors.append(f"Too many positional arguments specified!\n{limit}")
    program = os.path.basename(run.request.argv[0])
    if errors:
        run.print("".join(f"{program}: {error}\n" for error in errors), error=True)
        raise Exit(1)
    if flags.get("help") or not any(inputs):
        run.print(f"OVERVIEW: {syntax.overview}\n\nUSAGE: {program} [options] <{syntax.input}>\n\n{_list(known)}")
        raise Exit(0)
    return inputs[0], {name: value for name, value in flags.items() if value}


def _read_flag(
    run: ServedRun, word: str, rest: Iterator[str], known: Mapping[str, Flag], flags: dict[str, str]
) -> list[str]:
    """Add one flag to `flags`, and return what is wrong with it."""
    name, equals, joined = word.lstrip("-").partition("=")
    name = "help" if name in _HELP_NAMES else name
    if name not in known:
        return [f"Unknown command line argument '{word}'.  Try: '{run.request.argv[0]} -help'"]
    value = joined if equals or not known[name].value else next(rest, None)
    if value is None:
        return [f"for the -{name} option: requires a value!"]
    if name in flags:
        return [f"for the -{name} option: may only occur zero or one times!"]
    if not known[name].value and value not in _TRUE + _FALSE:
        return [f"for the -{name} option: '{value}' is invalid value for boolean argument! Try 0 or 1"]
    flags[name] = value if known[name].value else "true" if value in _TRUE else ""
    return []


def _list(flags: Mapping[str, Flag]) -> str:
    rows = {f"-{name}=<{flag.value}>" if flag.value else f"-{name}": flag.help for name, flag in sorted(flags.items())}
    width = max(map(len, rows))
    return "OPTIONS:\n" + "".join(f"  {usage:<{width}} - {text}\n" for usage, text in rows.items())
