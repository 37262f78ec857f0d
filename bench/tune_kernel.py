#!/usr/bin/env python3
"""From start to winner, three ways: `kfarm tune`, Kernel Tuner with the adapter, and Kernel Tuner
alone. The work is the convolution example, or a T1 file in Kernel Tuner's dialect.

Each side has a new process and empty caches, with the driver's off. kfarm's time is the median of a
few runs, and includes starting its process; Kernel Tuner's leaves out Python's start and the
imports. The winners are then timed in turn by Kernel Tuner alone. Needs a GPU. Exits with 1 if a
target is missed.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from common import (
    busy_share,
    cores,
    find_spec,
    kfarm,
    machine,
    median_run,
    scratch,
    show,
    turns,
    use_package,
)

EXAMPLE = find_spec("convolution")
TARGETS = {"kfarm tune": 18, "adapter": 8}
NOISE = 0.02

Space = dict[str, list[int]]
Config = dict[str, int]


def tune_example(space: Space, iterations: int) -> tuple[Any, Any]:
    numpy, spec = import_module("numpy"), json.loads(EXAMPLE.read_text())
    height, width, taps = (spec["problems"][name][0] for name in ("height", "width", "taps"))
    random = numpy.random.default_rng(0).random
    x = random((height + taps - 1, width + taps - 1), "float32")
    sizes = {"KF_filter_DIM0": taps, "KF_y_DIM1": width, "KF_x_DIM1": x.shape[1]}
    results, environment = import_module("kernel_tuner").tune_kernel(
        spec["kernel"],
        str(EXAMPLE.parent / spec["source"]),
        (width, height),
        [numpy.zeros((height, width), "float32"), x],
        {**spec["params"], **space},
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        grid_div_x=["BLOCK_X", "OUTPUTS_X"],
        grid_div_y=["BLOCK_Y", "OUTPUTS_Y"],
        cmem_args={"filter": random((taps, taps), "float32")},
        compiler_options=[f"-D{name}={size}" for name, size in sizes.items()],
        lang="nvcuda",
        iterations=iterations,
        quiet=True,
    )
    return results, environment


def tune_t1(path: Path, space: Space, iterations: int) -> tuple[Any, Any]:
    """Kernel Tuner cannot narrow a T1 file, so it reads a narrowed copy."""
    t1 = json.loads(path.read_text())
    for param in t1["ConfigurationSpace"]["TuningParameters"]:
        param["Values"] = str(space.get(param["Name"], param["Values"]))
    kernel = t1["KernelSpecification"]
    kernel["KernelFile"] = str(path.resolve().parent / kernel["KernelFile"])
    with scratch() as folder:
        (folder / path.name).write_text(json.dumps(t1))
        results, environment = import_module("kernel_tuner").tune_kernel_T1(
            folder / path.name,
            device=0,
            strategy="brute_force",
            iterations=iterations,
            output_T4=False,
        )
    return results, environment


def tune(path: Path, space: Space, iterations: int = 7) -> tuple[Any, Any]:
    if path == EXAMPLE:
        return tune_example(space, iterations)
    return tune_t1(path, space, iterations)


def kernel_tuner_side(path: Path, space: Space, adapted: bool) -> tuple[Config, float]:
    use_package()
    import_module("kernel_tuner")
    adapter = import_module("kfarm.kernel_tuner").install() if adapted else None
    started = time.perf_counter()
    results, environment = tune(path, space)
    seconds = time.perf_counter() - started
    counts = f"; {adapter.counts}" if adapter else f" on {environment['device_name']}"
    show("adapter" if adapted else "alone", f"{seconds:.1f} s for {len(results)} configs{counts}")
    return environment["best_config"], seconds


def kfarm_side(path: Path, space: Space) -> tuple[Config, float]:
    narrow = [f"--set={name}={values}" for name, values in space.items()]
    runs = []
    for _ in turns():
        with scratch() as cache:
            runs.append(kfarm("tune", path, "--cache-dir", cache, *narrow))
    cost, output = median_run(runs)
    summary = output["summary"]
    counts = ", ".join(f"{summary[name]} {name}" for name in ("compiled", "shared", "failed"))
    show("kfarm tune", f"{cost.wall:.1f} s for {summary['configs']} configs; {counts}")
    show("", "the median of " + " ".join(f"{each.wall:.2f}" for each, _ in runs))
    longest = max(result["compile_us"] for result in output["results"]) / 1e6
    busy = busy_share(output["results"], cores(), cost.wall)
    show("", f"workers busy {busy:.0%}; the longest compile took {longest:.1f} s")
    return output["best"][0]["config"], cost.wall


def rematch(path: Path, winners: list[Config]) -> list[float]:
    """Each winner's microseconds."""

    def time_us(winner: Config) -> float:
        results, _ = tune(path, {name: [value] for name, value in winner.items()}, 200)
        return 1000 * float(statistics.median(results[0]["times"]))

    return [time_us(winner) for winner in winners]


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def judge(path: Path, sides: dict[str, tuple[Config, float]]) -> bool:
    names = list(sides["kfarm tune"][0])
    winners = {side: {name: best[name] for name in names} for side, (best, _) in sides.items()}
    for side, target in TARGETS.items():
        ratio = sides["alone"][1] / sides[side][1]
        show(side, f"{ratio:.1f}x faster than Kernel Tuner alone; the target is {target}x")
    distinct = [dict(items) for items in {tuple(each.items()) for each in winners.values()}]
    times = in_new_process(rematch, path, distinct)
    time_us = {side: times[distinct.index(winner)] for side, winner in winners.items()}
    for side, winner in winners.items():
        show(side, f"its winner takes {time_us[side]:.1f} us: {winner}")
    return all(
        sides["alone"][1] >= target * sides[side][1]
        and time_us[side] <= (1 + NOISE) * time_us["alone"]
        for side, target in TARGETS.items()
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("t1", nargs="?", type=Path, default=EXAMPLE)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE,...")
    given = parser.parse_args()
    pairs = (text.partition("=") for text in given.set)
    space = {name: [int(value) for value in values.split(",")] for name, _, values in pairs}
    print(f"{given.t1}, {machine()}", flush=True)
    with scratch() as folder:
        os.environ.update(KFARM_CACHE_DIR=str(folder), CUDA_CACHE_DISABLE="1")
        sides = {
            "kfarm tune": kfarm_side(given.t1, space),
            "adapter": in_new_process(kernel_tuner_side, given.t1, space, True),
            "alone": in_new_process(kernel_tuner_side, given.t1, space, False),
        }
        return 0 if judge(given.t1, sides) else 1


if __name__ == "__main__":
    sys.exit(main())
