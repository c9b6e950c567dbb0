"""Families of processors that can all run the same machine code."""

_V3 = "avx avx2 bmi bmi2 cmov crc32 cx16 cx8 f16c fma fxsr lzcnt mmx movbe popcnt sahf xsave"
_SSE = "64bit sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V4 = "avx512bw avx512cd avx512dq avx512f avx512vl"

# LLVM's name for each family, and its features in the form of NUMBA_CPU_FEATURES.
FAMILIES = {
    name: ",".join(f"+{feature}" for feature in features.split())
    for name, features in {"x86-64-v3": f"{_SSE} {_V3}", "x86-64-v4": f"{_SSE} {_V3} {_V4}"}.items()
}


def vector_bytes(features: str) -> int:
    """The width of one register."""
    present = features.split(",")
    return 64 if "+avx512f" in present else 32 if "+avx" in present else 16


def portable_targets(features: str) -> list[tuple[str, str]]:
    """The families, with their features, whose code serves a processor that has `features`.

    The registers must be equally wide, since Python lays out arrays for the processor's own.
    """
    present, width = set(features.split(",")), vector_bytes(features)
    return [
        (name, needed)
        for name, needed in FAMILIES.items()
        if present.issuperset(needed.split(",")) and vector_bytes(needed) == width
    ]
