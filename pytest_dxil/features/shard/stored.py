"""The two JSON files that outlive a run: timings, and the results of one shard."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.features.shard.partition import Shard
from pytest_dxil.files import write_atomically
from pytest_dxil.report.result import Result, is_time

FORMAT = 1
MAX_FILE_BYTES = 512 << 20


@dataclass(frozen=True, slots=True)
class ShardResults:
    shard: Shard
    exit_code: int
    collected: list[str]
    """The tests of all the shards, as this one saw them."""
    tests: list[Result]


def read_timings(path: str) -> dict[str, float]:
    """Return each test's seconds. A file that is not there yet has none."""
    if not os.path.exists(path):
        return {}
    seconds = _read(path, "timings").get("seconds")
    if not isinstance(seconds, dict):
        raise InputError('the timings file is damaged: it has no table "seconds"', path)
    for name, value in seconds.items():
        if not is_time(value):
            raise InputError(f"the timings file is damaged: {name!r:.200} has the time {value!r:.40}", path)
    return seconds


def write_timings(path: str, earlier: Mapping[str, float], results: Iterable[Result]) -> None:
    seconds = {**earlier, **{result.name: result.seconds for result in results}}
    _write(path, "timings", {"seconds": {name: round(seconds[name], 6) for name in sorted(seconds)}}, indent=1)


def read_results(path: str) -> ShardResults:
    try:
        match _read(path, "results"):
            case {"shard": str(shard), "exit_code": int(code), "collected": list(names), "tests": list(tests)}:
                if all(isinstance(name, str) for name in names):
                    return ShardResults(Shard.parse(shard), code, names, list(map(Result.from_json, tests)))
        raise InputError('it needs "shard", "exit_code", "collected" and "tests"')
    except InputError as error:
        raise error if error.path else InputError(f"the results file is damaged: {error}", path) from None


def write_results(path: str, results: ShardResults) -> None:
    tests = [result.to_json() for result in results.tests]
    body = {"shard": str(results.shard), "exit_code": results.exit_code, "collected": results.collected, "tests": tests}
    _write(path, "results", body, indent=None)


def write_report(path: str, data: bytes) -> None:
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", path) from None


def _write(path: str, kind: str, body: Mapping[str, Any], indent: int | None) -> None:
    text = json.dumps({"kind": f"pytest-dxil {kind}", "format": FORMAT, **body}, indent=indent)
    write_report(path, f"{text}\n".encode())


def _read(path: str, kind: str) -> dict[str, Any]:
    content = _read_json(path, kind)
    if not isinstance(content, dict) or content.get("kind") != f"pytest-dxil {kind}":
        raise InputError(f"this is not a {kind} file: pytest --lit-{kind} writes one", path)
    version = content.get("format")
    if type(version) is not int or version < 1:
        raise InputError(f"the {kind} file is damaged: its format is {version!r:.40}", path)
    if version > FORMAT:
        cause = f"the {kind} file has format {version}, newer than the {FORMAT} that this pytest-dxil reads: upgrade it"
        raise InputError(cause, path)
    return content


def _read_json(path: str, kind: str) -> Any:
    try:
        with open(path, "rb") as file:
            data = b"".join(file.read(1 << 20) for _ in range((MAX_FILE_BYTES >> 20) + 1))
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"the {kind} file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", path)
        return json.loads(data)
    except OSError as error:
        raise InputError(f"cannot read the {kind} file: {error.strerror}", path) from None
    except json.JSONDecodeError as error:
        state = "cut short" if _ends_early(error) else f"damaged: {error.msg}"
        raise InputError(f"the {kind} file is {state}", path, error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the {kind} file is damaged: {error}", path) from None


def _ends_early(error: json.JSONDecodeError) -> bool:
    """Say whether the fault is in a last word or string that more text could have completed."""
    in_last_word = error.msg.startswith("Unterminated string") or re.fullmatch(r'[^\s",}]*\s*', error.doc[error.pos :])
    return bool(in_last_word) and error.msg != "Extra data" and error.doc.lstrip()[:1] in "{"
