"""How good the top GEMM suggestions are, and how the winners compare with cuBLAS.

`prepare DIR` needs no GPU. It takes both providers' top 8 for each problem, offers every kernel
that those need to every problem, compiles them, and leaves a bundle in DIR. `run DIR` needs no
compiler and no CUTLASS. It times them all, and keeps every timing in a JSON file.
"""

from __future__ import annotations

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from common import ROOT, program, scratch, show

Json = dict[str, Any]
PROVIDERS = ("builtin", "nvidia")
KERNEL_KEYS = ("cta_tile_m", "cta_tile_n", "cta_tile_k", "cluster_m", "cluster_n")
TOP = 8


def kfarm(*args: str | Path, seconds: float | None = None) -> Json:
    """The command's JSON. After `seconds` it is interrupted, and gives what it has."""
    command = [program("bin/kfarm"), *map(str, args), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            out, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            out, _ = process.communicate()
    if process.returncode > 1 and not out:
        sys.exit(process.returncode)
    return json.loads(out) if out else {"problems": []}


def write(path: Path, value: object) -> Path:
    path.write_text(json.dumps(value, indent=1))
    return path


def suggestions(problems: Path, gpu: str, provider: str) -> list[list[Json]]:
    dump: Any = kfarm(
        "gemm", "suggest", problems, "--gpu", gpu, "--provider", provider, "--top", str(TOP)
    )
    return [[{**config, "provider": provider} for config in each["configs"]] for each in dump]


def kernels_of(problems: list[Json], gpu: str) -> list[Json]:
    """Without run-time arguments, which the model then picks for each problem."""
    with scratch() as folder:
        listed = write(folder / "problems.json", problems)
        plan = kfarm("gemm", "tune", listed, "--gpu", gpu, "--specs", folder)
    configs = {r["kernel"]: r["config"] for p in plan["problems"] for r in p["results"]}
    return [
        {key: c[key] for key in (*KERNEL_KEYS, "schedule", "stream_k")} for c in configs.values()
    ]


def prepare(args: argparse.Namespace) -> None:
    problems = json.loads(args.problems.read_text())
    for provider in PROVIDERS:
        for problem, configs in zip(problems, suggestions(args.problems, args.gpu, provider)):
            problem["configs"] = problem.get("configs", []) + configs
    pool = kernels_of(problems, args.gpu)
    for problem in problems:
        problem["configs"] += pool
    show("kernels", str(len(pool)))
    args.dir.mkdir(parents=True, exist_ok=True)
    with scratch() as folder:
        for index, listed in enumerate([*args.also, write(args.dir / "problems.json", problems)]):
            tune = ("gemm", "tune", listed, "--gpu", args.gpu)
            show(listed.name, json.dumps(kfarm(*tune, "--compile-only")["summary"]))
            kfarm(*tune, "--specs", folder / str(index))
        kfarm("bundle", "export", args.dir / "kernels.tar.zst", *sorted(folder.glob("*/*.json")))


def best_us(problem: Json, tuned: Json, provider: str | None) -> float:
    """Among the candidates that come from the provider's suggestions, or among all."""
    return min(
        (
            float(result["time_us"])
            for result in tuned["results"]
            if result["status"] == "ok"
            if provider is None
            or any(problem["configs"][i].get("provider") == provider for i in result["suggestions"])
        ),
        default=float("inf"),
    )


def report(pairs: list[tuple[Json, Json]], count: int) -> bool:
    won = [(problem, tuned) for problem, tuned in pairs if tuned["best"]]
    if not won:
        return False
    ratios: dict[str, list[float]] = {provider: [] for provider in PROVIDERS}
    print(f"{'problem':<26}{'timed':>6}{'us':>9}{'cuBLAS':>9}{'builtin':>9}{'nvidia':>8}  winner")
    timed = [sum(result["status"] == "ok" for result in tuned["results"]) for _, tuned in won]
    for (problem, tuned), candidates in zip(won, timed):
        for provider, figures in ratios.items():
            figures.append(best_us(problem, tuned, provider) / best_us(problem, tuned, None))
        print(
            f"{tuned['name']:<26}{candidates:>6}{tuned['time_us']:>9.1f}"
            f"{tuned['cublas_us'] or float('nan'):>9.1f}"
            f"{ratios['builtin'][-1]:>9.3f}{ratios['nvidia'][-1]:>8.3f}  {tuned['best']['name']}"
        )
    checked = sum(tuned["best"]["checked"] for _, tuned in won)
    show("checked", f"{checked} winners of {count} problems, among {min(timed)} or more candidates")
    means = {provider: statistics.geometric_mean(figures) for provider, figures in ratios.items()}
    for provider, mean in means.items():
        show(provider, f"its top {TOP}'s best takes {mean:.3f} of the best's time (goal: 1.05)")
    largest = max(won, key=lambda pair: flops(pair[0]))[1]
    share = (largest["cublas_us"] or 0) / largest["time_us"]
    show("cuBLAS", f"{largest['name']} reaches {share:.1%} of its speed (goal: 90%)")
    return checked == count and min(timed) >= 32 and max(means.values()) <= 1.05 and share >= 0.9


def flops(problem: Json) -> float:
    return float(2 * problem["m"] * problem["n"] * problem["k"] * problem.get("batch_count", 1))


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    problems = json.loads((args.dir / "problems.json").read_text())
    with scratch() as cache:
        kfarm("bundle", "import", args.dir / "kernels.tar.zst", "--cache-dir", cache)
        # Not raced: a time from an earlier heat has other clocks than one from the final.
        how = ("--gpu", args.gpu, "--nvcc", "none", "--no-race", "--cache-dir", cache)
        tuned = kfarm("gemm", "tune", args.dir / "problems.json", *how, seconds=args.seconds)
    pairs = list(zip(problems, tuned["problems"]))
    write(args.out, [{"problem": given, **found} for given, found in pairs])
    passed = report(pairs, len(problems))
    show("seconds", f"{time.monotonic() - started:.1f}; every timing is in {args.out}")
    sys.exit(0 if passed else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "run"])
    parser.add_argument("dir", type=Path)
    parser.add_argument("--gpu", default="H100_SXM")
    parser.add_argument("--problems", type=Path, default=ROOT / "examples/problems/f16.json")
    parser.add_argument(
        "--also", type=Path, action="append", default=[], help="bundle this list's kernels too"
    )
    parser.add_argument("--out", type=Path, default=Path("gemm-timings.json"))
    parser.add_argument("--seconds", type=float, default=600, help="stop timing after this long")
    args = parser.parse_args()
    (prepare if args.step == "prepare" else run)(args)


if __name__ == "__main__":
    main()
