#!/usr/bin/env python3
"""Measures `kfarm precompile`. It exits 1 if any config's machine code differs from plain NVRTC's.

race SPEC...   cold, against a plain NVRTC process pool; SPEC is a file or an example's name.
               Short races are run in turns, and each side's median counts.
long           the same race on 24 compiles of about a second each, with nothing to share
plain          kfarm's extra CPU time on a space with no twins, no headers and nothing to batch
scale          the parent's peak memory, and a warm run against find and cat
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import machine_code
import plain_pool
from common import (
    busy_share,
    cores,
    find_spec,
    kfarm,
    machine,
    measure,
    median_run,
    program,
    scratch,
    show,
    turns,
)

WARM_REPEATS = 7
SHOWN_DIFFERENCES = 5
TINY_SOURCE = "template <int I> __global__ void k(int *x) { x[threadIdx.x] += I; }\n"
PLAIN_SOURCE = """
__global__ void k(float *x) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 100; i++)
        sum += sqrtf(x[threadIdx.x + i * STEP]);
    x[threadIdx.x] = sum;
}
"""


def differences(results: Sequence[dict[str, Any]], built: Sequence[plain_pool.Built]) -> list[str]:
    """A line for each config on which kfarm and the plain pool disagree."""
    if len(results) != len(built):
        return [f"kfarm has {len(results)} results for {len(built)} configs"]
    lines = []
    for result, plain in zip(results, built):
        if result["status"] != "ok":
            agree = result["status"] == "compile_error" and not plain.cubin
            why = f"kfarm says {result['status']}"
        else:
            agree = machine_code.of_artifact(result["artifact"], result["symbol"]) == plain.code()
            why = "other machine code" if plain.cubin else f"plain NVRTC says {plain.log[:300]}"
        if not agree:
            lines.append(f"{json.dumps(result['config'])}: {why}")
    return lines


def command(spec: Path, cache: Path, options: argparse.Namespace) -> list[str | Path]:
    flags = ["--arch", options.arch, "--workers", str(options.workers)]
    return ["precompile", spec, "--cache-dir", cache, *flags]


def race(spec: Path, options: argparse.Namespace) -> bool:
    work = plain_pool.Work(spec, options.set, options.arch)
    print(f"{spec}: {len(work.jobs)} configs, {options.workers} workers", flush=True)
    plain_pool.choose_defines(work)
    if work.late_defines:
        show("note", "-D clashes with a header, so the pool defines its macros after the includes")
    narrow = [f"--set={values}" for values in options.set]
    our_runs, their_costs, wrong = [], [], list[str]()
    for _ in turns(options.turns):
        with scratch() as cache:
            ours, output = kfarm(*command(spec, cache, options), *narrow)
            theirs, built = plain_pool.run(work, options.workers)
            wrong = wrong or differences(output["results"], built)
        our_runs.append((ours, output))
        their_costs.append(theirs)
    ours, output = median_run(our_runs)
    theirs = sorted(their_costs, key=lambda cost: cost.wall)[len(their_costs) // 2]
    counts = ", ".join(f"{output['summary'][k]} {k}" for k in ("compiled", "shared", "failed"))
    show("kfarm", f"{ours.wall:.2f} s wall, {ours.cpu:.2f} s CPU; {counts}")
    show("plain pool", f"{theirs.wall:.2f} s wall, {theirs.cpu:.2f} s CPU")
    pairs = zip(our_runs, their_costs)
    show("each turn", " ".join(f"{pool.wall / cost.wall:.2f}x" for (cost, _), pool in pairs))
    show("speed-up", f"{theirs.wall / ours.wall:.2f}x wall, {theirs.cpu / ours.cpu:.2f}x CPU")
    show("workers busy", f"{busy_share(output['results'], options.workers, ours.wall):.1%}")
    show("parent peak", f"{ours.peak_mb:.1f} MB")
    programs = len({plain.code() for plain in built} - {None})
    same = f"identical on all {len(built)} configs ({programs} distinct programs)"
    show("machine code", f"DIFFERS on {len(wrong)} configs" if wrong else same)
    for line in wrong[:SHOWN_DIFFERENCES]:
        show("", line)
    return not wrong


def write_spec(folder: Path, source: str, kernel: str, param: str, configs: int) -> Path:
    (folder / "k.cu").write_text(source)
    spec = {"source": "k.cu", "kernel": kernel, "params": {param: list(range(1, configs + 1))}}
    (folder / "kfarm.json").write_text(json.dumps(spec))
    return folder / "kfarm.json"


def race_long(options: argparse.Namespace) -> bool:
    with scratch() as folder:
        source = PLAIN_SOURCE.replace("i < 100", "i < 400")
        return race(write_spec(folder, source, "k", "STEP", 24), options)


def race_plain(options: argparse.Namespace) -> bool:
    """The sides run at once and on the same cores: a core's speed can drift, and differ from
    another's, by more than the difference between them."""
    options.workers = max(1, options.workers // 2)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.workers])
    configs = options.configs[0] if options.configs else 128 * options.workers
    print(f"{configs} configs, {options.workers} workers a side", flush=True)
    with scratch() as folder, ProcessPoolExecutor(2) as sides:
        spec = write_spec(folder, PLAIN_SOURCE, "k", "STEP", configs)
        first = sides.submit(kfarm, *command(spec, folder / "cache", options))
        work = plain_pool.Work(spec, [], options.arch)
        theirs, built = sides.submit(plain_pool.run, work, options.workers).result()
        ours, output = first.result()
        wrong = differences(output["results"], built)
    extra = ours.cpu / theirs.cpu - 1
    show("CPU time", f"{ours.cpu:.2f} s against the pool's {theirs.cpu:.2f} s: {extra:+.1%}")
    show("machine code", f"DIFFERS on {len(wrong)} configs" if wrong else "identical")
    return not wrong


def scale(configs: int, options: argparse.Namespace) -> bool:
    print(f"{configs} configs of a tiny template, {options.workers} workers", flush=True)
    with scratch() as folder:
        cache = folder / "cache"
        args = command(write_spec(folder, TINY_SOURCE, "k<{I}>", "I", configs), cache, options)
        cold, output = kfarm(*args)
        busy = busy_share(output["results"], options.workers, cold.wall)
        show("cold", f"{cold.wall:.2f} s, workers busy {busy:.1%}")
        show("parent peak", f"{cold.peak_mb:.1f} MB")
        summary = kfarm(*args)[1]["summary"]
        cat: list[str | Path] = ["find", cache, "-type", "f", "-exec", "cat", "{}", "+"]
        pairs = [
            (measure([program("bin/kfarm"), *args]).wall, measure(cat).wall)
            for _ in range(WARM_REPEATS)
        ]
    ours, theirs = (statistics.median(times) for times in zip(*pairs))
    counts = f"{summary['cached']} cached, {summary['workers_started']} workers started"
    show("warm", f"{ours * 1e3:.0f} ms; {counts}")
    show("find and cat", f"{theirs * 1e3:.0f} ms; kfarm takes {ours / theirs:.2f}x that")
    return bool(summary["cached"] == configs and summary["workers_started"] == 0)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["race", "long", "plain", "scale"])
    parser.add_argument("specs", nargs="*", metavar="SPEC")
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--arch", default="sm_90", help="one architecture")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUES")
    parser.add_argument("--turns", type=int, default=7, help="the most, for race")
    parser.add_argument("--configs", type=int, nargs="+", metavar="N", help="for plain and scale")
    options = parser.parse_intermixed_args()
    if bool(options.specs) != (options.case == "race"):
        parser.error("race needs a SPEC, and the other cases take none")

    print(machine())
    if options.case == "race":
        passed = [race(find_spec(name), options) for name in options.specs]
    elif options.case == "long":
        passed = [race_long(options)]
    elif options.case == "plain":
        passed = [race_plain(options)]
    else:
        passed = [scale(configs, options) for configs in options.configs or (1000, 10000)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
