"""Unchanged programs that call cute.compile, under `kfarm run`."""

import importlib.util

import pytest

if not importlib.util.find_spec("cutlass"):
    pytest.skip("needs nvidia-cutlass-dsl", allow_module_level=True)

from fake_gpu import use_fake_gpu  # noqa: E402
from triton_programs import Program  # noqa: E402

PROLOGUE = """\
import hashlib, os, sys, numpy as np, cutlass
from cutlass import cute
from cutlass.cute.runtime import from_dlpack, make_fake_compact_tensor, make_fake_stream
from helpers import shift

def on_gpu(factor, options=""):
    @cute.kernel
    def kernel(y: cute.Tensor):
        at = cute.arch.thread_idx()[0]
        y[at] = shift(y[at] * factor)
    @cute.jit
    def launch(y: cute.Tensor, stream):
        kernel(y).launch(grid=(1, 1, 1), block=(32, 1, 1), stream=stream)
    y = make_fake_compact_tensor(cutlass.Float32, (32,))
    made = cute.compile(launch, y, make_fake_stream(), options="--enable-tvm-ffi " + options)
    made.export_to_c("kernel.o", "kernel")
    return type(made).__name__, hashlib.sha256(open("kernel.o", "rb").read()).hexdigest()

def on_host(factor, options=""):
    @cute.jit
    def scale(y: cute.Tensor, add: cutlass.Float32 = 0.5):
        y[0] = shift(y[0] * factor) + add
    y = np.ones(1, np.float32)
    tensor = from_dlpack(y, enable_tvm_ffi=bool(options))
    cute.compile(scale, tensor, 0.0, options=options)(tensor, add=0.25)
    return float(y[0])
"""
CALLS = """
print(on_gpu(2), on_gpu(3), on_gpu(2, "--opt-level 0"), on_gpu(2, "--gpu-arch sm_80"), sep="\\n")
print(on_host(2), on_host(3), on_host(2, "--enable-tvm-ffi"))
"""


def make(project, code):
    project.write("helpers.py", "def shift(value): return value + 10\n")
    project.env.update(CUTE_DSL_ARCH="sm_90a")
    program = Program(project, code, PROLOGUE)
    project.env.update(KFARM_WORKERS="1")
    return program


def test_results_are_the_dsls_own_through_a_replay_a_bundle_and_an_edit(project):
    program = make(project, CALLS)
    alone = program.alone().stdout
    assert len(set(alone.splitlines())) == 5 and alone.endswith("12.25 13.25 12.25\n")
    cold = program.run("--record", "run.kfr")
    assert (cold.stdout, cold.counts, cold.summary["fallbacks"]) == (alone, (6, 0, 0, 0, 0), 0)

    built = {"KFARM_CACHE_DIR": project.dir / "built", "CUTE_DSL_ARCH": None}
    assert project.json("precompile", "run.kfr", env=built)["summary"]["compiled"] == 6
    project.run("bundle", "export", "run.kfb", "run.kfr", "--python", "none", env=built)
    node = {"KFARM_CACHE_DIR": project.dir / "node"}
    project.run("bundle", "import", "run.kfb", env=node)
    program.path = project.write("moved.py", "\n\n" + program.path.read_text())
    fresh = program.run("--cache-only", **node)
    assert (fresh.stdout, fresh.counts) == (alone, (0, 0, 6, 0, 0))

    project.write("helpers.py", "def shift(value): return value + 20.0\n")
    edited = program.run(**node)
    assert edited.counts == (6, 0, 0, 0, 0) and edited.stdout.endswith("22.25 23.25 22.25\n")
    assert not set(edited.stdout.splitlines()) & set(alone.splitlines())


