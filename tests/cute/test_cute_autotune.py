"""The decorator, with the real DSL and real workers. See support/cute_host.py."""

import importlib.util
import os
import pickle
import subprocess
import sys

import pytest

if not importlib.util.find_spec("cutlass"):
    pytest.skip("needs nvidia-cutlass-dsl", allow_module_level=True)

from fake_gpu import use_fake_gpu  # noqa: E402
from triton_programs import Program  # noqa: E402

PROLOGUE = """\
import os, sys, numpy as np, cutlass, kfarm, kfarm.cute, cute_host, helpers
from cutlass import cute
cute_host.use(scripted="REAL_RACE" not in os.environ)
assert "KFARM_POOL_PID" not in os.environ, "a worker ran the script"

def make(factor, configs=({"BUG": 0}, {"BUG": 1}, {"BUG": 2}, {"BUG": 3}), **options):
    @kfarm.cute.autotune(configs, **options)
    @cute.jit
    def scale(y: cute.Tensor, x: cute.Tensor, stream, add: cutlass.Float32, *,
              BUG: cutlass.Constexpr):
        assert BUG != 2, "two is refused"
        for i in range(x.shape[0] - (BUG == 1)):
            y[i] = helpers.shift(x[i] * factor, BUG) + add
    return scale

x = np.arange(8, dtype=np.float32)
def last(kernel, x=x):
    y = np.zeros_like(x)
    kernel(y, x, 0.5)
    return float(y[-1])
"""
HELPERS = """\
import os
from cutlass import cute
OFFSET = 0

@cute.jit
def shift(value, BUG):
    return value + OFFSET + float(os.environ.get("HIDDEN", 0)) * (BUG == 3)
"""


@pytest.fixture
def program(project):
    def make(code):
        use_fake_gpu(project)
        project.write("helpers.py", HELPERS)
        made = Program(project, code, PROLOGUE)
        project.env["PYTHONPATH"] += f":{project.root / 'python'}"
        project.env.update(KFARM_LIBRARY=os.environ["KFARM_LIBRARY"], KFARM_WORKERS="1")
        return made

    return make


def test_a_checked_winner_travels_in_a_bundle(project, program):
    tuned = program("""
        reference = lambda y, x, add: {"y": x * 2 + add}
        scale = make(2, reference=reference, key=[], dynamic={"x": [0], "y": [0]})
        y = x * 2 + 0.5  # the right answer is there already, and must not save BUG=1
        scale.tune(y, x, 0.5)
        statuses = [verdict.status for verdict in scale.verdicts]
        print(last(scale), last(scale, x[:4]), scale.best_config, statuses)
    """)
    cold = tuned.run("--record", "run.kfr", FASTEST=2)
    statuses = "['ok', 'wrong', 'compile_error', 'ok']"
    assert cold.stdout == f"14.5 6.5 {{'BUG': 3}} {statuses}\n"
    assert (cold.counts, cold.summary["fallbacks"]) == ((3, 0, 0, 1, 2), 0)
    assert "BUG=1: wrong: 1 of the 8 elements of 'y'" in cold.stderr

    # The script is not needed to build the binaries, but the winner has to be measured.
    built = {"KFARM_CACHE_DIR": project.dir / "built"}
    replay = project.json("precompile", "run.kfr", env=built)["summary"]
    assert (replay["compiled"], replay["failed"]) == (3, 1)
    again = tuned.run("--cache-only", CC="false", REAL_RACE=1, **built)
    assert (again.counts, again.stdout[:8]) == ((0, 0, 3, 1, 2), "14.5 6.5")

    project.run("bundle", "export", "--winners", "run.kfb", "run.kfr", "--python", "none")
    node = {"KFARM_CACHE_DIR": project.dir / "node"}
    project.run("bundle", "import", "run.kfb", env=node)
    tuned.path = project.write("moved.py", "\n\n" + tuned.path.read_text())
    fresh = tuned.run("--cache-only", CC="false", **node)
    assert fresh.stdout == "14.5 6.5 {'BUG': 3} ['ok']\n"
    assert (fresh.counts, fresh.summary["winners_reused"]) == ((0, 0, 1, 0, 0), 1)


