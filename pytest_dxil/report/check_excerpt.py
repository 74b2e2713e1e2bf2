"""The few lines of a check file and of its input that explain a FileCheck failure."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_dxil.filecheck.records import CheckFailure, CheckRun
from pytest_dxil.report.text import shown_path, to_text

_AROUND = 2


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
    shown = _shown_numbers(failure, len(input_lines))
    if shown:
        lines += ["", f"input, {len(input_lines)} line{'s' * (len(input_lines) > 1)}:"]
        lines += _excerpt(failure, shown, input_lines)
        nearest = input_lines[failure.input_line - 1] if failure.input_line in shown and failure.input_line else None
        lines += _explain_operations(check_line, [input_lines[number - 1] for number in shown], nearest, dxc_source)
    if others:
        numbers = ", ".join(str(other.line) for other in others[:8]) + ", ..." * (len(others) > 8)
        lines.append(f"{len(others)} more failed: line {numbers}")
    return lines


def _place(check: CheckRun, failure: CheckFailure) -> str:
    if not check.check_file:
        return ""
    return f"{shown_path(check.check_file)}:{failure.line}: " if failure.line else f"{shown_path(check.check_file)}: "


def _shown_numbers(failure: CheckFailure, count: int) -> list[int]:
    start, near = failure.search_line, failure.input_line
    numbers: set[int] = set()
    if start:
        numbers.update(range(start, start + (2 if near else 7)))
    if near:
        numbers.update(range(near - _AROUND, near + _AROUND + 1))
    return sorted(number for number in numbers if 0 < number <= count)


def _excerpt(failure: CheckFailure, shown: list[int], input_lines: list[bytes]) -> Iterable[str]:
    found = "nearest match" if "not found" in failure.message else "matched here"
    width = len(str(shown[-1]))
    for previous, number in zip([shown[0] - 1, *shown], shown, strict=False):
        if number > previous + 1:
            yield f"  {'':>{width}} ..."
        label = found if number == failure.input_line else "search began here" if number == failure.search_line else ""
        marker = ">" if number == (failure.input_line or failure.search_line) else " "
        text = to_text(input_lines[number - 1].removesuffix(b"\r"))
        yield f"{marker} {number:>{width}} | {text}{f'    <- {label}' if label else ''}".rstrip()


def _explain_operations(
    check_line: bytes | None, shown: list[bytes], nearest: bytes | None, dxc_source: str | None
) -> list[str]:
    if not any(b"dx.op" in line for line in [check_line or b"", *shown]):
        return []
    from pytest_dxil.dxil.explain import explain

    return explain(check_line, shown, nearest, dxc_source)
