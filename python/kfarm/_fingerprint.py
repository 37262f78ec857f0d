"""Describes functions for a key: their code, the helpers that they call and the values they name.

What belongs to an installed package counts by its name and the package's version. The user's own
functions, classes and objects count by value. `own` names a package that is the user's, even if it
is installed."""

from __future__ import annotations

import ast
import contextlib
import dis
import enum
import functools
import glob
import hashlib
import inspect
import itertools
import os
import sys
import textwrap
import types
import uuid
from collections.abc import Iterator
from typing import Any, Callable

MOST_OBJECTS = 20_000
_STANDARD = getattr(sys, "stdlib_module_names", sys.builtin_module_names)  # new in Python 3.10
_PLAIN = (type(None), bool, int, float, complex, str, range, type(...))
# What CuTe DSL notes on a function once it has been used: the beginnings of the names.
_NOTES = ("_original_code", "_preprocessed", "_dsl_object", "_dsl_kernel_")
# What a class has that its other members decide, or that only says where it was defined.
_DERIVED = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl", "__slotnames__"}
# Packages whose functions compute the same in every version, and their modules' usual aliases.
_STABLE = {*_STANDARD, "numpy", "cupy", "torch", "triton"}
_ALIASES = {"numpy": "np", "cupy": "cp", "torch.nn.functional": "F", "triton.language": "tl"}
_CODE = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
MEMOIZED = type(functools.cache(len))


@functools.cache
def _holds_packages(folder: str) -> bool:
    return bool(glob.glob(f"{glob.escape(folder)}/*.dist-info"))


def is_installed(module: str | None, own: str = "") -> bool:
    top = (module or "builtins").partition(".")[0]
    if top in ("cutlass", "kfarm") or top in _STANDARD:
        return True
    loaded = sys.modules.get(top)
    path = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), None)
    if not path or top in ("__main__", own):
        return False
    path = os.path.abspath(path).removesuffix("/__init__.py")
    folder = os.path.dirname(path)
    return path.endswith(".so") or folder == os.path.dirname(os.__file__) or _holds_packages(folder)


def is_importable(thing: Any, own: str = "") -> bool:
    found = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing and is_installed(thing.__module__, own)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _definition(code: types.CodeType) -> ast.AST:
    """What the DSL compiles: the function's text, without its decorators."""
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    tree.decorator_list = []
    return tree  # type: ignore[no-any-return]


class _Excerpt:
    """Of one of the user's modules. It arrives as a module with these members alone."""

    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.name, self.members = name, members

    def __reduce__(self) -> tuple[Any, ...]:
        return types.ModuleType, (self.name,), self.members


def _excerpt(value: Any, names: list[str], own: str, outer: tuple[Any, ...] = ()) -> Any:
    if not isinstance(value, types.ModuleType) or is_installed(value.__name__, own):
        return value
    used = {} if value in outer else {n: vars(value)[n] for n in names if n in vars(value)}
    return _Excerpt(
        value.__name__,
        {n: _excerpt(member, names, own, (*outer, value)) for n, member in used.items()},
    )


