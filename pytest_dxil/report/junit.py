"""JUnit XML for results that no longer have a pytest session, and the names that both kinds of report use."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from pytest_dxil.report.result import Result

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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
            _add(
                case,
                "skipped",
                type=f"pytest.{'skip' if result.outcome == 'skipped' else 'xfail'}",
                message=result.reason,
            )
    for number, fault in enumerate(faults, 1):
        case = _add(suite, "testcase", classname="dxil-merge", name=f"fault {number}", time="0")
        _add(case, "error", fault, message=fault.partition("\n")[0].removesuffix(":"))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {key: xml_text(str(value)) for key, value in attributes.items()})
    element.text = xml_text(text)
    return element
