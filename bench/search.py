"""Compiles needed to come within 5% of the best config: kfarm's search against its peers.

    bench/search.py [FILE...] [--develop DIR] [--held-out DIR] [--work DIR] [--no-peer]

Full results stand in for a GPU. A FILE is the output of `kfarm tune --json` with no budget, or a
Kernel Tuner cache. A DIR holds checkouts of the repositories that bench/search_sets.py names. A
figure is the median over the seeds of the distinct configs that were started, failed ones included,
up to the first that is close enough. A run that ends without one counts as endless.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import math
import random
import statistics
import subprocess
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import common
from search_sets import DEVELOP, HELD_OUT
from search_spaces import Config, Space, mean_of, read_spaces

IN_FLIGHT = (1, 16)


def replay(table: str, strategy: str, in_flight: int, seeds: int) -> list[float]:
    command = [common.program("bench/search"), strategy, str(in_flight), str(seeds)]
    done = subprocess.run(command, input=table, capture_output=True, text=True, check=True)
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


def kept_genetic_counts(space: Space, seeds: int, work: Path) -> list[float]:
    path = work / f"{hashlib.sha256(space.table().encode()).hexdigest()[:16]}-{seeds}.json"
    if not path.exists():
        path.write_text(json.dumps(genetic_counts(space, seeds)))
    return [float(count) for count in json.loads(path.read_text())]


def judge(space: Space, peer_counts: list[float], seeds: int) -> None:
    table = space.table()
    blind = statistics.median(replay(table, "random", 1, seeds))
    genetic, arrived = statistics.median(peer_counts), sum(map(math.isfinite, peer_counts))
    row = f"{space.name:<32}{len(space.times):>8}{blind:>8.1f}{genetic:>9.1f}{arrived:>8}"
    for in_flight in IN_FLIGHT:
        ours = statistics.median(replay(table, "adaptive", in_flight, seeds))
        misses = ("R" if ours > blind / 3 else "") + ("G" if ours > genetic else "")
        row += f"{ours:>10.1f}{ours / blind:>6.2f} {misses:<2}"
    print(row, flush=True)


def read(name: str, path: Path) -> list[Space]:
    try:
        return read_spaces(name, path)
    except KeyError as error:
        sys.exit(f"{path}: {error} is missing")
    except (OSError, EOFError, TypeError, ValueError) as error:
        sys.exit(f"{path}: {error}")


def spaces_in(args: argparse.Namespace) -> Iterator[Space]:
    for path in args.files:
        yield from read(path.name.removesuffix(".gz").removesuffix(".json"), path)
    for folder, patterns in ((args.develop, DEVELOP), (args.held_out, HELD_OUT)):
        for name, pattern in patterns.items() if folder else ():
            paths = sorted(folder.glob(pattern)) or [folder / pattern]
            yield mean_of([space for path in paths for space in read(name, path)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", metavar="FILE", type=Path, nargs="*")
    parser.add_argument("--develop", metavar="DIR", type=Path, help="the spaces it was fitted to")
    parser.add_argument("--held-out", metavar="DIR", type=Path, help="the spaces it is judged on")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--work", metavar="DIR", type=Path, help="keeps the peer's runs")
    parser.add_argument("--no-peer", action="store_true", help="leave out Kernel Tuner")
    args = parser.parse_args()
    if not (args.files or args.develop or args.held_out):
        parser.error("give a FILE, --develop or --held-out")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    sys.path.append(str(common.ROOT / "build/kernel_tuner"))
    print("Each of kfarm's figures is followed by its ratio to random sampling's.")
    print("R: more than a third of that. G: more than the genetic algorithm's.")
    heads = "".join(f"{f'{count} in flight':>16}   " for count in IN_FLIGHT)
    print(f"{'space':<32}{'configs':>8}{'random':>8}{'genetic':>9}{'arrived':>8}{heads}")
    with common.scratch() as scratch:
        work = args.work or scratch
        work.mkdir(parents=True, exist_ok=True)
        for space in spaces_in(args):
            peer = [math.nan] if args.no_peer else kept_genetic_counts(space, args.seeds, work)
            judge(space, peer, args.seeds)


if __name__ == "__main__":
    main()
