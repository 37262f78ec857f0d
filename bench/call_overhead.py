#!/usr/bin/env python3
"""The host time of one tuned call: @kfarm.autotune against @triton.autotune, on the same vector
addition. Needs a GPU, PyTorch and Triton. Exits with 1 if kfarm's is the longer."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from common import machine, scratch, show, use_package

kfarm = use_package()
torch, triton, tl = map(import_module, ("torch", "triton", "triton.language"))

BLOCKS = [128, 256, 512, 1024]
SIZE, CALLS, ROUNDS = 4096, 500, 21  # few enough calls that the launch queue never fills
CODE = """__global__ void add(float *z, const float *x, const float *y, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n)
        z[i] = x[i] + y[i];
}"""


def add(z: Any, x: Any, y: Any, n: int, *, BLOCK: int) -> Any:
    return kfarm.Launch(kfarm.cdiv(n, BLOCK), BLOCK)


def triton_add(z, x, y, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def, name-defined]
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(z + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def microseconds(call: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - started) / CALLS * 1e6


def main() -> int:
    ours = kfarm.autotune({"BLOCK": BLOCKS}, key=["n"], code=CODE)(add)
    configs = [triton.Config({"BLOCK": block}) for block in BLOCKS]
    theirs = triton.autotune(configs, key=["n"])(triton.jit(triton_add))
    z, x, y = torch.rand(3, SIZE, device="cuda")
    calls: dict[str, Callable[[], Any]] = {
        "kfarm": lambda: ours(z, x, y, SIZE),
        "Triton": lambda: theirs[lambda meta: (-(-SIZE // meta["BLOCK"]),)](z, x, y, SIZE),
    }
    for call in calls.values():
        z.zero_()
        call()
        assert torch.equal(z, x + y)
    rounds = [[microseconds(call) for call in calls.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds)]
    print(f"{torch.cuda.get_device_name()}, {machine()}, Triton {triton.__version__}")
    for name, median in zip(calls, medians):
        show(name, f"{median:.1f} us a call")
    return int(medians[0] > medians[1])


if __name__ == "__main__":
    with scratch() as folder:
        os.environ.update(KFARM_CACHE_DIR=str(folder), TRITON_CACHE_DIR=str(folder / "triton"))
        sys.exit(main())
