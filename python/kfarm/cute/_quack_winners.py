"""Keeps the timings of quack's autotuner in kfarm's cache, by GPU model, so that they travel in a
bundle. quack still does the timing, and picks the winner from them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Callable

from .._actions import Action, Entry
from .._autotune import driver
from .._run import session as sessions
from .._run.session import tally, tally_time, untraced
from ._dsl import COMPILER, FORMAT, digest, is_known, to_json, toolchain

_BLOB = "timings.json"
_PARAMETERS = ["self", "tuning_key", "configs", "bench_fn"]


def _winner_action(tuner: Any, key: Any, configs: Sequence[Any]) -> Action:
    from quack.cache import jit

    function = inspect.unwrap(tuner.fn)
    arch, gpu = driver.model_of(sys.modules["torch"].cuda.current_device())
    request = {
        "format": FORMAT,
        "winner_of": function.__qualname__,
        "file": digest(Path(inspect.getfile(function)).read_bytes()),
        "quack": jit._compute_source_fingerprint(),
        "dispatch": [os.environ.get(name) for name in ("QUACK_ARCH", "CUTE_DSL_ARCH")],
        "gpu": gpu,
        "key": str(key),
        "configs": digest(to_json([*map(str, configs)])),
    }
    name = f"winner of {function.__name__}"
    return Action(COMPILER, toolchain(), to_json(request), name, arch, str(key))


def _shortages() -> int:
    """How often PyTorch has run out of GPU memory."""
    with contextlib.suppress(RuntimeError):  # an allocator of the program's own keeps no count
        return int(sys.modules["torch"].cuda.memory_stats().get("num_ooms", 0))
    return 0


def _serve(tuner: Any, action: Action, key: Any, configs: Sequence[Any], bench: Any) -> None:
    session, entry = sessions.current(), None
    is_forced = session.always_compile or os.environ.get("QUACK_FORCE_CACHE_UPDATE")
    with session.guard():
        entry = None if is_forced else session.farm.get(action)
    if entry:
        tally(winners_reused=1)
        tuner.bench_time = 0
    else:
        shortages = _shortages() + session.mishaps
        with tally_time("timing_seconds"):
            bench()
        tally(timed=len(configs))
        timings = [tuner.configs_timings[config] for config in configs]
        failed = [math.isinf(t if isinstance(t, float) else t[0]) for t in timings]
        has_lacked = _shortages() + session.mishaps > shortages
        if all(failed) or (any(failed) and (session.cache_only or has_lacked)):
            return  # to quack, a kernel that was refused or lacked memory is one that does not work
        entry = Entry({_BLOB: to_json(timings)})
        with session.guard():
            if is_forced:
                session.farm.put(action, entry)
            else:
                entry = session.farm.put_if_absent(action, entry)
    session.record(action, "measured")
    tuner.configs_timings = dict(zip(configs, json.loads(entry.blobs[_BLOB])))
    tuner.cache[key] = min(configs, key=tuner.configs_timings.get)


def install() -> None:
    tuner_class = sys.modules["quack.autotuner"].Autotuner
    original = tuner_class.check_disk_cache
    if hasattr(original, "__kfarm__") or not is_known():
        return
    if list(inspect.signature(original).parameters) != _PARAMETERS:
        raise TypeError("its autotuner is not one that kfarm knows")

    @untraced
    @functools.wraps(original)
    def check_disk_cache(tuner: Any, key: Any, configs: Any, bench: Callable[[], None]) -> None:
        session, action = sessions.current(), None
        try:
            if key and not session.is_broken:
                action = _winner_action(tuner, key, configs)
        except Exception as error:
            session.notice("quack", f"quack stores its winners by itself: {error}")
        if action:
            _serve(tuner, action, key, configs, bench)
        else:
            original(tuner, key, configs, bench)

    check_disk_cache.__kfarm__ = True  # type: ignore[attr-defined]
    tuner_class.check_disk_cache = check_disk_cache
