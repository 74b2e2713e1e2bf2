"""What `--help`, `--version` and `--dump-input=help` print."""

from __future__ import annotations

import os

from pytest_dxil.filecheck.dump import UNMATCHED
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.source import CYAN, GREEN, MAGENTA, RED, RESET, color_code

_USAGE = """\
USAGE: {program} [options] <check-file>

Matches the directives of <check-file> against standard input. Exits with 0 if they
all hold, 1 if one does not, and 2 if the check file or the input cannot be used.

  --input-file=FILE               read FILE in place of standard input
  --check-prefix=NAME             a prefix of directives (default: CHECK)
  --check-prefixes=NAME,...       several of them
  --comment-prefixes=NAME,...     prefixes that hide the rest of a line (default: COM,RUN)
  --allow-unused-prefixes         accept a prefix that no directive has
  --allow-empty                   accept an empty input
  --allow-deprecated-dag-overlap  let the matches of a DAG group overlap
  --enable-var-scope              forget variables without a $ at each label
  --ignore-case                   take capitals and small letters as equal
  --implicit-check-not=PATTERN    forbid PATTERN between all matches
  --match-full-lines              make each positive pattern cover its line
  --strict-whitespace             tell spaces from tabs, and count them
  -DNAME=VALUE, -D#NAME=NUMBER    define a variable
  --dump-input=WHEN               show the annotated input: always, fail (default), never, or help
  --dump-input-filter=LINES       which lines: all, annotation-full, annotation or error
  --dump-input-context=N          and how many around each (default: 5)
  -v, -vv                         report good matches too; and all other results
  --color                         use colours
  --help, --version

FILECHECK_OPTS holds options that go before those of the command line.
"""
_LEGEND = b"""\
The following description was requested by -dump-input=help to
explain the input dump printed by FileCheck.

Each input line has its number, and one more space that stands for its newline.
Under it, each result has a label and a marker.

  - check:7    the result of the directive on line 7 of the check file
  - check:7'1  the second of several results of that directive
  - not:imp1   the result of the first -implicit-check-not
  - ^~~        a good match (with -v)
  - !~~        a match that is forbidden, on the wrong line, or discarded (with -vv)
  - X~~        a range with no match: an error, except for a NOT (with -vv)
  - ?          the text that is most like a pattern that failed
  - ...        lines that -dump-input-filter and -dump-input-context leave out
  - colors %b
"""


def answer(options: Options, program: str) -> bytes:
    if options.question == "version":
        return b"pytest-dxil's port of FileCheck, as in LLVM version %b\n" % (b"3.7" if options.old else b"22.1")
    if options.question:
        return os.fsencode(_USAGE.format(program=os.path.basename(program)))
    meanings = {
        b"success": color_code(GREEN),
        b"error": color_code(RED),
        b"fuzzy match": color_code(MAGENTA),
        b"discarded match": color_code(CYAN),
        b"unmatched input": UNMATCHED,
    }
    return _LEGEND % b", ".join(code + text + RESET if options.color else text for text, code in meanings.items())
