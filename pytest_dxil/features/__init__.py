"""One folder for each feature. A feature reads transcripts, and knows nothing of pytest, workers or shards.

A folder's `__init__.py` lists its `OPTIONS` and imports nothing else, since every pytest run loads it. Its
`feature.py` names its `FEATURE`, and is loaded when one of those options is given.
"""

from __future__ import annotations

from typing import Any

FEATURES = ("mutate",)
"""In the order in which they see a transcript."""


class Option:
    """A flag such as `--lit-lint`, with argparse's arguments, or else an ini key, with those of pytest's `addini`."""

    def __init__(self, name: str, help: str, *, is_path: bool = False, **arguments: Any) -> None:
        self.name, self.help, self.is_path, self.arguments = name, help, is_path, arguments
        self.is_flag = name.startswith("--")
        self.key = name.lstrip("-").replace("-", "_")
