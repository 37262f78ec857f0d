#!/usr/bin/env python3
"""Warms an empty cache from a bundle and from Redis, against compiling with the same cores.

Each way ends when `kfarm precompile` has every config, so a bundle's time is that of two commands.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import cores, find_spec, machine, program, scratch, show

REPEATS = 7


@contextlib.contextmanager
def redis_server(folder: Path) -> Iterator[str]:
    """Yields the URL of a private server on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("ready to accept" in line.lower() for line in server.stdout or ()):
                sys.exit("redis-server did not start")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def timed(*args: str | Path) -> tuple[float, dict[str, Any]]:
    """Unlike common.measure, it does not wait for other children, such as the server."""
    start = time.perf_counter()
    done = subprocess.run([program("bin/kfarm"), *args, "--json"], capture_output=True, text=True)
    wall = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    return wall, json.loads(done.stdout)


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.spec = [str(find_spec(options.spec)), f"--arch={options.arch}"]
        self.spec += [f"--workers={options.workers}", *(f"--set={s}" for s in options.set)]
        self.built = f"--cache-dir={folder / 'built'}"
        self.cold, output = timed("precompile", *self.spec, self.built)
        self.binaries = [result.get("binary") for result in output["results"]]
        counts = ", ".join(f"{output['summary'][k]} {k}" for k in ("compiled", "shared", "failed"))
        show("compiling", f"{self.cold:.2f} s; {counts}")

    def warm(self, label: str, *flags: str, bundle: Path | None = None) -> None:
        turns = []
        for turn in range(REPEATS):
            cache = f"--cache-dir={self.folder / f'{label}-{turn}'}"
            importing = timed("bundle", "import", bundle, cache)[0] if bundle else 0
            wall, output = timed("precompile", *self.spec, cache, *flags)
            binaries = [result.get("binary") for result in output["results"]]
            if output["summary"]["workers_started"] or binaries != self.binaries:
                sys.exit(f"{label}: something was compiled, or a binary differs")
            turns.append((importing + wall, importing))
        wall, importing = (statistics.median(times) for times in zip(*turns))
        part = f" (the import is {importing * 1e3:.0f} ms)" if bundle else ""
        show(label, f"{wall * 1e3:.0f} ms{part}: {self.cold / wall:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", nargs="?", default="convolution", help="a file or an example")
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUES")
    parser.add_argument("--bundle", type=Path, metavar="FILE", help="keep the bundle here")
    options = parser.parse_args()

    print(machine())
    with scratch() as folder:
        bench = Bench(folder, options)
        bundle = options.bundle or folder / "bundle.tar.zst"
        wall, output = timed("bundle", "export", bundle, *bench.spec, bench.built)
        sizes = bundle.stat().st_size / 1e6, output["summary"]["unpacked_bytes"] / 1e6
        show("export", f"{wall:.2f} s; {sizes[0]:.2f} MB, {sizes[1]:.1f} MB unpacked")
        bench.warm("bundle", bundle=bundle)
        bench.warm("no compiler", "--nvrtc=none", bundle=bundle)
        if not shutil.which("redis-server"):
            show("Redis", "not measured: there is no redis-server")
            return
        with redis_server(folder) as url:
            timed("precompile", *bench.spec, bench.built, f"--remote-url={url}", "--remote-push")
            bench.warm("Redis", f"--remote-url={url}")


if __name__ == "__main__":
    main()
