"""`dxa`: assembles a module, or lists, extracts and prints what a container holds."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable

from pytest_dxil import dxbc
from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.commands.llvm_flags import Flag, Syntax, read_flags
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.containers import Pdb
from pytest_dxil.dxc.printers.psv import print_psv
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.reflection import print_reflection
from pytest_dxil.dxc.reflection.root_signature import print_root_signature
from pytest_dxil.errors import InputError

_MODULE_PARTS = {"module": "DXIL", "dbgmodule": "ILDB"}
_BITCODE_HEADER_OFFSET = 8
_RDAT_HEADER_SIZE = 8
_PRINTERS: dict[bytes, tuple[str, Callable[[bytes], bytes], str]] = {
    b"RTS0": ("root signature", print_root_signature, "fail to deserialize root sig {}"),
    b"RDAT": ("RDAT", print_rdat, "Invalid input file, use binary DxilContainer or raw RDAT part."),
    b"PSV0": ("PSV", print_psv, "fail to read PSV part"),
}
"""What `dxa` calls each part, its printer, and its words for a malformed one."""
_NOT_A_CONTAINER = "Invalid input file, use binary DxilContainer."
_SYNTAX = Syntax(
    "dxil assembly",
    "input .llvm file",
    {
        "dumphash": Flag("Dump validation hash"),
        "dumppsv": Flag("Dump pipeline state validation"),
        "dumprdat": Flag("Dump RDAT"),
        "dumpreflection": Flag("Dump reflection"),
        "dumprs": Flag("Dump root signature"),
        "extractfile": Flag("Extract file from debug information (use '*' for all files)", "string"),
        "extractpart": Flag(
            "Extract one part from input container (use 'module' or 'dbgmodule' for a .ll file)", "string"
        ),
        "listfiles": Flag("List files in input container"),
        "listparts": Flag("List parts in input container"),
        "o": Flag("Override output filename", "filename"),
    },
)

_Flags = dict[str, str]


def main(run: ServedRun) -> int:
    path, flags = read_flags(run, _SYNTAX)
    action = next((action for name, action in _ACTIONS.items() if name in flags), _assemble)
    return action(run, path, flags)


def _assemble(run: ServedRun, path: str, flags: _Flags) -> int:
    result = run.library.assemble(run.read(path))
    if result.errors:
        run.print(b"Errors or warnings:\n" + result.errors)
    run.print("Assembly succeeded.\n" if result.ok else "Assembly failed.\n")
    if result.ok:
        output = flags.get("o") or ("-" if path == "-" else path.removesuffix(".bc") + ".dxbc")
        run.write(output, result.data)
        run.print(f'Output written to "{output}"\n')
    return 0


def _list_parts(run: ServedRun, path: str, flags: _Flags) -> int:
    parts = run.library.parts(run.read(path))
    run.print(f"Part count: {len(parts)}\n")
    for index, (code, content) in enumerate(parts):
        run.print(b"#%d - %s (%d bytes)\n" % (index, code.partition(b"\0")[0], len(content)))
    return 0


def _list_files(run: ServedRun, path: str, flags: _Flags) -> int:
    for name in Pdb(run.library, run.read(path)).sources():
        run.print(f"{name}\r\n")
    return 0


def _extract_part(run: ServedRun, path: str, flags: _Flags) -> int:
    name = flags["extractpart"]
    code = _MODULE_PARTS.get(name, name).encode()
    if len(code) != len(dxbc.MAGIC):
        raise ComError(E_INVALIDARG)
    content = _find_part(run, path, code)
    if content is None:
        return 1
    if name in _MODULE_PARTS:
        offset, size = struct.unpack_from("<8xII", content, _BITCODE_HEADER_OFFSET)
        content = content[_BITCODE_HEADER_OFFSET + offset :][:size]
    output = flags.get("o") or ("-" if path == "-" else f"{path}.{'ll' if name in _MODULE_PARTS else name}")
    run.write(output, content)
    run.print(f"{len(content)} bytes written to {output}\n")
    return 0


def _extract_file(run: ServedRun, path: str, flags: _Flags) -> int:
    sources = Pdb(run.library, run.read(path)).sources()
    chosen = [content for name, content in sources.items() if flags["extractfile"] in (name, "*")]
    for content in chosen:
        run.print(content.data.partition(b"\0")[0])
    return 0 if chosen else 1


def _dump_part(code: bytes, run: ServedRun, path: str, flags: _Flags) -> int:
    name, printer, complaint = _PRINTERS[code]
    data = run.read(path).data
    is_raw = code == b"RDAT" and not (len(data) >= _RDAT_HEADER_SIZE and data.startswith(dxbc.MAGIC))
    part = data if is_raw else _find_part(run, path, code)
    try:
        run.print(f"cannot find {name} part" if part is None else printer(part))
    except InputError as error:
        run.print(complaint.format(error.cause))
    return 0


def _dump_reflection(run: ServedRun, path: str, flags: _Flags) -> int:
    text = print_reflection(run.library, run.read(path).data)
    run.print(b"Unable to find DXIL part" if text is None else text)
    return 0


def _dump_hash(run: ServedRun, path: str, flags: _Flags) -> int:
    data = run.read(path).data
    is_container = dxbc.split(data) is not None
    run.print(f"Validation hash: 0x{data[dxbc.DIGEST].hex()}" if is_container else _NOT_A_CONTAINER)
    return 0


def _find_part(run: ServedRun, path: str, wanted: bytes) -> bytes | None:
    return next((content for code, content in run.library.parts(run.read(path)) if code == wanted), None)


# In the order in which they win over each other.
_ACTIONS: dict[str, Callable[[ServedRun, str, _Flags], int]] = {
    "listparts": _list_parts,
    "listfiles": _list_files,
    "extractpart": _extract_part,
    "extractfile": _extract_file,
    "dumprs": functools.partial(_dump_part, b"RTS0"),
    "dumprdat": functools.partial(_dump_part, b"RDAT"),
    "dumpreflection": _dump_reflection,
    "dumphash": _dump_hash,
    "dumppsv": functools.partial(_dump_part, b"PSV0"),
}
