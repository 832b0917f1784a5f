"""Turns an annotated Python function into machine code: numba compiles it once, and later runs load it from disk."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import codegen, compiler, compiler_lock, registry
from numba.extending import register_jitable

from pycaffe_lite.kernels.cpu import cache, target
from pycaffe_lite.kernels.cpu.emit import I32, I64
from pycaffe_lite.kernels.cpu.simd import numba_type
from pycaffe_lite.kernels.scalar import FORMULAS
from pycaffe_lite.support.log import note_once

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_lock = threading.RLock()
_registered: set[Callable[..., Any]] = set()

# For functions that kernels call and that are compiled into each.
inline: Callable[[Callable[..., Any]], Any] = register_jitable(forceinline=True, **_OPTIONS)


class Routine:
    """A compiled function that kernels call by address, so that they all share one copy.

    `variant` names everything that a closure captured, and `formulas` the formulas that it calls.
    """

    def __init__(
        self, function: Callable[..., None], variant: object = (), formulas: Sequence[Callable[..., Any]] = ()
    ) -> None:
        self.function, self.variant, self.formulas = function, variant, formulas
        self.annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    @functools.cached_property
    def address(self) -> int:
        functions = [self.function, *self.formulas]
        names = [(function.__module__, function.__qualname__) for function in functions]
        processor = target.TRIPLE, target.CPU_NAME, target.FEATURES, target.LANES
        name = f"{functions[-1].__name__.strip('_<>')}_{cache.digest(names, self.variant, processor)}"
        # A user's formula may read anything, so no digest can vouch for it.
        if not all(str(module).startswith("pycaffe_lite.") for module, _ in names):
            return _load(self._compile(f"{name}_{id(self)}"), f"{name}_{id(self)}")
        modules = [__name__, *(module for module, _ in names)]
        version = cache.digest(numba.__version__, llvm.llvm_version_info, [cache.source_digest(m) for m in modules])
        code = cache.read(name, version)
        if code is None:
            note_once("Compiling kernels for this processor. They are kept on disk, so later runs start at once.")
            code = self._compile(name)
            cache.write(name, version, code)
        return _load(code, name)

    def _compile(self, name: str) -> bytes:
        with _lock:
            for function in {*FORMULAS, *self.formulas} - _registered:
                _registered.add(inline(function))
            module, compiled_name = _lower(self.function, tuple(map(numba_type, self.annotations)))
            module.link_in(llvm.parse_assembly(str(self._entry(name, compiled_name))))
            for value in (*module.functions, *module.global_variables):
                if not value.is_declaration and value.name != name:
                    value.linkage = "internal"
            machine, tuning = _machine(), llvm.create_pipeline_tuning_options(speed_level=2)
            # Kernels are unrolled by hand. LLVM's unrolling spills the tile's registers, and triples compile time.
            tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
            passes = llvm.create_pass_builder(machine, tuning)
            passes.getModulePassManager().run(module, passes)
            return machine.emit_object(module)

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


class _Unoptimized(codegen.JITCodeLibrary):
    """Only gathers LLVM code. numba's own library would optimise and assemble it, before we do both again."""

    def add_llvm_module(self, module: llvm.ModuleRef) -> None:
        self._final_module.link_in(module)

    def linked(self) -> llvm.ModuleRef:
        for callee in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        return self._final_module


def _lower(function: Callable[..., None], argument_types: tuple[Any, ...]) -> tuple[llvm.ModuleRef, str]:
    """numba's LLVM code for the function and all that it calls, and the function's name there."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Unoptimized(contexts[1].codegen(), function.__name__)
    with compiler_lock.global_compiler_lock:
        result = compiler.compile_extra(*contexts, function, argument_types, numba.void, flags, {}, library)
        return library.linked(), result.fndesc.mangled_name


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The relocation model that numba picks for code that is loaded in memory.
    options = {"reloc": "static" if target.IS_X86 else "default", "codemodel": "jitdefault", "jit": True, "opt": 3}
    return llvm.Target.from_triple(target.TRIPLE).create_target_machine(target.CPU_NAME, target.FEATURES, **options)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _load(code: bytes, name: str) -> int:
    with _lock:
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        return _engine().get_function_address(name)
