"""One compile, and its key in Triton's cache. The host and the worker each work it out."""

from __future__ import annotations

import functools
import hashlib
import os
from typing import Any

import triton
from triton import knobs
from triton._C import libtriton
from triton.compiler import ASTSource, make_backend
from triton.runtime import cache
from triton.runtime.jit import create_function_from_signature

# Those that reach the compiler. Code may set them without a trace in the environment.
KNOB_GROUPS = ("cache", "compilation", "language", "nvidia", "amd")
# The knobs that a call adds to its options, in the versions that have them.
ADDED = ("instrumentation_mode", "fpsan_homomorphic_casts")


def _installation() -> tuple[str, int, int]:
    status = os.stat(libtriton.__file__)
    return os.path.realpath(libtriton.__file__), status.st_size, status.st_mtime_ns


INSTALLATION = _installation()


@functools.cache
def _backend(target: Any) -> Any:
    return make_backend(target)


def _source_class(function: Any) -> Any:
    if not function.is_gluon():
        return ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


class Unit:
    """Specializes a call as JITFunction.run does, but needs no GPU."""

    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], target: Any
    ) -> None:
        backend = _backend(target)
        kwargs = {
            **kwargs,
            "debug": kwargs.get("debug", function.debug) or knobs.runtime.debug,
            **{k: getattr(knobs.compilation, k) for k in ADDED if hasattr(knobs.compilation, k)},
        }
        bind = create_function_from_signature(function.signature, function.params, backend)
        options, *specialized = function._pack_args(backend, kwargs, *bind(*args, **kwargs))
        self.target = target
        self.source = _source_class(function)(function, *specialized)
        # triton.compile parses them a second time.
        self.options = backend.parse_options(dict(vars(options)))
        variables = libtriton.get_cache_invalidating_env_vars()
        key = cache.get_cache_key(self.source, backend, self.options, variables)
        self.key = hashlib.sha256(key.encode()).hexdigest()

    def is_cached(self) -> bool:
        name = f"{self.source.name[:150]}.json"
        return name in (cache.get_cache_manager(self.key).get_group(name) or {})

    def compile(self) -> Any:
        return triton.compile(self.source, target=self.target, options=dict(vars(self.options)))
