"""The command line of `dxil-opt`. Any `-NAME` may be a pass, which argparse would take for `-o` or `-p` and a value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_dxil.llvm.errors import LlvmError, did_you_mean

USAGE = """\
usage: dxil-opt [options] [FILE]

Run LLVM's passes and Python ones on FILE or standard input: IR, bitcode or a DXIL container.

  -passes=PIPELINE, -p    the passes, in opt's syntax
  -NAME                   one pass; several run in their order
  -O0 -O1 -O2 -O3 -Os -Oz the pass default<On>
  -S                      write text, not bitcode
  -o FILE                 write there, not to standard output
  -f                      write bitcode to a terminal, or a paused test over another file
  -disable-output         write no module
  -mtriple=TRIPLE         replace the module's triple
  -verify-each            verify after each of LLVM's passes too
  -disable-verify         never verify
  -pause-before=NAME[,N]  stop before the Nth invocation of a pass, and write a test of it
  -load-passes=MODULE     add the passes of pytest_dxil_passes() in a module or a .py file
  -libllvm=PATH           the library, or its folder, opt or llvm-config
  -print-passes           list the passes
  -version, -help
"""
_VALUED = ("passes", "o", "mtriple", "pause-before", "load-passes", "libllvm")
_SWITCHES = ("S", "f", "disable-output", "verify-each", "disable-verify", "print-passes", "version", "help")
_ALIASES = {"p": "passes", "h": "help"}


@dataclass
class Options:
    inputs: list[str] = field(default_factory=list)
    named_passes: list[str] = field(default_factory=list)
    switches: set[str] = field(default_factory=set)
    values: dict[str, list[str]] = field(default_factory=dict)

    def value(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    @property
    def input(self) -> str:
        return self.inputs[0] if self.inputs else "-"

    @property
    def passes(self) -> str:
        return self.value("passes", ",".join(self.named_passes))

    @property
    def runs_passes(self) -> bool:
        return not self.switches & {"print-passes", "version", "help"}


def parse_options(arguments: Sequence[str]) -> Options:
    options = Options()
    words = iter(arguments)
    for word in words:
        option = re.fullmatch(r"--?([^-=][^=<]*(?:<.*>)?)(?:=(.*))?", word, re.DOTALL)
        if word == "--":
            options.inputs += words
        elif not option:
            options.inputs.append(word)
        elif (name := _ALIASES.get(option[1], option[1])) in _VALUED:
            value = next(words, None) if option[2] is None else option[2]
            if value is None:
                raise LlvmError(f"{word} needs a value")
            options.values.setdefault(name, []).append(value)
        else:
            _add_flag(options, name, option[2])
    if len(options.inputs) > 1:
        raise LlvmError(f"give one input file, not {' and '.join(options.inputs)}")
    if options.named_passes and "passes" in options.values:
        name = options.named_passes[0]
        hint = did_you_mean(name, _VALUED + _SWITCHES)
        raise LlvmError(f"-{name} is no option of dxil-opt, and beside -passes= it cannot be a pass{hint}")
    return options


def _add_flag(options: Options, name: str, value: str | None) -> None:
    if name in _SWITCHES and value in (None, "1", "true"):
        options.switches.add(name)
    elif name in _SWITCHES and value in ("0", "false"):
        options.switches.discard(name)
    elif value is not None:
        raise LlvmError(f"unknown option -{name}={value}{did_you_mean(name, _VALUED)}")
    else:
        options.named_passes.append(f"default<{name}>" if re.fullmatch("O[0-3sz]", name) else name)
