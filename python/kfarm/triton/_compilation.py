"""One call of triton.compile: its action, and its files in Triton's own cache.

Triton loads kernels from its own cache, through whichever manager the program has chosen, and
Inductor reads them there too. So an entry is served by writing its files into that cache."""

from __future__ import annotations

import collections
import functools
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton._C import libtriton
from triton.runtime import cache

from .._actions import Action
from ._describe import Description, Unsendable, digest, is_patched, is_plain, packages_of
from ._versions import backend_for, cache_key, source_class, triton_key

COMPILER = "triton"
FORMAT = 1  # of requests and contexts
# These change an entry, and Triton's key does not see them when the program sets them in code.
KNOBS = (
    ("compilation", "allow_non_constexpr_globals"),
    ("compilation", "disable_line_info"),
    ("compilation", "store_binary_only"),
    ("language", "fp32_default"),
    ("nvidia", "disable_ptxas_opt"),
)
# Their defaults come from the environment, so a worker is told them even when they are unchanged.
_ALWAYS_SENT = ("enable_fp_fusion", "ptx_options")
_Specialization = collections.namedtuple("_Specialization", ["constants", "signature"])


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def reason_to_stand_aside(target: Any) -> str | None:
    """Why Triton must do this compile itself, if it must."""
    if target.backend != "cuda":
        return f"its backend is {target.backend}"
    compilation = knobs.compilation
    debugging = (
        (compilation.always_compile, "TRITON_ALWAYS_COMPILE is set"),
        (compilation.override, "TRITON_KERNEL_OVERRIDE is set"),
        (compilation.dump_ir, "TRITON_KERNEL_DUMP is set"),
        (compilation.use_ir_loc, "USE_IR_LOC is set"),
        (getattr(compilation, "instrumentation_mode", None), "its kernels are instrumented"),
        (getattr(knobs.runtime, "add_stages_inspection_hook", None), "it has a stages hook"),
        (getattr(knobs.nvidia, "dump_ptxas_log", None), "TRITON_DUMP_PTXAS_LOG is set"),
        *(
            (name.endswith(("_DUMP", "_TIMING")) and value != "false", f"{name} is set")
            for name, value in libtriton.get_cache_invalidating_env_vars().items()
        ),
    )
    backend = type(backend_for(target))
    if any(map(is_patched, vars(backend).values())) or getattr(backend, "instrumentation", None):
        return "the program has changed its backend"
    return next((why for is_on, why in debugging if is_on), None)


@functools.cache
def toolchain(target: Any) -> str:
    return f"Triton {triton.__version__} {digest(triton_key() + backend_for(target).hash())[:32]}"


