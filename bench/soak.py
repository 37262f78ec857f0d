#!/usr/bin/env python3
"""Compiles large spaces while killing workers at random, then runs them from the warm cache.

It shows how time and the parent's memory grow, and exits with 1 unless every config has exactly one
result, with its own kernel, and the cache is sound afterwards.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import Cost, kfarm, machine, measure, program, scratch, show

SOURCE = "template <int I> __global__ void k(int *x) { x[threadIdx.x] += I; }\n"


def children(pid: int) -> list[int]:
    found: list[int] = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


@contextlib.contextmanager
def killing_workers(mean_seconds: float) -> Iterator[list[int]]:
    """Kills this process's grandchildren, which are kfarm's workers, and yields their ids."""
    done, rng, killed = threading.Event(), random.Random(0), list[int]()

    def kill() -> None:
        while not done.wait(rng.expovariate(1 / mean_seconds)):
            workers = [pid for parent in children(os.getpid()) for pid in children(parent)]
            with contextlib.suppress(IndexError, ProcessLookupError):
                victim = rng.choice(workers)
                os.kill(victim, rng.choice([signal.SIGKILL, signal.SIGSEGV]))
                killed.append(victim)

    thread = threading.Thread(target=kill)
    thread.start()
    try:
        yield killed
    finally:
        done.set()
        thread.join()


def is_whole(output: dict[str, Any], configs: int) -> bool:
    """A config may have crashed, since it can be killed on each of its attempts."""
    results = output["results"]
    return [result["config"]["I"] for result in results] == list(range(configs)) and all(
        result["status"] == "crashed" or f"ILi{i}E" in result["symbol"]
        for i, result in enumerate(results)
    )


def show_cost(label: str, cost: Cost, configs: int, more: str) -> None:
    each = f"{cost.cpu / configs * 1e6:.0f} us of CPU a config"
    show(label, f"{cost.wall:.2f} s, {each}, parent {cost.peak_mb:.0f} MB; {more}")


def soak(folder: Path, configs: int, kill_seconds: float) -> bool:
    print(f"{configs} configs", flush=True)
    (folder / "k.cu").write_text(SOURCE)
    spec = {"source": "k.cu", "kernel": "k<{I}>", "params": {"I": f"range({configs})"}}
    (folder / "kfarm.json").write_text(json.dumps(spec))
    cache = f"--cache-dir={folder / 'cache'}"
    command = ["precompile", str(folder / "kfarm.json"), "--arch=sm_90", cache]
    with killing_workers(kill_seconds) as killed:
        cold, output = kfarm(*command)
    whole = is_whole(output, configs)
    show_cost("cold", cold, configs, f"{len(killed)} kills, {output['summary']['failed']} failed")
    kfarm(*command)  # builds any that crashed
    output = kfarm(*command)[1]
    cached, started = (output["summary"][name] for name in ("cached", "workers_started"))
    warm = measure([program("bin/kfarm"), *command])
    show_cost("warm", warm, configs, f"{cached} cached, {started} workers started")
    verify = subprocess.run([program("bin/kfarm"), "cache", "verify", cache], capture_output=True)
    whole &= is_whole(output, configs) and (cached, started, verify.returncode) == (configs, 0, 0)
    show("results", "one for each config, and a sound cache" if whole else "WRONG")
    return whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--kill-seconds", type=float, default=1, help="the mean time between kills")
    given = parser.parse_args()
    print(machine())
    passed = True
    for configs in given.configs:
        with scratch() as folder:
            passed &= soak(folder, configs, given.kill_seconds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
