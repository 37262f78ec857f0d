"""The hooks in Kernel Tuner and CuPy. Each learns the options from the real NVRTC call, so
nothing here repeats how those libraries make them."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, Callable

from .._errors import Error
from .._farm import logger, shared_farm
from ._request import Compiler, Request, Unserved, loaded_nvrtc, split_options
from ._supply import Counts, Supply, TooMuchShared

Compile = Callable[[Any], Any]
_MISSING = object()
_installed: list[Adapter] = []


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    previous = vars(owner).get(name, _MISSING)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if previous is _MISSING else setattr(owner, name, previous)


class _Intercepted(Exception):
    """Carries the source and the options of a compile that was not made."""


class _NvrtcSpy:
    """In place of the nvrtc module, stops this thread's compile as it begins."""

    def __init__(self, nvrtc: Any) -> None:
        self._nvrtc, self._thread, self._source = nvrtc, threading.get_ident(), b""

    def __getattr__(self, name: str) -> Any:
        spies = {"nvrtcCreateProgram": self._create, "nvrtcCompileProgram": self._compile}
        ours = name in spies and threading.get_ident() == self._thread
        return spies[name] if ours else getattr(self._nvrtc, name)

    def _create(self, source: bytes, *rest: Any) -> Any:
        self._source = source
        return self._nvrtc.nvrtcCreateProgram(source, *rest)

    def _compile(self, program: Any, _: int, options: Sequence[bytes]) -> None:
        self._nvrtc.nvrtcDestroyProgram(program)
        raise _Intercepted(self._source.decode(), [option.decode() for option in options])


class Adapter:
    """What `install` returns. As a context manager, it uninstalls itself."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.counts = Counts()
        self._settings = settings
        self._noticed: set[str] = set()
        self._patches = contextlib.ExitStack()
        self._libraries = functools.cache(loaded_nvrtc)
        sequential = import_module("kernel_tuner.runners.sequential").SequentialRunner
        base = import_module("kernel_tuner.runners.runner").Runner
        self._wrap(sequential, "run", self._run)
        self._wrap(base, "__init__", self._start_runner)

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self._patches.enter_context(_replaced(owner, name, method))

    def uninstall(self) -> None:
        self._patches.close()
        if self in _installed:
            _installed.remove(self)

    def __enter__(self) -> Adapter:
        return self

    def __exit__(self, *_: object) -> None:
        self.uninstall()

    def _notice(self, reason: object) -> None:
        if str(reason) not in self._noticed:
            self._noticed.add(str(reason))
            logger.warning("kfarm: Kernel Tuner's own compiler is used, because %s", reason)

    def _leave(self, reason: object) -> None:
        self._notice(reason)
        self.counts.own += 1

    def _start_runner(self, original: Any, runner: Any, *args: Any, **kwargs: Any) -> None:
        if type(runner).__name__ == "ParallelRunner":
            self._notice("its parallel runner compiles in other processes")
        original(runner, *args, **kwargs)

    def _run(self, original: Any, runner: Any, parameter_space: Any, tuning_options: Any) -> Any:
        space, backend = list(parameter_space), runner.dev.dev
        supply = Supply(runner, space, tuning_options, self._settings, self.counts)
        hooks = {"CudaFunctions": self._compile_nvcuda, "CupyFunctions": self._compile_cupy}
        hook, own = hooks.get(type(backend).__name__), backend.compile

        def compile(instance: Any) -> Any:
            if not hook:
                self._leave(f"the back end is {type(backend).__name__}")
            elif len(runner.kernel_source.kernel_sources) > 1:
                self._leave("the kernel has several source files")
            else:
                return hook(backend, own, supply, instance)
            return own(instance)

        with _replaced(backend, "compile", compile):
            return original(runner, space, tuning_options)

    def _compile_nvcuda(self, backend: Any, own: Compile, supply: Supply, instance: Any) -> Any:
        module = import_module("kernel_tuner.backends.nvcuda")
        try:
            with _replaced(module, "nvrtc", _NvrtcSpy(module.nvrtc)):
                function = own(instance)
            self._leave("this version of it compiles in another way")
            return function
        except _Intercepted as intercepted:
            source, options = intercepted.args
        try:
            if source != instance.kernel_string:
                raise Unserved("this version of it rewrites the source")
            arch, options = split_options(options, backend.cc, ptx=True)
            nvrtc = self._libraries(tuple(module.nvrtc.nvrtcVersion()[1:]))
            compiler = Compiler(nvrtc, arch, tuple(options), os.path.abspath("CUDAProgram"))
            cubin, symbol = supply.fetch(Request(instance.name, source), compiler)
            self._load_nvcuda(module.driver, backend, cubin, symbol)
        except TooMuchShared:
            self._leave("the driver may allow more static shared memory than NVRTC does")
        except Unserved as reason:
            self._leave(reason)
        else:
            self.counts.served += 1
            return backend.func
        return own(instance)

    @staticmethod
    def _load_nvcuda(driver: Any, backend: Any, cubin: bytes, symbol: str) -> None:
        def call(function: Any, *arguments: Any) -> Any:
            status, value = function(*arguments)
            if status:
                raise Unserved(f"the driver does not load the farm's cubin: {status!r}")
            return value

        registers = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
        backend.current_module = call(driver.cuModuleLoadData, cubin)
        backend.func = call(driver.cuModuleGetFunction, backend.current_module, symbol.encode())
        backend.num_regs = call(driver.cuFuncGetAttribute, registers, backend.func)

    def _compile_cupy(self, backend: Any, own: Compile, supply: Supply, instance: Any) -> Any:
        module = import_module("cupy.cuda.compiler")
        if not hasattr(module, "_NVRTCProgram"):
            self._leave("this version of CuPy compiles in another way")
            return own(instance)
        original = module._NVRTCProgram.compile

        def compile(program: Any, options: Sequence[str] = (), *args: Any, **kwargs: Any) -> Any:
            if list(program.name_expressions or ()) != [instance.name]:  # CuPy's own business
                return original(program, options, *args, **kwargs)
            try:
                if program.src != instance.kernel_string or program.method != "cubin":
                    raise Unserved("CuPy is not making a plain cubin of the source")
                arch, others = split_options(options, backend.cc, ptx=False)
                nvrtc = self._libraries(tuple(module.nvrtc.getVersion()))
                # CuPy's source lies in an empty folder. This one has no header either.
                file = os.path.join(os.path.dirname(os.path.abspath(__file__)), "kernel.cu")
                compiler = Compiler(nvrtc, arch, tuple(others), file)
                cubin, symbol = supply.fetch(Request(instance.name, program.src), compiler)
            except TooMuchShared as refusal:
                self.counts.served += 1
                raise RuntimeError(str(refusal)) from None
            except Unserved as reason:
                self._leave(reason)
            else:
                self.counts.served += 1
                return cubin, {instance.name: symbol}
            return original(program, options, *args, **kwargs)

        with _replaced(module._NVRTCProgram, "compile", compile):
            return own(instance)


def install(**settings: Any) -> Adapter:
    """From now on, `tune_kernel` compiles on a farm with these settings."""
    shared_farm(**settings)  # refuses a bad setting now
    for adapter in list(_installed):
        adapter.uninstall()
    try:
        _installed.append(Adapter(settings))
    except ImportError as error:
        raise Error(f"the adapter needs Kernel Tuner (pip install kernel_tuner): {error}") from None
    return _installed[0]
