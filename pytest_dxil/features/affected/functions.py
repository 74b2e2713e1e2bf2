"""The functions of one program or library across its builds, and the sets of them that tests execute."""

from __future__ import annotations

import functools
import zlib
from array import array
from collections.abc import Callable, Iterable, Sequence

import msgspec

from pytest_dxil.process.observe import code

Hits = tuple[int, bytes]
"""A set of functions: the number of a usual set, and the compressed bits in which it differs from that."""

_MOST_BYTES = 3000
"""For all of one test's sets."""
_MOST_USUAL = 64
_SAMPLE, _MANY_FUNCTIONS = 32, 5000
_ANY_BIT = bytes([0, *[255] * 255])


class Functions(msgspec.Struct, dict=True):
    """A function keeps its bit for as long as the record lives, so that a build leaves the tests' sets as they are."""

    common: int
    is_program: bool
    exports: bytes
    keys: bytes = b""
    """An array, by bit."""
    digests: bytes = b""
    """The same. It is 0 for a function that is gone."""
    bits: bytes = b""
    """The bit of each function of the present build, by address."""
    changed: bytes = b""
    """The functions that are new or have changed, until a summary has told of them."""
    usual: list[bytes] = msgspec.field(default_factory=lambda: [zlib.compress(b"")])

    @classmethod
    def of(cls, found: code.Code) -> Functions:
        bits = array("I", range(len(found.keys)))
        return cls(
            found.common, found.is_program, found.exports, found.keys.tobytes(), found.digests.tobytes(), bits.tobytes()
        )

    def update(self, found: code.Code) -> int:
        """Take this build as the present one. Return the functions that are new, changed or gone."""
        keys, old = array("Q", self.keys), array("Q", self.digests)
        bit_of = dict(zip(keys, range(len(keys)), strict=True))
        bits = array("I", [bit_of.setdefault(key, len(bit_of)) for key in found.keys])
        self.keys, self.bits = array("Q", bit_of).tobytes(), bits.tobytes()
        new = array("Q", bytes(8 * len(bit_of)))
        for bit, digest in zip(bits, found.digests, strict=True):
            new[bit] = digest
        old.extend([0] * (len(new) - len(old)))
        changed = as_set(bit for bit, (before, after) in enumerate(zip(old, new, strict=True)) if before != after)
        self.common, self.is_program, self.exports = found.common, found.is_program, found.exports
        self.digests = new.tobytes()
        self.changed = _to_bytes(changed | int.from_bytes(self.changed, "little"))
        return changed

    def differences(self, found: code.Code) -> int:
        """Return the functions to which another reading of the present build gives other digests."""
        digests = array("Q", self.digests)
        return as_set(
            bit for bit, digest in zip(array("I", self.bits), found.digests, strict=False) if digests[bit] != digest
        )

    def named(self, path: bytes) -> Iterable[tuple[int, bytes]]:
        """Return the bit and the symbol of each function."""
        return zip(array("I", self.bits), code.function_names(path), strict=False)

    def pack(self, by_address: bytes, shares: int) -> Hits:
        """Store a set in its share of a test's room. If it does not fit, it takes in its functions' neighbours."""
        hits = code.move_bits(by_address, self.bits, len(self.keys) // 8)
        usual, room = self._usual, _MOST_BYTES // shares
        nearest = min(range(len(usual)), key=lambda index: (usual[index] ^ hits).bit_count())
        packed = _compress(hits ^ usual[nearest])
        if len(packed) > (room // 2 if len(usual) < 8 else room) and len(usual) < _MOST_USUAL:
            self.usual.append(_compress(hits))
            usual.append(hits)
            return len(usual) - 1, _compress(0)
        if len(packed) > room:
            packed = _compress(hits & ~usual[nearest])
        if len(packed) > room:
            extra = int.from_bytes(_to_bytes(hits & ~usual[nearest]).translate(_ANY_BIT), "little")
            packed = _compress(extra & ~usual[nearest])
        return nearest, packed

    def shared_by(self, sets: Sequence[Hits]) -> int:
        """Return, by address, the unchanged functions that nearly all of these sets have. A sample of them decides."""
        if len(sets) < _SAMPLE or len(self.bits) // 4 < _MANY_FUNCTIONS:
            return 0
        in_all, but_one, but_two = -1, -1, -1
        for hits in map(self.unpack, sets[:: len(sets) // _SAMPLE]):
            in_all, but_one, but_two = in_all & hits, in_all | but_one & hits, but_one | but_two & hits
        shared = members(but_two & ~int.from_bytes(self.changed, "little"))
        return as_set(index for index, bit in enumerate(array("I", self.bits)) if bit in shared)

    def unpack(self, hits: Hits) -> int:
        return self._usual[hits[0]] ^ _expand(hits[1])

    def meets(self, functions: int) -> Callable[[Hits], bool]:
        """Return a test for whether a set has one of these functions."""
        low, high = max((functions & -functions).bit_length() - 1, 0) // 8, (functions.bit_length() + 7) // 8
        wanted, usual = functions >> 8 * low, [(each & functions) >> 8 * low for each in self._usual]

        def has_any(hits: Hits) -> bool:
            part = zlib.decompressobj().decompress(hits[1], high)[low:]
            return int.from_bytes(part, "little") & wanted != usual[hits[0]]

        return has_any

    @functools.cached_property
    def _usual(self) -> list[int]:
        return list(map(_expand, self.usual))


def as_set(bits: Iterable[int]) -> int:
    flags = bytearray()
    for bit in bits:
        flags.extend(bytes(max(bit // 8 + 1 - len(flags), 0)))
        flags[bit // 8] |= 1 << bit % 8
    return int.from_bytes(flags, "little")


def members(functions: int) -> set[int]:
    flags = _to_bytes(functions)
    return {8 * index + bit for index, byte in enumerate(flags) if byte for bit in range(8) if byte >> bit & 1}


def _to_bytes(functions: int) -> bytes:
    return functions.to_bytes((functions.bit_length() + 7) // 8, "little")


def _compress(functions: int) -> bytes:
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(_to_bytes(functions)) + packer.flush()


def _expand(packed: bytes) -> int:
    return int.from_bytes(zlib.decompress(packed), "little")
