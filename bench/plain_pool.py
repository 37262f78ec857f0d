"""The baseline: the best pool that plain NVRTC calls allow.

Its processes persist and take the next job as they free up. Configs with the very same request are
compiled once, nothing is written to disk, and starting Python is not counted against it.
"""

from __future__ import annotations

import ctypes
import json
import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine_code
from common import Cost, children_cpu, program

HEADER_SUFFIXES = {".h", ".hpp", ".cuh", ".inl", ".inc"}
PROBED_JOBS = 4
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Job:
    kernel: str
    macros: Pairs
    unrolls: Pairs


@dataclass
class Built:
    cubin: bytes = b""  # empty after a compile error
    symbol: str = ""
    log: str = ""

    def code(self) -> str | None:
        return machine_code.digest(self.cubin, self.symbol) if self.cubin else None


class Work:
    """A spec's compiles, one for each of its points."""

    def __init__(self, spec: Path, narrow: Sequence[str], arch: str) -> None:
        listed = subprocess.run([program("bench/jobs"), spec, *narrow], stdout=subprocess.PIPE)
        if listed.returncode:
            sys.exit(listed.returncode)
        self.spec: dict[str, Any] = json.loads(listed.stdout)
        self.arch = arch
        self.late_defines = False
        spelt = self._spelt_facts()
        self.jobs = [
            Job(
                job["kernel"],
                (
                    *job["macros"].items(),
                    *((name, str(fact)) for name, fact in job["facts"].items() if name in spelt),
                ),
                tuple(job["unrolls"].items()),
            )
            for job in self.spec.pop("jobs")
        ]

    def _spelt_facts(self) -> set[str]:
        texts = [self.spec["text"], *self.spec["options"]]
        if re.search(r'#\s*include\s*"', self.spec["text"]) or self.spec["includes"]:
            for folder in (self.spec["dir"], *self.spec["includes"]):
                headers = (p for p in Path(folder).rglob("*") if p.suffix in HEADER_SUFFIXES)
                texts += [header.read_text(errors="replace") for header in headers]
        return {name for text in texts for name in re.findall(r"\bKF_\w+", text)}

    def source(self, job: Job) -> str:
        text: str = self.spec["text"].removeprefix("\ufeff")
        if self.late_defines:
            includes = list(re.finditer(r"^[ \t]*#[ \t]*include[ \t]*<.*\n", text, re.M))
            at = includes[-1].end() if includes else 0
            line = text.count("\n", 0, at) + 1
            defines = "".join(f"#define {name} {value}\n" for name, value in job.macros)
            text = f"{text[:at]}{defines}#line {line}\n{text[at:]}"
        headers = self.spec["type_headers"]
        types = (value for name, value in job.macros if name.startswith("KF_") and value in headers)
        prelude = [f"#include <{headers[name]}>\n" for name in types]
        for name, factor in job.unrolls:
            if factor == "0":
                text = re.sub(rf"#\s*pragma\s+unroll\s+{name}\b", "", text)
            prelude.append(f"constexpr int {name} = {factor};\n")
        return "".join(prelude) + "#line 1\n" + text

    def options(self, job: Job) -> list[str]:
        folders = (self.spec["dir"], *self.spec["includes"], *self.spec["toolkit_includes"])
        defines = () if self.late_defines else job.macros
        return [
            f"--gpu-architecture={self.arch}",
            *(f"-I{folder}" for folder in folders),
            *self.spec["options"],
            *(f"-D{name}={value}" for name, value in defines),
        ]


class Compiler:
    def __init__(self, work: Work) -> None:
        self.work = work
        if work.spec["builtins"]:
            ctypes.CDLL(work.spec["builtins"])
        self.nvrtc = ctypes.CDLL(work.spec["nvrtc"])
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        # From 12.9 NVRTC would otherwise answer from the driver's cache.
        self.fixed = ["--no-cache"] if (major.value, minor.value) >= (12, 9) else []

    def _fetch(self, handle: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(self.nvrtc, f"nvrtcGet{what}Size")(handle, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(self.nvrtc, f"nvrtcGet{what}")(handle, data)
        return data.raw

    def compile(self, job: Job) -> Built:
        nvrtc, handle, kernel = self.nvrtc, ctypes.c_void_p(), job.kernel.encode()
        source, name = self.work.source(job).encode(), self.work.spec["name"].encode()
        nvrtc.nvrtcCreateProgram(ctypes.byref(handle), source, name, 0, None, None)
        nvrtc.nvrtcAddNameExpression(handle, kernel)
        options = [option.encode() for option in self.fixed + self.work.options(job)]
        array = (ctypes.c_char_p * len(options))(*options)
        if nvrtc.nvrtcCompileProgram(handle, len(options), array):
            built = Built(log=self._fetch(handle, "ProgramLog").decode(errors="replace"))
        else:
            symbol = ctypes.c_char_p()
            nvrtc.nvrtcGetLoweredName(handle, kernel, ctypes.byref(symbol))
            built = Built(self._fetch(handle, "CUBIN"), (symbol.value or b"").decode())
        nvrtc.nvrtcDestroyProgram(ctypes.byref(handle))
        return built


_compiler: Compiler


def _start(work: Work) -> None:
    global _compiler
    _compiler = Compiler(work)


def _compile(job: Job) -> Built:
    return _compiler.compile(job)


def _map(work: Work, jobs: Sequence[Job], workers: int) -> list[Built]:
    with multiprocessing.get_context("fork").Pool(min(workers, len(jobs)), _start, [work]) as pool:
        return pool.map(_compile, jobs, chunksize=1)


def choose_defines(work: Work) -> None:
    """Uses -D unless a header's own use of a name breaks it. Also warms the page cache."""
    for job in work.jobs[:: max(1, len(work.jobs) // PROBED_JOBS)]:
        for work.late_defines in (False, True):
            if _map(work, [job], 1)[0].cubin:
                return
    work.late_defines = False


def run(work: Work, workers: int) -> tuple[Cost, list[Built]]:
    distinct = list(dict.fromkeys(work.jobs))
    cpu, start = children_cpu(), time.perf_counter()
    built = dict(zip(distinct, _map(work, distinct, workers)))
    cost = Cost(time.perf_counter() - start, children_cpu() - cpu)
    return cost, [built[job] for job in work.jobs]