class Compilation:
    """The constructor raises what triton.compile would for bad options."""

    def __init__(self, source: Any, target: Any, options: Mapping[str, Any] | None) -> None:
        backend = backend_for(target)
        self.source, self.target = source, target
        self.options = backend.parse_options({**(options or {}), **source.parse_options()})
        self.variables = dict(sorted(libtriton.get_cache_invalidating_env_vars().items()))
        self.key = cache_key(source, backend, self.options, self.variables)
        self.name: str = source.name
        self._index = f"{source.name[:150]}.json"

    @functools.cached_property
    def description(self) -> Description:
        function = self.source.fn
        if not isinstance(function, triton.JITFunction) or (
            type(self.source) is not source_class(function)
        ):
            raise Unsendable("its source is of the program's own class")
        if self.options.ir_override:
            raise Unsendable("it has an ir_override")
        return Description(function)

    def _by_name(self, by_path: Mapping[tuple[int, ...], Any]) -> dict[str, Any]:
        """An item of a tuple argument gets a name such as "strides.1"."""
        names = self.source.fn.arg_names
        return {".".join([names[at[0]], *map(str, at[1:])]): v for at, v in by_path.items()}

    def _chosen_options(self) -> dict[str, Any]:
        """Only these are sent, since the others would be wrong for another version of Triton."""
        defaults = vars(backend_for(self.target).parse_options({}))
        chosen = vars(self.options).items()
        return {k: v for k, v in chosen if v != defaults[k] or k in _ALWAYS_SENT}

    def _expected_seconds(self, constants: Mapping[str, Any]) -> float:
        """Large tiles on few warps unroll the most, and a long compile must not start last."""
        sizes = (value for value in constants.values() if type(value) is int and value > 1)
        bits = sum(map(math.log2, sizes)) - math.log2(self.options.num_warps)
        return max(1 + bits / 20 + self.options.num_stages / 1000, 0.1)

    def make_action(self, for_recording: bool = False) -> Action:
        """Raises Unsendable. The request is JSON with no path and no module's name in it."""
        source, description = self.source, self.description
        encode, constants = description.encode, self._by_name(source.constants)
        options = self._chosen_options()
        libraries = options.pop("extern_libs", ())  # Triton's key has their contents
        whole = {name: value for name, value in constants.items() if "." not in name}
        request = {
            "format": FORMAT,
            "symbol": source.fn.repr(_Specialization(whole, source.signature)).rpartition(".")[2],
            "target": [self.target.backend, self.target.arch, self.target.warp_size],
            "signature": {name: encode(kind) for name, kind in source.signature.items()},
            "constants": {name: encode(value) for name, value in constants.items()},
            "attributes": self._by_name(source.attrs),
            "options": {name: encode(value) for name, value in options.items()},
            "variables": self.variables,
            "knobs": {k: v for group, k in KNOBS if (v := getattr(getattr(knobs, group), k, None))},
        }
        functions = description.functions  # only now does it have those among the constants
        values = [description.scopes, [(f["closure"], f["defaults"]) for f in functions]]
        request["source"] = digest(to_json([(f["text"], f.get("options")) for f in functions]))
        request["values"] = digest(to_json(values + description.imported_values()))
        request["triton_key"] = self.key
        context = {"functions": functions, "scopes": description.scopes, "libraries": libraries}
        if for_recording:
            context["packages"] = packages_of(description)
        shown = {k: v for k, v in whole.items() if v is not None and type(v) in (int, bool, str)}
        shown.update(num_warps=self.options.num_warps, num_stages=self.options.num_stages)
        return Action(
            COMPILER,
            toolchain(self.target),
            to_json(request),
            name=self.name,
            arch=f"sm_{self.target.arch}",
            config=" ".join(f"{name}={value!r}" for name, value in shown.items()),
            context=to_json(context),
            expected_seconds=self._expected_seconds(constants),
        )

    def files(self) -> dict[str, str]:
        """The paths of its files in Triton's cache, by name; none if it is not there."""
        group = cache.get_cache_manager(self.key).get_group(self._index) or {}
        return group if self._index in group else {}

    def can_adopt(self, files: Mapping[str, str]) -> bool:
        """Whether files that Triton's cache had already are surely what a compile would give.
        TRITON_KERNEL_OVERRIDE stores an edited kernel under the ordinary key."""
        wanted = {".cubin"} if knobs.compilation.store_binary_only else {".cubin", ".ptx"}
        overrides = Path(knobs.cache.override_dir, cache._base32(self.source.hash()))
        return (
            self.description.in_tritons_key
            and all(is_plain(v) or hasattr(v, "cache_key") for v in self.source.constants.values())
            and wanted <= {os.path.splitext(name)[1] for name in files}
            and not overrides.exists()
        )

    def write(self, blobs: Mapping[str, bytes]) -> None:
        if self._index not in blobs or any(os.sep in name for name in blobs):
            raise OSError(f"the entry of {self.name} does not hold a Triton kernel")
        manager = cache.get_cache_manager(self.key)
        paths = {
            name: manager.put(data, name)
            if name.endswith(".cubin")
            else manager.put(data.decode(), name, binary=False)
            for name, data in blobs.items()
        }
        manager.put_group(self._index, paths)


def read_files(files: Mapping[str, str]) -> dict[str, bytes]:
    return {name: Path(path).read_bytes() for name, path in files.items()}
