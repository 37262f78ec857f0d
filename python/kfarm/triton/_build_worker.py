"""The worker for Triton's actions. It has no GPU, and imports a library only after an upgrade."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import json
import os
import sys
import tempfile
import types
from collections.abc import Mapping
from typing import Any, Callable

import triton
from triton import _utils, knobs
from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.errors import TritonError
from triton.runtime import driver

from .._actions import Action, Entry
from .._errors import MachineError, blames_machine
from ..worker import Fingerprint, Obsolete, Request, serve
from . import _stubs
from ._compilation import FORMAT, KNOBS, Compilation, read_files, to_json, toolchain
from ._describe import Unsendable, package_digest, package_location
from ._rebuild import Gone, Rebuilt
from ._versions import make_binder, source_class, specialize, triton_key

_LATE_STAGES = ("llir", "ptx", "cubin")  # none of them reads num_stages


def _become_host(request: dict[str, Any]) -> Any:
    """Takes on the settings that the program had, and returns its target."""
    for name in libtriton.get_cache_invalidating_env_vars():
        os.environ.pop(name, None)
    os.environ.update(request["variables"])
    for group, name in KNOBS:
        vars(getattr(knobs, group))[name] = request["knobs"].get(name)
    target = GPUTarget(*request["target"])
    # A kernel may ask for the target while it compiles, through tl.target_info.
    driver.set_active(types.SimpleNamespace(get_current_target=lambda: target))
    return target


def _argument(kind: Any, name: str, request: dict[str, Any], rebuilt: Rebuilt) -> Any:
    """A value that Triton specializes as it did the program's argument."""
    if name in request["constants"]:
        return rebuilt.decode(request["constants"][name])
    if isinstance(kind, tuple):
        items = [_argument(k, f"{name}.{at}", request, rebuilt) for at, k in enumerate(kind)]
        return getattr(type(kind), "_make", tuple)(items)
    number = 16 if request["attributes"].get(name) else 3
    if kind.startswith("*"):
        names = {short: long for long, short in _utils.type_canonicalisation_dict.items()}
        return types.SimpleNamespace(dtype=names[kind.lstrip("*k")], data_ptr=lambda: number)
    beyond = {"i64": 1 << 32, "u64": 1 << 63}
    return True if kind in ("u1", "i1") else 0.5 if "f" in kind else beyond.get(kind, 0) + number


def _compilation(action: Action, upgraded: set[str] | None = None) -> Compilation:
    """With `upgraded`, the arguments are specialized again, by the rules that hold now."""
    request, context = json.loads(action.request), json.loads(action.context)
    target, rebuilt = _become_host(request), Rebuilt(context, upgraded or ())
    kernel, decode = rebuilt.kernel, rebuilt.decode
    signature = {name: decode(kind) for name, kind in request["signature"].items()}
    options = {name: decode(value) for name, value in request["options"].items()}
    options["extern_libs"] = dict(context["libraries"]) or None
    if upgraded is not None and (dropped := signature.keys() - set(kernel.arg_names)):
        raise Gone(f"it no longer takes {', '.join(sorted(dropped))}")
    if context["functions"][0]["name"].rpartition(".")[2] != request["symbol"]:
        kernel._repr = kernel._repr or (lambda _: request["symbol"])
    if upgraded is not None and "tensordesc" not in str(signature):
        arguments = {name: _argument(k, name, request, rebuilt) for name, k in signature.items()}
        try:
            call = specialize(kernel, make_binder(kernel, target), (), options | arguments, target)
        except TypeError as error:
            raise Gone(f"its parameters have changed: {error}") from None
        return Compilation(call.source, target, call.options)

    def path(name: str) -> tuple[int, ...]:
        parameter, *items = name.split(".")
        return (kernel.arg_names.index(parameter), *map(int, items))

    constants = {path(name): decode(value) for name, value in request["constants"].items()}
    attributes = {path(name): value for name, value in request["attributes"].items()}
    source = source_class(kernel)(kernel, signature, constants, attributes)
    return Compilation(source, target, options)


def _upgraded_packages(packages: Mapping[str, Mapping[str, str]]) -> set[str]:
    """Those that are installed here with other files than the program had. It imports none."""
    upgraded = set()
    for name, recorded in packages.items():
        if recorded["in"] not in sys.path and not importlib.util.find_spec(name):
            sys.path.append(recorded["in"])  # such as the folder of the program's script
        spec = importlib.util.find_spec(name)
        if spec and package_digest(package_location(spec)) != recorded["digest"]:
            upgraded.add(name)
    return upgraded


