"""How kernels are compiled, given their records, and allowed to call back into Python."""

import logging
import re
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from math import factorial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.core import cgutils, event
from numba.core.imputils import impl_ret_borrowed
from numba.experimental import structref
from numba.extending import intrinsic

from pymc_mrf.mcmc.linking import Kernel

# Infinities and NaN keep their meaning, since they are how a proposal is refused.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
kernel: Callable[..., Any] = partial(Kernel.of, **_OPTIONS, forceinline=False)
inlined: Callable[..., Any] = partial(kernel, forceinline=True)

_ROOT = Path(__file__).parents[2]


class _CompileNotice(event.Listener):
    """Says once why the first use of a sampler is slow."""

    is_given = False

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if not self.is_given and module.startswith("pymc_mrf.") and ".moves" in module:
            self.is_given = True
            logging.getLogger("pymc_mrf").warning(
                "pymc_mrf is compiling a sampler, once on each machine. Allow up to half a minute."
            )

    def on_end(self, compiling: event.Event) -> None:
        pass


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


@cache
def _source_digest(module: str) -> str:
    """Digest the kernels that can take a record of `module`, and all that they import.

    numba's disk cache misses a change to a callee in another file. Naming every record type
    after this digest makes such a change a new signature.
    """
    home = _ROOT / f"{module.replace('.', '/')}.py"
    waiting = {*home.parent.glob("*.py")} if home.parent.name == "moves" else {home}
    sources: dict[Path, str] = {}
    while waiting:
        path = waiting.pop()
        sources[path] = path.read_text(encoding="utf-8")
        imported = re.findall(r"^from (pymc_mrf\S+) import", sources[path], re.MULTILINE)
        waiting |= {_ROOT / f"{name.replace('.', '/')}.py" for name in imported} - sources.keys()
    return sha256("".join(sorted(sources.values())).encode()).hexdigest()


@structref.register
class _RecordType(types.StructRef):
    name: str

    def __init__(self, fields: Any, kind: type) -> None:
        super().__init__(fields)
        self.kind = kind
        digest = sha256((_source_digest(kind.__module__) + self.name).encode()).hexdigest()
        self.name = f"{kind.__name__}_{digest[:16]}"


class _Handle(structref.StructRefProxy):
    owner: Any


structref.define_boxing(_RecordType, _Handle)


@intrinsic
def _borrow(typing_context: Any, value: Any) -> Any:
    """Return an array that counts no references, which would cost a third of a small sweep."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(value, types.Array):
            return impl_ret_borrowed(context, builder, value, args[0])
        array = context.make_array(value)(context, builder, args[0])
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()

    return value(value), generate


@intrinsic
def _as_record(typing_context: Any, named: Any) -> Any:
    record_type = _RecordType(list(zip(named.fields, named, strict=True)), named.instance_class)

    source = "; ".join(f"record.{field} = borrow(values.{field})" for field in named.fields)
    scope = {"new": structref.new, "borrow": _borrow, "record_type": record_type}
    exec(f"def fill(values): record = new(record_type); {source}; return record", scope)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.compile_internal(builder, scope["fill"], signature, args)

    return record_type(named), generate


@cache
def _packer(kind: type) -> Callable[[Any], Any]:
    def make(named: Any, version: np.ndarray) -> Any:
        return _as_record(named)

    # Each kind gets a cache file of its own, and a new signature whenever its kernels change.
    make.__qualname__ = f"pack.{kind.__module__}.{kind.__name__}"
    compiled, version = kernel(make), np.zeros(0, [(_source_digest(kind.__module__), np.uint8)])
    return lambda named: compiled(named, version)


def pack(record: Any) -> Any:
    """Return a handle on a `NamedTuple` of arrays and such tuples, for kernels to take.

    The handle shares the arrays. It crosses into compiled code as one pointer, where the tuple
    would be inspected field by field on every call.
    """
    fields = [pack(field) if hasattr(field, "_fields") else field for field in record]
    kind: Any = type(record)
    handle = _packer(kind)(kind(*fields))
    handle.owner = fields  # keeps the borrowed arrays alive
    return handle


def bound(function: Any, *arguments: Any) -> Callable[[], Any]:
    """Return a call of a kernel on these arguments that skips numba's dispatch on types."""
    return partial(function.compile(tuple(map(typeof, arguments))), *arguments)


class _Generic(Kernel):
    bodies: dict[type, Kernel]

    def register(self, kind: type) -> Callable[[Any], Any]:
        return lambda body: self.bodies.setdefault(kind, kernel(body))

    def body_for(self, arguments: tuple[Any, ...]) -> Kernel:
        return self.bodies[arguments[0].kind]


def generic(stub: Any) -> Any:
    """Make `stub` a kernel whose body depends on the kind of record that comes first.

    Decorate each body with `stub.register(RecordClass)`, in place of `kernel`. The choice is made
    when a caller is compiled.
    """
    chooser = _Generic(stub)
    chooser.bodies = {}
    return chooser


@intrinsic
def _float_from_bits(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


MAX_EXPONENT = 700.0
_TAYLOR = tuple(1 / factorial(n) for n in range(12, -1, -1))


@partial(inlined, fastmath={"contract"})
def exp(x: float) -> float:
    """`np.exp` to 13 digits, capped at `MAX_EXPONENT`, and zero below minus that.

    A loop over this one is vectorised, which makes it several times faster than over libm's.
    """
    capped = min(max(x, -MAX_EXPONENT), MAX_EXPONENT)
    doublings = np.rint(capped * (1 / np.log(2)))
    rest, series = capped - doublings * np.log(2), 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return (
        0.0 if x < -MAX_EXPONENT else series * _float_from_bits((np.int64(doublings) + 1023) << 52)
    )


class Foreign(NamedTuple):
    """A Python function that reads `x` and fills `value` and `gradient`; address 0 if none."""

    address: int
    x: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


@intrinsic
def call_python(typing_context: Any, address: Any) -> Any:
    """Call the Python function whose `id` is `address`. Its exceptions pass through.

    The kernel's signature does not depend on the function, so its disk cache keeps working.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        result = api.call_function_objargs(builder.inttoptr(args[0], api.pyobj), [])
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            context.call_conv.return_exc(builder)
        api.decref(result)
        return context.get_dummy_value()

    return types.none(types.intp), generate
