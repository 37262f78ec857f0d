"""The stored timings of a sweep, from which Triton picks the same winner again."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import json
from collections.abc import Sequence
from typing import Any

from triton.language import core
from triton.runtime import driver
from triton.runtime.autotuner import Heuristics

from .._actions import Action
from .._fingerprint import identify, reads_of
from ._compilation import COMPILER, FORMAT, to_json
from ._describe import Unsendable, digest


def _text(value: Any) -> str:
    """Only for a value whose text says all of it. A tensor's does not, and would be its data."""
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, core.constexpr):
        return _text(value.value)
    is_dtype = isinstance(value, core.dtype) or type(value).__name__ in ("dtype", "device")
    is_scalar = type(value).__module__ == "numpy" and value.shape == ()
    if value is None or is_dtype or is_scalar or isinstance(value, (int, float, str, enum.Enum)):
        return repr(value)
    if hasattr(value, "cache_key"):  # a function that is passed as a constexpr
        return str(value.cache_key)
    raise Unsendable(f"its key or a config holds a {type(value).__qualname__}")


def _code(function: Any, home: Any) -> Any:
    """A function without what it closes over. For a grid that is the call's sizes, of which only
    those in the autotuner's key select a winner."""
    while isinstance(function, functools.partial):
        function = function.func
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        return type(function) if callable(function) else None
    return function.__code__, reads_of(function, home, "globals")


@functools.cache
def _gpu(active: Any, device: int) -> str:
    """The model's name, with the sizes that tell its partitions apart."""
    sizes = active.utils.get_device_properties(device)
    name = "GPU"
    with contextlib.suppress(AttributeError, ImportError):  # only PyTorch gives Triton the name
        name = active.get_device_interface().get_device_name(device)
    keyed = ("multiprocessor_count", "max_shared_mem", "mem_bus_width")
    return " ".join([name, *(f"{size}={sizes[size]}" for size in keyed if size in sizes)])


def winner_action(
    tuner: Any, key: Any, grid: Any, configs: Sequence[Any], actions: Sequence[Action]
) -> Action:
    """The key covers every config's binary, so it also covers what the autotuner's `key` leaves
    out and the compiler sees, such as a constexpr or an alignment. Raises Unsendable."""
    described = [
        [digest(action.request), _text(sorted(config.kwargs.items()))]
        for config, action in zip(configs, actions)
    ]
    home, inner, heuristics = tuner.base_fn, tuner.fn, []
    while isinstance(inner, Heuristics):  # one may give an argument that is not compiled in
        heuristics += [_code(each, home) for each in inner.values.values()]
        inner = inner.fn
    hooks = (
        _code(grid, home),
        heuristics,
        _code(tuner.do_bench, home),  # a subclass or the driver may have its own
        tuner._do_bench,
        [config.pre_hook for config in configs],
        tuner.pre_hook if tuner.user_defined_pre_hook else None,
        tuner.post_hook if tuner.user_defined_post_hook else None,
    )
    request = {
        "format": FORMAT,
        "winner_of": actions[0].name,
        "gpu": _gpu(driver.active, driver.active.get_current_device()),
        "key": _text(key),
        "key_names": [*tuner.keys],
        "configs": digest(to_json(described)),
        "hooks": [identify(hooks, home), tuner.reset_to_zero, tuner.restore_value],
    }
    name, first = f"winner of {actions[0].name}", actions[0]
    return Action(COMPILER, first.toolchain, to_json(request), name, first.arch, _text(key))


def pack(timings: Sequence[Any], compile_seconds: Sequence[float]) -> dict[str, bytes]:
    """Raises TypeError or ValueError if a benchmark's results are not numbers."""
    stored = {"timings": timings, "compile_seconds": compile_seconds}
    return {"timings.json": json.dumps(stored, default=float).encode()}


def unpack(blobs: Any) -> tuple[list[Any], list[float]]:
    stored = json.loads(blobs["timings.json"])
    return stored["timings"], stored["compile_seconds"]
