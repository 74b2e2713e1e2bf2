"""The rules that every edit obeys, whichever part proposed it."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import LIT_KEYWORDS, Pieces, substitute
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.system.exit_codes import ending_of
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step
from pytest_dxil.update.document import Document, decode
from pytest_dxil.update.pattern import occurs, parts_of

EMPTY_OUTPUT = "the output is empty, which is more often a fault than a result"

_LIT_DIRECTIVE = re.compile(rf"(?:{'|'.join(LIT_KEYWORDS)}):")
_OUTPUT_OPTION = re.compile(r"--?(?:o|out|output|output-file|F[a-z]+)")
_ANSWER_BY_EXIT_CODE = ("FileCheck", "filecheck", "diff", "grep", "cmp", "test")
_ERROR = re.compile(
    r"(?:^|: )\s*(?:(?:fatal |internal compiler |LLVM )?(?:error|Error|ERROR)(?: ?\[?[A-Z]+\d+\]?)?: *\S"
    r"|Assertion .* failed|Stack dump:|PLEASE submit a bug report|Segmentation fault|UNREACHABLE executed"
    r"|Traceback \(most recent call last\)|Validation failed)"
)


def name_of(step: Step) -> str:
    """DXC's harness takes a command's name in any case, and its `filecheck` is not the Python one."""
    is_in_harness = step.check is not None and step.check.dialect == "dxc-harness"
    return "FileCheck" if is_in_harness else program_name(step.argv[0])


def _files_written_by(step: Step) -> set[str]:
    words = [word for option, word in itertools.pairwise(step.argv) if _OUTPUT_OPTION.fullmatch(option)]
    words += [word.partition("=")[2] for word in step.argv if _OUTPUT_OPTION.fullmatch(word.partition("=")[0])]
    words += [path for path in (step.stdout_path, step.stderr_path) if path]
    words += step.argv[1:] if name_of(step) == "tee" else step.argv[-1:] if name_of(step) in ("cp", "mv") else ()
    return {os.path.normpath(os.path.join(step.cwd, word)) for word in words if word} - {os.devnull}


def failed_source(steps: Sequence[Step]) -> Step | None:
    """Return a command that failed and whose output reaches the last step, through pipes or files."""
    sources: dict[str, Step] = {}
    source = None
    for step in steps:
        source = source if step.piped else None
        if not (source or sources or step.exit_code):
            continue
        written = _files_written_by(step)
        source = source or next((sources[path] for path in step.named_files() - written if path in sources), None)
        if step.exit_code and step is not steps[-1] and name_of(step) not in _ANSWER_BY_EXIT_CODE:
            source = source or step
        sources = {path: origin for path, origin in sources.items() if path not in written}
        if source:
            sources.update(dict.fromkeys(written, source))
    return source


def describe_failure(step: Step) -> str:
    return f"{name_of(step)} {ending_of(step.exit_code)}, and a crash or an error never becomes an expectation"


def refuse_errors(old: bytes, new: bytes) -> None:
    """For tools that report an error and exit with 0 all the same."""
    for line in Counter(Document(new).lines) - Counter(Document(old).lines):
        if _ERROR.search(line):
            raise InputError(f"the output has an error, which never becomes an expectation: {line.strip()[:200]}")


def refuse_changed_script(old: bytes, new: bytes) -> None:
    if _script(old) != _script(new):
        raise InputError("the new text would add or change a line that lit obeys, such as a RUN line")


def _script(data: bytes) -> list[str]:
    lines = []
    for line in Document(data).lines:
        if _LIT_DIRECTIVE.search(line):
            lines.append(line)
        elif line.rstrip().endswith("END."):
            break
    return lines


def refuse_lost_exclusions(old: bytes, new: bytes) -> None:
    before, after = (Counter(line for line in Document(data).lines if "-NOT:" in line) for data in (old, new))
    if lost := before - after:
        raise InputError(f"the new text would lose {next(iter(lost)).strip()!r}")


def refuse_excluded_text(exclusions: Iterable[Directive], dropped: Sequence[str], added: Sequence[str]) -> None:
    """A CHECK-NOT looks only between matches, so a new check of the text that it forbids would disarm it."""
    for exclusion in exclusions:
        parts = parts_of(exclusion)
        forbidden = [line for line in added if occurs(parts, line)]
        if len(forbidden) > sum(occurs(parts, line) for line in dropped):
            directive = f"{exclusion.prefix}-NOT" if exclusion.line else "--implicit-check-not"
            cause = f"{directive} forbids {decode(exclusion.pattern)!r}, and the output has {forbidden[0].strip()!r}"
            raise InputError(cause, line=exclusion.line or None)


def without_folders(piece: str | Value, folders: Sequence[str]) -> Pieces:
    """A path of this machine would fail the test on every other."""
    if not isinstance(piece, str) or not any(folder in piece for folder in folders):
        return [piece]
    any_folder = re.compile("|".join(map(re.escape, sorted(folders, key=len, reverse=True))))
    return substitute([piece], any_folder, lambda match: [Value(match[0], ".*")])
