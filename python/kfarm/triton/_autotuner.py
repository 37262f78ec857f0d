"""Takes over Triton's autotuner on a miss, and adds nothing to a launch that has its winner.

On a miss, Autotuner.run calls check_disk_cache with the key and the pruned configs, if
`cache_results` is true. That calls back into `run`, which calls _bench for each config with the
arguments, picks the least timings, and resets the tensors. So `cache_results` is made true, the
first _bench does the whole sweep, and each _bench returns its own config's share."""

from __future__ import annotations

import atexit
import functools
import threading
from typing import Any, Callable

from triton import knobs
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner

from .._autotune import driver as cuda
from .._errors import Error
from .._run import session as sessions
from .._run.session import Session, untraced
from . import _compiles
from ._compilation import COMPILER
from ._describe import Unsendable
from ._sweep import FAILED, Bench, Sweep
from ._versions import forget_unfinished_hashes

_thread = threading.local()  # `miss` is the one that this thread is serving


class _Winners(dict[Any, Any]):
    """An autotuner's `cache`. A key whose sweep is still compiling is not `in` it, so each call
    comes back to us, but looking that key up gives the config to use meanwhile."""

    def __init__(self, winners: dict[Any, Any]) -> None:
        super().__init__(winners)
        self.meanwhile: dict[Any, Any] = {}

    def __missing__(self, key: Any) -> Any:
        return self.meanwhile[key]


# The sweeps that are compiling in the background, by their session, autotuner and key.
_unfinished: dict[tuple[Session, Any, Any], Sweep] = {}


@atexit.register
def _count_unfinished() -> None:
    for (session, *_), sweep in list(_unfinished.items()):
        if session is sessions.current():
            sweep.has_finished()


def _is_capturing() -> bool:
    device = driver.active.get_current_device()
    stream = driver.active.get_current_stream(device)
    try:
        return bool(stream) and cuda.is_capturing(device, stream)  # the default one cannot capture
    except Error:
        return True  # in doubt, nothing is timed


class _Miss:
    """One call whose key has no winner in this process."""

    def __init__(self, session: Session, tuner: Any, key: Any, configs: list[Any]) -> None:
        self.tuner, self._session, self._key, self._configs = tuner, session, key, configs
        self._timings: dict[int, Any] | None = None  # by id(config); empty if Triton times them
        self._is_later_call = False
        self._saved: list[tuple[Any, Any]] = []  # tensors, and copies of them
        self._was_timed = True
        self._unfinished: Sweep | None = None
        self._planning_error: Exception | None = None

    def serve(self, benchmark: Callable[[], None]) -> bool:
        """Returns whether the config was chosen with no timing."""
        place, tuner = (self._session, self.tuner, self._key), self.tuner
        earlier = _unfinished.get(place)
        if earlier and self._key in getattr(tuner.cache, "meanwhile", ()):
            if not earlier.has_finished() or _is_capturing():
                return True
            self._is_later_call = True
            _unfinished.pop(place).close()
        outer, _thread.miss = getattr(_thread, "miss", None), self
        try:
            benchmark()
        finally:
            _thread.miss = outer
            for tensor, saved in self._saved:
                tensor.copy_(saved)
        if self._planning_error:
            why = f"kfarm cannot follow its call: {self._planning_error!r}"
            self._session.notice(
                "kernel", f"Triton tunes {tuner.base_fn.__name__} by itself, as {why}"
            )
        if self._unfinished:
            _unfinished[place] = self._unfinished
            if not isinstance(tuner.cache, _Winners):
                tuner.cache = _Winners(tuner.cache)
            tuner.cache.meanwhile[self._key] = tuner.cache.pop(self._key)
        return not self._was_timed

    def bench(self, plainly: Bench, config: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if self._timings is None:
            self._timings = {}
            if self._is_later_call:  # Triton zeroes these on a key's first call only
                named = {**self.tuner.nargs, **kwargs}
                self._saved = [(named[n], named[n].clone()) for n in self.tuner.reset_to_zero]
            timings = self._sweep(plainly, args, kwargs)
            self._timings = dict(zip(map(id, self._configs), timings or ()))
        if id(config) in self._timings:
            return self._timings[id(config)]
        return plainly(self.tuner, *args, config=config, **kwargs)

    def _plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sweep | None:
        session, name = self._session, self.tuner.base_fn.__name__
        if kwargs.get("warmup") or _compiles.stands_aside(
            session, driver.active.get_current_target()
        ):
            return None
        try:
            return Sweep(session, self.tuner, self._key, self._configs, args, kwargs)
        except Unsendable as why:
            session.notice("kernel", f"Triton compiles and tunes {name} by itself, as {why}")
        except Exception as error:
            forget_unfinished_hashes(error)
            self._planning_error = error  # most likely the program's own, which Triton will raise
        return None

    def _sweep(self, plainly: Bench, args: tuple[Any, ...], kwargs: Any) -> list[Any] | None:
        """Each config's timings, or None to leave the sweep to Triton."""
        session, sweep, timings = self._session, self._plan(args, kwargs), None
        if not sweep:
            return None
        # What the program's own hook does before a first call cannot be undone on a later one.
        defers = session.background and not (
            self._is_later_call or self.tuner.user_defined_pre_hook
        )
        with session.guard():
            timings = sweep.recall()
            if not timings:
                sweep.submit(shortest_first=defers)
        if timings:
            self._was_timed = False
            return timings
        mishaps = session.mishaps
        try:
            if (
                defers
                and (not sweep.is_built() or _is_capturing())
                and (ready := sweep.first_ready())
            ):
                sweep.release_data()
                self._was_timed, self._unfinished = False, sweep
                return [[0.0] * 3 if each is ready else FAILED for each in sweep.candidates]
            timings = sweep.time(plainly)
        finally:
            if not self._unfinished:
                sweep.close()
        if session.mishaps > mishaps:
            name, why = self.tuner.base_fn.__name__, "a compile was killed or lacked a resource"
            session.notice("unjudged", f"the winner of {name} is not stored, as {why}")
            return timings
        with session.guard():
            timings = sweep.agree(timings)
        return timings


def install() -> None:
    initialize, bench = Autotuner.__init__, Autotuner._bench
    check_disk_cache = Autotuner.check_disk_cache

    @functools.wraps(initialize)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        sessions.current().expect_sweep(COMPILER, len(self.configs))

    @untraced
    @functools.wraps(check_disk_cache)
    def on_miss(self: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> bool:
        session = sessions.current()
        if not session.is_broken and not knobs.runtime.interpret:
            return _Miss(session, self, key, list(configs)).serve(benchmark)
        if vars(self).get("cache_results"):
            return bool(check_disk_cache(self, key, configs, benchmark))
        benchmark()
        return False

    @functools.wraps(bench)
    def _bench(self: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        miss = getattr(_thread, "miss", None)
        if miss and miss.tuner is self:
            return miss.bench(bench, config, args, kwargs)
        return bench(self, *args, config=config, **kwargs)

    def keep_choice(self: Any, value: bool) -> None:
        vars(self)["cache_results"] = value

    Autotuner.__init__, Autotuner._bench, Autotuner.check_disk_cache = __init__, _bench, on_miss
    Autotuner.cache_results = property(lambda _: True, keep_choice)
