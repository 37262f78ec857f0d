"""Describes a kernel as JSON: its text, the helpers that it calls, and the values that they name.

The description is part of the kernel's key, it is what a worker compiles, and it is what a
recording keeps. _rebuild.py reads it. None, bools, integers, finite floats and strings stand for
themselves, a JSON list is a tuple, and any other value is an object with one member, such as
{"constexpr": 4} or {"function": 2}."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import hashlib
import inspect
import math
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton
from triton.language import core
from triton.runtime import jit

from ._versions import VERSION

DottedName = tuple[str, ...]

_TRITON_FOLDER = os.path.dirname(triton.__file__) + os.sep
_CALLABLES = (jit.JITFunction, getattr(jit, "ConstexprFunction", jit.JITFunction))
_PURE_MODULES = ("builtins", "math", "_operator")
_CLASS_MAKERS = ("builtins", "abc", "collections", "dataclasses", "enum", "typing")
_JIT_OPTIONS = ("debug", "noinline", "do_not_specialize", "do_not_specialize_on_alignment")


class Unsendable(Exception):
    """Another process could not be trusted to compile the kernel as this one would."""


def digest(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def in_triton(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "triton"


def is_patched(member: Any) -> bool:
    """Whether a member of one of Triton's modules or classes was written somewhere else."""
    function = getattr(member, "fn" if isinstance(member, _CALLABLES) else "__func__", member)
    if not isinstance(function, types.FunctionType):
        return False
    codes = (getattr(each, "__code__", None) for each in (function, inspect.unwrap(function)))
    return any(code and not code.co_filename.startswith(_TRITON_FOLDER) for code in codes)


def look_up(module: Any, qualified_name: str) -> Any:
    return functools.reduce(
        lambda at, name: getattr(at, name, None), qualified_name.split("."), module
    )


@functools.cache
def _dtype_names() -> dict[int, str]:
    return {id(value): name for name, value in vars(core).items() if isinstance(value, core.dtype)}


@functools.cache
def _file_digest(path: str) -> str:
    return digest(Path(path).read_bytes())


def _dotted_names(roots: list[Any]) -> tuple[set[DottedName], set[str]]:
    """The names that these nodes read, and those that they assign to. Every run pays for this, and
    ast.walk would be slower."""
    read, assigned, pending = set[DottedName](), set[str](), [*roots]
    while pending:
        node: Any = pending.pop()
        attributes: DottedName = ()
        while type(node) is ast.Attribute:
            node, attributes = node.value, (node.attr, *attributes)
        if type(node) is ast.Name:
            read.add((node.id, *attributes))
            if type(node.ctx) is ast.Store:
                assigned.add(node.id)
        elif type(node) is list:
            pending += node
        elif type(node) in (ast.Import, ast.ImportFrom):
            raise Unsendable("it has an import statement")
        elif isinstance(node, ast.AST):
            pending += [getattr(node, field, None) for field in node._fields]
    return read, assigned


@functools.lru_cache(maxsize=1024)
def _names_in(text: str) -> tuple[dict[str, Any], set[str]]:
    """The dotted names that a function may take from outside, as a tree of dictionaries in which
    "" ends a name, and the names of its local variables."""
    function: Any = ast.parse(text).body[0]
    head, _ = _dotted_names([function.args, function.returns])
    body, assigned = _dotted_names(function.body)
    parameters = {each.arg for each in (*function.args.args, *function.args.kwonlyargs)}
    tree: dict[str, Any] = {}
    for name in sorted(head | {name for name in body if name[0] not in parameters}):
        functools.reduce(lambda branch, part: branch.setdefault(part, {}), (*name, ""), tree)
    return tree, assigned


def _layout(callable_: Any) -> dict[str, int]:
    """Where the text stands in its file, which a binary's line table shows."""
    lines = callable_.raw_src if VERSION >= (3, 5) else _source_lines(callable_.fn)
    above = next(at for at, line in enumerate(lines) if line.lstrip().startswith("def "))
    indent = len(lines[above]) - len(lines[above].lstrip())
    return {"line": callable_.starting_line_number, "decorator_lines": above, "indent": indent}


@functools.lru_cache(maxsize=1024)
def _source_lines(function: Any) -> list[str]:
    return inspect.getsourcelines(function)[0]


