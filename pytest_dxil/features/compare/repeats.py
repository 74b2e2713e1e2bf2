"""Spares the other compiler's run the FileChecks that the normal run has done, and the explaining of the rest."""

from __future__ import annotations

import dataclasses

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.transcript import Transcript


def unless_repeated(tool: Tool, ours: Transcript) -> Tool:
    """Only a check of a pipe against the test's own file counts. Any other file may differ between the runs."""

    def serve(command: Command, stdin: bytes) -> Outcome | None:
        for step in ours.steps:
            check = step.check
            if (
                check
                and (step.argv, step.cwd, check.check_file) == (command.argv, command.cwd, command.test_path)
                and (check.options.input_file, check.input) == ("-", stdin)
                and (step.env or {}).get("FILECHECK_OPTS") == command.env.get("FILECHECK_OPTS")
                and not any(word.startswith("@") for word in command.argv)
            ):
                return Outcome(check.exit_code, check.stdout, check.stderr, check=check)
        return tool(dataclasses.replace(command, _is_logged=False), stdin)

    return serve
