"""A cold build of a module's variants, against ninja with nvcc at the same job count.

    bench/modules.py [--variants 16] [--workers N] [--only alone|shared] [--link g++|nvcc]

In "alone" each variant is one CUDA source. In "shared" it also has a CUDA and a C++ source that no
param reaches. ninja gets what a JIT builder writes for it: each variant's sources, with that
variant's macros and kfarm's flags. Both sides' libraries are loaded and called.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from common import Cost, cores, kfarm, machine, measure, scratch, show

SOURCES = {
    "kernel.cu": """
        __global__ void scale(float *x, int n) {
            for (int i = blockIdx.x * VARIANT + threadIdx.x; i < n; i += gridDim.x * VARIANT)
                x[i] *= 2;
        }
        extern "C" void launch(float *x, int n) { scale<<<64, VARIANT>>>(x, n); }
        extern "C" int variant() { return VARIANT; }
    """,
    "fill.cu": """
        __global__ void fill(float *x, float value) { x[blockIdx.x * 256 + threadIdx.x] = value; }
        extern "C" void launch_fill(float *x, int n) { fill<<<n / 256, 256>>>(x, 1); }
    """,
    "names.cpp": """
        #include <string>
        std::string describe(int n) { return std::to_string(n) + " elements"; }
    """,
}
CASES = {"alone": ["kernel.cu"], "shared": list(SOURCES)}
ARCH = "90"


def ninja_file(sources: Sequence[str], variants: Sequence[int], link: str, nvcc: Path) -> str:
    target = f"-gencode=arch=compute_{ARCH},code=sm_{ARCH}"
    runtime = f"-L{nvcc.parent.parent}/lib64 -L{nvcc.parent.parent}/lib -lcudart"
    linkers = {"g++": f"g++ -shared -s $in {runtime}", "nvcc": f"{nvcc} {target} -shared $in"}
    compilers = {"cu": f"{nvcc} {target} -Xcompiler=-fPIC", "cpp": "g++ -fPIC"}
    lines = ["rule link", f"  command = {linkers[link]} -o $out"]
    for suffix, compiler in compilers.items():
        lines += [
            f"rule {suffix}",
            f"  command = {compiler} -O3 -DNDEBUG -DVARIANT=$n -MD -MF $out.d -c $in -o $out",
            "  depfile = $out.d",
            "  deps = gcc",
        ]
    for n in variants:
        for source in sources:
            lines += [f"build {n}/{source}.o: {source.split('.')[1]} {source}", f"  n = {n}"]
        lines.append(f"build {n}.so: link " + " ".join(f"{n}/{source}.o" for source in sources))
    return "\n".join(lines) + "\n"


def check(libraries: Sequence[str], variants: Sequence[int]) -> None:
    if [ctypes.CDLL(path).variant() for path in libraries] != list(variants):
        sys.exit("a library is not the variant that it should be")


def report(label: str, cost: Cost, objects: int) -> None:
    show(label, f"{cost.wall:7.2f} s wall {cost.cpu:7.2f} s CPU {objects:4} objects")


def race(case: str, args: argparse.Namespace, nvcc: Path) -> None:
    sources, variants = CASES[case], [32 * (i + 1) for i in range(args.variants)]
    print(f"{case}: {len(variants)} variants of {', '.join(sources)}; {args.workers} jobs")
    with scratch() as folder:
        # Farms that share a TMPDIR also share the node's CPU slots, for which ninja would not wait.
        os.environ["TMPDIR"] = str(folder)
        for source in sources:
            (folder / source).write_text(SOURCES[source])
        spec = {"module": case, "sources": sources, "params": {"VARIANT": variants}}
        (folder / "kfarm.json").write_text(json.dumps({**spec, "arch": [f"sm_{ARCH}"]}))
        (folder / "build.ninja").write_text(ninja_file(sources, variants, args.link, nvcc))

        theirs = measure(["ninja", "-C", folder, f"-j{args.workers}"])
        report("ninja", theirs, len(sources) * len(variants))
        flags = [f"--workers={args.workers}", f"--cache-dir={folder / 'cache'}"]
        ours, out = kfarm("precompile", folder / "kfarm.json", *flags)
        report("kfarm", ours, out["summary"]["objects_compiled"])
        # kfarm's come first: they bring the CUDA runtime, to which ninja's have no path.
        check([result["artifact"] for result in out["results"]], variants)
        check([str(folder / f"{n}.so") for n in variants], variants)
    show("ninja/kfarm", f"{theirs.wall / ours.wall:7.2f}x  wall {theirs.cpu / ours.cpu:7.2f}x  CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--variants", type=int, default=16)
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--link", choices=["g++", "nvcc"], default="g++", help="ninja's linker")
    args = parser.parse_args()
    nvcc = kfarm("doctor")[1]["nvcc"]["found"]
    if not nvcc or not shutil.which("ninja"):
        sys.exit("this bench needs nvcc and ninja")
    print(machine())
    for case in [args.only] if args.only else CASES:
        race(case, args, Path(nvcc))


if __name__ == "__main__":
    main()
