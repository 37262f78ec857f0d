#!/usr/bin/env python3
"""First calls of CuTe DSL kernels, with imports left out. It needs a GPU, PyTorch and the DSL.

`example` tunes examples/cute/matmul.py with kfarm.cute, and then with a serial loop. `quack` starts
quack's tuned GEMM (quack-kernels 0.6.5) cold with no kfarm, and on a fresh node with a bundle."""

from __future__ import annotations

import argparse
import hashlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from common import ROOT, cores, machine, program, scratch, show, use_package

RIVALS, ROUNDS = 8, 3  # for judging the winner


def serial_loop(example: Any, configs: list[dict[str, int]], c: Any, a: Any, b: Any) -> Any:
    """Compiles, checks and times each config, as a script would by hand. Returns the times in
    microseconds, and the compiled functions."""
    torch, cutlass = sys.modules["torch"], sys.modules["cutlass"]
    runtime, expected, times, functions = cutlass.cute.runtime, a @ b, [], []
    fake = runtime.make_fake_tensor(cutlass.Float32, tuple(a.shape), a.stride(), assumed_align=16)
    stream = runtime.make_fake_stream(use_tvm_ffi_env_stream=True)
    for config in configs:
        function = cutlass.cute.compile(
            example.matmul.__wrapped__, *[fake] * 3, stream, **config, options="--enable-tvm-ffi"
        )
        function(c.fill_(float("nan")), a, b)
        assert torch.allclose(c, expected, rtol=1e-3, atol=1e-2), config
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(10):
            function(c, a, b)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 100)
        functions.append(function)
    return times, functions


def medians_in_turns(functions: dict[int, Any], *arrays: Any) -> dict[int, float]:
    """In microseconds, with a cold L2 as the tuner has it. A warm one ranks these configs
    otherwise."""
    do_bench = importlib.import_module("triton.testing").do_bench
    samples: dict[int, list[float]] = {at: [] for at in functions}
    for _ in range(ROUNDS):
        for at, function in functions.items():
            samples[at].append(1000 * do_bench(partial(function, *arrays), return_mode="median"))
    return {at: statistics.median(times) for at, times in samples.items()}


def example(folder: Path) -> None:
    os.environ["KFARM_CACHE_DIR"] = str(folder / "cache")
    use_package()
    sys.path.insert(0, str(ROOT / "examples/cute"))
    torch, module = importlib.import_module("torch"), importlib.import_module("matmul")
    c, a, b = (torch.randn(module.SIZE, module.SIZE, device="cuda") for _ in range(3))
    torch.isclose(a @ b, c).all().item()  # loads cuBLAS, for both sides

    # Another shape has other keys. Tiny configs for it start every worker, which imports the DSL.
    started = time.perf_counter()
    tiny = {"BM": range(1, 2 * cores() + 1), "BN": [1], "BK": [1], "TM": [1], "TN": [1]}
    small = [torch.empty(8, 8, device="cuda")] * 3
    module.kfarm.cute.autotune(tiny)(module.matmul.__wrapped__).precompile(*small)
    starting = time.perf_counter() - started

    started = time.perf_counter()
    module.matmul(c, a, b)
    torch.cuda.synchronize()
    farm = time.perf_counter() - started
    verdicts, error = module.matmul.verdicts, (c - a @ b).abs().max().item()
    show("kfarm.cute", f"{farm:.2f} s, after {starting:.2f} s to start the workers")
    checked = sum(verdict.status == "ok" for verdict in verdicts)
    show("checked", f"{checked} of {len(verdicts)} configs; the largest error is {error:.2g}")

    configs = [verdict.config for verdict in verdicts]
    started = time.perf_counter()
    times, functions = serial_loop(module, configs, c, a, b)
    serial = time.perf_counter() - started
    show("serial loop", f"{serial:.2f} s")
    show("speed-up", f"{serial / farm:.1f}x, or {serial / (farm + starting):.1f}x with that start")

    ours = configs.index(module.matmul.best_config)
    rivals = sorted(range(len(configs)), key=times.__getitem__)[:RIVALS]
    medians = medians_in_turns({at: functions[at] for at in (ours, *rivals)}, c, a, b)
    best = min(rivals, key=medians.__getitem__)
    show("winner", f"{configs[ours]}: {medians[ours]:.1f} us, the median of {ROUNDS} turns")
    show(
        "rival",
        f"{configs[best]}: {medians[best]:.1f} us, the best of the loop's {len(rivals)} best",
    )
    show("ratio", f"the winner takes {medians[ours] / medians[best]:.3f}x the rival's time")


def quack_program() -> None:
    """It uses nothing of kfarm's. After its imports it waits for its turn."""
    torch = importlib.import_module("torch")
    interface = importlib.import_module("quack.gemm_interface")
    torch.manual_seed(0)
    a, b = (torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    expected = a @ b
    torch.cuda.synchronize()
    if not sys.stdin.readline():
        return
    started = time.perf_counter()
    c = interface.gemm(a, b)
    torch.cuda.synchronize()
    result = {
        "seconds": time.perf_counter() - started,
        "output": hashlib.sha256(c.view(torch.int16).cpu().numpy().tobytes()).hexdigest(),
        "error": (c - expected).abs().max().item(),
        "winner": str(interface.gemm_tuned.best_config),
    }
    print(json.dumps(result), flush=True)


def quack(folder: Path) -> None:
    kfarm, recording, bundle = program("bin/kfarm"), folder / "gemm.kfr", folder / "gemm.kfb"
    rows: dict[str, list[Any]] = {
        "recorded": [kfarm, "run", "--cache-dir", folder / "first", "--record", recording, "--"],
        "cold": [],
        "fresh": [kfarm, "run", "--cache-dir", folder / "node", "--"],
    }
    processes, results = {}, {}
    for row, prefix in rows.items():
        names = ("QUACK_CACHE_DIR", "CUTE_DSL_CACHE_DIR", "TRITON_CACHE_DIR")
        env = {**os.environ, **{name: str(folder / row / name) for name in names}}
        command = [*prefix, sys.executable, __file__, "quack-program"]
        pipe = subprocess.PIPE
        processes[row] = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True)
    for row, process in processes.items():
        output = process.communicate("go\n")[0]
        if process.returncode:
            sys.exit(f"the {row} run ended with {process.returncode}:\n{output}")
        result = results[row] = json.loads(output.splitlines()[-1])
        show(row, f"{result['seconds']:.2f} s; differs from cuBLAS by at most {result['error']:g}")
        show("", result["winner"])
        if row == "recorded":
            export = [
                "export",
                bundle,
                recording,
                "--python",
                "none",
                "--cache-dir",
                folder / "first",
            ]
            for words in (export, ["import", bundle, "--cache-dir", folder / "node"]):
                subprocess.run([kfarm, "bundle", *words], check=True)  # type: ignore[list-item]
            show("bundle", f"{bundle.stat().st_size / 1e6:.1f} MB")
    show("speed-up", f"{results['cold']['seconds'] / results['fresh']['seconds']:.1f}x")
    for row in ("recorded", "cold"):
        is_same = results[row]["output"] == results["fresh"]["output"]
        show("output", f"{'the same bits as' if is_same else 'differs from'} the {row} run's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["example", "quack", "quack-program"])
    what = parser.parse_args().what
    if what == "quack-program":
        return quack_program()
    print(f"{what}, on {machine()}", flush=True)
    with scratch() as folder:
        (example if what == "example" else quack)(folder)


if __name__ == "__main__":
    main()
