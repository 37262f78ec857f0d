"""What every bench shares: finding the build, measuring a command, and printing figures."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# In the layout of `make dist-tests`, the sources lie inside the build.
DEFAULT_BUILD = ROOT.parent if (ROOT.parent / "bin/kfarm").exists() else ROOT / "build"
BUILD = Path(os.environ.get("KFARM_TEST_BUILD", DEFAULT_BUILD)).resolve()
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, of the process and all its descendants
    peak_mb: float = 0  # of the process alone


def program(name: str) -> str:
    path = BUILD / name
    if not path.exists():
        sys.exit(f"{path} is missing: run `make bench`")
    return str(path)


def use_package() -> Any:
    """Imports this checkout's Python package, on this build's library."""
    os.environ["KFARM_LIBRARY"] = program("lib/libkfarm.so.0")
    sys.path.insert(0, str(ROOT / "python"))
    return importlib.import_module("kfarm")


def find_spec(name: str) -> Path:
    """A spec's path, or the name of an example."""
    example = ROOT / "examples" / name / "kfarm.json"
    return example if not Path(name).is_file() and example.is_file() else Path(name)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cores()} cores of {model[1] if model else os.uname().machine}"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kfarm-bench-") as folder:
        yield Path(folder)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _watch_memory(pid: int, done: threading.Event, cost: Cost) -> None:
    # wait4's figure is the largest among the descendants, which is a compiler's.
    while not done.wait(0.02):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            for kilobytes in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status):
                cost.peak_mb = max(cost.peak_mb, int(kilobytes) / 1024)


def measure(command: Sequence[str | Path], output: Path | None = None) -> Cost:
    """Runs a command with its stdout in `output`. Exit code 1, failed configs, is tolerated."""
    # Workers that outlive the command become our children, so their CPU time counts too.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    cost, done = Cost(0, 0), threading.Event()
    with open(output or os.devnull, "wb") as out, tempfile.TemporaryFile() as errors:
        cpu, start = children_cpu(), time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        watcher = threading.Thread(target=_watch_memory, args=(process.pid, done, cost))
        watcher.start()
        try:
            code = process.wait()
            cost.wall = time.perf_counter() - start
        finally:
            done.set()
            watcher.join()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        cost.cpu = children_cpu() - cpu
        if code not in (0, 1):
            errors.seek(0)
            sys.exit(f"{command[0]} ended with {code}:\n{errors.read().decode(errors='replace')}")
    return cost


def kfarm(*args: str | Path) -> tuple[Cost, dict[str, Any]]:
    """Measures the command and returns its --json output."""
    with scratch() as folder:
        cost = measure([program("bin/kfarm"), *args, "--json"], folder / "out.json")
        return cost, json.loads((folder / "out.json").read_text())


def turns(most: int = 7) -> Iterator[int]:
    """One short run is mostly noise. This gives an odd number of turns: as many as fit in 15 s."""
    deadline = time.monotonic() + 15
    for turn in range(most):
        if turn % 2 and time.monotonic() > deadline:
            return
        yield turn


def median_run(runs: Sequence[tuple[Cost, dict[str, Any]]]) -> tuple[Cost, dict[str, Any]]:
    return sorted(runs, key=lambda run: run[0].wall)[len(runs) // 2]


def busy_share(results: Sequence[dict[str, Any]], workers: int, wall: float) -> float:
    """The share of workers x wall time spent on jobs. Spans overlap where configs are batched."""
    spans = sorted(
        (r["worker"], r["started_us"], r["finished_us"]) for r in results if r["worker"] >= 0
    )
    busy_us, reached = 0, dict[int, int]()
    for worker, started, finished in spans:
        begin = max(started, reached.get(worker, 0))
        busy_us += max(0, finished - begin)
        reached[worker] = max(begin, finished)
    return busy_us / 1e6 / (workers * wall)


def show(label: str, text: str) -> None:
    print(f"  {label:<14}{text}", flush=True)
