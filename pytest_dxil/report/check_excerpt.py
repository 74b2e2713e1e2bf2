"""The few lines of a check file and of its input that explain a FileCheck failure."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_dxil.filecheck.records import CheckFailure, CheckRun
from pytest_dxil.report.text import counted, shown_path, to_text

_AROUND = 2
_SEARCH = "search began here"


def describe(check: CheckRun, dxc_source: str | None = None) -> list[str]:
    if not check.failures:
        return [to_text(line) for line in check.stderr.splitlines()[:10]]
    failure, *others = check.failures
    check_lines, input_lines = check.check_text.split(b"\n"), check.input.removesuffix(b"\n").split(b"\n")
    check_line = check_lines[failure.line - 1] if 0 < failure.line <= len(check_lines) else None
    lines = [f"{_place(check, failure)}{failure.message}"]
    if check_line is not None:
        lines.append(f"  {to_text(check_line.strip())}")
    lines += [f"  note: {to_text(note.encode(errors='replace'))}" for note in failure.notes[:3]]
    if labels := _labels(failure, len(input_lines)):
        shown = _shown_numbers(labels, failure.search_line, len(input_lines))
        culprit = failure.required_line if failure.required_line in labels else list(labels)[-1]
        lines += ["", f"input, {counted(len(input_lines), 'line')}:"]
        lines += _excerpt(labels, culprit, shown, input_lines)
        nearest = None if labels[culprit] == _SEARCH else input_lines[culprit - 1]
        lines += _explain_operations(check_line, [input_lines[number - 1] for number in shown], nearest, dxc_source)
    if others:
        numbers = ", ".join(str(other.line) for other in others[:8]) + (", ..." if len(others) > 8 else "")
        lines.append(f"{len(others)} more failed: line {numbers}")
    return lines


def _place(check: CheckRun, failure: CheckFailure) -> str:
    if not check.check_file:
        return ""
    return f"{shown_path(check.check_file)}:{failure.line}: " if failure.line else f"{shown_path(check.check_file)}: "


def _labels(failure: CheckFailure, count: int) -> dict[int, str]:
    """Return the input lines to point at."""
    labels = [(failure.search_line, _SEARCH)]
    if "not found" not in failure.message:
        labels.append((failure.input_line, "matched here"))
    elif not failure.required_line:  # FileCheck's guess ignores where the directive must match.
        labels.append((failure.input_line, "nearest match"))
    labels.append((failure.required_line, "expected on this line"))
    return {number: label for number, label in labels if number and number <= count}


def _shown_numbers(labels: dict[int, str], start: int | None, count: int) -> list[int]:
    numbers: set[int] = set()
    for number, label in labels.items():
        if label != _SEARCH:
            numbers.update(range(number - _AROUND, number + _AROUND + 1))
    if start:
        numbers.update(range(start, start + (2 if numbers else 7)))
    return sorted(number for number in numbers if 0 < number <= count)


def _excerpt(labels: dict[int, str], culprit: int, shown: list[int], input_lines: list[bytes]) -> Iterable[str]:
    width = len(str(shown[-1]))
    for previous, number in zip([shown[0] - 1, *shown], shown, strict=False):
        if number > previous + 1:
            yield f"  {'':>{width}} ..."
        text = to_text(input_lines[number - 1].removesuffix(b"\r"))
        label = f"    <- {labels[number]}" if number in labels else ""
        yield f"{'>' if number == culprit else ' '} {number:>{width}} | {text}{label}".rstrip()


def _explain_operations(
    check_line: bytes | None, shown: list[bytes], nearest: bytes | None, dxc_source: str | None
) -> list[str]:
    if not any(b"dx.op" in line for line in [check_line or b"", *shown]):
        return []
    from pytest_dxil.dxil.calls import explain

    return explain(check_line, shown, nearest, dxc_source)
