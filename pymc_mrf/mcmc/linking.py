"""Kernels that are optimised once, together with all that they call.

numba optimises a function and generates its machine code anew for each caller above it, and for
each constant that it is passed. In a sampler's deep tree of calls that is most of the compile time.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

from llvmlite.binding import parse_assembly
from numba import types
from numba.core import compiler, typing
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher, cpu_target


class _Part(JITCodeLibrary):
    """Code that is only linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _MachineCode(FunctionCache):
    """A disk cache without the code for linking, which no caller needs and each load parses."""

    def save_overload(self, sig: Any, data: Any) -> None:
        entry = data.fndesc.llvm_cpython_wrapper_name
        data.library._shared_module = parse_assembly(f'@"{entry}" = global i8 0')
        super().save_overload(sig, data)


class Kernel(CPUDispatcher):
    """As `numba.njit(cache=True)` when Python calls it, and a part of any kernel that does."""

    @classmethod
    def of(cls, function: Callable[..., Any], **options: Any) -> Self:
        kernel = cls(function, {}, {"nopython": True, "no_cfunc_wrapper": True, **options})
        kernel._cache = _MachineCode(function)
        return kernel

    def body_for(self, arguments: tuple[Any, ...]) -> "Kernel":
        return self

    def get_call_template(self, args: Any, kws: Any) -> tuple[Any, ...]:
        python_signature, folded = self._compiler.fold_argument_types(args, kws)
        arguments = tuple(map(types.unliteral, folded))
        part = _part(self.body_for(arguments), arguments)
        template = typing.make_concrete_template(self.__name__, self.__name__, [part.signature])
        return template, python_signature, arguments, {}

    def get_overload(self, sig: Any) -> Any:
        return _part(self.body_for(sig), tuple(sig)).fndesc


@cache
def _part(kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), kernel.targetoptions)
    flags.no_compile = flags.no_cpython_wrapper = True
    context = kernel.targetctx
    library = _Part(context.codegen(), kernel.__name__)
    part = compiler.compile_extra(
        kernel.typingctx, context, kernel.py_func, arguments, None, flags, {}, library
    )
    context.insert_user_function(part.fndesc, part.fndesc, [library])
    return part
