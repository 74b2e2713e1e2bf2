"""The reports that CI reads: JUnit XML, and GitHub's annotations and summary page."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from xml.etree import ElementTree

from pytest_dxil.report.result import Result, path_within
from pytest_dxil.report.summary import Causes
from pytest_dxil.report.text import counted

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_MAX_MESSAGE_CHARACTERS = 4000
_MAX_SUMMARY_BYTES = 900_000
"""GitHub drops a step's summary that is larger than 1 MiB."""


def xml_text(text: str) -> str:
    """Spell out the characters that XML 1.0 cannot hold."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def case_names(node_id: str) -> dict[str, str]:
    """A test file is named in full within its folder's class. A Python test has the names that pytest gives it."""
    plain, bracket, parameters = node_id.partition("[")
    path, *inner = plain.split("::") if "::" in plain else [node_id]
    if inner:
        *classes, name = *path.removesuffix(".py").split("/"), *inner[:-1], inner[-1] + bracket + parameters
    else:
        *classes, name = path.split("/")
    return {"classname": xml_text(".".join(classes)), "name": xml_text(name)}


def failure_texts(result: Result) -> tuple[str, str]:
    """Return the `message` and the body of a `<failure>`."""
    place = f"{result.path}:{result.line}: " if result.path else ""
    return xml_text(place + result.reason), xml_text("\n\n".join(filter(None, (result.text, result.log))))


def to_junit(results: Sequence[Result], faults: Sequence[str]) -> bytes:
    """Each of `faults`, which are the whole run's, becomes a case with an error."""
    counts = Counter(result.outcome for result in results)
    root = ElementTree.Element("testsuites")
    suite = _add(
        root,
        "testsuite",
        name="pytest",
        tests=len(results) + len(faults),
        errors=len(faults),
        failures=counts["failed"],
        skipped=counts["skipped"] + counts["xfailed"],
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for result in results:
        case = _add(suite, "testcase", **case_names(result.name), time=f"{result.seconds:.3f}")
        if result.outcome == "failed":
            message, text = failure_texts(result)
            _add(case, "failure", text, message=message)
        elif result.outcome != "passed":
            kind = "pytest.skip" if result.outcome == "skipped" else "pytest.xfail"
            _add(case, "skipped", type=kind, message=result.reason)
    for number, fault in enumerate(faults, 1):
        case = _add(suite, "testcase", classname="dxil-merge", name=f"fault {number}", time="0")
        _add(case, "error", fault, message=fault.partition("\n")[0].removesuffix(":"))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {key: xml_text(str(value)) for key, value in attributes.items()})
    element.text = xml_text(text)
    return element


def annotation(failure: Result) -> str:
    path = path_within(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), failure.path)
    file, title = path.translate(_PROPERTY), failure.name.translate(_PROPERTY)
    message = (failure.text or failure.reason)[:_MAX_MESSAGE_CHARACTERS].translate(_MESSAGE)
    return f"::error file={file},line={max(failure.line, 1)},title={title}::{message}"


@contextlib.contextmanager
def commands_paused(write_line: Callable[[str], object]) -> Iterator[None]:
    """Put this around a tool's output, which GitHub would otherwise search for commands."""
    if not os.environ.get("GITHUB_ACTIONS"):
        yield
        return
    token = os.urandom(16).hex()
    write_line(f"::stop-commands::{token}")
    try:
        yield
    finally:
        write_line(f"::{token}::")


def write_step_summary(failures: Sequence[Result], faults: Sequence[str] = ()) -> str:
    """Add the failures to the file that GITHUB_STEP_SUMMARY names, if any. Return a warning to show, or ""."""
    if not ((path := os.environ.get("GITHUB_STEP_SUMMARY")) and (failures or faults)):
        return ""
    text = "\n".join([*faults, *Causes(failures).lines("The log of a run with -v")]).rstrip()
    data = text.encode(errors="backslashreplace")
    title = f"{counted(len(failures), 'test')} failed" if failures else "The run is not complete"
    try:
        with open(path, "ab") as file:
            if len(data) > (room := max(_MAX_SUMMARY_BYTES - file.tell(), 0)):
                data = data[:room].rpartition(b"\n")[0] + b"\n[cut here: the step's log has the rest]"
            # Longer than any run of backticks in the text, which therefore stays text.
            fence = b"`" * (max(map(len, re.findall(rb"`+", data)), default=0) + 3)
            file.write(b"\n### %b\n\n%btext\n%b\n%b\n" % (title.encode(), fence, data, fence))
    except OSError as error:
        return f"warning: GITHUB_STEP_SUMMARY: {path}: {error.strerror}"
    return ""
