"""Reads FileCheck's command line as LLVM's option library does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.filecheck.source import Refusal

_SWITCHES = {
    "allow-deprecated-dag-overlap": "allow_dag_overlap",
    "allow-empty": "allow_empty",
    "allow-unused-prefixes": "allow_unused_prefixes",
    "color": "color",
    "enable-var-scope": "enable_var_scope",
    "ignore-case": "ignore_case",
    "match-full-lines": "match_full_lines",
    "strict-whitespace": "strict_whitespace",
    "v": "verbose",
    "vv": "very_verbose",
}
_LISTS = {
    "D": "defines",
    "check-prefix": "check_prefixes",
    "check-prefixes": "check_prefixes",
    "comment-prefixes": "comment_prefixes",
    "implicit-check-not": "implicit_nots",
}
_CHOICES = {  # Of several values, the first here wins.
    "dump-input": ("help", "always", "fail", "never"),
    "dump-input-filter": ("all", "annotation-full", "annotation", "error"),
}
_QUESTIONS = ("h", "help", "help-hidden", "help-list", "help-list-hidden", "version")
_WITH_VALUE = {*_LISTS, *_CHOICES, "dump-input-context", "input-file"}
_OLD_NAMES = {"allow-empty", "check-prefix", "check-prefixes", "implicit-check-not", "input-file", "strict-whitespace"}
_NAMES = {"llvm": {*_SWITCHES, *_WITH_VALUE, *_QUESTIONS}, "dxc": {*_OLD_NAMES, "help", "version"}}
_NAMES["dxc-harness"] = {*_OLD_NAMES, "D"}
_TRUTH = dict.fromkeys(("", "true", "TRUE", "True", "1"), True) | dict.fromkeys(("false", "FALSE", "False", "0"), False)
_UNSIGNED = re.compile("0[xX][0-9a-fA-F]{1,8}|0[bB][01]{1,32}|(?P<octal>0o?[0-7]{1,11})|0|[1-9][0-9]{0,9}")
_QUOTED = r"""\\(.)|"((?:\\.|[^"])*)"?|'((?:\\.|[^'])*)'?"""
_WORD = re.compile(rf"(?:{_QUOTED}|[^ \t\r\n])+", re.DOTALL)
_MAX_RESPONSE_NESTING = 20


@dataclass(slots=True)
class Options:
    old: bool = False
    """Whether the dialect is one of DXC's."""
    check_file: str = ""
    input_file: str = "-"
    check_prefixes: list[bytes] = field(default_factory=list)
    comment_prefixes: list[bytes] = field(default_factory=list)
    defines: list[bytes] = field(default_factory=list)
    implicit_nots: list[bytes] = field(default_factory=list)
    allow_dag_overlap: bool = False
    allow_empty: bool = False
    allow_unused_prefixes: bool = False
    color: bool = False
    enable_var_scope: bool = False
    ignore_case: bool = False
    match_full_lines: bool = False
    strict_whitespace: bool = False
    verbose: bool = False
    very_verbose: bool = False
    dump_input: str = ""
    dump_input_filter: str = ""
    dump_input_context: int | None = None
    guesses: bool = True
    question: str = ""
    """The option, such as `help`, that asks for an answer in place of a check."""


class UnknownOption(Refusal):
    """The real FileCheck may know it."""


def split_words(text: str) -> list[str]:
    """Split FILECHECK_OPTS or a response file. Unlike in a shell, a backslash escapes within single quotes too."""

    def unquote(quoted: re.Match[str]) -> str:
        return quoted[1] or re.sub(r"(?s)\\(.)", r"\1", quoted[2] or quoted[3] or "")

    return [word for found in _WORD.finditer(text) if (word := re.sub(_QUOTED, unquote, found[0], flags=re.DOTALL))]


