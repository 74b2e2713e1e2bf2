"""libLLVM's C API. A reference is an address, or None for null. Enums have LLVM 22's values."""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.locate import CHECKED, INSTALL, is_checked

_OPCODES_FROM_ONE = """ret br switch indirectbr invoke - unreachable add fadd sub fsub mul fmul udiv sdiv fdiv urem srem
    frem shl lshr ashr and or xor alloca load store getelementptr trunc zext sext fptoui fptosi uitofp sitofp fptrunc
    fpext ptrtoint inttoptr bitcast icmp fcmp phi call select - - va_arg extractelement insertelement shufflevector
    extractvalue insertvalue fence cmpxchg atomicrmw resume landingpad addrspacecast cleanupret catchret catchpad
    cleanuppad catchswitch fneg callbr freeze ptrtoaddr br br"""
OPCODE_NAMES = dict(enumerate(_OPCODES_FROM_ONE.split(), 1))
CONDITIONAL_BRANCH = 71
"""LLVM 23 has an opcode for each kind of `br`."""
CALLS = frozenset({"call", "invoke", "callbr"})
POINTER_TYPE = 12
ARRAY_TYPE = 11
STRUCT_TYPE = 10
VOID_TYPE = 0
VECTOR_TYPES = (13, 17)
BYTE_CONSTANT = 19
"""LLVM 23 put this kind of value after INT, which moved those that follow."""

Ref = int
FUNCTION_INDEX = 0xFFFFFFFF
RETURN_INDEX = 0

_C_TYPES: dict[str, Any] = {
    "v": None,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "z": ctypes.c_size_t,
    "q": ctypes.c_longlong,
    "Q": ctypes.c_ulonglong,
    "d": ctypes.c_double,
}
# The result's letter, then the parameters'. Names lack their "LLVM".
_SIGNATURES = {
    "p": "ContextCreate CreatePassBuilderOptions",
    "vp": """ContextDispose DisposeMessage DisposeErrorMessage DisposeMemoryBuffer DisposeModule DisposeBuilder
        DisposeTargetMachine DisposeTargetData DisposePassBuilderOptions InstructionEraseFromParent DeleteFunction
        DeleteGlobal""",
    "pp": """GetFirstFunction GetNextFunction GetFirstGlobal GetNextGlobal GetFirstBasicBlock GetNextBasicBlock
        GetFirstInstruction GetNextInstruction GetFirstParam GetNextParam GetFirstUse GetNextUse GetUser
        GetFirstNamedMetadata GetNextNamedMetadata GetInstructionParent GetBasicBlockParent GetParamParent TypeOf
        GetElementType GlobalGetValueType GetAllocatedType GetGEPSourceElementType GetInitializer GetCalledValue
        GetPoison GetBufferStart GetErrorMessage PrintModuleToString PrintValueToString PrintTypeToString
        WriteBitcodeToMemoryBuffer CreateBuilderInContext CreateTargetDataLayout CopyStringRepOfTargetData
        Int8TypeInContext Int32TypeInContext Int1TypeInContext InstructionClone ValueAsMetadata IsAMDNode
        IsAMDString IsAValueAsMetadata IsAGlobalValue IsAConstant IsAConstantExpr IsAGlobalVariable
        IsAAllocaInst IsAUser""",
    "sp": "GetTarget GetDataLayoutStr",
    "ip": """GetValueKind GetTypeKind GetInstructionOpcode GetConstOpcode GetNumOperands IsDeclaration
        IsStringAttribute IsFunctionVarArg""",
    "up": "CountParams CountParamTypes GetNumArgOperands GetMDNodeNumOperands GetEnumAttributeKind",
    "zp": "GetBufferSize",
    "qp": "ConstIntGetSExtValue",
    "Qp": "ConstIntGetZExtValue",
    "dpp": "ConstRealGetDouble",
    "ppp": """GetValueName2 GetModuleIdentifier GetNamedMetadataName GetStringAttributeKind GetStringAttributeValue
        GetMDString MetadataAsValue""",
    "ppu": "GetOperand GetMetadata StructGetTypeAtIndex VectorType",
    "ps": "NormalizeTargetTriple",
    "vpp": "ReplaceAllUsesWith PositionBuilderBefore GetMDNodeOperands GetParamTypes",
    "vps": "SetTarget SetDataLayout",
    "vpi": "PassBuilderOptionsSetVerifyEach",
    "vpsz": "SetValueName2",
    "vpup": """SetOperand SetMetadata AddAttributeAtIndex AddCallSiteAttribute GetAttributesAtIndex
        GetCallSiteAttributes""",
    "vpuu": "RemoveEnumAttributeAtIndex RemoveCallSiteEnumAttribute",
    "vpusu": "RemoveStringAttributeAtIndex RemoveCallSiteStringAttribute",
    "upu": "GetAttributeCountAtIndex GetCallSiteAttributeCount",
    "usz": "GetEnumAttributeKindForName",
    "upsu": "GetMDKindIDInContext",
    "ups": "GetNamedMetadataNumOperands",
    "vpsp": "GetNamedMetadataOperands AddNamedMetadataOperand",
    "ppsz": "MDStringInContext2 GetNamedFunctionWithLength",
    "pppz": "MDNodeInContext2",
    "ppsusu": "CreateStringAttribute",
    "ppQi": "ConstInt",
    "ppsp": "AddFunction",
    "pszs": "CreateMemoryBufferWithMemoryRangeCopy",
    "ipppp": "ParseIRInContext2",
    "ipip": "VerifyModule",
    "ispp": "GetTargetFromTriple",
    "ppsssiii": "CreateTargetMachine",
    "ppspp": "RunPasses",
    "vpps": "InsertIntoBuilderWithName",
    "ppps": "BuildFreeze",
    "pppp": "BuildStore",
    "pppps": "BuildBitCast BuildLoad2",
    "pppppus": "BuildCall2",
    "vips": "ParseCommandLineOptions",
}