def resolve(action: Action) -> Action:
    request = json.loads(action.request)
    if request["format"] != FORMAT:
        raise Obsolete("another version of kfarm recorded it")
    if "winner_of" in request:
        return action
    try:
        if "stub" in request:
            return _stubs.resolve(action)
        upgraded = _upgraded_packages(json.loads(action.context).get("packages", {}))
        if not upgraded and action.toolchain == toolchain(_become_host(request)):
            return action
        return _compilation(action, upgraded).make_action()
    except (Gone, Unsendable) as reason:
        raise Obsolete(str(reason)) from None


class _Pause(Exception):
    """Stops a compile after its TTGIR."""


class _Compile:
    """A compile that can stop after its TTGIR, which tells whether another config is the same
    program. Triton's pipeline is then run again, with the finished stages answered from memory,
    and with the later ones answered from the twin's files if there is a twin."""

    running: _Compile

    def __init__(self, request: Request) -> None:
        self.key, self._compilation = request.key, _compilation(request.action)
        if self._compilation.make_action() != request.action:
            raise ValueError("a worker gets another key for it than the program did")
        self._results: dict[str, Any] = {}  # by stage
        self._metadata: dict[str, Any] = {}
        source, make_ir = self._compilation.source, self._compilation.source.make_ir
        source.make_ir = lambda *args: self._once("source", lambda: make_ir(*args))

    def _once(self, stage: str, make: Callable[[], Any]) -> Any:
        if stage in self._results:
            return self._results[stage]
        module = make()
        self._results[stage] = module if stage == "ttgir" else str(module)  # passes change it
        return module

    def run_stage(self, stage: str, plainly: Any, module: Any, metadata: dict[str, Any]) -> Any:
        if stage not in _LATE_STAGES:
            module = self._once(stage, lambda: plainly(module, metadata))
            metadata.update(self._metadata)
            if stage == "ttgir" and self._request.twins:
                self._metadata = metadata
                raise _Pause
            return module
        if not self._request.twin:
            return plainly(module, metadata)
        files = {name.rpartition(".")[2]: data for name, data in self._request.twin.items()}
        own = {name: metadata[name] for name in ("hash", "num_stages")}
        metadata.update(json.loads(files["json"]), **own)
        return files[stage] if stage == "cubin" else files.get(stage, b"").decode()

    def run(self, request: Request) -> Entry | Fingerprint:
        _Compile.running, self._request, compilation = self, request, self._compilation
        with tempfile.TemporaryDirectory() as knobs.cache.dir:
            try:
                options = dict(vars(compilation.options))
                triton.compile(compilation.source, compilation.target, options)
            except TritonError as error:
                if blames_machine(error):
                    raise MachineError(str(error).partition("\n")[0]) from error
                return Entry(log=str(error), rejected=True)
            except _Pause:
                rest = dataclasses.replace(compilation.options, num_stages=0).hash()
                settings = [json.loads(request.action.request)[k] for k in ("variables", "knobs")]
                return Fingerprint(to_json([rest, settings, str(self._results["ttgir"])]))
            return Entry(read_files(compilation.files()))


def main() -> None:
    paused: _Compile | None = None
    add_stages = CUDABackend.add_stages

    def add_our_stages(backend: Any, stages: dict[str, Any], *args: Any) -> None:
        add_stages(backend, stages, *args)
        for stage, plainly in stages.items():
            stages[stage] = functools.partial(_Compile.running.run_stage, stage, plainly)

    def compile(request: Request) -> Entry | Fingerprint:
        nonlocal paused
        earlier, paused = paused, None
        if "stub" in json.loads(request.action.request):
            return _stubs.compile_without_driver(request.action)
        current = earlier if earlier and earlier.key == request.key else _Compile(request)
        made = current.run(request)
        paused = current if isinstance(made, Fingerprint) else None
        return made

    CUDABackend.add_stages = add_our_stages
    knobs.cache.manager_class = None  # the program's own manager is for the program's process
    knobs.compilation.listener = None
    triton_key()  # it takes a while, and the first request may not have come yet
    serve(compile, resolve)