def test_no_edit_gives_a_stale_result(project, program):
    edited = program("""
        import importlib, threading
        y = shape = threading.Lock()  # the kernel has these names too, but not as globals
        two = [{"BUG": 0}, {"BUG": 3}]
        print(last(make(2, two)), last(make(2, two)))
        print("closure", last(make(3, two)))
        helpers.OFFSET = 100
        print("global", last(make(2, two)))
        with open(helpers.__file__, "r+") as file:
            text = file.read().replace("value + OFFSET", "0 - value + OFFSET")
            file.seek(0), file.write(text)
        importlib.reload(helpers)
        print("helper", last(make(2, two)))
        print("flag", last(make(2, two, options="--opt-level 1")))
        # No fingerprint sees this, the first config ignores it, and the worker has its old value.
        os.environ["HIDDEN"] = "1000"
        print("variable", last(make(2, two)))
    """).run(FASTEST=1)
    assert edited.stdout.splitlines() == [
        "14.5 14.5",
        "closure 21.5",
        "global 114.5",
        "helper -13.5",
        "flag -13.5",
        "variable 986.5",
    ]
    assert edited.summary["winners_reused"] == 1
    assert edited.summary["compiled"] == 12
    assert edited.stderr.count("a worker traces other code") == 1


def test_a_rival_that_ran_out_of_memory_is_tried_again(program):
    done = program("""
        from kfarm.cute._call import Call
        two, launch, launches = [{"BUG": 0}, {"BUG": 3}], Call.launch, []
        def short_once(call, function):
            launches.append(function)
            if len(launches) == 1:
                raise Exception("CUDA_ERROR_OUT_OF_MEMORY (error code: 2)")
            launch(call, function)
        Call.launch = short_once
        for _ in range(2):
            print(sorted(v.status for v in make(2, two).tune(x.copy(), x, 0.5)))
    """).run()
    assert done.stdout == "['launch_error', 'unchecked']\n['unchecked', 'unchecked']\n"
    assert "OUT_OF_MEMORY" in done.stderr


def test_a_compile_that_ran_out_of_memory_is_not_stored(program):
    starved = program("""
        from kfarm.cute import _lowering
        sys.executable = "/bin/false"  # no worker starts, so the compiles are this process's
        compile, compiles = _lowering.compile_plainly, []
        def short_once(*args, **options):
            compiles.append(args)
            if len(compiles) == 1 and "SHORT" in os.environ:
                raise MemoryError("std::bad_alloc")
            return compile(*args, **options)
        _lowering.compile_plainly = short_once
        print([v.status for v in make(2, [{"BUG": 0}, {"BUG": 3}]).tune(x.copy(), x, 0.5)])
    """)
    starved.run(SHORT=1)
    assert starved.run().stdout == "['unchecked', 'unchecked']\n"


def test_a_change_to_what_the_reference_reads_checks_again(program):
    done = program("""
        def reference(y, x, add): return {"y": x * FACTOR + add}
        for FACTOR in (2, 3):
            try:
                print(last(make(2, [{"BUG": 0}], reference=reference)))
            except kfarm.Error as error:
                print(str(error).partition(":")[0])
    """).run()
    assert done.stdout == "14.5\nno config of scale works\n"


