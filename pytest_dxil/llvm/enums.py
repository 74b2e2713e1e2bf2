"""The values of the C API's enums, as in LLVM 22, and what 23 changed in them."""

from __future__ import annotations

import enum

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


class ValueKind(enum.IntEnum):
    BYTE = -1
    ARGUMENT = 0
    BLOCK = 1
    FUNCTION = 5
    ALIAS = 6
    IFUNC = 7
    VARIABLE = 8
    BLOCK_ADDRESS = 9
    EXPRESSION = 10
    ARRAY = 11
    STRUCT = 12
    VECTOR = 13
    INT = 18
    FLOAT = 19
    METADATA = 22
    INSTRUCTION = 24