def expand_response_files(argv: Sequence[str], read: Callable[[str], bytes], depth: int = 0) -> Iterator[str]:
    for word in argv:
        if not word.startswith("@"):
            yield word
            continue
        if depth > _MAX_RESPONSE_NESTING:
            raise Refusal(os.fsencode(f"recursive expansion of: '{word[1:]}'\n"), 1)
        try:
            text = read(word[1:]).removeprefix(b"\xef\xbb\xbf")
        except OSError:
            yield word
        else:
            yield from expand_response_files(split_words(os.fsdecode(text)), read, depth + 1)


def parse(argv: Sequence[str], dialect: Dialect, program: str, color: bool) -> Options:
    options = Options(dialect != "llvm", color=color)
    known = _NAMES[dialect]
    operands: list[str] = []
    errors: list[str] = []
    seen = set()
    understood = True
    words = iter(argv)
    for word in words:
        if word == "--":
            operands += words
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        else:
            name, value = _split_option(word)
            if name not in known:
                understood = False
                errors += _unknown(word, program, known)
            elif name in _QUESTIONS:
                options.question = name
                return options
            elif options.old and name in seen and name not in _LISTS and dialect == "dxc":
                errors.append(f"for the -{name} option: may only occur zero or one times!")
            elif error := _set(options, name, next(words, None) if value is None and _takes_next(name) else value):
                errors.append(f"for the {_dashed(name)} option: {error}")
            seen.add(name)
    if len(operands) > 1:
        errors.append(
            "Too many positional arguments specified!\n"
            f"Can specify at most 1 positional arguments: See: {program} --help"
        )
    if errors:
        text = "".join(f"{os.path.basename(program)}: {error}\n" for error in errors)
        raise (Refusal if understood and not options.old else UnknownOption)(os.fsencode(text), 1)
    options.check_file = operands[0] if operands else ""
    options.verbose |= options.very_verbose
    return options


def _split_option(word: str) -> tuple[str, str | None]:
    body = word[2:] if word.startswith("--") else word[1:]
    if body.startswith("D"):
        return "D", body[1:] or None
    name, equals, value = body.partition("=")
    return name, value if equals else None


def _takes_next(name: str) -> bool:
    return name in _WITH_VALUE and name != "D"


def _dashed(name: str) -> str:
    return "-" * min(len(name), 2) + name


def _set(options: Options, name: str, value: str | None) -> str | None:
    """Return what is wrong with the value, if anything."""
    if name in _SWITCHES:
        if (value or "") not in _TRUTH:
            return f"'{value}' is invalid value for boolean argument! Try 0 or 1"
        setattr(options, _SWITCHES[name], _TRUTH[value or ""])
    elif value is None:
        return "requires a value!"
    elif name in _LISTS:
        encoded = os.fsencode(value)
        getattr(options, _LISTS[name]).extend(encoded.split(b",") if name.endswith("prefixes") else [encoded])
    elif name in _CHOICES:
        if value not in _CHOICES[name]:
            return f"Cannot find option named '{value}'!"
        attribute = name.replace("-", "_")
        setattr(options, attribute, min(value, getattr(options, attribute) or value, key=_CHOICES[name].index))
    elif name == "input-file":
        options.input_file = value
    else:
        number = _UNSIGNED.fullmatch(value)
        if not number or (lines := int(value, 8 if number["octal"] else 0)) >= 2**32:
            return f"'{value}' value invalid for uint argument!"
        options.dump_input_context = max(lines, options.dump_input_context or 0)
    return None


def _unknown(word: str, program: str, known: set[str]) -> list[str]:
    from pytest_dxil.filecheck.fuzzy import edit_distance

    whole = word[2:] if word.startswith("--") else word[1:]
    name, equals, value = whole.partition("=")
    nearest = min(sorted(known), key=lambda candidate: edit_distance(os.fsencode(name), candidate.encode()))
    return [
        f"Unknown command line argument '{word}'.  Try: '{program} --help'",
        f"Did you mean '{_dashed(nearest)}{equals * bool(value)}{value}'?",
    ]
