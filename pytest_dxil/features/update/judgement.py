"""An edit that makes a test pass but might hide a regression. It is written only when the user accepts it."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import os
from dataclasses import dataclass
from typing import Any

from pytest_dxil.features.update.draft import Draft
from pytest_dxil.features.update.edit import Doubt, Rename


@dataclass(frozen=True)
class Judgement:
    test: str
    doubts: list[Doubt]
    originals: dict[str, bytes | None]
    changes: dict[str, bytes]

    @classmethod
    def of(cls, test: str, draft: Draft) -> Judgement:
        originals = {path: draft.originals[path] for path in draft.changes}
        return cls(test, list(dict.fromkeys(draft.doubts)), originals, dict(draft.changes))

    @property
    def id(self) -> str:
        """It follows from the edit alone, so it accepts what was shown and nothing else, in any checkout."""
        digest = hashlib.sha256()
        for path, new in sorted(self.changes.items()):
            for part in (os.fsencode(os.path.basename(path)), self.originals[path] or b"", new):
                digest.update(hashlib.sha256(part).digest())
        return digest.hexdigest()[:8]

    @property
    def renames(self) -> set[Rename]:
        return {doubt.rename for doubt in self.doubts if doubt.rename}

    def is_settled_by(self, renames: set[Rename]) -> bool:
        return all(doubt.rename in renames for doubt in self.doubts)

    def to_json(self) -> dict[str, Any]:
        doubts = [{**dataclasses.asdict(each), "path": _packed(os.fsencode(each.path))} for each in self.doubts]
        for doubt in doubts:
            doubt.update(
                why=doubt["why"].encode(errors="backslashreplace").decode(), rename=list(doubt["rename"] or ())
            )
        files = [
            list(map(_packed, (os.fsencode(path), self.originals[path], new))) for path, new in self.changes.items()
        ]
        return {"test": self.test, "doubts": doubts, "files": files}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Judgement:
        doubts = [
            Doubt(each["why"], each["line"], _path(each["path"]), Rename(*each["rename"]) if each["rename"] else None)
            for each in data["doubts"]
        ]
        originals = {_path(path): None if old is None else base64.b64decode(old) for path, old, _ in data["files"]}
        return cls(
            data["test"], doubts, originals, {_path(path): base64.b64decode(new) for path, _, new in data["files"]}
        )


def _packed(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _path(packed: str) -> str:
    return os.fsdecode(base64.b64decode(packed))
