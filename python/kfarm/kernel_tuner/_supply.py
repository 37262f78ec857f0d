"""Compiles ahead of Kernel Tuner's runner."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import Error
from .._farm import shared_farm
from .._results import Result
from ._request import Compiler, Request, Unserved, make_specs

# Kernel Tuner skips a config whose error has these words.
TOO_MUCH_SHARED = "uses too much shared data"
AHEAD_EACH_CORE, AHEAD_EACH_CORE_IN_A_HURRY, MOST_AHEAD = 32, 2, 512


class TooMuchShared(Exception):
    """NVRTC's assembler refused the config's static shared memory. Carries the log."""


@dataclass
class Counts:
    served: int = 0  # compiles that the farm answered
    own: int = 0  # compiles that went to Kernel Tuner's own compiler
    compiled: int = 0  # the rest count the farm's configs, as a sweep's summary does
    shared: int = 0
    cached: int = 0
    failed: int = 0


def _upcoming(runner: Any, space: list[Any], options: Any) -> Iterator[Request]:
    """What the runner will compile, made by the same code that it will use."""
    known = options.cache or {}
    for element in space:
        if ",".join(map(str, element)) in known:
            continue
        params = dict(zip(options.tune_params, element))
        try:
            instance = runner.dev.create_kernel_instance(
                runner.kernel_source, runner.kernel_options, params, False
            )
        except Exception:  # the runner meets it again, in its turn
            continue
        if hasattr(instance, "kernel_string"):
            yield Request(instance.name, instance.kernel_string)


class Supply:
    """The binaries for one list of configs. They are found by the whole text that Kernel Tuner
    asks to compile, so a wrong guess at what comes next costs only time.

    A batch is finished before any of it is handed over: Kernel Tuner times launches from the host,
    and busy cores would show in its results."""

    def __init__(
        self,
        runner: Any,
        space: list[Any],
        options: Any,
        settings: Mapping[str, Any],
        counts: Counts,
    ) -> None:
        self._budget = getattr(options, "budget", None)
        self._upcoming = _upcoming(runner, space, options)
        self._settings, self._counts = settings, counts
        self._ready: dict[tuple[Compiler, Request], Result | Error] = {}

    def _batch_size(self) -> int:
        timed = getattr(self._budget, "time_limit", None) is not None
        each = AHEAD_EACH_CORE_IN_A_HURRY if timed else AHEAD_EACH_CORE
        size = min(each * len(os.sched_getaffinity(0)), MOST_AHEAD)
        # The config at hand has been counted already.
        return (
            int(min(size, self._budget.get_evaluations_remaining() + 1)) if self._budget else size
        )

    def _compile(self, requests: list[Request], compiler: Compiler) -> None:
        farm = shared_farm(**{**self._settings, "nvrtc": compiler.nvrtc, "shard": "0/1"})
        sweeps = []
        try:
            for spec, members in make_specs(requests, compiler):
                sweeps.append((farm.submit(spec, arch=compiler.arch), members))
            for sweep, members in sweeps:
                summary = sweep.wait()
                for name in ("compiled", "shared", "cached", "failed"):
                    setattr(
                        self._counts, name, getattr(self._counts, name) + getattr(summary, name)
                    )
                for result in sweep.results():
                    self._ready[compiler, members[frozenset(result.config.items())]] = result
        finally:
            for sweep, _ in sweeps:
                sweep.cancel()

    def fetch(self, request: Request, compiler: Compiler) -> tuple[bytes, str]:
        """The cubin and the kernel's mangled name."""
        if (compiler, request) not in self._ready:
            ahead = itertools.islice(self._upcoming, self._batch_size())
            requests = list(dict.fromkeys([request, *ahead]))
            self._ready.clear()
            try:
                self._compile(requests, compiler)
            except Error as error:
                for other in requests:
                    self._ready.setdefault((compiler, other), error)
        result = self._ready[compiler, request]
        if isinstance(result, Error):
            raise Unserved(str(result))
        if result.status == "compile_error" and TOO_MUCH_SHARED in result.log:
            raise TooMuchShared(result.log)
        if not result.ok:
            raise Unserved(f"the farm's compile ended with {result.status}")
        try:
            return result.cubin(), result.symbol
        except Error as error:
            raise Unserved(str(error)) from None
