"""`dxa`: assembles a module, or lists, extracts and prints what a container holds."""

from __future__ import annotations

import struct
from collections.abc import Callable

from pytest_dxil.dxc import containers
from pytest_dxil.dxc.com import E_INVALIDARG, ComError
from pytest_dxil.dxc.commands.llvm_flags import Flag, Syntax, read_flags
from pytest_dxil.dxc.commands.run import ServedRun
from pytest_dxil.dxc.containers import Pdb
from pytest_dxil.errors import InputError

_MODULE_PARTS = {"module": "DXIL", "dbgmodule": "ILDB"}
_BITCODE_HEADER_OFFSET = 8
_RDAT_HEADER_SIZE = 8
_NOT_RDAT = "Invalid input file, use binary DxilContainer or raw RDAT part."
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
    if len(code) != len(containers.MAGIC):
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


def _dump_root_signature(run: ServedRun, path: str, flags: _Flags) -> int:
    from pytest_dxil.dxc.reflection.root_signature import print_root_signature

    part = _find_part(run, path, containers.ROOT_SIGNATURE)
    try:
        run.print(b"cannot find root signature part" if part is None else print_root_signature(part))
    except InputError as error:
        run.print(f"fail to deserialize root sig {error.cause}")
    return 0


def _dump_rdat(run: ServedRun, path: str, flags: _Flags) -> int:
    from pytest_dxil.dxc.printers.rdat import print_rdat

    data = run.read(path).data
    is_container = len(data) >= _RDAT_HEADER_SIZE and data.startswith(containers.MAGIC)
    part = _find_part(run, path, b"RDAT") if is_container else data
    try:
        run.print(b"cannot find RDAT part" if part is None else print_rdat(part))
    except InputError:
        run.print(_NOT_RDAT)
    return 0


def _dump_reflection(run: ServedRun, path: str, flags: _Flags) -> int:
    from pytest_dxil.dxc.printers.reflection import print_reflection

    text = print_reflection(run.library, run.read(path).data)
    run.print(b"Unable to find DXIL part" if text is None else text)
    return 0


def _dump_hash(run: ServedRun, path: str, flags: _Flags) -> int:
    data = run.read(path).data
    is_container = containers.split(data) is not None
    run.print(f"Validation hash: 0x{data[containers.DIGEST].hex()}" if is_container else _NOT_A_CONTAINER)
    return 0


def _dump_psv(run: ServedRun, path: str, flags: _Flags) -> int:
    from pytest_dxil.dxc.printers.psv import print_psv

    part = _find_part(run, path, b"PSV0")
    try:
        run.print(b"cannot find PSV part" if part is None else print_psv(part))
    except InputError:
        run.print("fail to read PSV part")
    return 0


def _find_part(run: ServedRun, path: str, wanted: bytes) -> bytes | None:
    return next((content for code, content in run.library.parts(run.read(path)) if code == wanted), None)


# In the order in which they win over each other.
_ACTIONS: dict[str, Callable[[ServedRun, str, _Flags], int]] = {
    "listparts": _list_parts,
    "listfiles": _list_files,
    "extractpart": _extract_part,
    "extractfile": _extract_file,
    "dumprs": _dump_root_signature,
    "dumprdat": _dump_rdat,
    "dumpreflection": _dump_reflection,
    "dumphash": _dump_hash,
    "dumppsv": _dump_psv,
}
