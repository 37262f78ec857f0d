"""One autotune sweep: compiles its configs on the farm, and times them as they arrive."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
import math
import operator
from collections.abc import Iterator
from typing import Any, Callable

import triton
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from .._actions import Action, Build, BuildResult, Entry
from .._errors import Error
from .._race import Race
from .._run.session import CacheOnlyError, Session, tally, tally_time
from . import _compiles, _stubs, _winners
from ._calls import tuned_calls
from ._compilation import COMPILER, Compilation, to_json
from ._describe import Unsendable, digest, is_patched
from ._versions import specialize

Bench = Callable[..., Any]  # Triton's own Autotuner._bench
FAILED = [math.inf] * 3


@dataclasses.dataclass(eq=False)
class Candidate:
    config: Any
    compilation: Compilation
    action: Action
    arguments: dict[str, Any]
    binary: str | None = None  # a digest of its cubin and of how that is launched
    compile_seconds: float = 0
    timings: Any = None  # what the benchmark returned; None until it has been tried
    launch: Callable[[], object] | None = None  # with the hooks around it, as Triton times it


class Sweep:
    """The constructor specializes each config as its launch would. It raises Unsendable if the
    farm cannot serve the sweep, and anything that a hook or a heuristic raises."""

    def __init__(
        self,
        session: Session,
        tuner: Any,
        key: Any,
        configs: list[Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._session, self._tuner, self._args, self._kwargs = session, tuner, args, kwargs
        self._device, target = (
            driver.active.get_current_device(),
            driver.active.get_current_target(),
        )
        self.candidates: list[Candidate] = []
        self._build: Build | None = None
        self._taken = 0  # results, from the build
        with contextlib.closing(tuned_calls(tuner, args, kwargs, configs)) as calls:
            for function, values, named, config in calls:
                named = {k: v for k, v in named.items() if k not in ("grid", "warmup")}
                bind = function.device_caches[self._device][-1]
                call = specialize(function, bind, values, named, target)
                compilation = Compilation(call.source, target, call.options)
                action = compilation.make_action(session.is_recording)
                self.candidates.append(Candidate(config, compilation, action, call.arguments))
        if [id(each.config) for each in self.candidates] != [*map(id, configs)]:
            raise Unsendable("it has one autotuner inside another")
        self._function = function
        self._winner: Action | None = None
        with contextlib.suppress(Unsendable):  # then each process times it
            actions = [each.action for each in self.candidates]
            self._winner = _winners.winner_action(tuner, key, kwargs.get("grid"), configs, actions)

    def recall(self) -> list[Any] | None:
        """The stored timings, if there are any."""
        if not self._winner or self._session.always_compile:
            return None
        entry = self._session.farm.get(self._winner)
        if not entry:
            return None
        timings, seconds = _winners.unpack(entry.blobs)
        self._session.record(self._winner, "measured")
        for each, compile_seconds in zip(self.candidates, seconds):
            self._session.record(each.action, "candidate", compile_seconds)
        winners_own = seconds[timings.index(min(timings))]  # it is counted when it is loaded
        tally(winners_reused=1, compile_seconds=sum(seconds) - winners_own)
        return timings

    def agree(self, timings: list[Any]) -> list[Any]:
        """Stores the timings. If another rank was first, its timings are returned instead."""
        try:
            blobs = _winners.pack(timings, [each.compile_seconds for each in self.candidates])
            has_winner = min(timings) not in (FAILED, math.inf)
        except (TypeError, ValueError):
            return timings
        if not self._winner or not has_winner:
            return timings
        if self._session.always_compile:
            self._session.farm.put(self._winner, Entry(blobs))
        kept = self._session.farm.put_if_absent(self._winner, Entry(blobs)).blobs
        self._session.record(self._winner, "measured")
        return timings if kept == blobs else _winners.unpack(kept)[0]

    def submit(self, shortest_first: bool = False) -> None:
        session, actions = self._session, [each.action for each in self.candidates]
        for each in self.candidates:
            session.record(each.action, "candidate")
            _compiles.adopt(session, each.compilation, each.action)
        if shortest_first:
            actions = [
                dataclasses.replace(a, expected_seconds=1 / a.expected_seconds) for a in actions
            ]
        self._build = session.farm.compile(actions, session.pool(COMPILER))
        for each in self.candidates:
            _stubs.build_ahead(session, each.compilation.source)

    def _count(self, result: BuildResult) -> Candidate:
        candidate = self.candidates[result.index]
        self._taken += 1
        if result.status == "ok":
            candidate.compile_seconds = result.compile_seconds
            self._session.count(candidate.action, result.origin, result.compile_seconds)
            self._session.record(candidate.action, "candidate", result.compile_seconds)
            if result.origin != "cached":
                self._session.note_miss()
        return candidate

    def _arrivals(self, in_order: bool = False) -> Iterator[Candidate]:
        """Gives every candidate once. One that the farm did not build is left to triton.compile,
        which compiles it or raises Triton's own exception when it is launched."""
        session, left = self._session, dict(enumerate(self.candidates))
        while left and self._build and not session.is_broken:
            result = session.next_result(self._build, self._taken, min(left) if in_order else None)
            if not result:
                break
            candidate = self._count(result)
            if result.status == "ok":
                with session.guard():
                    entry = self._build.entry(result.index)
                    _compiles.deliver(candidate.compilation, candidate.action, entry)
                    candidate.binary = _binary(entry)
            elif result.status in ("crashed", "timeout"):
                why = "its worker failed: " + result.log.strip().rpartition("\n")[2]
                session.notice(
                    "workers", f"Triton compiles {result.action.name} by itself, as {why}"
                )
            yield left.pop(result.index)
        yield from left.values()

    def first_ready(self) -> Candidate | None:
        """The first config that is compiled and fits the GPU. The rest go on, behind other work."""
        for candidate in self._arrivals():
            compilation = candidate.compilation
            if candidate.binary and self._build:
                with contextlib.suppress(OutOfResources), _compiles.trying_configs():
                    options = dict(vars(compilation.options))
                    triton.compile(compilation.source, compilation.target, options)._init_handles()
                    self._build.set_priority(-1)
                    return candidate
        return None

    def is_built(self) -> bool:
        """Whether every config was in the cache, or has been compiled by now."""
        with contextlib.suppress(Error):
            return not self._build or self._build.wait(0) is not None
        return True

    def release_data(self) -> None:
        """A sweep that goes on in the background must not keep the call's tensors alive."""
        self._args, self._kwargs = (), {}
        for each in self.candidates:
            each.arguments = {}

    def has_finished(self) -> bool:
        """Counts what has been compiled since the last look. It does not wait."""
        with contextlib.suppress(Error):  # the workers have failed, which a later sweep will say
            while self._build and self._taken < len(self.candidates):
                result = self._build.next(0)
                if not result:
                    return False
                self._count(result)
        return True

    def close(self) -> None:
        if self._build:
            self._build.close()

    def _identity(self, candidate: Candidate) -> bytes | None:
        """Equal for two configs only if their launches do the same on the GPU."""
        if not candidate.binary:
            return None
        hook, grid = candidate.config.pre_hook, self._kwargs["grid"]
        passed = [candidate.arguments[p.name] for p in self._function.params if not p.is_constexpr]
        if hook or self._tuner.user_defined_pre_hook or self._tuner.user_defined_post_hook:
            passed = [hook, *candidate.arguments.values(), *candidate.config.kwargs.values()]
        else:
            # A size may be NumPy's, and another config's may then reuse its `id`.
            passed += map(operator.index, grid(candidate.arguments) if callable(grid) else grid)
        plain = (int, float, str)
        return repr(
            [candidate.binary, *(v if isinstance(v, plain) else id(v) for v in passed)]
        ).encode()

    def _time_in_order(self, bench: Bench) -> None:
        """The program's own benchmark may talk to other ranks, so it gets Triton's order."""
        timed: dict[bytes | None, Any] = {}
        for each in self._arrivals(in_order=True):
            identity = self._identity(each)
            if not identity or identity not in timed:
                with tally_time("timing_seconds"):
                    timed[identity] = self._bench(bench, self._tuner, each)
                tally(timed=_has_run(timed[identity]))
            each.timings = timed[identity]

    def _bench(self, bench: Bench, tuner: Any, candidate: Candidate) -> Any:
        return bench(tuner, *self._args, config=candidate.config, **self._kwargs)

    def _try(self, bench: Bench, candidate: Candidate) -> None:
        """Launches it once through Triton's _bench, which knows the failures to pass over, and
        keeps the function that Triton would have timed."""

        def keep(launch: Callable[[], object], **_: Any) -> None:
            launch()
            candidate.launch = launch

        tuner = copy.copy(self._tuner)
        tuner.do_bench = keep
        candidate.timings = FAILED
        self._bench(bench, tuner, candidate)

    def _race(self, bench: Bench) -> None:
        scratch = driver.active.get_empty_cache_for_benchmark()
        size = scratch.numel() * scratch.element_size()
        stream = driver.active.get_current_stream(self._device)
        race: Race[Any] = Race(
            lambda c: c.launch(), stream=stream, scratch=(scratch.data_ptr(), size)
        )
        with race:
            for each in self._arrivals():
                with tally_time("timing_seconds"):
                    try:
                        self._try(bench, each)
                    except Exception:
                        # Triton would raise the failure of the earliest config that has one.
                        for earlier in self.candidates[: self.candidates.index(each)]:
                            if earlier.timings is None:
                                self._try(bench, earlier)
                        raise
                    if each.launch:
                        race.add(each, self._identity(each))
            with tally_time("timing_seconds"):
                winner, results = race.finish(), race.results()
        tally(timed=len({result.timed_as for result in results}))
        for result in results:
            result.candidate.timings = [
                us / 1000 for us in (result.time_us, result.q20_us, result.q80_us)
            ]
        for result in results:
            # Triton takes the least, and a loser's time may be from an earlier, luckier round.
            if result.candidate is not winner and winner:
                timings = result.candidate.timings
                timings[0] = max(timings[0], math.nextafter(winner.timings[0], math.inf))

    def _has_raced(self, bench: Bench) -> bool:
        try:
            self._race(bench)
            return True
        except CacheOnlyError:
            raise
        except Error as error:
            self._session.notice("race", f"Triton times its configs by itself: {error}")
            return False

    def time(self, bench: Bench) -> list[Any]:
        """Each config's timings, in the form that Triton's benchmark gives."""
        tuner, session = self._tuner, self._session
        kernels = self._function.device_caches[self._device][0]
        loaded_before = set(kernels)
        is_default = type(tuner).do_bench is Autotuner.do_bench and (
            tuner.do_bench is triton.testing.do_bench and not is_patched(tuner.do_bench)
        )
        with _compiles.trying_configs():
            if not (is_default and self._has_raced(bench)):
                self._time_in_order(bench)
        if session.is_recording:
            # Whichever the program goes on to launch is then seen again, and noted as needed.
            for name in kernels.keys() - loaded_before:
                del kernels[name]
        return [each.timings for each in self.candidates]


def _binary(entry: Entry) -> str:
    files = {name.rpartition(".")[2]: data for name, data in entry.blobs.items()}
    launch = {k: v for k, v in json.loads(files["json"]).items() if k not in ("hash", "num_stages")}
    return digest(files["cubin"] + to_json(sorted(launch.items())))


def _has_run(timings: Any) -> bool:
    return not (isinstance(timings, list) and timings == FAILED)
