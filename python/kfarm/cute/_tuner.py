"""Finds a call's winner: workers compile the configs, and this process checks and times them.

A candidate's key rests on a fingerprint of the code, so that no process has to trace them all. The
binary that is then used rests on more: this process traces the winner, and the two must agree."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, TypeVar

from .._actions import Action, Entry
from .._autotune import driver
from .._autotune.arrays import reader_of
from .._errors import Error, MachineError, blames_machine
from .._farm import logger
from .._fingerprint import identify
from .._race import Race
from .._run.session import CacheOnlyError, tally, tally_time
from . import _check
from ._call import Call
from ._dsl import COMPILER, Uncacheable, is_known, to_json, toolchain
from ._kernel import TRACE, load, text_of
from ._parcel import fingerprint

T = TypeVar("T")

_WINNER = "winner.json"
_UNJUDGED = ("crashed", "timeout")


@dataclass(frozen=True)
class Verdict:
    """`status` is "ok", "unchecked", "wrong", "launch_error", "compile_error", "crashed" or
    "timeout". Only the first two have a finite time, and not from `precompile`."""

    config: dict[str, Any]
    status: str
    message: str = ""
    time_us: float = math.inf


class Choice(NamedTuple):
    config: dict[str, Any]
    verdicts: list[Verdict]  # a stored winner has only its own


class _Built(NamedTuple):
    at: int  # in the call's configs
    status: str
    entry: Entry


def _is_unjudged(verdict: Verdict) -> bool:
    """Another try may go better, so no winner is stored."""
    return verdict.status in _UNJUDGED or blames_machine(verdict.message)


def _failures(verdicts: Iterable[Verdict]) -> str:
    lines = [f"\n  {text_of(v.config)}: {v.status}: {v.message[:2000]}" for v in verdicts]
    return "".join(lines[:5]) + (f"\n  and {len(lines) - 5} more" if len(lines) > 5 else "")


class Tuner:
    def __init__(self, call: Call, arch: str) -> None:
        self.call, self.session, self.configs = call, call.session, call.configs
        self.kernel = call.kernel(arch)
        self._traces: dict[str, str] = {}  # of this kernel, by a config's fingerprint

    # ---- Compiling ----

    def _trace(self, config: dict[str, Any]) -> str:
        name = fingerprint(config)
        if name not in self._traces:
            self._traces[name] = self.kernel.trace(config)
        return self._traces[name]

    def _first_to_trace(self) -> int:
        """If no config can be traced, it raises what the first one did."""
        errors = []
        for at, config in enumerate(self.configs):
            try:
                self._trace(config)
                return at
            except Uncacheable:
                raise
            except Exception as error:
                errors.append(error)
        raise errors[0]

    def _build_here(self, action: Action, config: dict[str, Any]) -> Entry:
        if self.session.cache_only:
            raise self.session.refuse(action)
        with tally_time("wait_seconds"):
            entry = self.kernel.build(config)
        self.session.count(
            action, "failed" if entry.rejected else "compiled", entry.compile_seconds
        )
        with self.session.guard():
            self.session.farm.put(action, entry)
        return entry

    def _confirm(self, action: Action, config: dict[str, Any]) -> Entry:
        """For a config that no worker could trace, whether through its own fault or not."""
        try:
            self._trace(config)
        except Uncacheable:
            raise
        except Exception as error:
            self.session.count(action, "failed")
            return Entry(log=f"{type(error).__name__}: {error}", rejected=True)
        return self._build_here(action, config)

    def build_all(self, probe: int | None = None) -> Iterator[_Built]:
        """Yields each config as it becomes ready."""
        session = self.session
        probe = self._first_to_trace() if probe is None else probe
        actions = self.kernel.actions(self.configs, probe, self._trace(self.configs[probe]))
        left = set(range(len(actions)))
        with session.farm.compile(actions, session.pool(COMPILER)) as build:
            while left:
                result = session.next_result(build, len(actions) - len(left))
                if not result:
                    break
                at, action = result.index, result.action
                left.remove(at)
                has_raised = result.status == "crashed" and result.log.startswith("Traceback")
                if result.status in _UNJUDGED and not has_raised:
                    yield _Built(at, result.status, Entry(log=result.log, rejected=True))
                    continue
                entry = build.entry(at) if result.path else None
                if entry and TRACE in entry.blobs:
                    outcome = "failed" if entry.rejected else result.origin
                    session.count(action, outcome, entry.compile_seconds)
                else:
                    entry = self._confirm(action, self.configs[at])
                    if result.status != "missing" and not entry.rejected:
                        why = result.log.strip().rpartition("\n")[2]
                        message = f"compiling {self.call.title} without workers: {why}"
                        session.notice("cute workers", message)
                session.record(action, "candidate", entry.compile_seconds)
                yield _Built(at, "compile_error" if entry.rejected else "ok", entry)
        for at in sorted(left):
            entry = session.farm.get(actions[at]) or self._confirm(actions[at], self.configs[at])
            session.record(actions[at], "candidate", entry.compile_seconds)
            yield _Built(at, "compile_error" if entry.rejected else "ok", entry)

    def _exact_action(self, config: dict[str, Any]) -> Action:
        """Its key holds the config's own trace, so its entry cannot be stale."""
        return self.kernel.actions([config], 0, self._trace(config))[0]

    def _compile_plainly(self) -> Iterator[tuple[int, str, Any]]:
        for at, config in enumerate(self.configs):
            made: tuple[int, str, Any]
            try:
                made = (at, "ok", self.kernel.compile_plainly(config))
            except CacheOnlyError:
                raise
            except Exception as error:
                made = (at, "compile_error", f"{type(error).__name__}: {error}")
            yield made

    def _or_plainly(self, with_farm: Callable[[], T], plainly: Callable[[], T]) -> T:
        if is_known() and not self.session.is_broken:
            try:
                return with_farm()
            except (Uncacheable, MachineError) as reason:
                message = f"CuTe DSL compiles {self.call.title} by itself, as {reason}"
                self.session.notice("cute kernel", message)
        return plainly()

    def function_for(self, config: dict[str, Any]) -> Callable[..., Any]:
        """The binary of one config for this call's layouts. It raises what the DSL does."""

        def with_farm() -> Callable[..., Any]:
            action, entry, session = self._exact_action(config), None, self.session
            with contextlib.ExitStack() as claims:
                with session.guard():
                    entry = session.farm.get(action)
                    if not entry and not session.cache_only:
                        entry = claims.enter_context(session.farm.claim(action))
                entry = entry or self._build_here(action, config)
            if entry.rejected:
                return self.kernel.compile_plainly(config)
            session.count(action, "cached", entry.compile_seconds)
            session.record(action, "needed", entry.compile_seconds)
            return load(entry)

        return self._or_plainly(with_farm, lambda: self.kernel.compile_plainly(config))

    # ---- Checking and timing ----

    def _race(self, candidates: Iterable[tuple[int, str, Any]]) -> tuple[int, list[Verdict]]:
        """A candidate is a config's index, a status, and its function or else a message."""
        call, given, device = self.call, self.call.definition, self.call.find_device()
        if driver.is_capturing(device, call.stream):
            raise Error(
                f"{call.title} cannot be tuned while a CUDA graph is captured: call it first"
            )
        readers = [(reader_of(call.named[name]), call.named[name]) for name in call.arrays]
        owners = {reader.current_stream(array) for reader, array in readers if reader} - {None}

        def wait() -> None:
            for stream in {call.stream, *owners}:
                driver.synchronize(device, stream or 0)

        def launch(at: int) -> None:
            call.launch(functions[at])

        def before(_: int) -> None:
            wait()
            data.restore(given.restore)
            wait()

        def name_the_fault() -> None:
            if faults:  # the context is lost, so putting the data back has failed too
                raise Error(f"{call.title} faulted {faults[0]}") from None

        faults: list[str] = []
        verdicts: dict[int, Verdict] = {}
        functions: dict[int, Any] = {}
        with contextlib.ExitStack() as stack:
            stack.callback(name_the_fault)
            stack.enter_context(driver.entered(device))
            wait()
            stack.callback(wait)
            data = stack.enter_context(_check.borrowed(call.named, call.arrays))
            stack.callback(wait)
            if callable(given.reference):
                data.expect(given.reference(*call.args, **call.constants), given.tolerances)
            hook = before if given.restore else None
            method = given.method
            race = Race(
                launch,
                before=hook,
                stream=call.stream,
                mode=method.mode,
                warmup_ms=method.warmup_ms or 1e-6,  # to a race, 0 means its default
                repeat_ms=method.repeat_ms,
            )
            stack.enter_context(race)
            for at, status, made in candidates:
                if status != "ok":
                    verdicts[at] = Verdict(self.configs[at], status, made)
                    continue
                with tally_time("timing_seconds"):
                    functions[at] = made
                    wait()
                    data.prepare(given.restore)
                    wait()
                    try:
                        launch(at)
                    except Exception as error:  # the DSL's errors are no RuntimeErrors
                        verdicts[at] = Verdict(self.configs[at], "launch_error", str(error))
                        continue
                    try:
                        wait()
                    except Error as error:
                        faults.append(f"with {text_of(self.configs[at])}: {error}")
                        raise
                    if mismatch := data.mismatch():
                        verdicts[at] = Verdict(self.configs[at], "wrong", mismatch)
                    else:
                        race.add(at)
                        tally(timed=1)
            with tally_time("timing_seconds"):
                winner = race.finish() if len(verdicts) < len(self.configs) else None
            status = "ok" if given.reference else "unchecked"
            for result in race.results():
                at = result.candidate
                verdicts[at] = Verdict(self.configs[at], status, "", result.time_us)
        ordered = [verdicts[at] for at in sorted(verdicts)]
        if winner is None:
            hint = "\nAn output that the kernel also reads must be named in restore_value."
            is_wrong = any(verdict.status == "wrong" for verdict in ordered)
            raise Error(f"no config of {call.title} works:{_failures(ordered)}{hint * is_wrong}")
        if bad := [
            verdict for verdict in ordered if verdict.status == "wrong" or _is_unjudged(verdict)
        ]:
            logger.warning("%s has configs that misbehave:%s", call.title, _failures(bad))
        return winner, ordered

    # ---- Winners ----

    def _winner_action(self) -> Action:
        given = self.call.definition
        request = {
            **self.kernel.identity,
            "winner_of": self.call.title,
            "gpu": driver.model_of(self.call.find_device())[1],
            "key": self.call.key(),
            "configs": fingerprint(self.configs),
            "judged_by": [
                identify(given.reference, given.jit),
                given.tolerances,
                given.restore,
                given.method.mode,
            ],
        }
        name = f"winner of {self.call.title}"
        return Action(COMPILER, toolchain(), to_json(request), name, self.kernel.arch)

    def _recall(self, entry: Entry | None) -> Choice | None:
        """A stored winner holds only if it still traces to the code that was checked."""
        if not entry:
            return None
        stored = json.loads(entry.blobs[_WINNER])
        config = self.configs[stored["index"]]
        then = dataclasses.replace(self.kernel, arguments=stored["arguments"])
        with contextlib.suppress(Exception):  # tuning again tells what is wrong
            trace = self._trace(config) if then == self.kernel else then.trace(config)
            if trace == stored["trace"]:
                return Choice(config, [Verdict(config, stored["status"], "", stored["time_us"])])
        return None

    def _tune_on_farm(self, force: bool) -> Choice:
        session, action, stored = self.session, self._winner_action(), None
        force = force or session.always_compile
        with session.guard():
            stored = None if force else session.farm.get(action)
        if session.is_broken:
            return self._tune_plainly()
        if choice := self._recall(stored):
            tally(winners_reused=1)
            session.record(action, "measured")
            return choice
        entries: dict[int, Entry] = {}

        def loaded(probe: int | None) -> Iterator[tuple[int, str, Any]]:
            for at, status, entry in self.build_all(probe):
                entries[at] = entry
                yield at, status, entry.log if entry.rejected else load(entry)

        winner = None
        for _ in range(2):  # if the winner's binary was stale, its new trace makes new keys
            winner, verdicts = self._race(loaded(winner))
            config = self.configs[winner]
            if entries[winner].blobs[TRACE].decode() == self._trace(config):
                break
        else:
            raise Uncacheable("a worker traces other code for it than the program does")
        record = {
            "index": winner,
            "arguments": self.kernel.arguments,
            "trace": self._trace(config),
            "status": verdicts[winner].status,
            "time_us": verdicts[winner].time_us,
        }
        entry, exact = Entry({_WINNER: to_json(record)}), self._exact_action(config)
        session.is_first("count", exact.key)  # it was counted as a candidate
        with session.guard():
            session.farm.put(exact, entries[winner])
            if any(map(_is_unjudged, verdicts)):
                return Choice(config, verdicts)
            if force or stored:
                session.farm.put(action, entry)
            elif first := self._recall(session.farm.put_if_absent(action, entry)):
                config = first.config  # the first rank to store a winner decides for all
            session.record(action, "measured")
        return Choice(config, verdicts)

    def _tune_plainly(self) -> Choice:
        winner, verdicts = self._race(self._compile_plainly())
        return Choice(self.configs[winner], verdicts)

    def choose(self, force: bool = False) -> Choice:
        return self._or_plainly(lambda: self._tune_on_farm(force), self._tune_plainly)

    def precompile(self) -> list[Verdict]:
        if not is_known():
            raise Error(f"{self.call.title} cannot be precompiled with this version of CuTe DSL")
        try:
            built = sorted(self.build_all())
        except Uncacheable as reason:
            raise Error(f"{self.call.title} cannot be precompiled, as {reason}") from None
        return [Verdict(self.configs[at], status, entry.log) for at, status, entry in built]