def _has_methods(kind: type) -> bool:
    """Whether a class has code of its author's, besides what enum or namedtuple gave it."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return any(
        isinstance(member, (property, *_CALLABLES)) or inspect.isfunction(member)
        for member in members
        if getattr(member, "__module__", None) == kind.__module__ or isinstance(member, property)
    )


def _state_of(code: Any) -> Iterator[tuple[str, Any]]:
    """What an imported class or builtin holds or reads, which its file need not show: a value may
    come from the environment, or have been assigned since."""
    if not isinstance(code, type):
        function = inspect.unwrap(code)
        for name in function.__code__.co_names:
            value = None if _is_pythons(name) else function.__globals__.get(name)
            if isinstance(value, (int, float, str, core.constexpr, core.dtype, *_CALLABLES)):
                yield name, value
        return
    if issubclass(code, enum.Enum):
        yield from ((name, member.value) for name, member in code.__members__.items())
    for base in code.__mro__:
        if in_triton(base.__module__) or base.__module__ in _CLASS_MAKERS:
            continue
        for name, member in vars(base).items():
            for each in member if name == "hash_attrs" else [member]:  # an aggregate's methods
                each = getattr(each, "fget" if isinstance(each, property) else "__func__", each)
                if isinstance(each, _CALLABLES):
                    yield name, each
                elif inspect.isfunction(each):
                    if is_patched(each) and each.__module__ not in _CLASS_MAKERS:
                        yield from _state_of(each)
                elif not (_is_pythons(name) or hasattr(type(each), "__get__")):
                    yield name, each


def _is_pythons(name: str) -> bool:
    return name.startswith("_abc_") or (name.startswith("_") and name.endswith("_"))


class Description:
    """Of a kernel, which is function 0, and of whatever `encode` is given afterwards."""

    def __init__(self, kernel: Any = None) -> None:
        self.functions: list[dict[str, Any]] = []
        self.scopes: list[dict[str, Any]] = []  # one for each module that has a function here
        # Triton's key misses some values that a kernel can read, such as `config.SCALE`, and
        # which of Triton's own functions or modules a name stands for.
        self.in_tritons_key = True
        self._function_numbers: dict[int, int] = {}
        self._scope_numbers: dict[int, int] = {}
        self._imported: list[Any] = []  # the classes and builtins that travel by name
        self._hashed: set[str] = set()
        if kernel is None:
            return
        _ = kernel.cache_key  # this fills used_global_vals
        self._hashed = {name for name, _ in kernel.used_global_vals} if VERSION >= (3, 5) else set()
        self._add_function(kernel)

    def imported_values(self) -> list[Any]:
        """For the key alone. A worker imports the code, and declines if it finds other values."""
        if not self._imported:
            return []
        aside = Description()
        aside._imported = [*self._imported]
        state = [  # this goes on to the classes that it meets
            [name, aside.encode(value)]
            for code in aside._imported
            for name, value in _state_of(code)
        ]
        parts = ("text", "closure", "defaults")
        return [state, aside.scopes, [[f[part] for part in parts] for f in aside.functions]]

    def _add_function(self, callable_: Any) -> int:
        if id(callable_) in self._function_numbers:
            return self._function_numbers[id(callable_)]
        number = self._function_numbers[id(callable_)] = len(self.functions)
        function, made = callable_.fn, dict[str, Any]()
        self.functions.append(made)
        scope = self._scope_numbers.setdefault(id(callable_.__globals__), len(self.scopes))
        if scope == len(self.scopes):
            self.scopes.append({})
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        closure: dict[str, Any] = {}
        names, assigned = _names_in(callable_.src)
        for name, below in names.items():
            if name not in cells and name not in callable_.__globals__:
                continue
            value = cells[name].cell_contents if name in cells else callable_.__globals__[name]
            # A local may share its name with any global, such as a script's tensor.
            if name not in assigned or isinstance(value, core.constexpr):
                self._add_name(closure if name in cells else self.scopes[scope], name, value, below)
        if isinstance(callable_, jit.JITFunction):
            made["kind"] = "gluon" if callable_.is_gluon() else "jit"
            made["options"] = {key: self.encode(getattr(callable_, key)) for key in _JIT_OPTIONS}
            made["annotations"] = {p.name: p.annotation for p in callable_.params if p.annotation}
        made.update(
            _layout(callable_),
            module=function.__module__,
            name=function.__qualname__,
            file=function.__code__.co_filename,
            text=callable_.src,
            scope=scope,
            closure=closure,
            defaults=self.encode((function.__defaults__, function.__kwdefaults__)),
        )
        return number

    def _add_name(
        self,
        into: dict[str, Any],
        name: str,
        value: Any,
        below: dict[str, Any],
        nested: bool = False,
    ) -> None:
        """A module that is not Triton's travels as just the members that are named."""
        if not isinstance(value, types.ModuleType):
            into[name] = self.encode(value)
            is_hashed = isinstance(value, core.constexpr) and not nested and name in self._hashed
            self.in_tritons_key &= isinstance(value, _CALLABLES) or (is_hashed and is_plain(value))
        elif in_triton(value.__name__):
            _refuse_patches(value, below)
            self.in_tritons_key &= name in ("tl", "gl", value.__name__.rpartition(".")[2])
            into[name] = {"triton": [value.__name__, ""]}
        elif "" in below:
            raise Unsendable(f"it uses the module {value.__name__} as a value")
        else:
            members = into.setdefault(name, {"module": [value.__name__, {}]})["module"][1]
            for member, further in below.items():
                self._add_name(members, member, getattr(value, member), further, nested=True)

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is tuple:
            return [self.encode(item) for item in value]
        if kind is list:
            return {"list": self.encode(tuple(value))}
        if kind is dict:
            return {"dict": self.encode(tuple(value.items()))}
        if kind is core.constexpr:
            return {"constexpr": self.encode(value.value)}
        if id(value) in _dtype_names():  # by name, so that `is` keeps its meaning
            return {"dtype": _dtype_names()[id(value)]}
        if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType, *_CALLABLES)):
            return self._encode_code(value)
        if isinstance(value, enum.Enum) or (
            kind.__module__.startswith("triton._C") and hasattr(kind, "__members__")
        ):
            return {"member": [self.encode(kind), value.name]}
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return {"namedtuple": [self.encode(kind), self.encode(tuple(value))]}
        if kind.__module__ == "numpy" and value.shape == () and value.dtype.kind in "biuf":
            return {"numpy": [value.dtype.name, self.encode(value.item())]}
        is_record = in_triton(kind.__module__) or dataclasses.is_dataclass(value)
        if is_record and hasattr(value, "__dict__"):  # such as a pointer's type, or a layout
            return {"object": [self.encode(kind), self.encode(vars(value))]}
        raise Unsendable(f"it names a {kind.__module__}.{kind.__qualname__}")

    def _encode_code(self, code: Any) -> Any:
        module, name = code.__module__, code.__qualname__
        is_named = look_up(sys.modules.get(module), name) is code
        if is_named and in_triton(module) and not is_patched(code):
            return {"triton": [module, name]}
        if is_named and module in _PURE_MODULES:
            return {"import": [module, name, ""]}
        if type(code) in _CALLABLES or (
            isinstance(code, _CALLABLES) and in_triton(type(code).__module__)
        ):
            return {"function": self._add_function(code)}
        if isinstance(code, type) and not _has_methods(code):
            if issubclass(code, enum.Enum) and code.__mro__[1].__module__ == "enum":
                members = tuple((key, member.value) for key, member in code.__members__.items())
                return {"enum": [code.__name__, code.__mro__[1].__name__, self.encode(members)]}
            if issubclass(code, tuple) and not getattr(code, "_field_defaults", True):
                return {"fields": [code.__name__, [*code._fields]]}  # type: ignore[attr-defined]
        # Any other function may ask the machine or the environment, which differ for a worker.
        is_language = isinstance(code, type) or hasattr(code, "__triton_builtin__")
        file = getattr(sys.modules.get(module), "__file__", None)
        if is_named and is_language and file and module not in ("__main__", "__mp_main__"):
            self.in_tritons_key = False
            if code not in self._imported:
                self._imported.append(code)
            return {"import": [module, name, _file_digest(file)]}
        raise Unsendable(f"it names {module}.{name}, which a worker cannot import")


