"""Recognises bash's syntax in a RUN line, where lit's own shell takes it for plain words."""

from __future__ import annotations

import re

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""")
_AS_COMMAND = r"(?:^|[|;&])\s*"
_ADVICE = {
    r"(\|&)": "write 2>&1 |",
    r"(\$\(|`)": "send the output to a file, and read that with %{readfile:FILE}",
    r"([<>]\()": "send the output to a file",
    r"(<<<?)": "use echo and a pipe",
    r"(\$[A-Z_]{2,}\b|\$\{\w+\})": "use a substitution, such as one that DEFINE: makes",
    rf"{_AS_COMMAND}([A-Za-z_]\w*=)": "put env before it",
    rf"{_AS_COMMAND}(\(|\{{(?=\s))": "give each command a RUN line of its own",
    rf"{_AS_COMMAND}(for|while|if|case|source|unset|set)\s": "move this into a script",
}


def bash_hint(text: str) -> str:
    """Return a sentence on the first such syntax, or an empty string."""
    unquoted = _QUOTED.sub("''", text)
    for pattern, advice in _ADVICE.items():
        if found := re.search(pattern, unquoted):
            return f"{found[1]!r} is bash's syntax, and this suite runs in lit's shell, which lacks it: {advice}"
    return ""
