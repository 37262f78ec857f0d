#!/usr/bin/env python3
"""Kernel Tuner's `tune_kernel` on the convolution example, with the adapter and without.

Each side has a new process and empty caches, with the driver's off. The two winners are then timed
in turn by Kernel Tuner alone. Needs a GPU. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any

from common import ROOT, machine, scratch, show, use_package

HEIGHT, WIDTH, TAPS = 3072, 4096, 15
SPACE = {
    "BLOCK_X": [16, 32],
    "BLOCK_Y": [4, 8],
    "OUTPUTS_X": [1, 2],
    "OUTPUTS_Y": [2, 4],
    "STAGED": [0, 1],
    "PAD": [0, 1],
}
LEAST_SPEEDUP, NOISE = 8, 0.02


def tune(lang: str, space: dict[str, list[int]], **options: Any) -> tuple[Any, Any, float]:
    """Kernel Tuner's results and environment, and the seconds that the call took."""
    numpy, tuner = import_module("numpy"), import_module("kernel_tuner")
    random = numpy.random.default_rng(0).random
    x = random((HEIGHT + TAPS - 1, WIDTH + TAPS - 1), "float32")
    sizes = {"KF_filter_DIM0": TAPS, "KF_y_DIM1": WIDTH, "KF_x_DIM1": x.shape[1]}
    started = time.perf_counter()
    results, environment = tuner.tune_kernel(
        "convolution",
        str(ROOT / "examples/convolution/convolution.cu"),
        (WIDTH, HEIGHT),
        [numpy.zeros((HEIGHT, WIDTH), "float32"), x],
        space,
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        grid_div_x=["BLOCK_X", "OUTPUTS_X"],
        grid_div_y=["BLOCK_Y", "OUTPUTS_Y"],
        cmem_args={"filter": random((TAPS, TAPS), "float32")},
        compiler_options=[f"-D{name}={size}" for name, size in sizes.items()],
        lang=lang,
        quiet=True,
        **options,
    )
    return results, environment, time.perf_counter() - started


def side(lang: str, adapted: bool) -> tuple[dict[str, int], float]:
    use_package()
    adapter = import_module("kfarm.kernel_tuner").install() if adapted else None
    results, environment, seconds = tune(lang, SPACE)
    best = environment["best_config"]
    winner = {name: best[name] for name in SPACE}
    show("with kfarm" if adapted else "without", f"{seconds:.1f} s for {len(results)} configs")
    show("", f"{best['time'] * 1000:.1f} us on {environment['device_name']}: {winner}")
    if adapter:
        show("", str(adapter.counts))
    return winner, seconds


def rematch(lang: str, winners: list[dict[str, int]]) -> float:
    """The first winner's time over the second's."""

    def time_of(winner: dict[str, int]) -> float:
        results, _, _ = tune(lang, {name: [v] for name, v in winner.items()}, iterations=200)
        return float(statistics.median(results[0]["times"]))

    return time_of(winners[0]) / time_of(winners[1])


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lang", default="nvcuda", choices=["nvcuda", "cupy"])
    lang = parser.parse_args().lang
    print(f"Kernel Tuner's {lang} back end, {machine()}", flush=True)
    with scratch() as folder:
        os.environ.update(
            KFARM_CACHE_DIR=str(folder), CUDA_CACHE_DISABLE="1", CUPY_CACHE_IN_MEMORY="1"
        )
        ours, quick = in_new_process(side, lang, True)
        theirs, slow = in_new_process(side, lang, False)
    show("speed-up", f"{slow / quick:.1f}x")
    ratio = 1.0 if ours == theirs else in_new_process(rematch, lang, [ours, theirs])
    show("winner", "the same" if ours == theirs else f"{ratio:.3f} of the other's time")
    return int(slow / quick < LEAST_SPEEDUP or ratio > 1 + NOISE)


if __name__ == "__main__":
    sys.exit(main())
