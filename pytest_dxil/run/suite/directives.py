"""Reads a test's RUN, REQUIRES and other directives with lit's parser, and puts its complaints in our form."""

from __future__ import annotations

import re
from typing import Any

import lit.Test
from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.dxc_tree.old_directives import is_for_old_lit, parse_script

_KEYWORDS = rb"(?:RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE):"


class Unsupported(Exception):
    """The test does not apply here. The argument says why."""


def read_directives(test: Any, preamble: list[str]) -> list[Any]:
    """Return the script, and leave XFAIL and the like in `test`. Raises Unsupported or InputError."""
    if test.config.unsupported:
        raise Unsupported("the config marks this folder as unsupported")
    path = test.getSourcePath()
    try:
        parse = parse_script if is_for_old_lit(test.suite) else TestRunner.parseIntegratedTestScript
        parsed = parse(test, require_script=not preamble)
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
    except ValueError as error:
        raise _locate(str(error), path) from None
    except RecursionError:
        raise _locate("a condition is nested too deeply", path) from None
    except IndexError:
        raise _locate("a continued condition has nothing after it", path) from None
    if not isinstance(parsed, lit.Test.Result):
        return [*(TestRunner.buildPdbgCommand("preamble command line", command) for command in preamble), *parsed]
    if parsed.code.isFailure:
        raise _locate(parsed.output, path)
    if missing := test.getMissingRequiredFeatures():
        raise Unsupported(f"requires {', '.join(missing)}")
    if present := test.getUnsupportedFeatures():
        raise Unsupported(f"unsupported with {', '.join(present)}")
    raise Unsupported(parsed.output)


def _locate(message: str, path: str) -> InputError:
    if place := re.search(r"\nin (\S+) directive on test line (\d+)", message):
        return InputError(f"{place[1]} {message[: place.start()]}", path, int(place[2]))
    if place := re.search(r" (?:at|from) line (\d+)", message):
        return InputError(message[: place.start()], path, int(place[1]))
    with open(path, "rb") as file:
        data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return InputError("the file is saved as UTF-16, in which lit finds no RUN line: save it as UTF-8", path, 1)
    if "codec can't decode" in message:
        message = "a directive is not valid UTF-8"
        suspects = [match for match in re.finditer(_KEYWORDS + b".*", data) if not _is_utf8(match[0])]
    else:
        keyword = re.search("XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES", message)
        pattern = keyword[0].encode() if keyword else b"XFAIL|REQUIRES|UNSUPPORTED" if "condition" in message else b"^"
        suspects = list(re.finditer(pattern, data))[-1:]
    return InputError(
        message.replace(":\n", ": "), path, data.count(b"\n", 0, suspects[0].start()) + 1 if suspects else 1
    )


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
