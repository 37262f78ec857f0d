"""One config of a decorated function: its action, its trace, its `.so`, and loading that."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import json
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, NamedTuple

import cutlass
import tvm_ffi
from cutlass import cute
from cutlass.base_dsl.runtime import cuda as cuda_helpers
from cutlass.cutlass_dsl import CuTeDSL

from .._actions import Action, Entry
from .._errors import Error, MachineError, blames_machine
from . import _lowering
from ._dsl import COMPILER, FORMAT, Uncacheable, digest, to_json, toolchain
from ._parcel import dsl_libraries, fingerprint, pack

LIBRARY, TRACE = "kernel.so", "trace"  # an entry's blobs
_SYMBOL = "kernel"
DTYPES = {
    **{f"float{bits}": f"Float{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"Int{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"Uint{bits}" for bits in (8, 16, 32, 64)},
    **{"bfloat16": "BFloat16", "float8_e4m3fn": "Float8E4M3FN", "float8_e5m2": "Float8E5M2"},
    "bool": "Boolean",
}
_RESERVED_SHARED_BYTES = 1024  # what the driver keeps for each block
_lock = threading.RLock()  # the DSL keeps a compile's state in one global object


class FakeTensor(NamedTuple):
    """An array's metadata, for `precompile`. Strides count elements, and default to row-major."""

    dtype: Any
    shape: Sequence[int]
    strides: Sequence[int] | None = None
    align: int = 16


class _Traced(BaseException):
    """Stops a compile before its passes."""


def _fake_argument(described: Any) -> Any:
    if described == "stream":
        return cute.runtime.make_fake_stream()
    if not isinstance(described, Mapping):
        return described
    return cute.runtime.make_fake_tensor(
        getattr(cutlass, DTYPES[described["dtype"]]),
        tuple(cute.sym_int() if size is None else size for size in described["shape"]),
        tuple(described["strides"]),
        memspace=cutlass.AddressSpace.generic
        if described["on_host"]
        else cutlass.AddressSpace.gmem,
        assumed_align=described["align"],
    )


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = vars(owner).copy()
    vars(owner)[name] = value
    try:
        yield
    finally:
        del vars(owner)[name]
        vars(owner).update({name: before[name]} if name in before else {})


@contextlib.contextmanager
def _targeting(arch: str) -> Iterator[None]:
    """Has the DSL trace for an architecture without asking the driver. Its one question, for a
    launch with `min_blocks_per_mp`, is answered from its own table."""
    ask = cuda_helpers.get_device_attribute

    def answer(attribute: Any, *device: Any) -> Any:
        if attribute.name != "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR":
            return ask(attribute, *device)
        return cutlass.utils.get_smem_capacity_in_bytes(arch.rstrip("af")) + _RESERVED_SHARED_BYTES

    with _lock, _replaced(CuTeDSL._get_dsl().envar, "_arch", arch):  # noqa: SIM117
        with _replaced(cuda_helpers, "get_device_attribute", answer):
            yield


