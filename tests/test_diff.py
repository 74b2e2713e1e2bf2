"""The one diff, beside `patch`'s reading of its hunks."""

import random
import subprocess

import pytest

from pytest_dxil import diff


def edited(seed, size, kinds):
    chance = random.Random(seed)
    old = [f"line {chance.randrange(kinds)}" for _ in range(size)]
    new = list(old)
    for _ in range(edits := chance.randrange(1, 2 + size // 20)):
        at = chance.randrange(len(new) + 1)
        new[at : at + chance.randrange(3)] = [f"new {chance.randrange(kinds)}"] * chance.randrange(3)
    return old, new, edits


@pytest.mark.parametrize(("size", "kinds"), [(0, 1), (3, 2), (40, 5), (500, 1000), (30_000, 20), (30_000, 10**6)])
@pytest.mark.parametrize("seed", range(3))
def test_git_applies_the_hunks_and_they_are_small(tmp_path, seed, size, kinds):
    old, new, edits = edited(seed, size, kinds)
    hunks = list(diff.unified(old, new))
    assert bool(hunks) == (old != new)
    assert sum(len(change.old) + len(change.new) for change in diff.changes(old, new)) <= 4 * edits
    (tmp_path / "f").write_text("".join(f"{line}\n" for line in old))
    if hunks:
        patch = "\n".join(["--- a/f", "+++ b/f", *hunks, ""])
        subprocess.run(["git", "apply"], input=patch.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text().splitlines() == new


def test_long_texts_with_nothing_in_common():
    old, new = range(20_000), range(20_000, 50_000)
    assert diff.changes(old, new) == [(range(20_000), range(30_000))]
