"""DXC's library, loaded into this process. Only the child does that: see `session`."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import POINTER, byref, c_uint32, c_void_p
from typing import Any, NamedTuple

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import (
    E_FAIL,
    E_INVALIDARG,
    E_NOINTERFACE,
    E_UNREADABLE_IR,
    Borrowed,
    ComError,
    ComObject,
    MissingClass,
    ends_in_fault,
    guid,
    method_type,
    take_string,
    wide_strings,
)
from pytest_dxil.dxc.results import UNKNOWN_CODE_PAGE, Blob, Result

Source = bytes | Blob
Includes = Callable[[str], Blob | None] | None
"""A function that finds every included file, or None for the disk."""

# The timers of -ftime-report and the profiler of -ftime-trace stay on, and would report earlier compiles.
_LEAKING_OPTIONS = "-ftime-"
_OPTIMIZER_SWITCHES = ("S", "analyze", "opt-fn-passes", "opt-mod-passes", "print-module")

_Query = method_type(c_uint32, c_void_p, c_void_p, POINTER(c_void_p))
_Count = method_type(c_uint32, c_void_p)
_Load = method_type(c_uint32, c_void_p, ctypes.c_wchar_p, POINTER(c_void_p))
_ADD_REF = 1


class Pass(NamedTuple):
    name: str
    description: str
    options: dict[str, str]
    """The description of each of its options."""


class _Define(ctypes.Structure):
    _fields_ = (("name", ctypes.c_wchar_p), ("value", ctypes.c_wchar_p))


class Library:
    """Methods raise ComError when a call fails. A compile that fails is a Result whose `ok` is false."""

    ENTRY_POINT = "DxcCreateInstance"

    def __init__(self, path: str) -> None:
        self.path = path
        self.spent = False
        """Set it when the library holds state that would reach the next job. The child is then replaced."""
        loaded = ctypes.CDLL(path)
        self.handle = loaded._handle
        self._create_instance = getattr(loaded, self.ENTRY_POINT)
        self.entry_address = ctypes.cast(self._create_instance, c_void_p).value or 0
        self._create_instance.restype = c_uint32
        self.shift = self._probe_shift()
        self._blobs = self.create(*interfaces.LIBRARY)
        # A compiler keeps nothing from one call to the next.
        self._compiler = self.create(*interfaces.COMPILER)
        self._compiler_3 = self.create(interfaces.COMPILER[0], interfaces.COMPILER_3)

    def create(self, class_id: str, interface: str) -> ComObject:
        return ComObject(self._create(class_id, interface), self.shift)

    def blob(self, source: Source, code_page: int = UNKNOWN_CODE_PAGE) -> Blob:
        """Copy bytes into the library. With no code page, it reads them as it would a file."""
        return source if isinstance(source, Blob) else self._blobs.get(Blob, 7, source, len(source), code_page)

    def read(self, path: str) -> Blob:
        return self._blobs.get(Blob, 5, path, None)

    def as_utf8(self, blob: Blob) -> Blob:
        return self._blobs.get(Blob, 11, blob)

    def version(self, of: tuple[str, str] = interfaces.COMPILER) -> tuple[int, int]:
        major = c_uint32()
        minor = self.create(of[0], interfaces.VERSION_INFO).get_number(3, byref(major))
        return major.value, minor

    def validator_version(self) -> tuple[int, int]:
        return self.version(interfaces.VALIDATOR)

    def compile(
        self,
        source: Source,
        name: str,
        entry: str,
        profile: str,
        arguments: Sequence[str] = (),
        defines: Sequence[str] = (),
        includes: Includes = None,
        with_pdb: bool = False,
    ) -> Result:
        """Compile through IDxcCompiler, as `dxc` does. A define is NAME or NAME=VALUE."""
        job = (self.blob(source), name, entry, profile, *self._compile_arguments(arguments, defines, includes))
        if not with_pdb:
            return self._watch(self._compiler.get(Result, 3, *job))
        compiler = self.create(interfaces.COMPILER[0], interfaces.COMPILER_2)
        pointer, pdb_name, pdb = c_void_p(), c_void_p(), c_void_p()
        compiler.call(6, *job, byref(pointer), byref(pdb_name), byref(pdb))
        result = Result(pointer, self.shift)
        result.pdb, result.pdb_name = compiler.adopt(Blob, pdb), take_string(pdb_name)
        return self._watch(result)

    def preprocess(self, source: Source, name: str, arguments: Sequence[str], defines: Sequence[str] = ()) -> Result:
        common = self._compile_arguments(arguments, defines, None)
        return self._compiler.get(Result, 4, self.blob(source), name, *common)

    def check_options(self, words: Sequence[str]) -> Result:
        """Return the errors and warnings that the executable's own code has for these options, without compiling.

        It adds two options that fail the last of the checks. IDxcCompiler3 adds none of its own.
        """
        no_source, arguments = (ctypes.c_size_t * 3)(), wide_strings([*words, "-Zss", "-Zsb"])
        return self._compiler_3.get(Result, 3, no_source, *arguments, None, guid(interfaces.RESULT))

    def has_option(self, option: str) -> bool:
        """Tell whether this release knows the option, and was built with what it needs."""
        errors = self.check_options([option]).errors
        return b"Unknown argument" not in errors and b"not available" not in errors

    def disassemble(self, program: Source) -> bytes:
        """Return the text of a container or of bitcode."""
        return self._compiler.get(Blob, 5, self.blob(program)).text

    def assemble(self, module: Source) -> Result:
        """Make a container of LLVM text or bitcode."""
        return self.create(*interfaces.ASSEMBLER).get(Result, 3, self.blob(module))

    def validate(self, container: Source, flags: int = 0) -> Result:
        return self.create(*interfaces.VALIDATOR).get(Result, 3, self.blob(container), flags)

    def optimize(self, module: Source, passes: Sequence[str]) -> tuple[bytes, bytes]:
        """Run passes on LLVM text, bitcode or a container. Return the new bitcode, and what the passes printed."""
        optimizer, bitcode = self.create(*interfaces.OPTIMIZER), c_void_p()
        try:
            printed = optimizer.get_optional(Blob, 5, self.blob(module), *wide_strings(passes), byref(bitcode))
        except ComError as error:  # The optimizer gives no message.
            if error.code == E_INVALIDARG:
                error.detail = _unknown_name(passes, {each.name: each.options for each in self.passes()})
            elif error.code == E_UNREADABLE_IR:
                error.detail = self.assemble(module).errors.decode(errors="replace")
            raise
        return Blob(bitcode, self.shift).data, printed.text if printed else b""

    def passes(self) -> list[Pass]:
        optimizer = self.create(*interfaces.OPTIMIZER)
        return [_describe_pass(optimizer.get(ComObject, 4, index)) for index in range(optimizer.get_number(3))]

    def link(
        self, libraries: Iterable[tuple[str, Source]], entry: str, profile: str, arguments: Sequence[str] = ()
    ) -> Result:
        """Link containers, each given with its name."""
        linker = self.create(*interfaces.LINKER)
        names = []
        for name, container in libraries:
            linker.call(3, name, self.blob(container))
            names.append(name)
        return self._watch(linker.get(Result, 4, entry, profile, *wide_strings(names), *wide_strings(arguments)))

    def rewrite(self, source: Source, name: str, arguments: Sequence[str], includes: Includes = None) -> Result:
        common = self._compile_arguments(arguments, (), includes)
        return self.create(*interfaces.REWRITER).get(Result, 6, self.blob(source), name, *common)

    def parts(self, container: Source) -> list[tuple[bytes, bytes]]:
        """Return the four-character code and the content of each part of a container or PDB."""
        reader = self._open_container(container)
        return [
            (reader.get_number(5, index).to_bytes(4, "little"), reader.get(Blob, 6, index).data)
            for index in range(reader.get_number(4))
        ]

    def reflect(self, container: Source, index: int, interface: str) -> ComObject:
        """Return the reflection of the part at `index`, as ID3D12ShaderReflection or ID3D12LibraryReflection."""
        return self._open_container(container).get(ComObject, 8, index, guid(interface))

    @functools.cached_property
    def _disk_includes(self) -> ComObject:
        return self._blobs.get(ComObject, 9)

    def _watch(self, result: Result) -> Result:
        self.spent |= ends_in_fault(result.status)
        return result

    def _open_container(self, container: Source) -> ComObject:
        reader = self.create(*interfaces.CONTAINER_REFLECTION)
        reader.call(3, self.blob(container))
        return reader

    def _compile_arguments(self, arguments: Sequence[str], defines: Sequence[str], includes: Includes) -> list[Any]:
        self.spent |= _LEAKING_OPTIONS in " ".join(arguments)
        array = (_Define * len(defines))(*(_Define(*text.split("=", 1)) for text in defines)) if defines else None
        handler = IncludeHandler(includes, self.shift) if includes else self._disk_includes
        return [*wide_strings(arguments), array, len(defines), handler]

    def _create(self, class_id: str, interface: str) -> c_void_p:
        pointer = c_void_p()
        code = self._create_instance(guid(class_id), guid(interface), byref(pointer))
        if not pointer:  # An old library's code for this is not a failure.
            raise MissingClass(code, f"this release of DXC's library lacks {interfaces.in_words(interface)}")
        return pointer

    def _probe_shift(self) -> int:
        """Up to v1.7.2207 slots 3 and 4 held a destructor on POSIX, and no symbol tells. So try slot 3 of a spare."""
        spare = Borrowed(self._create(interfaces.COMPILER[0], interfaces.VERSION_INFO))
        major, minor = c_uint32(0), c_uint32(0)
        spare.invoke(3, byref(major), byref(minor))
        return 0 if major else 2


def _unknown_name(flags: Sequence[str], known: Mapping[str, Mapping[str, str]]) -> str:
    """Name the first pass or option that the optimizer does not know. It takes any pass's options for every pass."""
    from pytest_dxil.errors import nearest_names  # It would slow every start of the child.

    for flag in flags:
        name, *options = flag[1:].split(",")
        if not flag.startswith(("-", "/")):
            return f"'{flag}' is no pass: those start with '-'"
        if name not in known and name.partition(":")[0] not in _OPTIMIZER_SWITCHES:
            near = nearest_names(name, known)
            return f"there is no pass '{name}'" + (f". Did you mean {', '.join(near)}?" if near else "")
        for option in (each.partition("=")[0] for each in options):
            if not any(option in each for each in known.values()):
                return f"{name} has no option '{option}'. It has: {', '.join(known.get(name, ())) or 'none'}"
    return ""


