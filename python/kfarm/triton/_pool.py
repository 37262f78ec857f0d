"""The library's pool, running Python workers."""

from __future__ import annotations

import ctypes
import sys

from .. import _abi
from .._farm import Farm
from .._library import Handle, decode, encode, lib

# The host's path replaces the worker's own before anything is imported from it.
START = "import sys; sys.path[:] = sys.argv[1:]; from kfarm.triton._worker import main; main()"


class Job:
    """Closing it, or losing it, cancels it."""

    def __init__(self, pool: Handle, data: bytes, priority: int) -> None:
        self._handle = Handle("job", lib.job_free)
        options = _abi.JobOptions(
            type=b"triton_compile", data=data, data_size=len(data), priority=priority
        )
        with pool.use() as pointer:
            lib.job_submit(pointer, options, self._handle.pointer)

    def wait(self, timeout_ms: int) -> tuple[str, str] | None:
        """The status and the log, once it has finished."""
        result = _abi.JobResult()
        with self._handle.use() as pointer:
            if lib.job_wait(pointer, timeout_ms, result) == _abi.PENDING:
                return None
            if result.data_size:
                return "compile_error", decode(ctypes.string_at(result.data, result.data_size))
            return decode(lib.outcome_name(result.outcome)), decode(result.log)

    def close(self) -> None:
        self._handle.close()


class Pool:
    """Its workers end when it is closed or lost, or with the farm."""

    def __init__(self, farm: Farm) -> None:
        self._handle = Handle("pool", lib.pool_free)
        path = [folder for folder in sys.path if isinstance(folder, str)]
        command = [encode(word) for word in (sys.executable, "-c", START, *path)]
        options = _abi.PoolOptions(argv=(ctypes.c_char_p * (len(command) + 1))(*command))
        with farm._handle.use() as pointer:
            lib.pool_create(pointer, options, self._handle.pointer)

    def submit(self, data: bytes, priority: int) -> Job:
        return Job(self._handle, data, priority)

    @property
    def workers_started(self) -> int:
        with self._handle.use() as pointer:
            return int(lib.pool_workers_started(pointer))