def test_what_cannot_be_cached_still_runs_and_data_is_put_back(program):
    done = program("""
        import threading
        lock = threading.Lock()
        @kfarm.cute.autotune({"STEP": [1, 2]}, restore_value="y", reference=lambda y: {"y": y + 1})
        @cute.jit
        def bump(y: cute.Tensor, stream, *, STEP: cutlass.Constexpr):
            assert lock is not None
            y[0] += STEP
        y = np.zeros(1, np.int32)
        bump(y), bump(y)
        print(y[0], [verdict.status for verdict in bump.verdicts])
        try:
            make(2, [{"BUG": 2}]).tune(x, x, 0.0)
        except AssertionError as error:
            print(error)
        cutlass.__version__ = "9.0.0"
        print(last(make(2, [{"BUG": 0}])), last(make(3, [{"BUG": 0}])))
    """).run()
    assert done.stdout == "2 ['ok', 'wrong']\ntwo is refused\n14.5 21.5\n"
    assert done.stderr.count("compiles bump by itself, as it cannot be sent") == 1
    assert done.stderr.count("CuTe DSL 9.0.0 runs without kfarm") == 1


def test_the_example_precompiles_with_no_gpu_and_bad_input_is_named(project, monkeypatch):
    import cutlass
    import kfarm.cute
    from cutlass import cute

    monkeypatch.delenv("CUTE_DSL_ARCH", raising=False)
    monkeypatch.setenv("KFARM_CACHE_DIR", str(project.cache))
    monkeypatch.syspath_prepend(project.root / "examples/cute")
    from matmul import CONFIGS, matmul

    first = {name: values[:1] for name, values in CONFIGS.items()}
    settings = {"workers": 1, "cache_dir": project.cache}
    small = kfarm.cute.autotune(first, settings=settings)(matmul.__wrapped__)
    matrix = kfarm.cute.FakeTensor("float32", (100, 100))
    assert [verdict.status for verdict in small.precompile(*[matrix] * 3, arch="9.0")] == ["ok"]
    (entry,) = [
        path
        for path in project.cache.rglob("*")
        if path.is_file() and b"kernel.so" in path.read_bytes()
    ]
    assert b"sm_90a" in entry.read_bytes()

    with pytest.raises(kfarm.InputError, match="name the architecture"):
        small.precompile(*[matrix] * 3)
    with pytest.raises(kfarm.ArgumentError, match="only `precompile` takes one"):
        small(*[matrix] * 3)
    with pytest.raises(kfarm.ArgumentError, match="'b' is a str"):
        small.precompile(matrix, matrix, "b", arch="sm_90")

    def streamless(x, *, N: cutlass.Constexpr): ...
    def dynamic(x, stream, *, N): ...

    for function, configs, message in [
        (streamless, {"N": [1]}, "goes above @cute.jit"),
        (cute.jit(streamless), {"N": [1]}, "needs a positional parameter `stream`"),
        (cute.jit(dynamic), {"N": [1]}, "'N' must be both keyword-only and a cutlass.Constexpr"),
        (matmul.__wrapped__, {"BQ": [1]}, "configs has 'BQ'"),
    ]:
        with pytest.raises(kfarm.InputError, match=message):
            kfarm.cute.autotune(configs)(function)


def test_a_fingerprint_follows_classes_and_is_the_same_in_each_process(project):
    script = project.write(
        "classes.py",
        """
import dataclasses, enum, functools, pickle, sys, typing
from kfarm.cute import _parcel

class Mode(enum.Enum):
    ADD = 1

class Pair(typing.NamedTuple):
    left: int = 2

@dataclasses.dataclass(frozen=True)
class Tile:
    size: int
    names = {"a", "b", "c", "d"}
    @property
    def area(self): return self.size * self.unit()
    @staticmethod
    @functools.cache
    def unit(): return UNIT

UNIT = 1
def use(): return Tile(4).area + Mode.ADD.value + Pair().left + len(Tile.names)
before, parcel = _parcel.fingerprint(use), _parcel.pack(use)
assert use() == 11 and _parcel.fingerprint(use) == before
UNIT = 2
assert _parcel.fingerprint(use) != before
print(before, parcel.hex())
""",
    )
    env = {**project.env, "PYTHONPATH": str(project.root / "python")}
    first, second = (
        subprocess.check_output(
            [sys.executable, script], env={**env, "PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert first[0] == second[0]
    assert pickle.loads(bytes.fromhex(first[1].decode()))() == 11
