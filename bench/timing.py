#!/usr/bin/env python3
"""Compares `kfarm tune` with Triton's do_bench on the same cubins, on a GPU.

It measures how well their medians agree, what each takes to time a whole space from a warm cache,
and how close kfarm's winner is, run after run, to the best by a long measurement.
Needs PyTorch, Triton and CuPy. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SIZES = [2**12, 2**20, 2**22, 2**24, 2**26, 3 * 2**27]
ONE_CONFIG = ["BLOCK=256", "WIDTH=4", "PACKS=2", "SPREAD=0"]
TICK_US = 0.032
FLUSH_BYTES = 256 * 2**20
LONG_ROUNDS, LONG_REPEAT_MS = 2000, 100
FRONT = 16  # of each tool's best configs, which the long measurements take

Result = dict[str, Any]


class Bench:
    """Runs the elementwise example, through kfarm and through CuPy."""

    def __init__(self, kfarm: Path, spec: Path, cache: str) -> None:
        self.command = [str(kfarm), "tune", "--cache-dir", cache, "--force", "--json"]
        self.spec = spec.resolve()
        self.cupy, self.torch = import_module("cupy"), import_module("torch")
        self.triton = import_module("triton.testing")
        self.tensors: dict[int, Any] = {}

    def tune(self, *flags: str, spec: Path | None = None) -> tuple[Result, float]:
        """kfarm's output, and the seconds from its start to its exit."""
        command = [*self.command, *flags, str(spec or self.spec)]
        started = time.perf_counter()
        out = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - started
        return json.loads(out), seconds

    def launcher(self, result: Result) -> Callable[[], None]:
        """Launches the cubin in the result's artifact as kfarm did."""
        artifact = ctypes.CDLL(result["artifact"])
        size = ctypes.c_uint64.in_dll(artifact, "kfarm_image_size").value
        module = self.cupy.cuda.Module()
        module.load(bytes((ctypes.c_char * size).in_dll(artifact, "kfarm_image")))
        kernel = module.get_function(result["symbol"])
        n = result["problem"]["n"]
        if n not in self.tensors:
            self.tensors[n] = [self.cupy.asarray(self.torch.randn(n, device="cuda")) for _ in "yx"]
        args = (*self.tensors[n], self.cupy.float32(1.5), self.cupy.int32(n))
        grid, block = tuple(result["grid"]), tuple(result["block"])

        def launch() -> None:
            kernel(grid, block, args)

        return launch

    def do_bench(self, launch: Callable[[], None], warmup_ms: int, repeat_ms: int) -> float:
        median_ms = self.triton.do_bench(launch, warmup_ms, repeat_ms, return_mode="median")
        return 1000 * float(median_ms)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def agreement(bench: Bench) -> bool:
    print("Medians, within 3% or 0.5 us\n   elements   kfarm us  do_bench us  difference")
    out, _ = bench.tune(*(f"--set={values}" for values in [f"n={SIZES}", *ONE_CONFIG]))
    met = True
    for result in out["best"]:
        ours, theirs = result["time_us"], bench.do_bench(bench.launcher(result), 25, 100)
        close = abs(ours - theirs) <= max(0.5, 0.03 * theirs)
        met &= close
        print(
            f"{result['problem']['n']:11} {ours:10.2f} {theirs:12.2f}"
            f" {ours / theirs - 1:+11.1%}  {verdict(close)}"
        )
    bench.tensors.clear()
    return met