@dataclass(frozen=True)
class Kernel:
    """A function with all that it is compiled for, but for the config."""

    function: Any
    arguments: Sequence[Any]  # JSON values: an array's layout, "stream", None, or a scalar's zero
    constants: Mapping[str, Any]
    options: str
    arch: str

    def compile_plainly(self, config: Mapping[str, Any], **controls: Any) -> Callable[..., Any]:
        options = f"--enable-tvm-ffi --gpu-arch {self.arch} {self.options}"
        arguments = map(_fake_argument, self.arguments)
        keywords = {**self.constants, **config, **controls}
        with _lock:
            made = cute.compile(self.function, *arguments, **keywords, options=options)
        return made  # type: ignore[no-any-return]

    def _compile(self, config: Mapping[str, Any], on_trace: Callable[[str], None]) -> Any:
        """Calls `on_trace` with the key of the traced IR, before the passes run."""
        compiler = CuTeDSL._get_dsl().compiler_provider

        def compile(module: Any, pipeline: str, *args: Any, **options: Any) -> Any:
            if "cubin-format" in pipeline:
                if reason := _lowering.reason_to_stand_aside(pipeline, options):
                    raise Uncacheable(reason)
                on_trace(_lowering.action_of(module, pipeline).key)
            return _lowering.compile_plainly(compiler, module, pipeline, *args, **options)

        with _targeting(self.arch), _replaced(compiler, "compile", compile):
            return self.compile_plainly(config, no_jit_engine=True)

    def trace(self, config: Mapping[str, Any]) -> str:
        """The key of what this process traces for a config. It raises what the function does."""

        def stop(key: str) -> None:
            raise _Traced(key)

        try:
            self._compile(config, stop)
        except _Traced as traced:
            return str(traced.args[0])
        raise Uncacheable("the standard pipeline does not compile it")

    def build(self, config: Mapping[str, Any]) -> Entry:
        """A rejected entry has no trace if the function itself raised."""
        blobs: dict[str, bytes] = {}
        started = time.monotonic()
        try:
            compiled = self._compile(config, lambda key: blobs.update({TRACE: key.encode()}))
        except Uncacheable:
            raise
        except Exception as error:
            if blames_machine(error):
                raise MachineError(
                    f"a compile failed with {type(error).__name__}: {error}"
                ) from error
            return Entry(blobs, f"{type(error).__name__}: {error}", rejected=True)
        blobs[LIBRARY] = _link(compiled)
        return Entry(blobs, compile_seconds=time.monotonic() - started)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What keys hold of it, beside the arguments."""
        code = fingerprint((self.function, self.constants))
        named = {"options": self.options, "arch": self.arch, "tvm_ffi": tvm_ffi.__version__}
        return {"format": FORMAT, "code": code, **named}

    def actions(self, configs: Sequence[Mapping[str, Any]], probe: int, trace: str) -> list[Action]:
        """`trace` is what this process traced for the config at `probe`. It stands for whatever
        the fingerprint cannot see, such as a variable or a file that the function reads."""
        shared = {**self.identity, "arguments": self.arguments, "probe": trace}
        source = pack((self.function, self.constants, configs, probe, dsl_libraries()))
        requests = [to_json({**shared, "config": fingerprint(each)}) for each in configs]
        name = self.function.__name__
        return [
            Action(
                COMPILER, toolchain(), request, name, self.arch, text_of(config), b"%d" % at, source
            )
            for at, (config, request) in enumerate(zip(configs, requests))
        ]


def text_of(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


@functools.lru_cache(maxsize=1)
def _unpack(source: bytes, shared: bytes) -> tuple[Kernel, Sequence[Mapping[str, Any]]]:
    request = json.loads(shared)
    if request["tvm_ffi"] != tvm_ffi.__version__:
        raise Error(f"it needs apache-tvm-ffi {request['tvm_ffi']}, not {tvm_ffi.__version__}")
    while True:
        function, constants, configs, probe, libraries = pickle.loads(source)
        described = request["arguments"], constants, request["options"], request["arch"]
        kernel, trouble = Kernel(function, *described), None
        try:
            if kernel.trace(configs[probe]) == request["probe"]:
                return kernel, configs
        except Exception as error:
            trouble = error
        # A library such as quack changes the DSL when it is imported, which takes seconds.
        missing = [name for name in libraries if name not in sys.modules]
        if not missing:
            raise Error("a worker traces other code for it than the program did") from trouble
        for name in missing:
            importlib.import_module(name)


def build_for_host(action: Action) -> Entry:
    """In a worker."""
    shared = to_json({**json.loads(action.request), "config": None})
    kernel, configs = _unpack(action.source, shared)
    return kernel.build(configs[int(action.context)])


def _link(compiled: Any) -> bytes:
    """The library names the two runtimes by their sonames alone, so it holds no path."""
    with tempfile.TemporaryDirectory(prefix="kfarm-cute-") as folder:
        compiled.export_to_c(f"{folder}/kernel.o", _SYMBOL, export_only_tvm_ffi_symbols=True)
        linker = shlex.split(os.environ.get("CC") or "cc")
        command = [*linker, "-shared", "-Wl,-Bsymbolic", "-o", LIBRARY, "kernel.o", *_runtimes()]
        try:
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            why = getattr(error, "stderr", None) or error
            raise Uncacheable(f"{linker[0]} cannot link it: {why}") from None
        return Path(folder, LIBRARY).read_bytes()


@functools.cache
def _runtimes() -> dict[str, ctypes.CDLL]:
    paths = cute.runtime.find_runtime_libraries(enable_tvm_ffi=True)
    return {path: ctypes.CDLL(path) for path in paths}


def load(entry: Entry) -> Callable[..., Any]:
    _runtimes()
    library = entry.blobs[LIBRARY]
    try:
        with tempfile.TemporaryDirectory(prefix="kfarm-cute-") as folder:
            path = Path(folder, f"{digest(library)}.so")  # the loader knows a library by its path
            path.write_bytes(library)
            return tvm_ffi.load_module(str(path))[_SYMBOL]  # type: ignore[no-any-return]
    except (OSError, RuntimeError) as error:
        raise Uncacheable(f"its library does not load: {error}") from None
