"""Works out from a script's text which prefixes its FileCheck commands select, and in which files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_dxil.errors import InputError
from pytest_dxil.filecheck.options import Options, prefixes_named_in, read_options
from pytest_dxil.run.shell.syntax import ScriptLine, parse_as_lit

_FILECHECK = re.compile(r"filecheck[\w-]{0,40}(?:\.exe|\.py)?(?=\s|$)", re.IGNORECASE)
_VARIABLE = re.compile(r"[%$`].*")
# A script of the suite's own may call FileCheck out of our sight.
_WRAPPER = re.compile(
    r"(?:^|[|;&]\s*)(?:not\s+)?\S*(?:check[\w.-]*|python[\d.]*|\b(?:ba)?sh|\.py|\bmake|\blit)\"?\s", re.IGNORECASE
)


@dataclass(slots=True)
class SelectedPrefixes:
    prefixes: dict[str, None] = field(default_factory=dict)
    """Those that are selected in the test file itself, in order."""
    possible: set[str] = field(default_factory=set)
    """The starts of prefixes that a substitution or a variable completes, as `CHECK-` in `CHECK-%os`."""
    named: set[str] = field(default_factory=set)
    """Prefixes in any `check-prefix` option in the file, as in a RUN line that is switched off."""
    elsewhere: dict[str, dict[str, None]] = field(default_factory=dict)
    """The prefixes for each other check file."""

    is_input: bool = False
    """FileCheck also reads the test as its input, so a line such as `SIZE: 4` may be data."""

    @property
    def may_select_any(self) -> bool:
        """The test is given to a script, or to a command that we cannot read."""
        return "" in self.possible

    def may_select(self, prefix: str) -> bool:
        return prefix in self.prefixes or prefix in self.named or prefix.startswith(tuple(self.possible))


def read_selection(path: str, text: str, commands: Sequence[ScriptLine], written: Sequence[str]) -> SelectedPrefixes:
    """Return what the commands select. `written` has them before substitutions, and `text` is the whole file."""
    selection = SelectedPrefixes()
    for command in commands:
        calls = list(_filechecks(command))
        for options, sources in filter(None, calls):
            selection.is_input |= any(path in source for source in sources)
            other = _other_file(options.check_file, path)
            target = selection.elsewhere.setdefault(other, {}) if other else selection.prefixes
            target.update(dict.fromkeys(name for name in options.prefixes if not _VARIABLE.search(name)))
        if None in calls or (not calls and _WRAPPER.search(command.text) and path in command.text):
            selection.possible.add("")
    defined = re.findall(r"DEFINE:\s*(%\{[^}]*\})", text)
    for name in prefixes_named_in("\n".join([*written, *(command.text for command in commands)])):
        if (variable := _VARIABLE.search(name)) and not variable[0].startswith((*defined, "%}")):
            selection.possible.add(name[: variable.start()])
    elsewhere = {name for names in selection.elsewhere.values() for name in names}
    selection.named = set(prefixes_named_in(text)) - elsewhere
    for arguments in (rest for line in written for rest in _FILECHECK.split(line)[1:] if "%if" in rest):
        # Any word of a branch may join a list of prefixes, and the other branch may name none.
        selection.named.update(["CHECK", *re.findall(r"\w[\w-]*", arguments)])
    return selection


def _filechecks(command: ScriptLine) -> Iterator[tuple[Options, list[str]] | None]:
    """Yield the options and the input files of each FileCheck, or None for one whose words are not known."""
    if "filecheck" not in command.text.lower():
        return
    try:
        chain = parse_as_lit(command, "", sys.platform == "win32")
    except InputError:
        yield None
        return
    for stage in (stage for _, pipeline in chain for stage in pipeline):
        words = [str(getattr(word, "pattern", word)).rstrip(")") for word in stage.args]
        at, found = next(((at, got) for at, word in enumerate(words) if (got := _FILECHECK.search(word))), (0, None))
        if found and found.end() < len(words[at]):  # It is inside a word, as after `sh -c`.
            yield None
        elif found:
            options = read_options(words[at + 1 :])
            sources = [str(getattr(target, "pattern", target)) for kind, target in stage.redirects if kind[0] == "<"]
            yield options, [options.input_file, *sources]


def _other_file(check_file: str, path: str) -> str | None:
    """Return a check file other than the test. One under `Output` is the test, as split-file or sed left it."""
    file = os.path.normpath(check_file)
    is_source = os.path.isabs(file) and "Output" not in file.split(os.sep) and os.path.isfile(file)
    return file if is_source and not os.path.samefile(file, path) else None
