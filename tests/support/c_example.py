"""Builds and runs examples/autotuner."""

import os
import subprocess
from pathlib import Path

import pytest


def cuda_include(project):
    homes = [os.environ.get("KFARM_CUDA_HOME"), project.build / "cuda", "/usr/local/cuda"]
    for home in filter(None, homes):
        for pattern in ("include/cuda.h", "*/include/cuda.h", "*/*/include/cuda.h"):
            for header in Path(home).glob(pattern):
                return header.parent
    pytest.skip("needs cuda.h")


def check_autotuner(project, flags):
    """`flags` bring kfarm and the driver."""
    source, program = project.root / "examples/autotuner/autotuner.c", project.dir / "autotuner"
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-isystem", cuda_include(project)]
    subprocess.run(["cc", *strict, source, *flags, "-o", program], check=True)
    env = {**project.env, "KFARM_CACHE_DIR": str(project.cache)}
    for timed in (13, 0):
        done = subprocess.run([program, "500"], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stdout.startswith(f"{timed} configs timed; the best is BLOCK=")
        assert done.stdout.endswith("\n0 of 500 elements are wrong\n")
