"""A worker that compiles Triton kernels. It imports no PyTorch and makes no context."""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import socket
import struct
import sys
import tempfile
import threading
import time
import types
from typing import Any

import msgpack
from triton import knobs
from triton.runtime import cache
from triton.runtime.jit import mangle_type

from ._unit import INSTALLATION, Unit

PROTOCOL_FD, PROTOCOL_VERSION = 3, 1
LONGEST_LOG = 1 << 20


def _watch_host(scratch: str) -> None:
    host = int(os.environ["KFARM_POOL_PID"])
    parent = os.getppid()  # not the host, if sys.executable is a wrapper
    while os.getppid() == parent and os.path.exists(f"/proc/{host}"):
        time.sleep(0.1)
    _end(scratch)


def _end(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _forgo_pytorch() -> None:
    """The first time that Triton specializes an argument it imports PyTorch, if it can, which
    takes seconds. Afterwards a kernel that does need PyTorch may still import it."""
    modules: dict[str, Any] = sys.modules
    if "torch" not in modules:
        modules["torch"] = types.SimpleNamespace(Tensor=type("Tensor", (), {}))  # all that it reads
        mangle_type(2)
        del modules["torch"]


def _rebuild(data: bytes) -> Unit:
    request = pickle.loads(data)
    if request["installation"] != INSTALLATION:
        raise ImportError("Triton has been replaced since the host imported it")
    # Hashing the compiler again would take longer than starting the worker did.
    cache.triton_key = lambda: request["triton_key"]
    for group, values in request["knobs"].items():
        getattr(knobs, group).__dict__ = values
    function, args, kwargs = request["call"]
    unit = Unit(function, args, kwargs, request["target"])
    if unit.key != request["key"]:
        raise ValueError(
            "its cache key differs there, as it does when a constexpr's str() holds an address"
        )
    return unit


def _explain(error: BaseException) -> str:
    cause = f"\n{_explain(error.__cause__)}" if error.__cause__ else ""
    return f"{type(error).__name__}: {error}{cause}"


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    """The reply's data is the compiler's complaint, or empty."""
    try:
        if request["type"] != "triton_compile":
            raise ValueError(f"unknown request {request['type']!r}")
        unit = _rebuild(request["data"])
    except Exception as error:
        return {"type": "error", "kind": "input", "message": _explain(error)}
    try:
        unit.compile()
    except OSError as error:
        return {"type": "error", "kind": "machine", "message": _explain(error)}
    except Exception as error:
        log = _explain(error).encode(errors="replace")
        return {"type": request["type"], "data": log[:LONGEST_LOG]}
    return {"type": request["type"], "data": b""}


def main() -> None:
    os.set_inheritable(PROTOCOL_FD, False)
    stream = socket.socket(fileno=PROTOCOL_FD).makefile("rwb")
    scratch = tempfile.tempdir = os.environ["KFARM_POOL_SCRATCH"]
    os.mkdir(scratch, 0o700)
    threading.Thread(target=_watch_host, args=(scratch,), daemon=True).start()
    _forgo_pytorch()

    def send(message: dict[str, Any]) -> None:
        body = msgpack.packb(message, unicode_errors="replace")
        stream.write(struct.pack("<I", len(body)) + body)
        stream.flush()

    try:
        send({"type": "ready", "version": PROTOCOL_VERSION})
        while header := stream.read(4):
            request = msgpack.unpackb(stream.read(*struct.unpack("<I", header)))
            send({**_answer(request), "id": request["id"]})
    except ConnectionError:
        pass
    _end(scratch)
