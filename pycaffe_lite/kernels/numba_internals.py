"""All that we take from outside the public interfaces of numba and numba-cuda, whose versions are bounded for it."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import codegen, compiler, compiler_lock, config, registry
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global

SAFE_CONVERSION = Conversion.safe
settings: Any = config  # numba's environment variables


def host_features() -> str:
    return codegen.get_host_cpu_features()


def declare(function: object, signature: Any, only_for: numba.types.Type | None) -> None:
    """Lets compiled code call `function` with what converts to the signature, if that includes an `only_for`."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple[numba.types.Type, ...], keywords: object) -> Any:
            if len(args) != len(signature.args) or (only_for is not None and only_for not in args):
                return None
            return signature if all(map(self.context.can_convert, args, signature.args)) else None

    infer_global(function, numba.types.Function(Template))


class _Unoptimized(codegen.JITCodeLibrary):
    """Only gathers LLVM code. numba's own library would optimise and assemble it, before we do both again."""

    def add_llvm_module(self, module: llvm.ModuleRef) -> None:
        self._final_module.link_in(module)

    def linked(self) -> llvm.ModuleRef:
        for callee in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        return self._final_module


def lower(function: Callable[..., None], argument_types: tuple[numba.types.Type, ...]) -> tuple[llvm.ModuleRef, str]:
    """numba's LLVM code for the function and all that it calls, and the function's name there."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Unoptimized(contexts[1].codegen(), function.__name__)
    with compiler_lock.global_compiler_lock:
        result = compiler.compile_extra(*contexts, function, argument_types, numba.void, flags, {}, library)
        return library.linked(), result.fndesc.mangled_name


@contextlib.contextmanager
def compiling_for(capability: tuple[int, int]) -> Iterator[None]:
    """numba-cuda compiles the functions that a kernel calls for the current device, and has no setting for another."""
    dispatcher = vars(importlib.import_module("numba.cuda.dispatcher"))
    with compiler_lock.global_compiler_lock:
        original = dispatcher["get_current_device"]
        dispatcher["get_current_device"] = lambda: SimpleNamespace(compute_capability=capability)
        try:
            yield
        finally:
            dispatcher["get_current_device"] = original


def cuda_context() -> Any:
    return importlib.import_module("numba.cuda.descriptor").cuda_target.target_context
