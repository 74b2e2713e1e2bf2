"""One folder for each feature. A feature reads transcripts, and knows nothing of pytest, workers or shards.

A folder's `__init__.py` lists its `OPTIONS` and imports nothing else, since every pytest run loads it. Its
`feature.py` names its `FEATURE`, and is loaded when one of those options is given. If it also sets
`STORED_AS`, its notes go into results files under that key, and `dxil-merge` summarizes them.
"""

from __future__ import annotations

import importlib
from typing import Any

FEATURES = (
    "verify",
    "compare",
    "update",
    "bisect",
    "coverage",
    "debug",
    "lint",
    "mutate",
    "affected",
    "watch",
)
"""In the order in which they see a transcript."""


class Option:
    """A flag such as `--lit-lint`, with argparse's arguments, or else an ini key, with those of pytest's `addini`.

    `also` names the other commands that take the flag: `dxil-lit`, which reads LIT_OPTS too, and `dxil-merge`.
    """

    def __init__(
        self, name: str, help: str, *, is_path: bool = False, also: tuple[str, ...] = (), **arguments: Any
    ) -> None:
        self.name, self.help, self.is_path, self.also, self.arguments = name, help, is_path, also, arguments
        self.is_flag = name.startswith("--")
        self.key = name.lstrip("-").replace("-", "_")


def options_of(name: str) -> list[Option]:
    return list(importlib.import_module(f"{__name__}.{name}").OPTIONS)


def flags_of(command: str) -> list[Option]:
    """Return the features' flags that `dxil-lit` or `dxil-merge` takes."""
    return [option for name in FEATURES for option in options_of(name) if command in option.also]


def stored_as(name: str) -> str | None:
    return getattr(importlib.import_module(f"{__name__}.{name}"), "STORED_AS", None)
