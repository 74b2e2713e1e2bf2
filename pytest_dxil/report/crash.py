"""What matters in a compiler's last words: its message, the pass that was running, and the frames near the fault."""

from __future__ import annotations

import itertools
import os
import re

from pytest_dxil.report.text import one_line, shown_path, to_lines, to_text
from pytest_dxil.system.exit_codes import DXC_INTERNAL_ERROR, STACK_ENTRY, is_crash
from pytest_dxil.system.programs import program_name
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Step

_SHOWN_MESSAGE_LINES, _SHOWN_ENTRIES, _SHOWN_FRAMES = 6, 3, 6
_OPENING = re.compile(rb"^(?:PLEASE submit a bug report|Stack dump|Exception Code: | *#0 0x[0-9a-f]+ )", re.M)
# With a symbolizer, as LLVM and the sanitizers print a frame, and without one.
_FRAME = re.compile(r"^ *(?:#(\d+) 0x[0-9a-f]+ (?:in )?(.*?)|(\d+) +(\S+) +0x[0-9a-f]+ ?(.*?))\r?$", re.M | re.I)
_PLACE = re.compile(r"(?:^|\s)(\(?(?:[A-Za-z]:)?[^\s(]*(?:\+0x[0-9a-f]+\)|:\d+))(?::\d+)?(?: \(BuildId.*)?$", re.I)
_REPORTING = re.compile(
    r"PrintStackTrace|SignalHandler|CleanupOnSignal|HandleAbort|report_fatal_error|llvm_unreachable_internal"
    r"|^_*(?:GI_+)?(?:pthread_kill|raise|gsignal|abort|w?assert|restore_rt|sigtramp|sanitizer|[amtu]b?san)(?:\b|_)"
    r"|libc\.so|libpthread|ucrtbase"
)
_DRIVING = re.compile(r"^[\w:]*(?:PassManager|PassAdaptor|PassModel)|^(?:main|_start|__libc_start\w*)\b")


def condensed(said: bytes) -> list[str] | None:
    """Return the lines worth reading, or None if this is no dump of a stack."""
    opening = _OPENING.search(said)
    if not opening:
        return None
    dump = said[opening.start() :].decode(errors="replace")
    frames = _first_stack(dump)
    kept = _near_the_fault(frames)
    lines = [*STACK_ENTRY.findall(dump)[-_SHOWN_ENTRIES:], *(f"#{number} {name}" for number, name in kept)]
    if len(frames) > len(kept):
        lines.append(f"[{len(frames) - len(kept)} more frames, which -v shows]")
    lines += re.findall(r"^SUMMARY: .*", dump, re.MULTILINE)[:1]
    message = to_lines(said[: opening.start()].strip(), _SHOWN_MESSAGE_LINES)
    return [*message, *(to_text(line.encode()) for line in lines)]


def advice(step: Step) -> list[str]:
    """Return what to add to the output of a command that failed."""
    notes = [step.note] if step.note else []
    if step.name.lower().startswith("dx") and b"error code 0x" in (said := step.stdout + step.stderr):
        from pytest_dxil.dxc.com import explain_codes

        notes += explain_codes(said.decode(errors="replace"))
    return [f"note: {note}" for note in notes] + _how_to_trace(step)


def _how_to_trace(step: Step) -> list[str]:
    """DXC prints no stack, so its crash comes with the command that finds the pass."""
    said = (step.stderr or step.stdout).decode(errors="replace")
    if program_name(step.argv[0]).lower() != "dxc" or not (is_crash(step.exit_code) or DXC_INTERNAL_ERROR.search(said)):
        return []
    from pytest_dxil.dxc.options import Options

    def from_here(path: str) -> str:
        return shown_path(os.path.normpath(os.path.join(step.cwd, path)))

    options = Options(step.argv[1:])
    if not options.input or options.has("spirv", "link", "dumpbin"):
        return []
    words = [("-I", from_here(each.values[0])) if each.name == "I" else each.core_words for each in options.items]
    shader = from_here(options.input)
    command = ["dxil-trace", f"./{shader}" if shader.startswith("-") else shader, "--", *itertools.chain(*words)]
    return [f"to find the pass: {one_line(to_paste(command), None)}"]


def _first_stack(dump: str) -> list[tuple[int, str]]:
    """A sanitizer goes on with the stacks that allocated and freed the memory."""
    frames: list[tuple[int, str]] = []
    for number, described, bare_number, library, symbol in _FRAME.findall(dump):
        if int(number or bare_number) != len(frames):
            break
        frames.append((len(frames), _short(described) if number else f"{_without_parameters(symbol)} ({library})"))
    return [(number, name.strip()) for number, name in frames]


def _short(described: str) -> str:
    place = _PLACE.search(described)
    if not place:
        return _without_parameters(described)
    file = re.split(r"[/\\]", place[1].strip("()"))[-1]
    return f"{_without_parameters(described[: place.start()])} ({file})"


def _without_parameters(symbol: str) -> str:
    return re.split(r"\((?!anonymous namespace)| \+ \d+$", symbol)[0]


def _near_the_fault(frames: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Leave out the frames that report the fault, those that drive the passes, and most that have no name."""
    start = 0
    for number, name in frames:
        if _REPORTING.search(name):
            start = number + 1
        elif not name.startswith("(") or number > start + 1:  # The signal handler itself often has no name.
            break
    inner = list(itertools.takewhile(lambda frame: not _DRIVING.search(frame[1]), frames[start + 1 :]))
    return [*frames[start : start + 1], *(frame for frame in inner if not frame[1].startswith("("))][:_SHOWN_FRAMES]
