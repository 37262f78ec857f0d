"""Autotune sweeps under `kfarm run`: timing, hooks, stored winners and --background."""

import pytest

pytest.importorskip("triton")

from fake_gpu import use_fake_gpu  # noqa: E402
from triton_gpu import make_libcuda  # noqa: E402
from triton_programs import Program  # noqa: E402

HOOKS = """
events = []
class Data(Tensor):
    def zero_(self): events.append("zero")
    def clone(self): events.append("save")
    def copy_(self, _): events.append("restore")

def launch(kernel, n=1000):
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](Data(), Data(), n)
"""


def on_fake_gpu(project, code):
    use_fake_gpu(project)
    project.env.update(make_libcuda(project.tmp))
    start = "import triton_gpu\ngpu = triton_gpu.use(lambda of: 10 + abs(of['BLOCK'] - 64))\n"
    return Program(project, start + HOOKS + code)


def test_the_race_picks_the_winner_and_it_is_kept_by_gpu_model(project):
    code = """
tune = triton.autotune(blocks(2, 512, 64, 32), ["n"], reset_to_zero=["y"], restore_value=["x"])
kernel = tune(make_scale(3))
launch(kernel)
*tuning, last = [each["BLOCK"] for each in gpu.launches]
assert events == ["zero", "save", "restore"] * (len(tuning) + bool(tuning)) + ["zero"]  # 1 fails
assert list(kernel.configs_timings.values())[0] == [float("inf")] * 3
print(last, tuning.count(512) < 10 < tuning.count(64))
"""
    program = on_fake_gpu(project, code)
    cold, warm, other = program.run(), program.run(CC="false"), program.run(MODEL="H200")
    assert (cold.stdout, cold.counts, cold.summary["fallbacks"]) == (
        "64 True\n",
        (3, 0, 0, 1, 3),
        0,
    )
    assert (warm.stdout, warm.counts) == ("64 False\n", (0, 0, 1, 0, 0))
    assert (other.stdout, other.counts) == ("64 True\n", (0, 0, 3, 1, 3))
    assert "0 compiled, 1 reused, 0 timed, 1 stored winner; saved " in warm.stderr


def test_a_failure_is_that_of_tritons_first_failing_config(project):
    code = """
try:
    launch(triton.autotune(blocks(32, 48, 1000), [])(make_scale(3)))
except triton.CompilationError as error:
    print(error, gpu.launches[-1]["BLOCK"])
"""
    done = on_fake_gpu(project, code).run()
    assert "power of 2" in done.stdout and done.stdout.endswith(" 32\n")
    assert done.summary["failed"] >= 1 and done.summary["timed"] == 0


@pytest.mark.parametrize(
    ("deed", "is_verdict"),
    [
        ("kill -KILL $$", False),
        ("exit 137", False),  # as a wrapper script reports it
        ("echo 'ptxas fatal : Memory allocation failure' >&2; exit 255", False),
        ("echo 'ptxas fatal : Unresolved extern function' >&2; exit 255", True),
    ],
)
def test_only_a_failure_that_is_the_configs_own_is_stored(project, deed, is_verdict):
    """In the first run ptxas fails for the fastest config, in a worker and then in the program."""
    import triton

    is_hit = '[ -e trouble ] && echo "$*" | grep -q verbose'
    real = triton.knobs.nvidia.ptxas.path
    ptxas = project.write("ptxas", f'#!/bin/sh\nif {is_hit}; then {deed}; fi\nexec {real} "$@"\n')
    ptxas.chmod(0o755)
    project.env.update(TRITON_PTXAS_PATH=str(ptxas))
    code = """
configs = [*blocks(32), triton.Config({"BLOCK": 64, "ptx_options": "--verbose"})]
call(triton.autotune(configs, [])(make_scale(3)))
print(gpu.launched[-1])
"""
    program, trouble = Program(project, code), project.write("trouble", "")
    assert program.run("--record", "run.kfr").stdout.endswith("\n32\n")
    trouble.unlink()
    replay = project.json("precompile", "run.kfr", code=None)["summary"]
    assert (replay["failed"], replay["compiled"]) == ((1, 0) if is_verdict else (0, 1))
    assert program.run().stdout == ("32\n" if is_verdict else "64\n")


def test_the_source_that_an_error_quotes_does_not_blame_the_machine(project):
    code = """
@triton.jit
def fill(x, y, n, BLOCK: tl.constexpr):
    # A larger block would run out of memory.
    tl.static_assert(BLOCK < 64)
    tl.store(y + tl.arange(0, BLOCK), 1.0)

call(triton.autotune(blocks(32, 64), [])(fill))
"""
    program = Program(project, code)
    assert [program.run().summary["winners_reused"] for _ in "12"] == [0, 1]


