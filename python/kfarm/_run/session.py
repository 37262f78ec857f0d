"""One process's dealings with the farm: its workers, its recording, its counts and its notices."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Callable, TypeVar

from .._actions import Action, Build, BuildResult, Pool, Recorder
from .._errors import Error, printable
from .._farm import Farm, read_setting

T = TypeVar("T")

PROGRESS_SECONDS = 5
_WORKER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker.py")


class CacheOnlyError(Error):
    """The program needs something that is not in the cache, and may not compile it."""


def _say(message: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be gone or closed
        sys.stderr.write(f"kfarm: {printable(message)}\n")
        sys.stderr.flush()


def tally(**amounts: float) -> None:
    """Adds to the totals that `kfarm run` reports (cli/run.c), in one write."""
    path = os.environ.get("KFARM_RUN_TALLY")
    lines = "".join(f"{name} {amount:.6f}\n" for name, amount in amounts.items() if amount)
    if path and lines:
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            file.write(lines.encode())  # it fails in a process that outlives the command


@contextlib.contextmanager
def tally_time(name: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        tally(**{name: time.monotonic() - started})


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Keeps torch.compile from tracing the function, should it be called under compiled code."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
        return (disable(function) if disable else function)(*args, **kwargs)

    return call


class Session:
    """Any thread may use it. It loads the library and makes the farm on first need."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings  # those that the KFARM_* variables do not decide
        self.is_broken = False  # the cache cannot be used, so compilers are left to themselves
        # Compiles that failed through the machine's fault. An autotuner passes over those as it
        # does over a config that is wrong, so its winner is stored only if this has not grown.
        self.mishaps = 0
        self._lock = threading.RLock()
        self._farm: Farm | None = None
        self._pools: dict[str, Pool | None] = {}
        self._recorders: dict[str, Recorder] = {}
        self._seen: set[tuple[str, Any]] = set()
        self._waited = 0.0
        self._has_missed = False
        self._widest_sweeps: dict[str, int] = {}  # by compiler

    @property
    def farm(self) -> Farm:
        with self._lock:
            self._farm = self._farm or Farm(**self.settings)
            return self._farm

    @functools.cached_property
    def cache_only(self) -> bool:
        return read_setting("cache_only", self.settings) == "on"

    @functools.cached_property
    def always_compile(self) -> bool:
        return read_setting("always_compile", self.settings) == "on"

    @property
    def background(self) -> bool:
        return bool(os.environ.get("KFARM_RUN_BACKGROUND"))

    @property
    def is_recording(self) -> bool:
        return bool(os.environ.get("KFARM_RUN_RECORD"))

    def is_first(self, purpose: str, subject: Any = None) -> bool:
        with self._lock:
            is_new = (purpose, subject) not in self._seen
            self._seen.add((purpose, subject))
        return is_new

    def notice(self, cause: str, message: str) -> None:
        """Says that something goes on without the farm, once for each cause."""
        tally(fallbacks=1)
        if self.is_first("notice", cause):
            _say(message)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Ends the block quietly if the farm fails in it, and leaves the farm alone afterwards."""
        try:
            yield
        except CacheOnlyError:
            raise
        except (Error, OSError) as error:
            self.is_broken = True
            self.notice("cache", f"going on without the cache: {error}")

    def pool(self, compiler: str) -> Pool | None:
        """None once its workers have turned out not to start."""
        with self._lock:
            if compiler not in self._pools:
                path = [folder for folder in sys.path if isinstance(folder, str)]
                self._pools[compiler] = self.farm.pool([sys.executable, _WORKER, compiler, *path])
            return self._pools[compiler]

    def expect_sweep(self, compiler: str, width: int) -> None:
        """The program has defined a kernel with this many configs."""
        if width > self._widest_sweeps.get(compiler, 1):
            self._widest_sweeps[compiler] = width
            if self._has_missed:
                self.note_miss()

    def note_miss(self) -> None:
        """The cache is cold, so the workers start now, ahead of the sweeps that are likely to come.
        A run that only hits starts none."""
        self._has_missed = True
        with self.guard():
            for compiler, width in list(self._widest_sweeps.items()):
                if not (self.is_broken or self.cache_only) and (pool := self.pool(compiler)):
                    pool.start(width)

    def next_result(self, build: Build, done: int, index: int | None = None) -> BuildResult | None:
        """Waits for that result, or for any new one, and shows progress on a long wait. None means
        that the workers cannot go on, and the caller must compile by itself."""
        compiler, name = build.actions[0].compiler, build.actions[0].name
        while True:
            started, limit = time.monotonic(), max(PROGRESS_SECONDS - self._waited, 0)
            try:
                with tally_time("wait_seconds"):
                    result = build.next(limit) if index is None else build.result(index, limit)
            except Error as error:
                self._pools[compiler] = None
                self.notice("workers", f"compiling without workers: {error}")
                return None
            self._waited += time.monotonic() - started
            if result:
                return result
            self._waited = 0
            _say(f"compiling {name}: {done} of {len(build)} configs are ready")

    def count(self, action: Action, outcome: str, compile_seconds: float = 0) -> None:
        """An action counts once in a process, however often the program comes back to it."""
        if self.is_first("count", action.key):
            tally(**{outcome: 1, "compile_seconds": compile_seconds})

    def refuse(self, action: Action) -> CacheOnlyError:
        self.count(action, "missing")
        config = f" ({action.config})" if action.config else ""
        return CacheOnlyError(
            f"--cache-only (KFARM_CACHE_ONLY) forbids compiling {action.name}{config}, "
            f"which is not in the cache: {self.farm.explain(action)}"
        )

    def record(self, action: Action, role: str, compile_seconds: float = 0) -> None:
        """A replay starts the longest first, so an action is added again once its time is known."""
        path = os.environ.get("KFARM_RUN_RECORD")
        if path and self.is_first("record", (path, action.key, role, bool(compile_seconds))):
            try:
                with self._lock:
                    recorder = self._recorders[path] = self._recorders.get(path) or Recorder(path)
                recorder.add(dataclasses.replace(action, expected_seconds=compile_seconds), role)
            except Error as error:
                self.notice("recording", f"the recording will be incomplete: {error}")


_sessions: dict[tuple[int, str], Session] = {}


def current(**settings: Any) -> Session:
    """A forked child gets a session of its own, since a farm's threads do not follow it."""
    key = (os.getpid(), repr(sorted(settings.items())))
    return _sessions.get(key) or _sessions.setdefault(key, Session(settings))
