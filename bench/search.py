"""Compiles needed to come within 5% of the best config: kfarm's search against its peers.

    bench/search.py HUB [--part develop|held-out] [--work DIR] [--no-peer]

HUB is a checkout of AutoTuningAssociation/benchmark_hub, whose full results stand in for a GPU. A
figure is the median over the seeds of the distinct configs that were started, failed ones included,
up to the first that is close enough. A run that ends without one counts as endless.
"""

from __future__ import annotations

import argparse
import contextlib
import gzip
import json
import math
import random
import statistics
import subprocess
import sys
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import common

# The held-out part shares no kernel file and no GPU with the part that the strategy was fitted to.
PARTS = {
    "develop": [
        f"cachefiles/{kernel}/{gpu}"
        for kernel in ("convolution_milo", "dedispersion_milo")
        for gpu in ("A100", "A4000", "A6000", "MI250X", "W6600", "W7800")
    ],
    "held-out": [
        f"currently_unused/cachefiles/KernelTuner data/{kernel}/RTX_{gpu}"
        for kernel in ("convolution", "gemm", "pnpoly")
        for gpu in ("2080_Ti", "3060_laptop", "3090", "Titan")
    ],
}
CLOSE = 1.05
IN_FLIGHT = (1, 16)

Config = tuple[int, ...]


@dataclass
class Space:
    params: dict[str, list[int]]
    times: dict[Config, float]  # inf for a config that failed

    @property
    def goal(self) -> float:
        return CLOSE * min(self.times.values())

    def code(self, config: Config) -> int:
        code = 0
        for values, value in zip(self.params.values(), config, strict=True):
            code = code * len(values) + values.index(value)
        return code


def read_space(path: Path) -> Space:
    text = gzip.decompress(path.read_bytes()).decode().rstrip()
    # Kernel Tuner leaves a cache open if its run is stopped.
    cache = json.loads(text[:-1] + "}}" if text.endswith(",") else text)
    params = {name: cache["tune_params"][name] for name in cache["tune_params_keys"]}
    times = {}
    for entry in cache["cache"].values():
        time = entry.get("time")
        works = isinstance(time, float) and 0 < time < 1e19
        times[tuple(entry[name] for name in params)] = time if works else math.inf
    return Space(params, times)


def write_table(space: Space, path: Path) -> None:
    """In the form that bench/search.c describes."""
    lines = [f"{space.goal} {len(space.params)} {len(space.times)}"]
    lines += [" ".join(map(str, [len(values), *values])) for values in space.params.values()]
    rows = sorted((space.code(config), time) for config, time in space.times.items())
    path.write_text("\n".join(lines + [f"{code} {time}" for code, time in rows]) + "\n")


def replay(table: Path, strategy: str, in_flight: int, seeds: int) -> list[float]:
    command = [common.program("bench/search"), strategy, str(in_flight), str(seeds)]
    with table.open() as rows:
        done = subprocess.run(command, stdin=rows, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


class ArrivedError(Exception):
    """Ends a peer's run as soon as its figure is known."""


class GeneticRuns:
    """A strategy for Kernel Tuner that runs its own genetic algorithm once for each seed, so that
    the search space is built only once."""

    def __init__(self, space: Space, seeds: int) -> None:
        self.space, self.seeds, self.goal = space, seeds, space.goal
        self.seen: set[Config] = set()
        self.counts: list[float] = []

    def note(self, configs: list[Config]) -> None:
        for config in configs:
            self.seen.add(tuple(config))
            if self.space.times[tuple(config)] <= self.goal:
                self.counts[-1] = len(self.seen)
                raise ArrivedError

    def tune(self, searchspace: Any, runner: Any, options: Any) -> list[Any]:
        simulate = runner.run

        def run(configs: list[Config], options: Any) -> Any:
            self.note(configs)
            return simulate(configs, options)

        runner.run = run
        options.cache = {
            ",".join(map(str, config)): dict(zip(self.space.params, config, strict=True))
            | ({"time": time} if time < math.inf else failure())
            for config, time in self.space.times.items()
        }
        for seed in range(self.seeds):
            random.seed(seed)
            import_module("numpy").random.seed(seed)
            self.seen.clear()
            self.counts.append(math.inf)
            runner.visited_results.clear()
            options.budget.num_fevals = 0
            with contextlib.suppress(ArrivedError):
                genetic = import_module("kernel_tuner.strategies.genetic_algorithm")
                genetic.tune(searchspace, runner, options)
        return []


def failure() -> dict[str, Any]:
    error = import_module("kernel_tuner.util").RuntimeFailedConfig()
    return {"time": error, "__error__": error}


def genetic_counts(space: Space, seeds: int) -> list[float]:
    runs = GeneticRuns(space, seeds)
    valid = frozenset(space.times)
    constraint = import_module("constraint").FunctionConstraint(lambda *config: config in valid)
    with warnings.catch_warnings(action="ignore"):
        import_module("kernel_tuner").tune_kernel(
            "kernel",
            "__global__ void kernel() {}",
            1,
            [],
            space.params,
            restrictions=constraint,
            strategy=runs,
            simulation_mode=True,
            quiet=True,
        )
    return runs.counts


def prepare(source: Path, table: Path, peer: Path | None, seeds: int) -> None:
    """Makes the files that are not there yet."""
    if table.exists() and (not peer or peer.exists()):
        return
    space = read_space(source)
    if not table.exists():
        write_table(space, table)
    if peer and not peer.exists():
        peer.write_text(json.dumps(genetic_counts(space, seeds)))


def judge(name: str, table: Path, peer: Path | None, seeds: int) -> None:
    blind = statistics.median(replay(table, "random", 1, seeds))
    counts = json.loads(peer.read_text()) if peer else [math.nan]
    genetic = statistics.median(counts)
    row = f"{name:<28}{blind:>8.1f}{genetic:>9.1f}{sum(map(math.isfinite, counts)):>8}"
    for in_flight in IN_FLIGHT:
        ours = statistics.median(replay(table, "adaptive", in_flight, seeds))
        misses = ("R" if ours > blind / 3 else "") + ("G" if ours > genetic else "")
        row += f"{ours:>10.1f}{ours / blind:>6.2f} {misses:<2}"
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", type=Path)
    parser.add_argument("--part", choices=PARTS, default="held-out")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--work", type=Path, help="keeps the tables and the peer's runs")
    parser.add_argument("--no-peer", action="store_true", help="leave out Kernel Tuner")
    args = parser.parse_args()
    sys.path.append(str(common.ROOT / "build/kernel_tuner"))
    print("Each of kfarm's figures is followed by its ratio to random sampling's.")
    print("R: more than a third of that. G: more than the genetic algorithm's.")
    heads = "".join(f"{f'{count} in flight':>16}   " for count in IN_FLIGHT)
    print(f"{'space':<28}{'random':>8}{'genetic':>9}{'arrived':>8}{heads}")
    with common.scratch() as scratch:
        work = args.work or scratch
        work.mkdir(parents=True, exist_ok=True)
        for path in PARTS[args.part]:
            source, name = args.hub / f"{path}.json.gz", "/".join(path.split("/")[-2:])
            if not source.is_file():
                sys.exit(f"{source} is missing: HUB must be a checkout of benchmark_hub")
            table = work / f"{name.replace('/', '-')}.txt"
            peer = None if args.no_peer else table.with_suffix(f".genetic-{args.seeds}.json")
            prepare(source, table, peer, args.seeds)
            judge(name, table, peer, args.seeds)


if __name__ == "__main__":
    main()
