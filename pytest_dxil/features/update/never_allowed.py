"""What no update writes, whoever proposed it and whatever the user accepts. A check raises InputError."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_dxil import user_files
from pytest_dxil.checks.render import LIT_KEYWORDS
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.comparisons import Comparison
from pytest_dxil.features.update.draft import Document, Draft, Place, decode, encode
from pytest_dxil.system.exit_codes import crash_report_in, ending_of
from pytest_dxil.transcript import Step, Transcript

_OPT_OUT = re.compile(rb"(?:\A.*|^\W*)NOTE: Do not autogenerate", re.MULTILINE)
_LIT_DIRECTIVE = re.compile(rf"(?:{'|'.join(LIT_KEYWORDS)}):")
_UNKNOWN = re.compile(
    r"\b(?:unknown|unrecognized|unrecognised|unsupported|invalid|no such) (?:\w+[- ]){0,3}?"
    r"(?:argument|option|flag|feature|pass|processor|cpu|extension)\b"
    r"|is not a recognized \w+|Cannot find option named|does not refer to a registered pass",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"`\u2018][-+]*([^'"`\u2019=\s]+)|(?<=\s)--?(\w[-\w]*)""")


def describe_failure(step: Step) -> str:
    ending = step.crash or f"{step.name} {ending_of(step.exit_code)}"
    return f"{ending}, and a crash or an error never becomes an expectation"


def check_output(comparison: Comparison, outputs: Sequence[bytes]) -> None:
    """Refuse `outputs` that are blank or come from a crash, before a comparison's expectations follow them."""
    if source := next((step for step in comparison.sources if step.crash), None):
        cause = describe_failure(source)
    elif report := next(filter(None, map(crash_report_in, outputs)), None):
        cause = f"the output has `{report}`, and a crash or an error never becomes an expectation"
    elif not all(decode(output).strip(" \t\r\n\f\0\ufeff") for output in outputs):
        cause = "the output is empty or blank, which is more often a fault than a result"
    else:
        return
    raise InputError(cause, comparison.run.path, comparison.line)


def unknown_option(
    run: Transcript, comparisons: Sequence[Comparison], expectations: Sequence[bytes]
) -> tuple[int, str] | None:
    """Return the RUN line on which a tool does not know a word of its command, and what it says.

    Then no expectation is at fault, unless the test is about that message.
    """
    failing = [each for each in comparisons if each.step.exit_code]
    sources = {id(step) for each in failing for step in each.sources}
    checked = [output for each in failing for output in each.outputs]
    for line in run.lines:
        for step in line.steps:
            if step.checks or not (id(step) in sources or (line.exit_code and step.status)):
                continue
            given = {word.lstrip("+-") for each in step.argv[1:] for word in re.split(r"[=,()<>;{} ]", each)}
            for message, names in _complaints([step.stderr, step.stdout, *checked]):
                if names & given and not any(not each or each & names for _, each in _complaints(expectations)):
                    return line.line, f"{step.name} says `{message[:200]}`"
    return None


def _complaints(texts: Iterable[bytes]) -> Iterator[tuple[str, set[str]]]:
    """Yield each line that calls something unknown, with the words that it quotes."""
    for text in map(decode, texts):
        for found in _UNKNOWN.finditer(text):
            line = text[text.rfind("\n", 0, found.start()) + 1 : found.end() + 1000].partition("\n")[0]
            yield line.strip(), set(map("".join, _QUOTED.findall(line)))


def check_file(path: str) -> None:
    """Refuse a file that its owner has marked as not to be edited."""
    if _OPT_OUT.search(user_files.read(path) or b""):
        raise InputError("it says `NOTE: Do not autogenerate`, so it is left alone", path)
    user_files.check_writable(path)


def check_draft(draft: Draft, is_users: Callable[[str], bool], folders: Sequence[str]) -> None:
    """Refuse a draft that breaks a rule in any of its files. `folders` are those of this machine."""
    for path, new in draft.changes.items():
        old = draft.originals[path] or b""
        if not is_users(path):
            raise InputError("it is made by the test or is outside the suite, so it is left alone", path)
        check_file(path)
        if old.strip() and not new.strip():
            raise InputError("the edit would leave it blank", path)
        if any(encode(folder) in new and encode(folder) not in old for folder in folders):
            raise InputError("the new text has a path of this machine, so it would fail on any other", path)
        before, after = counted_lines(old), counted_lines(new)
        if report := crash_report_in(encode("\n".join(after - before))):
            raise InputError(f"the new text has `{report}`, and a crash never becomes an expectation", path)
        if Place(path) not in draft.goldens:
            if _script(old) != _script(new) and path not in draft.by_config:
                raise InputError("the new text would add or change a line that lit obeys, such as a RUN line", path)
            if lost := next((line for line in before - after if "-NOT:" in line), None):
                raise InputError(f"the new text would lose `{lost}`", path)


def counted_lines(data: bytes) -> Counter[str]:
    """Count the lines without regard to blanks, since a script may indent a line anew."""
    return Counter(" ".join(line.split()) for line in Document(data).lines)


def _script(data: bytes) -> list[list[str]]:
    lines = []
    for line in Document(data).lines:
        if _LIT_DIRECTIVE.search(line):
            lines.append(line.split())
        elif line.rstrip().endswith("END."):
            break
    return lines
