"""Packs a kernel for a worker, and describes it for a key.

Installed packages travel by name, and a worker imports each once. The user's own functions and
classes travel by value, with only the globals that they name. So a worker compiles what the host
has in memory, and runs none of its files: not `__main__`, nor a module that imports PyTorch."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import linecache
import marshal
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle

from .._autotune.arrays import reader_of
from .._fingerprint import MEMOIZED, digest_of, is_importable, is_installed, take_apart
from ._dsl import Uncacheable

_registry_lock = threading.Lock()  # for cloudpickle's list of modules to send by value


def dsl_libraries() -> list[str]:
    """The installed modules that this process has imported and that use the DSL."""
    ours = {
        name: sys.modules[f"cutlass{tail}"] for name, tail in (("cutlass", ""), ("cute", ".cute"))
    }
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType
        and any(vars(module).get(alias) is part for alias, part in ours.items())
        and name.partition(".")[0] not in ("cutlass", "kfarm")
        and is_installed(name)
    ]


def _make_function(marshalled: bytes, scope: Any, lines: list[str]) -> Any:
    code = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    cells = tuple(types.CellType() for _ in code.co_freevars)
    home = vars(importlib.import_module(scope)) if isinstance(scope, str) else scope
    home.setdefault("__builtins__", __builtins__)
    return types.FunctionType(code, home, closure=cells)


def _fill_function(function: Any, state: dict[str, Any]) -> None:
    function.__globals__.update(state["globals"])
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if name in state["closure"]:
            cell.cell_contents = state["closure"][name]
    for name, value in state["attributes"].items():
        setattr(function, name, value)
    function.__annotations__ = state["annotations"]
    vars(function).update(state["members"])


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, cleanup: contextlib.ExitStack) -> None:
        super().__init__(file)
        self._cleanup = cleanup
        self._scopes: dict[int, dict[str, Any]] = {}  # the functions of a module share its globals

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.FunctionType) and not is_importable(thing):
            code, text, state = take_apart(thing)
            scope: Any = thing.__globals__.get("__name__", "?")
            if not is_installed(scope):
                package = {"__name__": scope, "__package__": thing.__globals__.get("__package__")}
                scope = self._scopes.setdefault(id(thing.__globals__), package)
            lines = linecache.getlines(code.co_filename) if text else []
            made = (marshal.dumps(code), scope, lines)
            return _make_function, made, state, None, None, _fill_function
        if isinstance(thing, MEMOIZED) and not is_importable(thing):
            return functools.cache, (thing.__wrapped__,)
        if isinstance(thing, type) and not is_installed(thing.__module__):
            module = sys.modules.get(thing.__module__)
            if module and thing.__module__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(thing)


@contextlib.contextmanager
def _sending() -> Iterator[None]:
    try:
        yield
    except Uncacheable:
        raise
    except Exception as error:
        raise Uncacheable(f"it cannot be sent to a worker: {error}") from error


def pack(things: Any) -> bytes:
    """pickle.loads unpacks it."""
    file = io.BytesIO()
    with _sending(), _registry_lock, contextlib.ExitStack() as cleanup:
        _Packer(file, cleanup).dump(things)
    return file.getvalue()


def _reduce(thing: Any) -> Any:
    if reader_of(thing) and type(thing).__module__.partition(".")[0] != "numpy":
        raise TypeError(f"it names a {type(thing).__name__}, which should be an argument")
    reduce = cloudpickle.Pickler.dispatch_table.get(type(thing))
    return reduce(thing) if reduce else thing.__reduce_ex__(4)


def fingerprint(root: Any) -> str:
    """A digest of all that pack() would send."""
    with _sending():
        return digest_of(root, _reduce)
