"""Triton's private steps before a compile, in the forms that its versions give them."""

from __future__ import annotations

import functools
import hashlib
import re
import traceback
from typing import Any, NamedTuple

import triton
from triton import _utils, knobs
from triton.compiler import ASTSource, compiler, make_backend
from triton.runtime import cache, jit

VERSION = tuple(int(part) for part in re.findall(r"\d+", triton.__version__)[:2])
# The knobs that a call adds to its options, in the versions that have them.
_ADDED = ("instrumentation_mode", "fpsan_homomorphic_casts")

backend_for = functools.cache(make_backend)


def triton_key() -> str:
    return str((cache if VERSION >= (3, 5) else compiler).triton_key())


def cache_key(source: Any, backend: Any, options: Any, variables: dict[str, str]) -> str:
    """The name of a compile in Triton's own cache."""
    if VERSION >= (3, 5):
        key = cache.get_cache_key(source, backend, options, variables)
    else:
        parts = triton_key(), source.hash(), backend.hash(), options.hash()
        key = "-".join((*parts, str(sorted(variables.items()))))
    return hashlib.sha256(key.encode()).hexdigest()


def forget_unfinished_hashes(error: Exception) -> None:
    """A function whose `cache_key` has raised keeps a placeholder as its hash. Triton would then go
    on with a key that is the same for any text, where it should raise the error itself."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is jit.JITFunction.cache_key.fget.__code__:
            frame.f_locals["self"].hash = None


def source_class(function: Any) -> Any:
    if not function.is_gluon():
        return ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


def make_binder(function: Any, target: Any) -> Any:
    return jit.create_function_from_signature(
        function.signature, function.params, backend_for(target)
    )


class Specialized(NamedTuple):
    source: Any
    options: dict[str, Any]
    arguments: dict[str, Any]  # by name, with the defaults


def specialize(
    function: Any, bind: Any, args: tuple[Any, ...], kwargs: dict[str, Any], target: Any
) -> Specialized:
    """What JITFunction.run would pass to triton.compile. It needs no GPU."""
    backend = backend_for(target)
    kwargs = {
        **kwargs,
        "debug": kwargs.get("debug", function.debug) or knobs.runtime.debug,
        **{k: getattr(knobs.compilation, k) for k in _ADDED if hasattr(knobs.compilation, k)},
    }
    arguments, kinds, rest = bind(*args, **kwargs)
    if VERSION >= (3, 5):
        options, *parts = function._pack_args(backend, kwargs, arguments, kinds, rest)
    else:
        options = backend.parse_options(kwargs)
        types, hints = [kind[0] for kind in kinds], [kind[1] for kind in kinds]
        constant = _utils.find_paths_if(types, lambda _, name: name == "constexpr")
        hinted = _utils.find_paths_if(hints, lambda _, hint: isinstance(hint, str))
        parts = [
            dict(zip(function.arg_names, types)),
            {path: _utils.get_iterable_path([*arguments.values()], path) for path in constant},
            {path: backend.parse_attr(_utils.get_iterable_path(hints, path)) for path in hinted},
        ]
    return Specialized(source_class(function)(function, *parts), dict(vars(options)), arguments)