def take_apart(function: Any, own: str = "") -> tuple[types.CodeType, str, dict[str, Any]]:
    """The code as it was defined, its text if CuTe DSL reads that, and the values that it uses."""
    members = {name: v for name, v in vars(function).items() if not name.startswith(_NOTES)}
    code, text = vars(function).get("_original_code", function.__code__), ""
    if _is_dsl_wrapper(function):
        code = function.__code__
    parts = list(_codes(code))
    loads = (step for part in parts for step in dis.get_instructions(part))
    used = {step.argval for step in loads if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = {name for part in parts for name in part.co_names}  # these may be a module's members
    if "_decorator_location" in members and not _is_dsl_wrapper(function):
        definition = _definition(code)  # its annotations and defaults are evaluated again
        nodes, text = list(ast.walk(definition)), ast.dump(definition)
        local = {name for part in parts for name in part.co_varnames + part.co_cellvars}
        used |= (
            {node.id for node in nodes if isinstance(node, ast.Name)} - local - {*code.co_freevars}
        )
        names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    if "_dsl_object" in vars(function):
        members["_dsl_cls"] = type(function._dsl_object)
    named = sorted(names)
    closure = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # the cell is empty
            closure[name] = _excerpt(cell.cell_contents, named, own)
    scope = (
        {} if is_installed(function.__globals__.get("__name__", "?"), own) else function.__globals__
    )
    attributes = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__")
    state = {
        "globals": {
            name: _excerpt(scope[name], named, own) for name in sorted(used) if name in scope
        },
        "closure": closure,
        "attributes": {name: getattr(function, name) for name in attributes},
        "annotations": function.__annotations__ if text else {},
        "members": dict(sorted(members.items())),
    }
    return code, text, state


def _is_dsl_wrapper(function: Any) -> bool:
    """A wrapper has a copy of the members of the function that it wraps."""
    return "__wrapped__" in vars(function)


def _is_torch_compiled(thing: Any) -> bool:
    """Such a wrapper computes what its function does, and holds addresses."""
    is_wrapper = isinstance(thing, types.FunctionType) and "__wrapped__" in vars(thing)
    return is_wrapper and thing.__globals__.get("__name__", "").startswith("torch._dynamo.")


def digest_of(root: Any, reduce: Callable[[Any], Any], own: str = "") -> str:
    """Unlike a pickle, it is the same in every process, and holds no path or line number. `reduce`
    takes an object apart, as its __reduce__ does."""
    seen: dict[int, tuple[int, Any]] = {}  # it keeps each object alive, so that no id comes twice

    def installed(module: str, name: str) -> str:
        version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
        return f"{module} {name} {version}"

    def apart(member: Any) -> str:
        """A set's order differs between processes, so none of its members may refer to another."""
        known, text = len(seen), repr(describe(member))
        while len(seen) > known:
            seen.popitem()
        return text

    def describe(thing: Any) -> Any:
        if type(thing) in _PLAIN:
            return thing
        if type(thing) is bytes:  # it may be an array's contents
            return hashlib.sha256(thing).digest()
        if type(thing) is tuple:
            return tuple(map(describe, thing))
        if type(thing) in (set, frozenset):
            return {"set": sorted(map(apart, thing))}
        if isinstance(thing, types.CodeType):
            names = (thing.co_names, thing.co_varnames, thing.co_freevars)
            return thing.co_code, names, describe(thing.co_consts)
        if isinstance(thing, types.ModuleType):
            return installed(thing.__name__, "")
        if isinstance(thing, (type, types.FunctionType, MEMOIZED)) and is_importable(thing, own):
            return installed(thing.__module__, thing.__qualname__)
        if isinstance(thing, MEMOIZED) or _is_torch_compiled(thing):
            return describe(thing.__wrapped__)
        if id(thing) in seen:
            return {"again": seen[id(thing)][0]}
        seen[id(thing)] = (len(seen), thing)
        if type(thing) is list:
            return [*map(describe, thing)]
        if type(thing) in (dict, types.MappingProxyType):
            return {"dict": [*map(describe, thing.items())]}
        if isinstance(thing, types.FunctionType):
            code, text, state = take_apart(thing, own)
            state["members"].pop("_decorator_location", None)
            del state["attributes"]["__module__"]  # a script may also be imported
            return describe((code, text, state))
        if isinstance(thing, type):
            members = {name: v for name, v in vars(thing).items() if name not in _DERIVED}
            return describe((thing.__qualname__, thing.__bases__, members))
        if isinstance(thing, enum.Enum):
            return describe((type(thing), thing.name, thing.value))
        parts = reduce(thing)
        if isinstance(parts, str):
            return installed(type(thing).__module__, parts)
        return describe(tuple([*p] if isinstance(p, Iterator) else p for p in parts))

    return hashlib.sha256(repr(describe(root)).encode()).hexdigest()


def _package_of(thing: Any) -> str:
    is_module = isinstance(thing, types.ModuleType)
    return str(getattr(thing, "__name__" if is_module else "__module__", "")).partition(".")[0]


def _reduce_anything(thing: Any) -> Any:
    kind = type(thing)
    if isinstance(thing, property):
        return (thing.fget,)
    if isinstance(thing, (staticmethod, classmethod)):
        return kind, thing.__func__
    with contextlib.suppress(Exception):
        if _package_of(kind) in ("kfarm", "triton", "numba"):  # the rest changes as it is used
            for name in sorted(getattr(thing, "__dict__", {}).keys() & {"__wrapped__", "fn"}):
                return (getattr(thing, name),)
        is_array = hasattr(thing, "__dlpack__") or hasattr(thing, "__cuda_array_interface__")
        if is_array and _package_of(kind) != "numpy":
            return kind, str(getattr(thing, "dtype", "")), str(getattr(thing, "shape", ""))
        return thing.__reduce_ex__(4)
    return kind, getattr(thing, "__dict__", None)  # such as a lock or a file


def identify(root: Any, home: Any) -> str:
    """A digest for the key of a winner of the function `home`. It never raises: what is too large
    or too deep to describe gets a digest that matches no other."""
    count = itertools.count()

    def reduce(thing: Any) -> Any:
        if next(count) > MOST_OBJECTS:
            raise OverflowError
        return _reduce_anything(thing)

    try:
        return digest_of(root, reduce, _package_of(home))
    except Exception:
        return uuid.uuid4().hex


def source_of(value: Any) -> Any:
    """A function's text, so that editing it tunes again."""
    if not callable(value):
        return value
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        code = getattr(value, "__code__", None)
        if not code:
            return getattr(value, "__qualname__", type(value).__qualname__)
        constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
        return repr((code.co_code, code.co_names, constants))


def reads_of(function: Any, home: Any, *parts: str) -> list[Any]:
    """What a function's text does not show, among its "globals", "closure" and "defaults"."""
    with contextlib.suppress(Exception):  # then all of it counts, as for an object
        if isinstance(function, types.FunctionType) and not _is_torch_compiled(function):
            state = take_apart(function, _package_of(home))[2]
            state["defaults"] = dict(enumerate(function.__defaults__ or ()))
            state["defaults"].update(function.__kwdefaults__ or {})
            return [each for part in parts for each in state[part].items() if not _is_shown(*each)]
    return [function] if callable(function) else []


def _is_shown(name: str, value: Any) -> bool:
    """Whether the name says all that matters of the value, as `math` or `kfarm.Launch` does."""
    if not isinstance(value, _CODE):
        return False
    package = _package_of(value)
    names = value.__name__.rpartition(".")[2], _ALIASES.get(value.__name__)
    is_whole = inspect.ismodule(value) or is_importable(value) or inspect.isbuiltin(value)
    return package == "kfarm" or (package in _STABLE and name in names and is_whole)
