"""From a kernel's Python function to an object file that needs nothing of Numba's to run."""

import importlib
from collections.abc import Hashable

import llvmlite.binding as llvm
import numba
from numba import types

from gmat.cpu import target

llvm.initialize_native_asmparser()

_SIGNATURE = types.void(*[types.int64] * 6)


def object_code(name: str, options: tuple[Hashable, ...], symbol: str) -> tuple[bytes, bool]:
    """The code, and whether it runs in a process that has not imported Numba."""
    function = importlib.import_module(f"gmat.cpu.kernels.{name}").build(*options)
    compiled = numba.cfunc(_SIGNATURE, error_model="numpy", boundscheck=False)(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "internal"
    entry = module.get_function(compiled.native_name)
    entry.name, entry.linkage = symbol, "external"

    # No kernel raises. Once LLVM can see that, Numba's calls to report errors go.
    machine = target.machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    return bytes(machine.emit_object(module)), not needed
