"""The same for the `filecheck` package's command, whose regexes and rules are its own."""

from __future__ import annotations

import contextlib
import io
import re

from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import DumpInputKind, parse_argv_options
from filecheck.parser import Parser, pattern_for_opts

from pytest_dxil.features.update.checker import Checker, Mismatch
from pytest_dxil.features.update.document import decode, encode
from pytest_dxil.filecheck.options import Options

_REPORT = re.compile(r"^checks:(\d+): \S*error:\S* (.*)", re.MULTILINE)


class PythonChecker(Checker):
    def _read_options(self) -> Options:
        try:
            theirs = parse_argv_options(list(self.step.argv))
        except RuntimeError:
            return Options()  # `mismatches` reports it.
        return Options(
            check_prefixes=[encode(name) for name in theirs.check_prefixes],
            comment_prefixes=[encode(name) for name in theirs.comment_prefixes],
            enable_var_scope=theirs.enable_var_scope,
            match_full_lines=theirs.match_full_lines,
            strict_whitespace=theirs.strict_whitespace,
        )

    def _mismatches(self, text: bytes) -> list[Mismatch]:
        report = io.StringIO()
        try:
            with contextlib.redirect_stderr(report), contextlib.redirect_stdout(report):
                options = parse_argv_options(list(self.step.argv))
                options.match_filename, options.dump_input = "checks", DumpInputKind.FAIL
                output = FInput("-", self.output.decode().replace("\r\n", "\n"))
                checks = Parser(options, io.StringIO(text.decode(), newline=None), *pattern_for_opts(options))
                matcher = Matcher(options, output, checks)
                if not matcher.run():
                    return []
        except Exception as error:  # Where its command ends in a traceback.
            return [Mismatch(0, f"filecheck fails with {type(error).__name__}: {error}")]
        if not (found := _REPORT.search(report.getvalue())):
            return [Mismatch(0, report.getvalue().strip())]
        line = int(found[1])
        position = output.range.start
        after = decode(self.output).replace("\r\n", "\n").count("\n", 0, position) + bool(position)
        variables = {name: str(value) for name, value in matcher.ctx.live_variables.items()}
        return [Mismatch(line, found[2], "excluded string found" in found[2], after, variables)]
