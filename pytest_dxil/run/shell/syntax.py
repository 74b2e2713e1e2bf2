"""Parses a RUN line into a flat chain of pipelines, as lit's shell or as bash would."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from lit.ShCommands import Command, Seq
from lit.ShUtil import ShParser

from pytest_dxil.errors import InputError

Words = Any
"""lit's `Command`: the `args` and `redirects` of one stage."""

Chain = list[tuple[str, list[Words]]]
"""Pipelines, each after the operator that joins it to the one before. All operators bind equally, from the left."""
_PIECE = r"""[-\w@%+=:,./^#!{}\x80-\U0010ffff]|'[^']*'|"(?:[^"$`\\]|\\[^\n])*"|\\[^\n]"""
_TOKEN = re.compile(
    rf"""[ \t]*(?:
        (?P<copy>2>&1|1?>&2)(?![^ \t|;&])
        | (?P<redirect>[12]?>>?(?![&|>(])|&>(?!>)|>&(?=[ \t]*[/.A-Za-z])|<(?![<>&(]))
        | (?P<operator>&&|\|\||\|(?!&)|;(?![;&]))
        | (?P<word>(?!\#|(?:\d+|\{{\w+\}})[<>])(?:{_PIECE})+)(?![^ \t|;&<>])
    )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""")
_MAY_EXPAND = re.compile(r"\{.*(?:,|\.\.).*\}")
_OWN_MEANING_IN_BASH = frozenset(
    """. alias bg bind break builtin caller case command compgen complete compopt continue coproc declare dirs disown
    do done elif else enable esac eval exec exit export fc fg fi for function getopts hash help history if in jobs kill
    let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend
    test then time times trap type typeset ulimit umask unalias unset until wait while [ ! { }""".split()  # noqa: SIM905
)


class ScriptLine(NamedTuple):
    number: int
    text: str


def parse_as_lit(line: ScriptLine, path: str, windows: bool) -> Chain:
    if not line.text:
        return []
    try:
        node = ShParser(line.text, windows).parse()
    except Exception as error:
        raise InputError(f"the RUN line does not parse: {_cause(error)}\n  {line.text}", path, line.number) from None
    chain: Chain = []
    while isinstance(node, Seq):
        chain.append((node.op, node.rhs.commands))
        node = node.lhs
    chain.append(("&&", node.commands))
    return chain[::-1]


def _cause(error: Exception) -> str:
    """lit's lexer reports some faults by accident, through whatever exception they lead to."""
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, AssertionError):
        return "a word has `*` or `?` both inside and outside quotes"
    return "it ends inside a quote, an escape or an operator"


def parse_plain_bash(text: str) -> Chain | None:
    """Return None unless all of the line is in this grammar, which our shell runs with bash's meaning.

    line     := pipeline (("&&" | "||" | ";") pipeline)*
    pipeline := stage ("|" stage)*
    stage    := word (word | redirection)*
    word     := (plain characters | 'any text' | "text whose $ and ` are escaped" | backslash and a character)+

    A word does not start with `#`, and has no braces that bash could expand.
    """
    if not text:
        return []
    chain: Chain = [("&&", [Command([], [])])]
    waiting: str | None = None
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token or (waiting and not token["word"]):
            return None
        position, stage = token.end(), chain[-1][1][-1]
        if token["word"]:
            if "{" in token["word"] and _MAY_EXPAND.search(_QUOTED.sub("", token["word"])):
                return None
            word = _QUOTED.sub(_unquote, token["word"])
            if waiting:
                stage.redirects.append((waiting, word))
            else:
                stage.args.append(word)
        elif token["copy"]:
            stage.redirects.append((token["copy"], ""))
        elif token["operator"] == "|":
            chain[-1][1].append(Command([], []))
        elif token["operator"]:
            chain.append((token["operator"], [Command([], [])]))
        waiting = "&>" if token["redirect"] == ">&" else token["redirect"]
    plain = all(_is_plain(stage, len(pipeline) == 1) for _, pipeline in chain for stage in pipeline)
    return chain if plain and not waiting else None


def _unquote(quoted: re.Match[str]) -> str:
    text = quoted[quoted.lastindex or 0]
    return re.sub(r'\\([$`"\\])', r"\1", text) if quoted[0][0] == '"' else text


def _is_plain(stage: Words, alone: bool) -> bool:
    if not stage.args or any(target.startswith("/dev/") and target != "/dev/null" for _, target in stage.redirects):
        return False
    name, *arguments = stage.args
    if name == "echo":
        return not any(re.fullmatch("-[neE]+", argument) and argument != "-n" for argument in arguments)
    if name == "cd":
        return alone and len(arguments) == 1 and bool(re.fullmatch(r"(?!-|//)(?!.*\.\.).+", arguments[0]))
    return bool(name) and name not in _OWN_MEANING_IN_BASH and "=" not in name and not name.startswith("%")