def _describe_pass(entry: ComObject) -> Pass:
    options = {entry.get_string(6, index): entry.get_string(7, index) for index in range(entry.get_number(5))}
    return Pass(entry.get_string(3), entry.get_string(4), options)


class IncludeHandler:
    """An IDxcIncludeHandler that asks `load`, which returns None for a missing file. Python keeps it alive."""

    def __init__(self, load: Callable[[str], Blob | None], shift: int) -> None:
        def query(this: int, interface: int, found: ctypes._Pointer[c_void_p]) -> int:
            known = ctypes.string_at(interface, 16) in (guid(interfaces.UNKNOWN), guid(interfaces.INCLUDE_HANDLER))
            found[0] = this if known else None
            return 0 if known else E_NOINTERFACE

        def load_source(this: int, name: str, found: ctypes._Pointer[c_void_p]) -> int:
            blob = load(name)
            if blob is None:
                found[0] = None
                return E_FAIL
            blob.invoke(_ADD_REF)
            found[0] = blob._as_parameter_
            return 0

        self._methods = [_Query(query), *[_Count(lambda this: 1)] * (2 + shift), _Load(load_source)]
        self._table = (c_void_p * len(self._methods))(*(ctypes.cast(method, c_void_p) for method in self._methods))
        self._as_parameter_ = ctypes.pointer(c_void_p(ctypes.addressof(self._table)))
