"""What the decorator was given, checked once."""

from __future__ import annotations

import inspect
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Union

from .._errors import ArgumentError, InputError
from .._fingerprint import source_of
from .._spec import Value
from .history import MOST_SHAPES
from .launch import Launch
from .measure import Method

Config = dict[str, Value]
Configs = Union[Iterable[Mapping[str, Value]], Mapping[str, Iterable[Value]]]
Reference = Union[str, Mapping[str, Any], Callable[..., Any], None]
PRUNING_KEYS = ("early_config_prune", "perf_model", "top_k")


def list_configs(configs: Configs) -> list[Config]:
    if isinstance(configs, Mapping):
        return [dict(zip(configs, values)) for values in itertools.product(*configs.values())]
    return [dict(config) for config in configs]


def home_of(function: Callable[..., Any]) -> Path:
    """The folder of the function's module, or in a notebook the working folder."""
    return Path(getattr(function, "__globals__", {}).get("__file__", "-")).absolute().parent


def program_of(function: Callable[..., Any], source: Any, code: str | None) -> dict[str, str]:
    """A spec's `source` and `code`. The file is read now, so that all calls see one text."""
    if source is None and code is None:
        raise InputError("autotune needs `source`, a file, or `code`, its text")
    if source is not None and "\n" in os.fspath(source):
        raise InputError("`source` names a file: give CUDA text as `code`")
    path = home_of(function) / (source or "kernel.cu")
    try:
        text = path.read_text("utf-8-sig", errors="replace") if code is None else code
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return {"source": str(path), "code": text}


def read_reference(function: Callable[..., Any], reference: Reference) -> Reference:
    """A kernel's name becomes a dict, and its own source is read as the tuned kernel's is."""
    if isinstance(reference, str):
        return {"kernel": reference}
    if isinstance(reference, Mapping) and "source" in reference:
        return {**reference, **program_of(function, reference["source"], reference.get("code"))}
    if not (reference is None or callable(reference) or isinstance(reference, Mapping)):
        raise InputError(f"reference is a kernel's name, a dict or a function, not {reference!r}")
    return reference


@dataclass
class Definition:
    function: Callable[..., Launch]
    configs: list[Config]
    key: Sequence[str] | None
    pruning: Mapping[str, Any]
    restore: Sequence[str]
    reference: Reference
    program: dict[str, Any]  # the spec's keys that every call shares
    tolerances: dict[str, float | None]
    method: Method
    predict_after: int | None
    settings: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not self.configs:
            raise InputError("autotune needs at least one config")
        after = self.predict_after
        if after is not None and (not isinstance(after, int) or not 2 <= after <= MOST_SHAPES):
            raise InputError(f"predict_after is {after!r}, and must be from 2 to {MOST_SHAPES}")
        self.tuned = frozenset(self.configs[0])
        declared = inspect.signature(self.function).parameters.values()
        positional = [p for p in declared if p.kind < p.VAR_POSITIONAL]
        keywords = [p for p in declared if p.kind == p.KEYWORD_ONLY]
        self.names = tuple(p.name for p in positional)
        self.keywords = frozenset(p.name for p in keywords)
        self.constants = tuple(p.name for p in keywords if p.name not in self.tuned)
        self.defaults = {p.name: p.default for p in declared if p.default is not p.empty}
        self.takes_all = any(p.kind == p.VAR_KEYWORD for p in declared)
        # Now, since by the first call their file may hold other code than this process runs.
        self.texts = [source_of(self.function), source_of(self.reference)]
        self._check_names()

    def _check_names(self) -> None:
        for config in self.configs:
            if set(config) != self.tuned:
                raise InputError(f"{config} has other names than {self.configs[0]}")
        self._refuse_tuned(self.names)
        if "stream" in (*self.names, *self.keywords, *self.tuned):
            raise InputError("the name 'stream' is taken: a call gives its CUDA stream by it")
        for inside in re.findall(
            r"\{([^{}]*)\}", " ".join(map(str, self.program.get("options", ())))
        ):
            if "," not in re.sub(r"\(.*\)|\[.*\]", "", inside):  # a list is only text to a spec
                self._refuse_compiled("an option", inside)
        self._check_among("key", self.key or (), self.names + self.constants)
        self._check_among("restore_value", self.restore, self.names)
        self._check_among("prune_configs_by", self.pruning, PRUNING_KEYS)

    @staticmethod
    def _check_among(option: str, given: Iterable[str], known: Sequence[str]) -> None:
        for name in given:
            if name not in known:
                raise InputError(f"{option} has '{name}', which is none of {', '.join(known)}")

    def _refuse_compiled(self, what: str, expressions: str) -> None:
        """A binary serves calls with other arguments, so none of them can be compiled in."""
        for name in set(re.findall(r"\w+", expressions)) & set(self.names):
            raise InputError(f"{what} uses '{name}', so it must be keyword-only")

    def _refuse_tuned(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.tuned:
                raise ArgumentError(f"'{name}' is given by both the caller and the configs")

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Config]:
        """The kernel's arguments in order, and the compile-time constants."""
        self._refuse_tuned(kwargs)
        title, rest = self.function.__name__, self.names[len(args) :]
        if len(args) > len(self.names):
            raise ArgumentError(f"{title} takes {len(self.names)} arguments, not {len(args)}")
        for name in kwargs:
            if name not in rest and name not in self.constants:
                trouble = "is given twice" if name in self.names else "is not one of its arguments"
                raise ArgumentError(f"{title}: '{name}' {trouble}")
        given = {**self.defaults, **kwargs}
        try:
            return (*args, *[given[name] for name in rest]), {n: given[n] for n in self.constants}
        except KeyError as missing:
            raise ArgumentError(f"{title}: argument {missing} is missing") from None

    def keywords_of(self, config: Config) -> Config:
        """Those of a config's values and the constants that the function asks for."""
        return {name: v for name, v in config.items() if self.takes_all or name in self.keywords}

    def valid_configs(self, args: tuple[Any, ...], constants: Config) -> list[Config]:
        prune = self.pruning.get("early_config_prune")
        if not prune:
            return self.configs
        named = dict(zip(self.names, args))
        kept = list_configs(prune(list_configs(self.configs), named, **constants))
        if not kept:
            raise InputError("early_config_prune left no config")
        return kept

    def cheapest(self, configs: list[Config], args: tuple[Any, ...], fixed: Config) -> list[Config]:
        model, top_k = self.pruning.get("perf_model"), self.pruning.get("top_k", 1.0)
        if not model:
            return configs
        count = int(len(configs) * top_k if isinstance(top_k, float) and top_k <= 1 else top_k)
        named = dict(zip(self.names, args), **fixed)
        return sorted(configs, key=lambda config: model(**named, **config))[: max(count, 1)]
