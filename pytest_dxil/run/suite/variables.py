"""What lit's environment variables say about which tests run, and which are expected to fail."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Mapping

from pytest_dxil.errors import InputError

_FLAGS = {
    f"LIT_{name.upper().replace('-', '_')}": f"--{name}"
    for name in ("filter", "filter-out", "xfail", "xfail-not", "unsupported", "unsupported-not")
}
_HARMLESS = re.compile(
    r"""-[aqrsv]*(?:j\d*)? | --(?: threads | workers | order | shuffle | quiet | succinct | verbose | echo-all-commands
        | show-(?!suites|tests|used)\w+ | (?:no-)?progress-bar | (?:no-)?terse-summary | test-output
        | print-result-after | diagnostic-level | min-output-interval | relative-paths | time-tests
        | skip-test-time-recording )(?:=.*)?""",
    re.VERBOSE,
)
"""The options that only say how lit shows and schedules tests."""


class Choices:
    """Tests are given by lit's full name, as in `LLVM :: CodeGen/X86/add.ll`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.variables = {name: env[name] for name in (*_FLAGS, "LIT_OPTS") if name in env}
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for variable, flag in _FLAGS.items():
            parser.add_argument(flag, dest=variable, default=env.get(variable))
        try:
            values, self.ignored_options = parser.parse_known_args(shlex.split(env.get("LIT_OPTS", "")))
        except (ValueError, argparse.ArgumentError) as error:
            raise InputError(f"LIT_OPTS: {error}") from None
        if refused := [word for word in self.ignored_options if word[:1] == "-" and not _HARMLESS.fullmatch(word)]:
            raise InputError(f"LIT_OPTS: pytest cannot obey {refused[0]}: give pytest's own flag, or run dxil-lit")
        self.given: dict[str, str] = {name: text for name, text in vars(values).items() if text is not None}
        """By variable. As under lit, an option in LIT_OPTS overrides its variable."""
        self._wanted, self._unwanted = self._regex("LIT_FILTER", ""), self._regex("LIT_FILTER_OUT", "^$")
        self._lists = {name: set(text.replace(os.sep, "/").split(";")) for name, text in self.given.items()}

    def selects(self, name: str) -> bool:
        return bool(self._wanted.search(name)) and not self._unwanted.search(name)

    def expects_failure(self, name: str) -> bool | None:
        """None leaves it to the test's XFAIL lines."""
        return False if self._is_in("LIT_XFAIL_NOT", name) else self._is_in("LIT_XFAIL", name) or None

    def is_unsupported(self, name: str) -> bool | None:
        """None leaves it to the test's UNSUPPORTED lines."""
        return False if self._is_in("LIT_UNSUPPORTED_NOT", name) else self._is_in("LIT_UNSUPPORTED", name) or None

    def _is_in(self, variable: str, name: str) -> bool:
        name = name.replace(os.sep, "/")
        return variable in self._lists and not self._lists[variable].isdisjoint((name, name.partition(" :: ")[2]))

    def _regex(self, variable: str, default: str) -> re.Pattern[str]:
        text = self.given.get(variable, default)
        try:
            return re.compile(text, re.IGNORECASE)
        except re.error as error:
            raise InputError(f"{variable}: {text!r} is not a regular expression: {error}") from None
