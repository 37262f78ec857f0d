"""Packs a call for a worker. Tensors travel as metadata. Kernels travel by value, with only the
globals that they name, so a worker compiles what the host has in memory and runs none of the host's
files: not `__main__`, not a module that imports PyTorch, not one that was edited since."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import io
import marshal
import sys
import threading
import types
from dataclasses import dataclass
from typing import Any

import cloudpickle
from triton.language import core
from triton.runtime.jit import BoundConstexprFunction, JITCallable

# What a JITFunction has for launching, or has only of this process.
_HOST_ONLY = {
    *("fn", "__globals__", "_hash_lock", "used_global_vals", "device_caches", "kernel"),
    *("pre_run_hooks", "launch_metadata", "compile", "ASTSource", "CompiledKernel"),
}
_LARGEST_ALIGNMENT = 256
_registry_lock = threading.Lock()  # for cloudpickle's list of modules to send by value


@dataclass(frozen=True)
class FakeTensor:
    """A tensor's metadata, with no memory behind it."""

    dtype: Any
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    align: int = _LARGEST_ALIGNMENT

    def data_ptr(self) -> int:
        return self.align

    def stride(self, dimension: int | None = None) -> Any:
        return self.strides if dimension is None else self.strides[dimension]


def _metadata(tensor: Any) -> tuple[Any, ...]:
    address = tensor.data_ptr() | _LARGEST_ALIGNMENT
    # A framework's dtype goes by name, which is all that Triton reads of it.
    dtype = tensor.dtype if isinstance(tensor.dtype, core.dtype) else str(tensor.dtype)
    strides = tuple(tensor.stride()) if hasattr(tensor, "stride") else ()
    return dtype, tuple(getattr(tensor, "shape", ())), strides, address & -address


def _is_tritons(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "triton"


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


@functools.cache
def _dtype_names() -> dict[int, str]:
    return {id(value): name for name, value in vars(core).items() if isinstance(value, core.dtype)}


@functools.lru_cache(maxsize=1024)
def _spelt(source: str) -> frozenset[tuple[str, ...]]:
    """Every dotted name in the source, and the beginnings of each."""

    def path(node: ast.AST) -> tuple[str, ...]:
        if isinstance(node, ast.Attribute) and (before := path(node.value)):
            return (*before, node.attr)
        return (node.id,) if isinstance(node, ast.Name) else ()

    return frozenset(filter(None, map(path, ast.walk(ast.parse(source)))))


@dataclass
class _Excerpt:
    """Of a module. It arrives as a module with these members alone."""

    name: str
    members: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return types.ModuleType, (self.name,), self.members


def _used(
    scope: dict[str, Any], spelt: frozenset[tuple[str, ...]], prefix: tuple[str, ...] = ()
) -> dict[str, Any]:
    used = {}
    for path in spelt:
        if path[:-1] == prefix and path[-1] in scope:
            value = scope[path[-1]]
            if isinstance(value, types.ModuleType) and not _is_tritons(value.__name__):
                names = [longer[-1] for longer in spelt if longer[:-1] == path]
                members = {name: getattr(value, name) for name in names if hasattr(value, name)}
                if members:  # otherwise the module is used whole, and has to be imported
                    value = _Excerpt(value.__name__, _used(members, spelt, path))
            used[path[-1]] = value
    return used


def _contents(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents


def _take_apart(callable_: Any) -> tuple[Any, ...]:
    # The hash travels with the rest: worked out again, it would depend on the globals' addresses.
    _ = callable_.cache_key
    function, spelt = callable_.fn, _spelt(callable_.src)
    closure = dict(zip(function.__code__.co_freevars, map(_contents, function.__closure__ or ())))
    return (
        {name: value for name, value in vars(callable_).items() if name not in _HOST_ONLY},
        marshal.dumps(function.__code__),  # cloudpickle drops the file name, which line info needs
        _used(callable_.__globals__, spelt),
        _used(closure, spelt),
        (function.__defaults__, function.__kwdefaults__),
    )


def _put_together(callable_: Any, parts: tuple[Any, ...]) -> None:
    members, code, scope, closure, (defaults, keyword_defaults) = parts
    code = marshal.loads(code)
    scope = {**scope, "__builtins__": __builtins__, "__name__": members["__module__"]}
    cells = tuple(types.CellType(closure.get(name)) for name in code.co_freevars)
    function = types.FunctionType(code, scope, members["__name__"], defaults, cells)
    function.__kwdefaults__ = keyword_defaults
    function.__qualname__ = members["__qualname__"]
    vars(callable_).update(members, fn=function, __globals__=scope, used_global_vals={})
    callable_._hash_lock = threading.RLock()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, cleanup: contextlib.ExitStack) -> None:
        super().__init__(file)
        self._cleanup = cleanup

    def _send_by_value(self, name: str) -> None:
        if name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self._cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, JITCallable) and not isinstance(thing, BoundConstexprFunction):
            place = thing.__module__, thing.__name__
            if _is_tritons(place[0]) and getattr(sys.modules[place[0]], place[1], None) is thing:
                return _imported, place
            return object.__new__, (type(thing),), _take_apart(thing), None, None, _put_together
        if isinstance(thing, tuple) and type(thing).__module__ == "torch":  # a torch.Size
            return tuple, (list(thing),)
        if id(thing) in _dtype_names():  # so that `is` keeps its meaning
            return _imported, (core.__name__, _dtype_names()[id(thing)])
        if isinstance(thing, (type, types.FunctionType)):  # an aggregate, or the user's own builtin
            if hasattr(thing, "__triton_builtin__") and not _is_tritons(thing.__module__):
                self._send_by_value(thing.__module__)
        elif hasattr(type(thing), "data_ptr") and hasattr(thing, "dtype"):
            return FakeTensor, _metadata(thing)
        return super().reducer_override(thing)


def pack(things: Any) -> bytes:
    """pickle.loads unpacks it."""
    file = io.BytesIO()
    with _registry_lock, contextlib.ExitStack() as cleanup:
        _Packer(file, cleanup).dump(things)
    return file.getvalue()
