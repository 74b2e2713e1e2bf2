"""What a compiled shader asks of the program that runs it, in HLSL's words."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_dxil.dxc.records import ByName, Record


@dataclass(frozen=True, kw_only=True, repr=False)
class Binding(Record):
    kind: str
    """As declared, without a template's arguments: `Texture2D`, `RWStructuredBuffer`, `SamplerState`, `cbuffer`."""
    register_type: str
    """`t`, `u`, `b` or `s`."""
    register: int | None
    """None in a library that leaves it to the linker."""
    space: int | None
    count: int | None = 1
    """None for an array with no bound."""
    has_counter: bool = False


@dataclass(frozen=True, kw_only=True, repr=False)
class Member(Record):
    type: str
    """Of one element, if it is an array: `float4`, `float4x4`, or a struct's name."""
    offset: int
    """From the start of the buffer or struct that holds it."""
    size: int
    """Of all its elements, without the padding after the last."""
    elements: int = 0
    """0 if it is no array. The dimensions are multiplied."""
    row_major: bool = False
    bits: tuple[int, int] | None = None
    """The first bit and the width of a bit-field. Its offset and size are those of the word that holds it."""
    members: ByName[Member] = field(default_factory=ByName)


@dataclass(frozen=True, kw_only=True, repr=False)
class Layout(Record):
    size: int
    """A constant buffer's is padded to 16 bytes. A structured buffer's is its stride."""
    members: ByName[Member]


@dataclass(frozen=True, kw_only=True, repr=False)
class SignatureElement(Record):
    semantic: str
    """In upper case, without its index."""
    index: int
    type: str
    register: int | None
    """None for one that is not packed, such as the depth."""
    components: str
    """Its place in the register, such as `zw`."""
    stream: int = 0


@dataclass(frozen=True, kw_only=True, repr=False)
class DescriptorRange(Record):
    kind: str
    """`SRV`, `UAV`, `CBV` or `Sampler`."""
    register: int
    space: int
    count: int | None = 1
    """None if it has no bound."""
    offset: int | None = None
    """From the start of the table. None if it follows the range before."""
    flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class RootParameter(Record):
    kind: str
    """`DescriptorTable`, `RootConstants`, `CBV`, `SRV` or `UAV`."""
    register: int | None = None
    space: int | None = None
    constants: int = 0
    """How many 32-bit values `RootConstants` holds."""
    flags: tuple[str, ...] = ()
    visibility: str = "ALL"
    ranges: tuple[DescriptorRange, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class StaticSampler(Record):
    """The defaults are HLSL's."""

    register: int
    space: int
    filter: str = "ANISOTROPIC"
    address: tuple[str, ...] = ("WRAP", "WRAP", "WRAP")
    mip_lod_bias: float = 0.0
    max_anisotropy: int = 16
    comparison: str = "LESS_EQUAL"
    border_color: str = "OPAQUE_WHITE"
    min_lod: float = 0.0
    max_lod: float = 3.4028234663852886e38
    visibility: str = "ALL"


@dataclass(frozen=True, kw_only=True, repr=False)
class RootSignature(Record):
    version: str
    flags: tuple[str, ...] = ()
    parameters: tuple[RootParameter, ...] = ()
    static_samplers: tuple[StaticSampler, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Reflection(Record):
    stage: str | None = None
    """As the database spells it: `pixel`, `compute`, `library`. None for a root signature alone."""
    bindings: ByName[Binding] = field(default_factory=ByName)
    cbuffers: ByName[Layout] = field(default_factory=ByName)
    structured_buffers: ByName[Layout] = field(default_factory=ByName)
    inputs: tuple[SignatureElement, ...] = ()
    outputs: tuple[SignatureElement, ...] = ()
    patch_constants: tuple[SignatureElement, ...] = ()
    """Of a mesh shader, the outputs for each primitive."""
    thread_group_size: tuple[int, ...] | None = None
    feature_flags: tuple[str, ...] = ()
    """The optional features that the device must have, such as `WaveOps`."""
    root_signature: RootSignature | None = None
    functions: ByName[Reflection] = field(default_factory=ByName)
    """Of a library, what each function uses."""