def test_failures_and_what_cannot_be_cached_are_left_to_the_dsl(project):
    program = make(
        project,
        """
        for _ in range(2):
            on_gpu(2, "--keep-ptx --dump-dir .")
            (ptx,) = [name for name in os.listdir() if name.endswith(".ptx")]
            os.remove(ptx)
        for options in ["--ptxas-options=--no-such-flag", os.environ.get("NEW", "")]:
            try:
                on_gpu(2, options)
            except Exception as error:
                print(type(error).__name__, "forbids" in str(error))
        """,
    )
    failure = "CompilerDiagnosticError False\n"
    done = program.run()
    assert (done.stdout, done.counts) == (failure, (1, 0, 0, 1, 0))
    assert done.stderr.count("by itself, as its options name a file") == 1
    refused = program.run("--cache-only", NEW="--opt-level 1")
    assert refused.stdout == failure + "CacheOnlyError True\n"


def test_an_unknown_version_runs_with_one_notice(project):
    project.write("cutlass/__init__.py", "__version__ = '9.0.0'\nfrom . import cute\n")
    project.write("cutlass/cute.py", "def compile(): return 'plain'\n")
    program = Program(project, "from cutlass import cute\nprint(cute.compile())", "")
    program.path.write_text(f"import sys; sys.path.insert(0, '.')\n{program.path.read_text()}")
    done = program.run()
    assert done.stdout == "plain\n"
    assert done.stderr.count("CuTe DSL 9.0.0 runs without kfarm") == 1


QUACK = """
import json, os

class Autotuner:  # what kfarm uses of quack's
    def __init__(self, fn):
        self.fn, self.cache = fn, {}

    def check_disk_cache(self, tuning_key, configs, bench_fn):
        raise AssertionError("quack's own winners are not kept by GPU model")

    def __call__(self, key):
        def bench():
            self.fn()
            times = json.loads(os.environ["TIMES"])
            self.configs_timings = {config: [time] * 3 for config, time in zip("ab", times)}
            self.cache[key,] = min("ab", key=self.configs_timings.get)
        self.check_disk_cache((key,), ["a", "b"], bench)
        return self.cache[key,]
"""


def test_quacks_winners_are_kept_by_gpu_model_and_travel_in_a_bundle(project):
    use_fake_gpu(project)
    project.write("quack/__init__.py", "import cutlass.cute")
    project.write("quack/autotuner.py", QUACK)
    project.write("quack/cache/__init__.py", "CACHE_DIR = None")
    project.write("quack/cache/jit.py", "def _compute_source_fingerprint(): return 'sources'")
    code = """
        import contextlib, itertools, os, sys, types, quack.cache, quack.autotuner
        from kfarm._autotune import driver
        ooms = itertools.count(step=int(os.environ.get("OOMS", 0)))
        stats = lambda: {"num_ooms": next(ooms)}
        cuda = types.SimpleNamespace(current_device=lambda: 0, memory_stats=stats)
        sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
        def gemm():
            if "STARVED" in os.environ:
                from cutlass import cute
                from kfarm.cute import _lowering
                def starved(*_, **__): raise MemoryError("std::bad_alloc")
                _lowering.compile_plainly = starved
                @cute.jit
                def empty(): ...
                with contextlib.suppress(Exception):  # as quack does
                    cute.compile(empty)
        print(quack.autotuner.Autotuner(gemm)(1), bool(quack.cache.CACHE_DIR))
        if "OTHER_GPU" in os.environ:
            driver.model_of = lambda device: ("sm_90", "another model")
            print(quack.autotuner.Autotuner(gemm)(1))
    """
    program = Program(project, code, "")
    assert program.run(TIMES="[1, Infinity]", OOMS=1).stdout == "a False\n"  # and is not stored
    starved = program.run(TIMES="[1, Infinity]", STARVED=1, CUTE_DSL_ARCH="sm_90a")
    assert (starved.stdout, starved.summary["failed"]) == ("a False\n", 1)  # nor is this
    assert program.run("--record", "run.kfr", TIMES="[Infinity, 2]").stdout == "b True\n"
    project.run("bundle", "export", "run.kfb", "run.kfr", "--python", "none")
    node = {"KFARM_CACHE_DIR": project.dir / "node"}
    project.run("bundle", "import", "run.kfb", env=node)
    fresh = program.run(TIMES="[1, 2]", OTHER_GPU=1, **node)
    assert (fresh.stdout, fresh.summary["winners_reused"]) == ("b False\na\n", 1)
