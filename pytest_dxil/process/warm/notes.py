"""What a worker has learned about its commands, for the run's summary."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

_IMPORTS_WORTH_A_HINT = 200
"""About two seconds, for the modules of a compiler."""


@dataclass
class Notes:
    reasons: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each program that was spawned: why, and how often for that reason."""
    not_preloaded: dict[str, str] = field(default_factory=dict)
    """For each module that `lit_preload` covers and that commands must import for themselves, why."""
    repeated_imports: Counter[str] = field(default_factory=Counter)
    """For each package, how many imports of its modules `lit_preload` would have saved."""
    refusals: Counter[str] = field(default_factory=Counter)
    """For each native program that cannot be warm, with the reason, how many commands it had."""
    has_warm_native: bool = False

    def spawned(self, program: str, reason: str, times: int = 1) -> None:
        known = self.reasons.setdefault(program, {})
        known[reason] = known.get(reason, 0) + times

    def add(self, other: Notes) -> None:
        for program, reasons in other.reasons.items():
            for reason, times in reasons.items():
                self.spawned(program, reason, times)
        self.not_preloaded.update(other.not_preloaded)
        self.repeated_imports.update(other.repeated_imports)
        self.refusals.update(other.refusals)
        self.has_warm_native |= other.has_warm_native

    def explanations(self) -> list[str]:
        lines = [
            f"not warmed: {program}: {why} ({times:,} spawned)"
            for program in sorted(self.reasons)
            for why, times in self.reasons[program].items()
        ]
        return lines + [f"not preloaded: {module}: {why}" for module, why in sorted(self.not_preloaded.items())]

    def why_none_warm(self) -> str | None:
        if not self.refusals or self.has_warm_native:
            return None
        return f"no native tool was warm: {self.refusals.most_common(1)[0][0]}"

    def hint(self) -> str | None:
        counts = {name: count for name, count in self.repeated_imports.items() if count >= _IMPORTS_WORTH_A_HINT}
        if not counts:
            return None
        return (
            f"hint: commands repeated {sum(counts.values()):,} imports. To load those modules once, add"
            f" `lit_preload = {' '.join(sorted(counts))}` to pytest's settings, and check it with --lit-verify."
        )