def long_measurement(bench: Bench, launchers: dict[int, Callable[[], None]]) -> dict[int, float]:
    """Takes do_bench's kind of sample, but of every config in turn and in a new order each round,
    so that drift and a launch's place in the stream fall on all alike."""
    torch = bench.torch
    cache = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    samples: dict[int, list[float]] = {i: [] for i in launchers}
    timers = {i: [torch.cuda.Event(enable_timing=True) for _ in "ab"] for i in launchers}
    order, rng = list(launchers), random.Random(0)
    for _ in range(LONG_ROUNDS):
        rng.shuffle(order)
        for _ in range(4):  # lets the host get ahead of the GPU
            cache.zero_()
        for i in order:
            cache.zero_()
            timers[i][0].record()
            launchers[i]()
            timers[i][1].record()
        torch.cuda.synchronize()
        for i, (start, stop) in timers.items():
            samples[i].append(1000 * start.elapsed_time(stop))
    return {i: statistics.median(times) for i, times in samples.items()}


def long_tuning(bench: Bench, configs: dict[int, Result]) -> dict[int, float]:
    """kfarm's own kind of sample, about as many times, and with no config dropped."""
    spec = json.loads(bench.spec.read_text())
    for program in (spec, spec["reference"]):
        program["source"] = str(bench.spec.parent / program["source"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kfarm.json")
        path.write_text(json.dumps({**spec, "params": list(configs.values())}))
        out, _ = bench.tune("--no-race", f"--repeat={LONG_REPEAT_MS}", spec=path)
    return {i: result["time_us"] for i, result in zip(configs, out["results"])}


def winners_are_best(winners: list[int], times: dict[int, float], method: str) -> bool:
    best = min(times.values())
    good = sum(times[i] - best <= max(0.01 * best, TICK_US) + 1e-6 for i in winners)
    behind = " ".join(f"{times[i] / best - 1:.1%}" for i in winners)
    print(
        f"\nWinners within 1% of the best ({best:.2f} us) by {method}\n"
        f"{behind}: {good} of {len(winners)}  {verdict(good == len(winners))}"
    )
    return good == len(winners)


def speed_and_winners(bench: Bench, runs: int) -> bool:
    results = bench.tune()[0]["results"]  # warms the cache
    tunings = [bench.tune() for _ in range(runs)]
    launchers = [bench.launcher(result) for result in results]
    started = time.perf_counter()
    quick = [bench.do_bench(launch, 5, 25) for launch in launchers]
    theirs = time.perf_counter() - started
    walls = sorted(seconds for _, seconds in tunings)
    ours = statistics.median(walls)
    fast = ours <= theirs / 5
    print(
        f"\n{len(results)} configs of {min(quick):.1f} to {max(quick):.1f} us, in a fifth of the"
        f" time\nkfarm, with start-up: {ours:.2f} s ({walls[0]:.2f} to {walls[-1]:.2f});"
        f" do_bench(5, 25), without: {theirs:.2f} s; {theirs / ours:.1f}x  {verdict(fast)}"
    )

    configs = [result["config"] for result in results]
    winners = [configs.index(out["best"][0]["config"]) for out, _ in tunings]
    front = {*winners}
    for times in (quick, [result["time_us"] for result in results]):
        front |= {*sorted(range(len(times)), key=times.__getitem__)[:FRONT]}
    outside = long_measurement(bench, {i: launchers[i] for i in front})
    own = long_tuning(bench, {i: configs[i] for i in front})
    good = winners_are_best(winners, outside, f"{LONG_ROUNDS} of do_bench's kind of sample")
    good &= winners_are_best(winners, own, f"{LONG_REPEAT_MS} ms of kfarm's kind")
    print("\n  do_bench's kind  kfarm's kind  wins  config")
    for i in sorted(front, key=outside.__getitem__):
        print(f"{outside[i]:17.2f} {own[i]:13.2f} {winners.count(i):5}  {json.dumps(configs[i])}")
    return fast and good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kfarm", type=Path, default=ROOT / "build/bin/kfarm")
    parser.add_argument("--spec", type=Path, default=ROOT / "examples/scale/kfarm.json")
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        bench = Bench(args.kfarm, args.spec, cache)
        print(bench.torch.cuda.get_device_name(), end="\n\n")
        met = [agreement(bench), speed_and_winners(bench, args.runs)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