def test_a_custom_benchmark_and_hooks_get_tritons_order(project):
    code = """
def bench(run, quantiles):
    run()
    print("timed", gpu.launched[-1], quantiles)
    return abs(gpu.launched[-1] - 32)

configs = blocks(128, 32, 64, pre_hook=lambda args: events.append(args["BLOCK"]))
kernel = triton.autotune(configs, ["n"], do_bench=bench)(make_scale(3))
launch(kernel)
print(gpu.launched[-1], events[-1], list(kernel.configs_timings.values()))
"""
    program = Program(project, HOOKS + code)
    alone = program.alone().stdout
    assert program.run().stdout == alone and alone.endswith("32 32 [96, 0, 32]\n")
    assert program.run().stdout == "32 32 [96, 0, 32]\n"


def test_a_winner_is_reused_only_for_the_same_sweep(project):
    code = """
def timed(n=1000, sizes=(32, 64), key=("n",), **more):
    gpu.launched.clear()
    call(triton.autotune(blocks(*sizes), list(key))(make_scale(3)), n, **more)
    return len(gpu.launched) > 1

print(timed(), timed(), timed(1001), timed(sizes=(64, 32)), timed(EVEN=True))
print(timed(key=["x"]), timed(key=["x"]))
"""
    assert Program(project, code).run().stdout == "True False True True True\nTrue True\n"


def test_a_change_to_what_a_grid_a_hook_or_a_benchmark_reads_times_again(project):
    code = """
SPLIT, FLUSHES, SIZE = 1, 1, 1000
def blocks_for(n): return n * SPLIT
def flush(args): return FLUSHES
sized = triton.heuristics({"n": lambda _: SIZE})(make_scale(3))

def winner(n=1000, best=32):
    def bench(run, quantiles):
        run()
        return abs(gpu.launched[-1] - best)
    gpu.launched.clear()
    kernel = triton.autotune(blocks(32, 64, pre_hook=flush), [], do_bench=bench)(sized)
    kernel[lambda meta: (blocks_for(n),)](Tensor(), Tensor())
    return gpu.launched[-1], len(gpu.launched) > 1

print(winner(), winner(), winner(n=2001), winner(best=64))
SPLIT = 2
print(winner())
FLUSHES = 2
print(winner())
SIZE = 1001
print(winner())
"""
    first = "(32, True) (32, False) (32, False) (64, True)\n"
    assert Program(project, code).run().stdout == first + "(32, True)\n" * 3


def test_a_grid_counts_as_it_runs_even_if_its_file_has_been_edited(project):
    code = """
import pathlib, sys
sys.dont_write_bytecode = True
sys.path.insert(0, ".")
path = pathlib.Path("grids.py")
import grids
path.write_text(path.read_text().replace("1,", "22,"))
def bench(run, quantiles):
    run()
    return 1.0
kernel = triton.autotune(blocks(32, 64), [], do_bench=bench)(make_scale(3))
kernel[grids.grid](Tensor(), Tensor(), 9)
print(len(gpu.launched) > 1)
"""
    project.write("grids.py", "def grid(meta): return (1,)\n")
    program = Program(project, code)
    assert [program.run().stdout for _ in "123"] == ["True\n", "True\n", "False\n"]


@pytest.mark.parametrize("size", ["int", "Size"])
def test_equal_binaries_with_different_grids_are_each_timed(project, size):
    code = (
        f"size_type = {size!r}"
        + """
class Size:  # as NumPy's integers are
    def __init__(self, value): self.value = value
    def __index__(self): return self.value
size = {"int": int, "Size": Size}[size_type]
@triton.autotune([triton.Config({"BLOCK": 32, "SPLIT": n}) for n in (1, 2, 4)], [])
@triton.jit
def split(y, BLOCK: tl.constexpr, SPLIT: tl.constexpr):
    tl.store(y + tl.arange(0, BLOCK), 0)
split[lambda meta: (size(min(meta["SPLIT"], 2)),)](Tensor())
"""
    )
    assert Program(project, code).run().summary["timed"] == 2


def test_a_tuned_launch_runs_none_of_kfarms_code(project):
    code = """
import sys
kernel = triton.autotune(blocks(32, 64), ["n"])(make_scale(3))
call(kernel), call(kernel)
files = set()
sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
call(kernel)
sys.setprofile(None)
print(any("autotuner.py" in f for f in files), [f for f in files if "/kfarm/triton/" in f])
"""
    assert Program(project, code).run().stdout == "True []\n"


def test_background_goes_on_with_one_config_and_tunes_outside_a_capture(project):
    code = """
import time
kernel = triton.autotune(blocks(16, 32, 64, 128), ["n"], reset_to_zero=["y"])(make_scale(3))
launch(kernel)
print(len(gpu.launches), events)

gpu.stream = 0xcab  # the fake GPU says that this one is being captured
from kfarm.triton._autotuner import _unfinished
while not all(sweep.has_finished() for sweep in _unfinished.values()):
    time.sleep(0.05)
launch(kernel)
print(len(gpu.launches), events, len(kernel.cache))
gpu.stream = 0

events.clear()
launch(kernel)
print(gpu.launches[-1]["BLOCK"], events[0], events[-1], len(kernel.cache))
"""
    done = on_fake_gpu(project, code).run("--background")
    assert done.stdout == "1 ['zero']\n2 ['zero'] 0\n64 save restore 1\n"
    assert done.counts == (4, 0, 0, 0, 4)