class ValueKind(enum.IntEnum):
    BYTE = -1
    ARGUMENT = 0
    BLOCK = 1
    FUNCTION = 5
    VARIABLE = 8
    BLOCK_ADDRESS = 9
    EXPRESSION = 10
    INT = 18
    FLOAT = 19
    INSTRUCTION = 24


class Api:
    """One loaded library. `api.GetOperand` is `LLVMGetOperand`."""

    def __init__(self, path: str) -> None:
        try:
            self.library = ctypes.PyDLL(path)  # It keeps the GIL, so two threads are never inside one module.
            self.version = _version_of(self.library)
            if not is_checked(self.version):
                found = ".".join(map(str, self.version))
                raise InputError(f"this is libLLVM {found}, and only releases {CHECKED} are supported: {INSTALL}", path)
            for signature, names in _SIGNATURES.items():
                for name in names.split():
                    function = self.library[f"LLVM{name}"]
                    function.restype, *function.argtypes = (_C_TYPES[letter] for letter in signature)
                    setattr(self, name, function)
        except (OSError, AttributeError) as error:
            cause = str(error).removeprefix(f"{path}: ")
            raise InputError(f"this is no usable libLLVM ({cause}): {INSTALL}", path) from None
        # Passes depend on the order of uses, and a module crosses between processes as bitcode.
        self.ParseCommandLineOptions(2, (ctypes.c_char_p * 2)(b"dxil-opt", b"-preserve-bc-uselistorder"), b"")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"LLVM{name} is not in the table of signatures")

    def cpp(self, symbol: str) -> Callable[..., Any] | None:
        """Return a C++ function on pointers, for the little that the C API lacks, if this library exports it."""
        function: Any = getattr(self.library, symbol, None)
        if not function:
            return None
        function.restype = ctypes.c_void_p
        return lambda *pointers: function(*map(ctypes.c_void_p, pointers))

    def value_kind(self, value: Ref) -> int:
        """Return the number that `ValueKind` has for it, whatever the library's is."""
        kind: int = self.GetValueKind(value)
        if kind < BYTE_CONSTANT or self.version < (23,):
            return kind
        return ValueKind.BYTE if kind == BYTE_CONSTANT else kind - 1

    def operand_slots(self, value: Ref) -> Sequence[int]:
        """Return the library's index of each operand. Passes must not see that LLVM 23 swapped a branch's targets."""
        if self.version >= (23,) and self.GetInstructionOpcode(value) == CONDITIONAL_BRANCH:
            return (0, 2, 1)
        return range(self.GetNumOperands(value) if self.IsAUser(value) else 0)

    def take_message(self, message: Ref | ctypes.c_void_p) -> bytes:
        """Return a string that LLVM allocated, and free it."""
        text = ctypes.string_at(message) if message else b""
        self.DisposeMessage(message)
        return text

    def walk(self, kind: str, parent: Ref) -> Iterator[Ref]:
        """Yield each "Function", "Global", "BasicBlock", "Instruction", "Param", "Use" or "NamedMetadata"."""
        following = getattr(self, f"GetNext{kind}")
        item = getattr(self, f"GetFirst{kind}")(parent)
        while item:
            yield item
            item = following(item)

    def instructions(self, function: Ref) -> list[Ref]:
        return [item for block in self.walk("BasicBlock", function) for item in self.walk("Instruction", block)]

    def users(self, value: Ref) -> Iterator[Ref]:
        return map(self.GetUser, self.walk("Use", value))

    def operands(self, value: Ref) -> list[Ref]:
        return [operand for index in self.operand_slots(value) if (operand := self.GetOperand(value, index))]


def _version_of(library: ctypes.CDLL) -> tuple[int, ...]:
    parts = [ctypes.c_uint() for _ in range(3)]
    library.LLVMGetVersion(*map(ctypes.byref, parts))
    return tuple(part.value for part in parts)


@functools.cache
def load(path: str) -> Api:
    return Api(path)


def sized_text(getter: Callable[..., Any], owner: Ref, size_type: Any = ctypes.c_size_t) -> str:
    """Call a getter that returns a string and stores its length."""
    size = size_type()
    start = getter(owner, ctypes.byref(size))
    return decode(ctypes.string_at(start, size.value))


def filled(filler: Callable[..., Any], count: int, *arguments: Any) -> list[Ref]:
    """Call a getter whose last parameter is room for `count` references."""
    array = (ctypes.c_void_p * count)()
    if count:
        filler(*arguments, array)
    return list(array)


def ref_array(refs: list[Any]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(refs))(*refs)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
