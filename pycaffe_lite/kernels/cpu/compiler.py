"""Turns an annotated Python function into machine code: numba compiles it once, and later runs load it from disk."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.extending import register_jitable

from pycaffe_lite.kernels import cache, numba_internals
from pycaffe_lite.kernels.cpu import target
from pycaffe_lite.kernels.cpu.emit import I32, I64
from pycaffe_lite.kernels.cpu.simd import numba_type
from pycaffe_lite.kernels.scalar import FORMULAS, Formula
from pycaffe_lite.support.log import note_once

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_lock = threading.RLock()
_registered: set[Formula] = set()

# For functions that kernels call and that are compiled into each.
inline: Callable[[Formula], Formula] = register_jitable(forceinline=True, **_OPTIONS)


class Routine:
    """A compiled function that kernels call by address, so that they all share one copy.

    `variant` names everything that a closure captured.
    """

    def __init__(self, function: Callable[..., None], variant: object = ()) -> None:
        self.function, self.variant = function, variant
        self.annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    @functools.cached_property
    def address(self) -> int:
        function = self.function
        identity = function.__module__, function.__qualname__, self.variant
        return _cached_code(function.__name__.strip("_"), identity, function.__module__, self._lower)

    def _lower(self, name: str) -> llvm.ModuleRef:
        for function in set(FORMULAS) - _registered:
            _registered.add(inline(function))
        module, compiled_name = numba_internals.lower(self.function, tuple(map(numba_type, self.annotations)))
        module.link_in(llvm.parse_assembly(str(self._entry(name, compiled_name))))
        return module

    def _llvm_types(self) -> list[ir.Type]:
        return [{int: I64, float: ir.DoubleType()}.get(kind, ir.PointerType()) for kind in self.annotations]

    def _entry(self, name: str, compiled_name: str) -> ir.Module:
        """The one exported function. numba's own C wrapper would need numba's runtime to load."""
        module = ir.Module()
        module.triple = target.TRIPLE
        # numba's calling convention: a status comes back, and two slots take the result and any exception.
        kind = ir.FunctionType(I32, [ir.PointerType(), ir.PointerType(), *self._llvm_types()])
        compiled = ir.Function(module, kind, compiled_name)
        entry = ir.Function(module, ir.FunctionType(ir.VoidType(), self._entry_types()), name)
        builder = ir.IRBuilder(entry.append_basic_block())
        builder.call(compiled, [builder.alloca(I64), builder.alloca(I64), *self._arguments(builder, entry.args)])
        builder.ret_void()
        return module

    def _entry_types(self) -> list[ir.Type]:
        return self._llvm_types()

    def _arguments(self, builder: ir.IRBuilder, given: Sequence[ir.Value]) -> list[ir.Value]:
        return list(given)


class Kernel(Routine):
    """`function(job, scratch, ...)` does one job of a launch. `scratch` is memory of the running thread's own.

    Jobs may run in any order on any thread, so a result never depends on timing. Kernels check no bounds.
    """

    def _entry_types(self) -> list[ir.Type]:
        return [I64, ir.PointerType(), ir.PointerType()]  # the job, the scratch and a word for each other argument

    def _arguments(self, builder: ir.IRBuilder, given: Sequence[ir.Value]) -> list[ir.Value]:
        job, scratch, words = given
        kinds = enumerate(self._llvm_types()[2:])
        return [job, scratch, *(builder.load(builder.gep(words, [I64(i)], source_etype=I64), typ=t) for i, t in kinds)]


kernel, routine = Kernel, Routine


def load_module(kind: str, identity: object, source: str, write: Callable[[ir.Module, str], None]) -> int:
    """The address of the function that `write(module, name)` makes without numba, in the Python module `source`."""

    def lower(name: str) -> llvm.ModuleRef:
        module = ir.Module()
        module.triple = target.TRIPLE
        write(module, name)
        return llvm.parse_assembly(str(module))

    return _cached_code(kind, identity, source, lower)


def _cached_code(kind: str, identity: object, source: str, lower: Callable[[str], llvm.ModuleRef]) -> int:
    name = f"{kind}_{cache.digest(identity, target.TRIPLE, target.CPU_NAME, target.FEATURES, target.LANES)}"
    sources = [cache.source_digest(module) for module in (__name__, source)]
    version = cache.digest(numba.__version__, llvm.llvm_version_info, sources)
    with _lock:
        if (code := cache.read(name, version)) is None:
            note_once("Compiling kernels for this processor. They are kept on disk, so later runs start at once.")
            code = _optimize(lower(name), name)
            cache.write(name, version, code)
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        return _engine().get_function_address(name)


def _optimize(module: llvm.ModuleRef, exported: str) -> bytes:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != exported:
            value.linkage = "internal"
    machine, tuning = _machine(), llvm.create_pipeline_tuning_options(speed_level=2)
    # Kernels are unrolled by hand. LLVM's unrolling spills the tile's registers, and triples compile time.
    tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    # The relocation model that numba picks for code that is loaded in memory.
    options = {"reloc": "static" if target.IS_X86 else "default", "codemodel": "jitdefault", "jit": True, "opt": 3}
    return llvm.Target.from_triple(target.TRIPLE).create_target_machine(target.CPU_NAME, target.FEATURES, **options)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
