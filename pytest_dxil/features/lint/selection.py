"""Works out from a script's text which prefixes its FileCheck commands select, and in which files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_dxil.run.shell.syntax import ScriptLine

_QUOTED = r"""'[^']*'|"[^"]*\""""
_FILECHECK = re.compile(
    rf"""filecheck[\w-]{{0,40}}(?:\.exe|\.py)?["']?(?=\s|$)(?P<arguments>(?:[^|;&'"]|{_QUOTED}|&(?!&))*)""",
    re.IGNORECASE,
)
_PREFIXES = re.compile(r"""check-prefix(?:es)?(?:=|\s+)["']?([^\s"'|;&]+)""")
_INPUT = re.compile(rf"""(?:[<>]|-input-file[= ])\s*(?:{_QUOTED}|\S+)""")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_VARIABLE = re.compile(r"[%$`].*")
# A script of the suite's own may call FileCheck out of our sight.
_WRAPPER = re.compile(
    r"(?:^|[|;&]\s*)(?:not\s+)?\S*(?:check[\w.-]*|python[\d.]*|\b(?:ba)?sh|\.py|\bmake|\blit)\"?\s", re.IGNORECASE
)


@dataclass(slots=True)
class Selection:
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

    def may_select(self, prefix: str) -> bool:
        return prefix in self.prefixes or prefix in self.named or prefix.startswith(tuple(self.possible))


def read_selection(path: str, text: str, commands: Sequence[ScriptLine], written: Sequence[str]) -> Selection:
    """`written` has the script before substitutions, and `text` the whole file."""
    selection = Selection()
    for command in commands:
        calls = [call["arguments"] for call in _FILECHECK.finditer(command.text)]
        for arguments in calls:
            selection.is_input |= any(path in source for source in _INPUT.findall(arguments) if source[0] != ">")
            other = _other_check_file(arguments, path)
            target = selection.elsewhere.setdefault(other, {}) if other else selection.prefixes
            target.update(
                dict.fromkeys(
                    name for name in prefixes_named_in([arguments]) or ["CHECK"] if not _VARIABLE.search(name)
                )
            )
        if not calls and _WRAPPER.search(command.text) and path in command.text:
            selection.possible.add("")
    defined = re.findall(r"DEFINE:\s*(%\{[^}]*\})", text)
    for name in prefixes_named_in([*written, *(command.text for command in commands)]):
        if (variable := _VARIABLE.search(name)) and not variable[0].startswith((*defined, "%}")):
            selection.possible.add(name[: variable.start()])
    selection.named = set(prefixes_named_in([text])) - {
        name for names in selection.elsewhere.values() for name in names
    }
    if any("%if" in call["arguments"] for line in written for call in _FILECHECK.finditer(line)):
        selection.named.add("CHECK")  # The other branch may name no prefix.
    return selection


def prefixes_named_in(texts: Iterable[str]) -> list[str]:
    values = (value.removesuffix("%}") for text in texts for value in _PREFIXES.findall(text))
    return [name for value in values for name in value.split(",") if name]


def _other_check_file(arguments: str, path: str) -> str | None:
    """A file under `Output` counts as the test itself, since split-file or sed makes it from the test."""
    for word in _WORD.findall(_INPUT.sub(" ", arguments)):
        file = os.path.normpath(word.strip("'\""))
        if os.path.isabs(file) and "Output" not in file.split(os.sep) and os.path.isfile(file):
            return None if os.path.samefile(file, path) else file
    return None
