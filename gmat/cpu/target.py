"""The processor that kernels are compiled for: this one, or the one ``NUMBA_CPU_NAME`` names."""

import os
from typing import Any

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
_named = os.environ.get("NUMBA_CPU_NAME")
CPU: str = _named or llvm.get_host_cpu_name()
FEATURES: str = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if _named else llvm.get_host_cpu_features().flatten()
)


def has(feature: str) -> bool:
    """Whether ``FEATURES`` lists it. A processor's name may imply more."""
    return f"+{feature}" in FEATURES.split(",")


def machine() -> Any:
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        CPU, FEATURES, opt=2, reloc="static" if IS_X86 else "default", jit=True
    )


def _vector_bytes() -> int:
    if not _named:  # this spares a warm start the code generator, and its 12 MB
        return 64 if has("avx512f") else 32 if has("avx") or has("avx2") else 16
    # A processor's name implies features that no list gives, so see which registers LLVM picks.
    probe = """define void @probe(ptr %p) {
        %a = load <16 x float>, ptr %p
        %b = fadd <16 x float> %a, %a
        store <16 x float> %b, ptr %p
        ret void }"""
    assembly = machine().emit_assembly(llvm.parse_assembly(probe))
    return 64 if "zmm" in assembly else 32 if "ymm" in assembly else 16


VECTOR_BYTES = _vector_bytes()
HAS_BF16 = has("avx512bf16") and has("avx512vbmi2")