def is_plain(value: Any) -> bool:
    """Whether its str(), which is what Triton's key has of a constant, says all of it."""
    if isinstance(value, core.constexpr):
        return is_plain(value.value)
    if isinstance(value, (tuple, list)):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, core.dtype)


def _refuse_patches(module: Any, names: dict[str, Any]) -> None:
    for name, below in names.items():
        member = getattr(module, name, None)
        if isinstance(member, types.ModuleType):
            _refuse_patches(member, below)
        elif is_patched(member):
            raise Unsendable(f"the program has replaced {module.__name__}.{name}")


@functools.cache
def package_digest(location: str) -> str:
    """Of all the Python files of an installed package, or of a module that is one file."""
    root = Path(location)
    files = sorted(root.rglob("*.py")) if root.is_dir() else [root]
    return digest("".join(digest(file.read_bytes()) for file in files if file.is_file()))


def package_location(spec: Any) -> str:
    return str(next(iter(spec.submodule_search_locations or ()), spec.origin))


def packages_of(description: Description) -> dict[str, dict[str, str]]:
    """Where the functions came from, so that a replay can tell when one has been upgraded."""
    packages = {}
    for function in description.functions:
        name = function["module"].partition(".")[0]
        specs = [
            getattr(sys.modules.get(at), "__spec__", None) for at in (function["module"], name)
        ]
        if all(specs) and not name.startswith("__"):
            location = package_location(specs[1])
            packages[name] = {"in": os.path.dirname(location), "digest": package_digest(location)}
    return packages
