"""The identifiers of DXC's classes and interfaces. A class is its CLSID and the interface that we ask of it."""

UNKNOWN = "00000000-0000-0000-c000-000000000046"
BLOB = "8ba5fb08-5195-40e2-ac58-0d989c3a0102"
BLOB_ENCODING = "7241d424-2646-4191-97c0-98e96e42fc68"
COMPILER_2 = "a005a9d9-b8bb-4594-b5c9-0e633bec4d37"
COMPILER_3 = "228b4687-5a6a-4730-900c-9702b2203f54"
EXTRA_OUTPUTS = "319b37a2-a5c2-494a-a5de-4801b2faf989"
INCLUDE_HANDLER = "7f61fc7d-950d-467f-b3e3-3c02fb49187c"
RESULT = "58346cda-dde7-4497-9461-6f87af5e0659"
VERSION_INFO = "b04f5b50-2059-4f12-a8ff-a1e0cde1cc7e"
VERSION_INFO_2 = "fb6904c4-42f0-4b62-9c46-983af7da7c83"
VERSION_INFO_3 = "5e13e843-9d25-473c-9ad2-03b2d0b44b1e"

ASSEMBLER = ("d728db68-f903-4f80-94cd-dccf76ec7151", "091f7a26-1c1f-4948-904b-e6e3a8a771d5")
COMPILER = ("73e22d93-e6ce-47f3-b5bf-f0664f39c1b0", "8c210bf3-011f-4422-8d70-6f9acb8db617")
CONTAINER_BUILDER = ("94134294-411f-4574-b4d0-8741e25240d2", "334b1f50-2292-4b35-99a1-25588d8c17fe")
CONTAINER_REFLECTION = ("b9f54489-55b8-400c-ba3a-1675e4728b91", "d2c21b26-8350-4bdc-976a-331ce6f4c54c")
LIBRARY = ("6245d6af-66e0-48fd-80b4-4d271796748c", "e5204dc7-d18c-4c3c-bdfb-851673980fe7")
LINKER = ("ef6a8087-b0ea-4d56-9e45-d07e1a8b7806", "f1b5be2a-62dd-4327-a1c2-42ac1e1e78e6")
OPTIMIZER = ("ae2cd79f-cc22-453f-9b6b-b124e7a5204c", "25740e2e-9cba-401b-9119-4fb42f39f270")
PDB_UTILS = ("54621dfb-f2ce-457e-ae8c-ec355faeec7c", "e6c9647e-9d6a-4c3b-b94c-524b5a6c343d")
REWRITER = ("b489b951-e07f-40b3-968d-93e124734da4", "261afca1-0609-4ec6-a77f-d98c7035194e")
VALIDATOR = ("8ca3e215-f728-4cf3-8cdd-88af917587a1", "a6e82bd2-1fd7-4826-9811-2857e797f49a")

_IN_WORDS = {
    ASSEMBLER[1]: "the assembler (IDxcAssembler)",
    COMPILER[1]: "the compiler (IDxcCompiler)",
    COMPILER_2: "the compiler that writes a PDB (IDxcCompiler2)",
    COMPILER_3: "the compiler's third interface (IDxcCompiler3)",
    CONTAINER_BUILDER[1]: "the container builder (IDxcContainerBuilder)",
    CONTAINER_REFLECTION[1]: "container reflection (IDxcContainerReflection)",
    LIBRARY[1]: "the maker of blobs (IDxcLibrary)",
    LINKER[1]: "the linker (IDxcLinker)",
    OPTIMIZER[1]: "the optimizer (IDxcOptimizer)",
    PDB_UTILS[1]: "the PDB reader (IDxcPdbUtils)",
    REWRITER[1]: "the rewriter (IDxcRewriter2)",
    VALIDATOR[1]: "the validator (IDxcValidator)",
    VERSION_INFO: "a version (IDxcVersionInfo)",
}


def in_words(interface: str) -> str:
    """Name an interface that we create objects with."""
    return _IN_WORDS[interface]
