"""The first call with some layouts: makes specs of it, and finds its winner."""

from __future__ import annotations

import functools
import hashlib
import json
import numbers
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable, NamedTuple

from .._errors import ArgumentError, Error, InputError
from .._farm import logger, shared_farm
from .._fingerprint import identify, reads_of
from .._results import Result, list_failures
from .._spec import SpecLike, to_json
from .._tuning import Tuning
from . import driver, launch
from .arrays import HOST, Array, describe, reader_of
from .definition import Config, Definition
from .history import History, config_name, make_row
from .launch_table import launch_table
from .parameters import PROBE_SOURCE, Parameter, probe_kernel, read_parameters

Histories = dict[tuple[int, str], History]
# What a worker may need: its context, and for each array a shared, a first and a live copy.
CONTEXT_BYTES, COPIES = 1 << 30, 3


class Choice(NamedTuple):
    parameters: list[Parameter]
    built: Result
    tuning: Tuning | None  # None for a prediction


def _is_size(value: Any) -> bool:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_whole and -(2**63) <= int(value) < 2**63


def _as_array(what: str, value: Any, stream: int) -> Array | None:
    reader = reader_of(value)
    return describe(what, *reader.read(value, stream)) if reader else None


class Call:
    def __init__(
        self, definition: Definition, args: tuple[Any, ...], constants: Config, stream: int
    ) -> None:
        self.definition, self.args, self.constants = definition, args, constants
        self.stream = stream
        self.named = dict(zip(definition.names, args))
        found = {n: _as_array(f"argument '{n}'", v, stream) for n, v in self.named.items()}
        self.arrays = {name: array for name, array in found.items() if array}
        self.device = self._find_device()
        self.farm = shared_farm(**{**definition.settings, "device": self.device, "shard": "0/1"})

    def _find_device(self) -> int:
        if not self.arrays:
            raise ArgumentError("no argument is a GPU array, so there is no telling which GPU")
        first, device = next((name, array.device) for name, array in self.arrays.items())
        for name, array in self.arrays.items():
            if array.device == HOST:
                raise ArgumentError(f"argument '{name}' is on the CPU, and must be on a GPU")
            if array.device != device:
                raise ArgumentError(
                    f"argument '{name}' is on GPU {array.device}, and '{first}' on GPU {device}"
                )
        return device

    @functools.cached_property
    def configs(self) -> list[Config]:
        return self.definition.valid_configs(self.args, self.constants)

    @functools.cached_property
    def key(self) -> str:
        """All that selects a winner. One for an aligned, dense array may fault on another."""
        return to_json({"parts": [self.constants, self.configs, *self._describe(with_sizes=True)]})

    def _is_keyed(self, name: str) -> bool:
        return name in (self.arrays if self.definition.key is None else self.definition.key)

    def _describe(self, with_sizes: bool) -> list[Any]:
        parts: list[Any] = []
        for name, value in self.named.items():
            array, keyed = self.arrays.get(name), self._is_keyed(name)
            if array:
                pattern = [min(stride, 2) for stride in array.strides]
                exact = keyed and with_sizes and (array.shape, array.strides)
                parts.append([array.dtype.name, array.align, pattern, exact])
            elif keyed and (with_sizes or not _is_size(value)):
                parts.append(repr(value.item() if hasattr(value, "item") else value))
            else:
                parts.append(value is None)
        return parts

    def _sizes(self) -> list[int]:
        """What `_describe` leaves out without sizes, but for the strides."""
        sizes: list[int] = []
        for name in filter(self._is_keyed, self.named):
            if name in self.arrays:
                sizes += self.arrays[name].shape
            elif _is_size(self.named[name]):
                sizes.append(int(self.named[name]))
        return sizes

    def written(self) -> set[str]:
        """The arguments that the kernel may write to."""
        return {p.name for p in self._learn(self.definition.configs)[0] if not p.is_const}

    def check(self, parameters: list[Parameter]) -> None:
        for parameter, value in zip(parameters, self.args):
            parameter.check(value, self.arrays.get(parameter.name))

    def shape(self, config: Config) -> tuple[int, ...]:
        keywords = self.definition.keywords_of({**config, **self.constants})
        return launch.checked(self.definition.function(*self.args, **keywords), config)

    def is_empty(self) -> bool:
        try:
            return all(0 in self.shape(config)[:3] for config in self.configs)
        except Exception:  # it comes again, once a bad argument has had its chance to be named
            return False

    def launcher(self, built: Result, parameters: list[Parameter]) -> Callable[..., None]:
        return launch.Launcher(built, self.device, parameters)

    def _as_spec(self, fields: dict[str, Any]) -> SpecLike:
        return fields

    def _scalar(self, parameter: Parameter) -> dict[str, Any]:
        return parameter.as_spec(self.named[parameter.name])

    def _args(self, parameters: list[Parameter]) -> list[dict[str, Any]]:
        return [
            self._tensor(p.name) if p.name in self.arrays else self._scalar(p) for p in parameters
        ]

    def _tensor(self, name: str) -> dict[str, Any]:
        array = self.arrays[name]
        layout = {"shape": array.shape or [1], "stride": array.strides or [1]}
        return {"name": name, "dtype": array.dtype.name, "align": array.align, **layout}

    def _compile_spec(self, configs: list[Config]) -> dict[str, Any]:
        params = [{**config, **self.constants} for config in configs]
        args = [self._tensor(name) for name in self.arrays]
        return {**self.definition.program, "params": params, "args": args}

    def build(self, config: Config, arch: str) -> Result:
        """The source may have these sizes compiled in, and so need another binary."""
        spec = self._as_spec(self._compile_spec([config]))
        return self.farm.precompile(spec, arch=arch)[0]

    def _probe(self, configs: list[Config]) -> Result:
        """The first config tells the parameters, unless it does not compile."""
        failures: list[Result] = []
        for group in filter(None, (configs[:1], configs[1:])):
            spec = self._compile_spec(group)
            spec.update(code=spec["code"] + PROBE_SOURCE, kernel=probe_kernel(spec["kernel"]))
            sweep = self.farm.submit(spec)
            try:
                for future in sweep:
                    if future.result().ok:
                        return future.result()
                    failures.append(future.result())
            finally:
                sweep.cancel()
        raise Error("no config compiles:" + list_failures(failures, 2))

    def _learn(self, configs: list[Config]) -> tuple[list[Parameter], Config]:
        """The parameters, and a config that a reference can be built with."""
        given, probed = self.definition, self._probe(configs)
        return read_parameters(probed.symbol, given.program["kernel"], given.names), probed.config

    def _launch_keys(
        self, configs: list[Config], reference: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        return {"launches": launch_table(configs, [self.shape(c) for c in configs], reference)}

    @functools.cached_property
    def _reads(self) -> list[str]:
        """Nothing for functions that read nothing, which keep the winners that 0.1.0 stored."""
        function = self.definition.function
        reads = [
            reads_of(function, function, "globals", "closure"),  # its defaults arrive as arguments
            reads_of(self.definition.reference, function, "globals", "closure", "defaults"),
        ]
        return [identify(reads, function)] if any(reads) else []

    def _digest(self, key: str) -> str:
        given = self.definition
        program = {**given.program, "source": None, "include": None}  # it may move
        facts = [program, given.tolerances, given.restore, *given.texts, *self._reads]
        identity = to_json({"key": key, "facts": facts})
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    def _tuning_spec(
        self,
        configs: list[Config],
        parameters: list[Parameter],
        reference: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        problem = {  # for a reference's expressions
            name: int(value)
            for name, value in self.named.items()
            if isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**63
        }
        return {
            **self._compile_spec(configs),
            **self._launch_keys(configs, reference),
            **self.definition.tolerances,
            "problems": [{**problem, "kfarm_key": self._digest(self.key), "kfarm_has_data": False}],
            "key": ["kfarm_key"],
            "args": self._args(parameters),
        }

    def _recall(self, query: dict[str, Any]) -> Tuning:
        """The store is asked without the data, as another problem with the same key."""
        spec = self._as_spec({**self.definition.program, **query})
        return self.definition.method.recall(self.farm, spec)

    def _history(self, histories: Histories) -> History:
        given = self.definition
        parts = [self._describe(with_sizes=False), given.configs, self.constants]
        family = to_json({"parts": [*parts, given.method.mode, driver.name_of(self.device)]})
        if (self.device, family) not in histories:
            histories[self.device, family] = History(self.farm, self._digest(family), self._recall)
        return histories[self.device, family]

    def _launches(self, configs: list[Config]) -> dict[str, tuple[int, ...]]:
        return {config_name({**config, **self.constants}): self.shape(config) for config in configs}

    def predict(self, histories: Histories) -> Choice | None:
        """None if this call is to be tuned, or has been."""
        given, sizes = self.definition, self._sizes()
        if given.predict_after is None or not sizes:
            return None
        history = self._history(histories)
        if len(history) < given.predict_after or self._digest(self.key) in history:
            return None
        configs = given.cheapest(self.configs, self.args, self.constants)
        parameters, _ = self._learn(configs)
        self.check(parameters)
        config = history.predict(sizes, self._launches(configs))
        built = self.build(json.loads(config), history.arch) if config else None
        return Choice(parameters, built, None) if built and built.ok else None

    def tune(self, histories: Histories, force: bool = False) -> Choice:
        """Takes the stored winner if there is one, unless told to measure again."""
        given = self.definition
        configs = given.cheapest(self.configs, self.args, self.constants)
        parameters, buildable = self._learn(configs)
        self.check(parameters)
        reference = None
        if isinstance(given.reference, Mapping):
            params = {**buildable, **given.reference.get("params", {})}
            reference = {**given.reference, "params": params}
        spec = self._tuning_spec(configs, parameters, reference)
        query = {key: value for key, value in spec.items() if key not in given.program}
        if not force:
            stored = self._recall(query)
            if stored.winners and stored.best.final:
                return Choice(parameters, stored.best, stored)
        spec["problems"] = [{**spec["problems"][0], "kfarm_has_data": True}]
        if reference:
            spec["reference"] = reference
        tuning = self._measure(spec, parameters, force)
        if given.predict_after is not None and tuning.best.final:
            row = make_row(self._sizes(), query, tuning, self._launches(configs))
            self._history(histories).add(self.farm, self._digest(self.key), row)
        return Choice(parameters, tuning.best, tuning)

    def _measure(self, spec: dict[str, Any], parameters: list[Parameter], force: bool) -> Tuning:
        title, method = self.definition.function.__name__, self.definition.method
        if driver.is_capturing(self.device, self.stream):
            raise Error(f"{title} cannot be tuned while a CUDA graph is captured: call it first")
        values = self._expected(parameters)  # which owns the memory of `expected`
        expected = {name: self._read_expected(name, value) for name, value in values.items()}
        driver.synchronize(self.device, self.stream)  # here, as it may be this thread's own
        self._make_room()
        args = []
        has_ipc = method.tune_in == "caller" or driver.has_ipc(self.device)
        with tempfile.TemporaryDirectory(prefix="kfarm-data-") as folder:
            for parameter, arg in zip(parameters, spec["args"]):
                name, arg = parameter.name, dict(arg)
                if name in self.arrays:
                    arg["role"] = self._role(parameter, name in expected)
                # Only what a worker cannot read on the GPU goes through a file.
                if name in expected and not (has_ipc and expected[name].device == self.device):
                    arg["expected"] = self._save(expected.pop(name), Path(folder, f"{name}.out"))
                if not has_ipc and arg.get("role") in ("in", "inout"):
                    arg["file"] = self._save(self.arrays[name], Path(folder, name))
                args.append(arg)
            whole = self._as_spec({**spec, "args": args})
            lent = self.arrays if has_ipc else {}
            tuning = method.tune(self.farm, whole, lent, expected, self.stream, force)
        if not tuning.winners:
            raise Error(f"no config of {title} works:{list_failures(tuning.results)}{self._hint()}")
        if not tuning.best.final:
            logger.warning("the winner of %s is %s", title, tuning.best.message)
        bad = [result for result in tuning.results if result.status in ("wrong", "fault")]
        if bad:
            logger.warning("%s has configs that misbehave:%s", title, list_failures(bad))
        return tuning

    def _make_room(self) -> None:
        """An allocator's cache may hold most of the GPU, which would leave none for a worker."""
        wanted = CONTEXT_BYTES + COPIES * sum(array.span_bytes for array in self.arrays.values())
        if driver.free_bytes(self.device) < wanted:
            for reader in set(map(reader_of, self.args)):
                if reader and reader.empty_cache:
                    reader.empty_cache()

    def _hint(self) -> str:
        if self.definition.reference is None:
            return ""
        return "\nAn array that the kernel reads must be const, or be named in restore_value."

    def _expected(self, parameters: list[Parameter]) -> dict[str, Any]:
        """What a Python reference gives, by the name of the output."""
        reference = self.definition.reference
        if not callable(reference):
            return {}
        outputs = [p.name for p in parameters if p.name in self.arrays and not p.is_const]
        values = reference(*self.args, **self.constants)
        if not isinstance(values, Mapping):
            values = {outputs[0]: values} if len(outputs) == 1 else {}
        if not values or not set(values) <= set(outputs):
            raise InputError(f"the reference must return a dict of arrays for some of {outputs}")
        return dict(values)

    def _read_expected(self, name: str, value: Any) -> Array:
        array, reader = self.arrays[name], reader_of(value)
        answer = _as_array(f"the reference's '{name}'", value, self.stream)
        if not reader or not answer or (answer.dtype, answer.shape) != (array.dtype, array.shape):
            wanted = f"dtype {array.dtype.usual} and shape {array.shape}"
            raise InputError(f"the reference's '{name}' must be an array of {wanted}")
        stream = reader.current_stream(value)
        if stream is not None and answer.device != HOST:  # it need not be the call's
            driver.synchronize(answer.device, stream)
        return answer

    def _role(self, parameter: Parameter, is_expected: bool) -> str:
        """Configs run on the real data, which indices and early exits depend on. Only a compared
        output starts as poison instead: it may hold the right answer already."""
        if parameter.is_const:
            return "in"
        compared = is_expected or isinstance(self.definition.reference, Mapping)
        return "out" if compared and parameter.name not in self.definition.restore else "inout"

    def _save(self, array: Array, path: Path) -> str:
        with path.open("wb") as file:
            array.save(file, self.stream)
        return str(path)
