"""The value of the `spirv` fixture: the real SPIRV-Tools, on values instead of files."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from typing import TypeAlias

from pytest_dxil import dxbc
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LIBRARY_CALL_SECONDS
from pytest_dxil.process.program import run_program
from pytest_dxil.spirv.grammar import INSTALL_TOOLS, SpirvError, core_grammar, find_tool
from pytest_dxil.spirv.writer import MAGIC, Builder, Instruction
from pytest_dxil.system.exit_codes import is_crash

Code: TypeAlias = Instruction | Sequence[Instruction] | Builder | bytes
_HEADER_WORDS = 5
_MOST_WORDS_SHOWN = 12
_BYTE_ORDERS = {struct.pack(f"{order}I", MAGIC): order for order in "<>"}
_DUMP_FLAGS = ("--no-header", "--no-indent", "--no-color")


class Spirv:
    """Code is one instruction, a list of them, a builder, or the bytes of a binary."""

    def dump(self, code: Code) -> str:
        """Return the disassembly, with friendly names and no header."""
        text = _run_on_binary("spirv-dis", _DUMP_FLAGS, _binary(code))
        return text.decode(errors="surrogateescape").replace("\r\n", "\n")

    def assemble(self, text: str, *options: str) -> bytes:
        """Return a module's binary. Numeric ids keep their values. `options` go to `spirv-as`."""
        source = text.removeprefix("\ufeff").encode(errors="surrogateescape")
        binary, message = _run("spirv-as", ["--preserve-numeric-ids", *options, "-o", "-"], source)
        if not message:
            return binary
        if place := re.match(r"error: (\d+): \d+: ", message):
            message += "\n  " + "".join(text.split("\n")[int(place[1]) - 1 :][:1]).strip()
        raise SpirvError(f"spirv-as: {message.rstrip()}")

    def validate(self, code: Code, *options: str) -> None:
        """Raise SpirvError unless the module is valid. `options`, such as "--target-env", go to `spirv-val`."""
        _run_on_binary("spirv-val", options, _binary(code))


def _binary(code: Code) -> bytes:
    if isinstance(code, bytes | bytearray | memoryview | Builder):
        return bytes(code)
    if isinstance(code, str):
        raise SpirvError("this is text: assemble it first")
    builder = Builder()
    for instruction in [code] if isinstance(code, Instruction) else code:
        builder.add(instruction)
    return bytes(builder)


def _run_on_binary(tool: str, options: Sequence[str], binary: bytes) -> bytes:
    if binary[:4] not in _BYTE_ORDERS:
        hint = (
            "a DXIL container: compile with -spirv"
            if binary.startswith(dxbc.MAGIC)
            else f"it starts with {binary[:4]!r}"
        )
        raise SpirvError(f"this is not a SPIR-V binary ({hint})")
    if len(binary) % 4:
        raise SpirvError(f"a SPIR-V binary is whole words, but this one has {len(binary)} bytes")
    output, message = _run(tool, options, binary)
    if not message:
        return output
    place = re.match(r"error: (?:line )?(\d+): ", message)
    raise SpirvError(f"{tool}: {message}{_instruction_at(binary, int(place[1])) if place else ''}")


def _run(tool: str, options: Sequence[str], stdin: bytes) -> tuple[bytes, str]:
    """Return the output, and the tool's complaint about its input.

    Any other failure is an InputError, and no SpirvError, which a test may expect.
    """
    program = find_tool(tool)
    try:
        done = run_program([program, *options, "-"], stdin=stdin, seconds=LIBRARY_CALL_SECONDS)
    except OSError as error:
        raise InputError(f"{error.strerror or 'it ran out of time'}: {INSTALL_TOOLS}", program) from None
    if not done.exit_code:
        return done.stdout, ""
    message = done.stderr.decode(errors="backslashreplace").strip()
    if is_crash(done.exit_code) or not re.match(r"error: (?!Unrecognized|More than one|Missing argument)", message):
        said = message or done.stdout.decode(errors="backslashreplace").partition("\n")[0]
        cause = f"failed with exit code {done.exit_code} ({said}): check the options, or {INSTALL_TOOLS}"
        raise InputError(cause, program)
    return b"", message


def _instruction_at(binary: bytes, number: int) -> str:
    """Describe the instruction that SPIRV-Tools numbers from 1, or nothing if there is none."""
    words = struct.unpack(f"{_BYTE_ORDERS[binary[:4]]}{len(binary) // 4}I", binary)
    start = _HEADER_WORDS
    for _ in range(number - 1):
        start += words[start] >> 16 if start < len(words) else 0
    if not number or start >= len(words):
        return ""
    shown = " ".join(map(hex, words[start : start + min(max(words[start] >> 16, 1), _MOST_WORDS_SHOWN)]))
    return f"\ninstruction {number}, at word {start}: {_opcode_name(words[start] & 0xFFFF)} ({shown})"


def _opcode_name(opcode: int) -> str:
    try:
        return core_grammar().opcodes.by_value[opcode].name
    except (InputError, KeyError):  # Dumping a binary needs no headers.
        return f"opcode {opcode}"
