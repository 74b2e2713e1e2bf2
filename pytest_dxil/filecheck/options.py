"""The one reader of FileCheck's options. It reads them as LLVM's option library does."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_dxil.filecheck.source import Files, Refusal
from pytest_dxil.filecheck.versions import FOLLOWED
from pytest_dxil.limits import LimitExceeded

Dialect = Literal["llvm", "dxc", "dxc-harness"]
CHECK_PREFIXES = [b"CHECK"]
COMMENT_PREFIXES = [b"COM", b"RUN"]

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
_OLD_NAMES = {
    "D",
    "allow-empty",
    "check-prefix",
    "check-prefixes",
    "implicit-check-not",
    "input-file",
    "strict-whitespace",
}
_NAMES = {"llvm": {*_SWITCHES, *_WITH_VALUE, *_QUESTIONS}, "dxc": {*_OLD_NAMES, "help", "version"}}
_NAMES["dxc-harness"] = _OLD_NAMES
_TRUTH = dict.fromkeys(("", "true", "TRUE", "True", "1"), True) | dict.fromkeys(("false", "FALSE", "False", "0"), False)
_UNSIGNED = re.compile("0[xX][0-9a-fA-F]{1,8}|0[bB][01]{1,32}|(?P<octal>0o?[0-7]{1,11})|0|[1-9][0-9]{0,9}")
_NAMED_PREFIXES = re.compile(r"""check-prefix(?:es)?(?:=|\s+)["']?([^\s"'|;&]+)""")

_QUOTED = r"""\\(.)|"((?:\\.|[^"])*)"?|'((?:\\.|[^'])*)'?"""
_WORD = re.compile(rf"(?:{_QUOTED}|[^ \t\r\n])+", re.DOTALL)
_MAX_RESPONSE_NESTING = 20


@dataclass(slots=True)
class Options:
    dialect: Dialect = "llvm"
    old: bool = False
    """Whether the dialect is one of DXC's."""
    version: int = FOLLOWED
    """Of the LLVM whose FileCheck is followed."""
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
    given: set[str] = field(default_factory=set)
    """The name of each option in the command, without its dashes."""
    repeats: bool = False
    """Whether an option that holds one value is given twice."""
    refusal: Refusal | None = None
    """How FileCheck ends, if it does not take these arguments."""

    @property
    def prefixes(self) -> list[str]:
        """The check prefixes in force."""
        return [os.fsdecode(prefix) for prefix in dict.fromkeys(self.check_prefixes or CHECK_PREFIXES) if prefix]

    @property
    def comments(self) -> list[str]:
        """The comment prefixes in force."""
        return [] if self.old else [os.fsdecode(prefix) for prefix in self.comment_prefixes or COMMENT_PREFIXES]

    @property
    def variables(self) -> dict[str, str]:
        """The string variables of `-D`. Of two values for one name, the first holds."""
        pairs = (os.fsdecode(define).partition("=")[::2] for define in reversed(self.defines))
        return {name: value for name, value in pairs if not name.startswith("#")}


class UnknownOption(Refusal):
    """The real FileCheck may know it."""


def read_options(
    argv: Sequence[str], *, env: Mapping[str, str] | None = None, cwd: str = ".", dialect: Dialect = "llvm"
) -> Options:
    """Return what a FileCheck command asks for, without running it. `argv` has no program name.

    An option that FileCheck would refuse is passed over, and told in the result's `refusal`.
    """
    return parse(argv, env, Files(cwd).read, dialect)


def prefixes_named_in(text: str) -> list[str]:
    """Return the check prefixes in text that is no command yet, such as a RUN line before its substitutions."""
    values = (value.removesuffix("%}") for value in _NAMED_PREFIXES.findall(text))
    return [name for value in values for name in value.split(",") if name]


def parse(
    argv: Sequence[str],
    env: Mapping[str, str] | None,
    read: Callable[[str], bytes],
    dialect: Dialect,
    program: str = "FileCheck",
    color: bool = False,
) -> Options:
    if env and dialect == "llvm" and (preset := env.get("FILECHECK_OPTS")):
        argv = [*split_words(preset), *argv]
    options = Options(dialect, dialect != "llvm", color=color)
    known = _NAMES[dialect]
    operands: list[str] = []
    errors: list[str] = []
    understood = True
    words = _expand_response_files(argv, read)
    for word in words:
        if word == "--":
            operands += words
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        else:
            name, value = _split_option(word)
            is_repeat = name in options.given and name not in _LISTS
            options.repeats |= is_repeat
            if name not in known:
                understood = False
                errors += _unknown(word, program, known)
            elif name in _QUESTIONS:
                options.question = name
                return options
            elif is_repeat and dialect == "dxc":
                errors.append(f"for the -{name} option: may only occur zero or one times!")
            elif error := _set(options, name, next(words, None) if value is None and _takes_next(name) else value):
                errors.append(f"for the {_dashed(name)} option: {error}")
            options.given.add(name)
    if len(operands) > 1:
        errors.append(
            "Too many positional arguments specified!\n"
            f"Can specify at most 1 positional arguments: See: {program} --help"
        )
    if errors:
        text = "".join(f"{os.path.basename(program)}: {error}\n" for error in errors)
        options.refusal = (Refusal if understood and not options.old else UnknownOption)(os.fsencode(text), 1)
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
        f"Did you mean '{_dashed(nearest)}{equals if value else ''}{value}'?",
    ]


def split_words(text: str) -> list[str]:
    """Split FILECHECK_OPTS or a response file. Unlike in a shell, a backslash escapes within single quotes too."""

    def unquote(quoted: re.Match[str]) -> str:
        return quoted[1] or re.sub(r"(?s)\\(.)", r"\1", quoted[2] or quoted[3] or "")

    return [word for found in _WORD.finditer(text) if (word := re.sub(_QUOTED, unquote, found[0], flags=re.DOTALL))]


def _expand_response_files(argv: Sequence[str], read: Callable[[str], bytes], depth: int = 0) -> Iterator[str]:
    for word in argv:
        if not word.startswith("@"):
            yield word
            continue
        if depth > _MAX_RESPONSE_NESTING:
            raise LimitExceeded(f"{word[1:]}: response files name each other more than {_MAX_RESPONSE_NESTING} deep")
        try:
            text = read(word[1:]).removeprefix(codecs.BOM_UTF8)
        except OSError:
            yield word
            continue
        is_wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell's `>` writes.
        words = split_words(text.decode("utf-16", "replace") if is_wide else os.fsdecode(text))
        yield from _expand_response_files(words, read, depth + 1)
