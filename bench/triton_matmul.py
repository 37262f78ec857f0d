#!/usr/bin/env python3
"""A Triton matmul's first call, with and without kfarm.triton.precompile. Each side runs in a new
process with an empty cache. Then the two winners are timed in turns."""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import triton
import triton.language as tl
from common import BUILD, ROOT, machine, scratch, show

CONFIGS = [
    triton.Config({"TILE_M": m, "TILE_N": n, "TILE_K": k}, num_stages=stages, num_warps=warps)
    for m, n, k, stages, warps in itertools.product(
        (64, 128, 256), (64, 128, 256), (64, 128), (3, 4), (4, 8)
    )
    if m * n < 256 * 256  # whose sums would not fit in the registers
]


@triton.jit  # type: ignore[untyped-decorator]
def matmul(  # type: ignore[no-untyped-def]
    c, a, b, M, N, K, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr
):
    """c = a @ b, in row-major fp16."""
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)[:, None]
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)[None, :]
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, K, TILE_K):
        k = start + tl.arange(0, TILE_K)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total.to(tl.float16), (rows < M) & (columns < N))


def arguments(size: int) -> tuple[Any, ...]:
    import torch

    torch.manual_seed(0)
    c, a, b = (torch.randn(size, size, device="cuda", dtype=torch.float16) for _ in "cab")
    torch.cuda.synchronize()
    return c, a, b, size, size, size


def grid(meta: dict[str, int]) -> tuple[int, int]:
    return triton.cdiv(meta["M"], meta["TILE_M"]), triton.cdiv(meta["N"], meta["TILE_N"])


def time_in_turns(winners: list[int], args: tuple[Any, ...]) -> list[list[float]]:
    def time_us(index: int) -> float:
        config = CONFIGS[index].all_kwargs()
        call = matmul[grid]
        median_ms = triton.testing.do_bench(lambda: call(*args, **config), return_mode="median")
        return 1000 * float(median_ms)

    rounds = [[time_us(index) for index in winners] for _ in range(5)]
    return [list(times) for times in zip(*rounds)]


def first_call(size: int, with_kfarm: bool, rival: int | None) -> dict[str, Any]:
    import torch

    args, hits = arguments(size), []
    kernel = triton.autotune(CONFIGS, key=["M", "N", "K"])(matmul)
    started = time.perf_counter()
    if with_kfarm:
        import kfarm.triton

        kfarm.triton.precompile(kernel, *args)
    precompiled = time.perf_counter()
    triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
    kernel[grid](*args)
    torch.cuda.synchronize()
    finished = time.perf_counter()
    torch.testing.assert_close(args[0], args[1] @ args[2], atol=0.5, rtol=0.01)
    winner = CONFIGS.index(kernel.best_config)
    return {
        "gpu": torch.cuda.get_device_name(),
        "seconds": finished - started,
        "precompile": precompiled - started,
        "compiles": hits.count(False),
        "timed": sum(math.isfinite(times[0]) for times in kernel.configs_timings.values()),
        "winner": winner,
        "turns": [] if rival is None else time_in_turns([rival, winner], args),
    }


def in_new_process(*flags: str) -> Any:
    with scratch() as cache:
        path = [str(ROOT / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]
        env = {
            **os.environ,
            "TRITON_CACHE_DIR": str(cache),
            "KFARM_LIBRARY": str(BUILD / "lib/libkfarm.so"),
            "PYTHONPATH": ":".join(path),
        }
        return json.loads(subprocess.check_output([sys.executable, __file__, *flags], env=env))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096, help="of the square matrices")
    parser.add_argument("--side", choices=["kfarm", "plain"], help="run one side, and print JSON")
    parser.add_argument("--rival", type=int, help="with --side, a config to time beside the winner")
    given = parser.parse_args()
    if given.side:
        print(json.dumps(first_call(given.size, given.side == "kfarm", given.rival)))
        return
    # kfarm's side goes first, so it is the one that pays for any cold file.
    size = f"--size={given.size}"
    ours = in_new_process(size, "--side=kfarm")
    print(f"{len(CONFIGS)} configs, Triton {triton.__version__}, {ours['gpu']}, {machine()}")
    show("timed", f"{ours['timed']} configs; the rest need more than the GPU has")
    spent = f"{ours['seconds']:.1f} s, of which {ours['precompile']:.1f} s in precompile"
    show("kfarm", f"{spent}; the call compiled {ours['compiles']}")
    plain = in_new_process(size, "--side=plain", f"--rival={ours['winner']}")
    show("plain", f"{plain['seconds']:.1f} s; the call compiled {plain['compiles']}")
    show("speed-up", f"{plain['seconds'] / ours['seconds']:.2f}x")
    for label, side, times in zip(("kfarm's best", "plain's best"), (ours, plain), plain["turns"]):
        spread = f"{statistics.median(times):.1f} us ({min(times):.1f} to {max(times):.1f})"
        show(label, f"{spread}: {CONFIGS[side['winner']]}")


if __name__ == "__main__":
    main()
