"""A sweep's results as futures."""

from __future__ import annotations

import concurrent.futures as futures
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, overload

from . import _abi
from ._errors import ClosedError
from ._library import Handle, lib
from ._results import Result, Summary, read_result, read_summary
from ._spec import Spec


class Future(futures.Future[Result]):
    """One config's compile. `concurrent.futures.wait` and `as_completed` take it. A sweep stops
    compiling when all of its unfinished futures are cancelled."""

    def __init__(self, sweep: Sweep, point: int) -> None:
        super().__init__()
        self._sweep = sweep
        self.point = point

    @property
    def config(self) -> dict[str, Any]:
        return self._sweep.spec.config(self.point)

    def cancel(self) -> bool:
        self._sweep._handle.check_owner()
        cancelled = super().cancel()
        if cancelled:
            self._sweep._forget(self)
        return cancelled

    def result(self, timeout: float | None = None) -> Result:
        self._sweep._handle.check_owner()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._sweep._handle.check_owner()
        return super().exception(timeout)


class Sweep(Sequence[Future]):
    """The compiles of one spec, running in the background: a future for each point and
    architecture. `Farm.submit` makes it.

    A thread of its own makes every call that can block. The caller waits on Python's locks alone,
    so Ctrl-C reaches it at once, and never lands inside a callback from C."""

    def __init__(self, farm: Any, spec: Spec, options: _abi.SweepOptions) -> None:
        self.spec = spec
        self._farm = farm  # lives while this runs
        self._handle = Handle("sweep", lib.sweep_free)
        self._futures: list[Future] = []
        self._wanted: set[Future] = set()
        self._delivered: set[int] = set()
        self._abandoned = False
        self._started: futures.Future[None] = futures.Future()
        self._ended: futures.Future[Summary] = futures.Future()
        with self._cancelling():
            farm._spawn(self._run, options)
            self._started.result()

    def _run(self, options: _abi.SweepOptions) -> None:
        try:
            self._submit(options)
            summary = self._deliver()
        except Exception as error:
            self._end(error)
            self._ended.set_exception(error)
            if not self._started.done():
                self._started.set_exception(error)
        else:
            self._end(None)
            self._ended.set_result(summary)

    def _submit(self, options: _abi.SweepOptions) -> None:
        sweep, raw = self._handle.pointer, _abi.Result()
        with self._farm._handle.use() as farm:
            lib.submit(farm, self.spec, options, sweep)
        for index in range(lib.sweep_count(sweep)):
            lib.sweep_result(sweep, index, 0, raw)
            self._futures.append(Future(self, raw.point))
        self._wanted.update(self._futures)
        self._started.set_result(None)
        if self._abandoned:
            self.cancel()

    def _deliver(self) -> Summary:
        sweep, raw, summary = self._handle.pointer, _abi.Result(), _abi.Summary()
        for _ in self._futures:
            lib.sweep_next(sweep, _abi.FOREVER, raw)
            result, future = read_result(self.spec, raw), self._futures[raw.index]
            if result.status == "cancelled":
                continue
            self._delivered.add(raw.index)
            if future.set_running_or_notify_cancel():
                future.set_result(result)
            self._forget(future)
        lib.sweep_wait(sweep, _abi.FOREVER)
        lib.sweep_summary(sweep, summary)
        return read_summary(summary)

    def _end(self, error: Exception | None) -> None:
        """Whether an unfinished config was cancelled or met an error is known only now."""
        self._handle.close()
        self._farm = None
        for index, future in enumerate(self._futures):
            if index in self._delivered:
                continue
            if error is None:
                future.cancel()
            if future.set_running_or_notify_cancel():
                future.set_exception(error)

    def _forget(self, future: Future) -> None:
        self._wanted.discard(future)
        if not self._wanted:
            self.cancel()

    @contextlib.contextmanager
    def _cancelling(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            self.cancel()
            raise

    def _control(self, function: Any, *arguments: Any) -> None:
        self._handle.check_owner()
        if self._started.done():
            with contextlib.suppress(ClosedError), self._handle.use() as sweep:  # else it is over
                function(sweep, *arguments)

    def cancel(self) -> None:
        """Stops the compiles and cancels the unfinished futures. Finished work is kept."""
        self._abandoned = True
        self._control(lib.sweep_cancel)

    def set_priority(self, priority: int) -> None:
        """Higher runs first."""
        self._control(lib.sweep_set_priority, priority)

    def done(self) -> bool:
        return self._ended.done()

    def wait(self, timeout: float | None = None) -> Summary:
        """Waits for every config. Ctrl-C cancels the sweep; a timeout leaves it running."""
        self._handle.check_owner()
        with self._cancelling():
            return self._ended.result(timeout)

    def results(self, timeout: float | None = None) -> list[Result]:
        """Waits, and returns every result in order."""
        self.wait(timeout)
        return [future.result() for future in self._futures]

    def __len__(self) -> int:
        return len(self._futures)

    @overload
    def __getitem__(self, index: int) -> Future: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Future]: ...
    def __getitem__(self, index: int | slice) -> Future | Sequence[Future]:
        return self._futures[index]
