"""@kfarm.autotune on the fake GPU, whose memory is the host's."""

import functools
import io
import logging
import math
import os
import sys
import threading
import uuid
from pathlib import Path
from unittest import mock

import kfarm
import numpy as np
import pytest
from fake_gpu import SCRIPTED, scripted_source
from kfarm._autotune.arrays import describe, reader_of
from kfarm._autotune.launch_table import launch_table
from python_host import Exported, Interfaced, gpu_log, hosted

pytestmark = pytest.mark.slow  # Python cannot load a sanitized library

TIMES = {"US": [30, 10, 20]}
LIBRARY = """
import kfarm
class Layout:
    rows = columns = 1
THREADS, layout = 64, Layout()
def blocks(n): return layout.rows
def size(n): return blocks(n) * layout.columns
def doubled(x): return 2 * x
def reference(y, x, n): return doubled(x.host)

def make(code, extra=0):
    @kfarm.autotune({"US": [20, 10]}, code=code, reference=reference)
    def k(y, x, n):
        return kfarm.Launch(size(n) + extra, THREADS)
    return k
"""


def doubler(configs=TIMES, code=SCRIPTED, **options):
    @kfarm.autotune(configs, code=code, **options)
    def k(y, x, n, *, US):
        return kfarm.Launch(grid=kfarm.cdiv(n, 2 * US), block=(US, 2))

    return k


def vectors(n=64, wrap=Interfaced):
    """Aligned alike, so that they share a winner."""
    memory = np.zeros(2 * n + 256, np.float32)
    first = -memory.ctypes.data % 256 // 4
    y, x = memory[first:][:n], memory[first + kfarm.cdiv(n, 64) * 64 :][:n]
    x[:] = np.random.default_rng().random(n)
    return wrap(y), wrap(x)


def launches():
    return len(gpu_log("launch"))


def is_measured(kernel):
    before = launches()
    kernel.tune(*vectors(), 64)
    return launches() > before


@pytest.mark.parametrize("protocol", ["Interfaced", "Exported"])
@hosted
def test_the_callers_buffer_is_changed_by_exactly_one_launch(protocol):
    k = doubler(code=scripted_source(ADDS=1), restore_value=["y"], reference="reference")
    y, x = vectors(wrap=globals()[protocol])
    k(y, x, 64)
    assert (y.host == x.host).all() and k.best_config == {"US": 10}
    assert [(r.grid[0], r.block[0], r.checked) for r in k.tuning.results] == [
        (2, 30, True),
        (4, 10, True),
        (2, 20, True),
    ]
    before = launches()
    k(y, n=64, x=x, stream=7)
    assert (y.host == 2 * x.host).all() and launches() == before + 1
    assert protocol != "Exported" or (y.streams[0], y.streams[-1]) == (1, 7)


@hosted
def test_a_winner_that_is_not_final_is_raced_again():
    os.environ["KFARM_FAKE_TROUBLE"] = "launch 2 3"  # US=10 lacks memory on its three tries
    y, x = vectors()
    first, second = doubler(), doubler()
    first(y, x, 64)
    assert (first.best_config, first.tuning.best.final) == ({"US": 20}, False)
    second(y, x, 64)
    assert (second.best_config, second.tuning.best.final) == ({"US": 10}, True)


@pytest.mark.parametrize("in_python", [False, True])
@hosted
def test_a_config_that_faults_or_disagrees_cannot_win(in_python):
    deeds = ["FAULT", "NOTHING", "OFF", "SPOIL", "RIGHT"]
    configs = [{"US": 5 + 5 * i, "DOES": deed} for i, deed in enumerate(deeds)]
    k = doubler(configs, reference=(lambda y, x, n: 2 * x.host) if in_python else "reference")
    y, x = vectors()
    y.host[:] = original = 2 * x.host  # which must not hide that NOTHING writes nothing
    k(y, x, 64)
    assert [r.status for r in k.tuning.results] == ["fault", "wrong", "wrong", "wrong", "ok"]
    assert (y.host == original).all() and (2 * x.host == original).all()

    with pytest.raises(kfarm.Error, match="no config of k works(.|\n)*wrong"):
        doubler(configs[2:], reference=lambda y, x, n: {"y": 3 * x.host})(y, x, 64)
    with pytest.raises(kfarm.InputError, match="'y' must be an array of dtype float32"):
        doubler(configs[4:], reference=lambda y, x, n: np.zeros(64))(y, x, 64)


@hosted
def test_winners_are_stored_by_key_and_reused_with_other_data():
    doubler(key=["n"], reference="reference")(*vectors(), 64)
    before = launches()
    k = doubler(key=["n"], reference="reference")
    k(*vectors(), 64)
    k(*vectors(128), 64)
    assert launches() == before + 2 and k.best_config == {"US": 10}
    for changed in (
        lambda: k(*vectors(), 32),
        lambda: k(*(Interfaced(array.host[1:]) for array in vectors(65)), 64),
        lambda: k.tune(*vectors(), 64, force=True),
        lambda: doubler(key=["n"], reference="reference", atol=0.5)(*vectors(), 64),
        lambda: doubler({"US": [30, 10, 5]}, key=["n"], reference="reference")(*vectors(), 64),
    ):
        before = launches()
        changed()
        assert launches() > before + 1


@hosted
def test_sizes_and_constants_that_are_compiled_in_get_their_own_binary():
    code = "#define US (BASE + KF_x_DIM0)\n" + SCRIPTED

    @kfarm.autotune({"V": [0]}, key=[], code=code)
    def k(y, x, n, *, BASE=100):
        return kfarm.Launch(1, 1)

    for n, constants, us in [(64, {}, 164), (128, {}, 228), (64, {"BASE": 0}, 64), (64, {}, 164)]:
        k(*vectors(n), n, **constants)
        assert gpu_log("launch")[-1] == f"launch k {us}"


@hosted
def test_editing_a_header_or_the_references_file_tunes_again():
    header, plain = Path("script.h").absolute(), Path("plain.cu").absolute()
    reference = {"source": plain, "kernel": "reference", "grid": "cdiv(n, 32)", "block": 32}
    for script, comment, winner in [("A", "", 10), ("(50 - A)", "", 40), ("(50 - A)", "//", 40)]:
        header.write_text(f"#define US {script}\n")
        plain.write_text(SCRIPTED + comment)

        @kfarm.autotune(
            {"A": [10, 40]},
            code='#include "script.h"\n' + SCRIPTED,
            include=[header.parent],
            reference=reference,
        )
        def k(y, x, n):
            return kfarm.Launch(1, 1)

        tuning = k.tune(*vectors(), 64)
        assert tuning.best.config == {"A": winner} and len(tuning.results) == 2
        assert all(result.checked for result in tuning.results)


@hosted
def test_a_change_to_what_the_functions_read_tunes_again():
    """The module is installed, as a library with tuned kernels would be."""
    Path("library-1.dist-info").mkdir()
    Path("library.py").write_text(LIBRARY)
    sys.path.insert(0, os.getcwd())
    import library

    def is_tuned(**closed_over):
        return is_measured(library.make(SCRIPTED, **closed_over))

    assert is_tuned() and not is_tuned()
    assert is_tuned(extra=1) and not is_tuned(extra=1)
    for change in (
        "THREADS = 32",
        "def blocks(n): return 2",
        "layout.rows = 2",
        "Layout.columns = property(lambda self: 2)",
        "def doubled(x): return x + x",
    ):
        exec(change, vars(library))
        assert is_tuned() and not is_tuned(), change
    running = library.make(SCRIPTED)
    Path("library.py").write_text(LIBRARY.replace("+ extra", "+ extra + 1"))
    assert not is_measured(running)  # its key is not that of the edited function
    library.THREADS = 2048  # the stored winner cannot even be launched now
    with pytest.raises(kfarm.Error, match="no config of k works"):
        is_tuned()


@hosted
def test_names_that_say_all_add_nothing_to_the_key():
    """So a function that uses only those keeps the winner that 0.1.0 stored."""

    def is_tuned(scope, n=64):
        @kfarm.autotune({"US": [20, 10]}, code=SCRIPTED)
        def k(y, x, n=n):
            return kfarm.Launch(1, 64) if n else (math, ceil, np)  # noqa: F821

        with mock.patch.dict(globals(), scope):
            return is_measured(k)

    with mock.patch("kfarm._autotune.call.Call._reads", []):
        assert is_tuned({})
    assert not is_tuned({"ceil": math.ceil}, n=32)
    assert is_tuned({"math": os}) and is_tuned({"ceil": math.floor})


@hosted
def test_a_wrapper_from_another_compiler_counts_as_its_function():
    """Those of torch.compile and Numba hold values that differ in every process."""

    class Dispatcher:
        __module__ = "numba.core.registry"

        def __init__(self, function):
            functools.update_wrapper(self, function).id = uuid.uuid4()

        def __call__(self, *args):
            return self.__wrapped__(*args)

    def compiled(function):
        scope = {"__name__": "torch._dynamo.eval_frame"}
        wrapper = eval("lambda f, id: lambda *args: id and f(*args)", scope)(function, uuid.uuid4())
        return functools.update_wrapper(wrapper, function)

    def is_tuned(reference):
        return is_measured(doubler(reference=reference))

    for wrap in Dispatcher, compiled:
        for times in 2, 2.0:

            def reference(y, x, n, times=times):
                return times * x.host

            assert is_tuned(wrap(reference)) and not is_tuned(wrap(reference))


@hosted
def test_a_function_may_read_values_that_cannot_be_described():
    class Node:
        def __reduce__(self):
            raise RuntimeError

    ring, deep = [Node(), Node(), Node()], []
    for node in ring:
        node.others = set(ring)
    for _ in range(5000):
        deep = [deep]

    def is_tuned(*values):
        @kfarm.autotune({"US": [20, 10]}, code=SCRIPTED)
        def k(y, x, n):
            return kfarm.Launch(1, 64 if values and k else 0)

        return is_measured(k)

    for is_first in (True, False):
        odd = threading.Lock(), sys.stdout, (n for n in "ab"), ring, vectors(), logging.getLogger()
        assert is_tuned(*odd) == is_first
        assert is_tuned(deep)


@hosted
def test_pruning():
    pruning = {
        "early_config_prune": lambda configs, named: [c for c in configs if c["US"] < named["n"]],
        "perf_model": lambda y, x, n, US: -US,
        "top_k": 2,
    }
    k = doubler({"US": [10, 20, 30, 90]}, prune_configs_by=pruning)
    k(*vectors(), 64)
    assert [r.config["US"] for r in k.tuning.results] == [30, 20]
    with pytest.raises(kfarm.InputError, match="left no config"):
        k(*vectors(8), 8)


@hosted
def test_bad_calls_are_named_and_launch_nothing():
    k = doubler({"US": [10]})
    y, x = vectors()
    for warm in (False, True):
        before = launches()
        for args, kwargs, words in [
            ((y, Interfaced(np.zeros(64)), 64), {}, "'x' has dtype float64.*takes float32"),
            ((y, Interfaced(np.zeros(64, np.int32)), 64), {}, "'x' has dtype int32"),
            ((y, Interfaced(np.zeros(64, complex)), 64), {}, "'x' has dtype complex128.*float32"),
            ((y, Interfaced(np.zeros(64, "S4")), 64), {}, "'x' has a dtype.*S4"),
            ((y, x.host, 64), {}, "'x' is on the CPU"),
            ((y, Exported(x.host, device=1), 64), {}, "'x' is on GPU 1, and 'y' on GPU 0"),
            ((y, Interfaced(x.host[::-1]), 64), {}, "'x' has strides"),
            ((y, [1.0], 64), {}, "'x' must be a GPU array, not list"),
            ((y, 5, 64), {}, "'x' must be a GPU array, not int"),
            ((y, x, 64.0), {}, "'n' is 64.0.*int32"),
            ((y, x, "64"), {}, "'n' is '64'"),
            ((y, x, 2**31), {}, "'n' is 2147483648"),
            ((y, x, x), {}, "'n' is an array"),
            ((y, x, 64), {"US": 10}, "'US' is given by both the caller and the configs"),
            ((y, x), {}, "'n' is missing"),
            ((y, x, 64), {"n": 64}, "'n' is given twice"),
            ((y, x, 64), {"m": 64}, "'m' is not one of its arguments"),
            ((y, x, 64), {"stream": "main"}, "stream must be"),
        ]:
            with pytest.raises(kfarm.ArgumentError, match=words):
                k(*args, **kwargs)
        assert launches() == before
        if not warm:
            with pytest.raises(kfarm.Error, match="while a CUDA graph is captured"):
                k(y, x, 64, stream=0xCAB)
            k(*vectors(0), 0)
            assert launches() == 0
        k(y, x, 64)


@hosted
def test_bad_definitions_are_named():
    y, x = vectors()
    for make, words in [
        (lambda: doubler([]), "at least one config"),
        (lambda: doubler([{"US": 1}, {"SU": 1}]), "other names"),
        (lambda: doubler({"US": [1], "n": [1]}), "'n' is given by both"),
        (lambda: doubler(reference=3), "reference is"),
        (lambda: doubler(key=["m"]), "key has 'm'"),
        (lambda: doubler(restore_value=["z"]), "restore_value has 'z'"),
        (lambda: doubler(prune_configs_by={"topk": 1}), "topk"),
        (lambda: doubler(code=None, source="absent.cu"), "absent.cu"),
        (lambda: doubler(code="__global__ void k(float *y) {}")(y, x, 64), "k has 1 parameters"),
        (lambda: doubler(code="__global__ void k( {")(y, x, 64), "no config compiles(.|\n)*error"),
        (lambda: doubler({"US": [0.5]})(y, x, 64), "whole numbers"),
    ]:
        with pytest.raises(kfarm.Error, match=words):
            make()


@hosted
def test_parameter_types_come_from_the_compiler():
    code = """#include <cuda_bf16.h>
    #include <cuda_fp16.h>
    enum class Op : short { ADD };
    namespace ns {
    template <int B, class E> __global__ void k(E *__restrict__ a, const __nv_bfloat16 *const b,
        const float4 *__restrict__ c, unsigned *d, const double e, Op f, size_t g, bool h, half i) {
        static_assert(B != 1, "");
    }}"""

    @kfarm.autotune({"B": [1, 2], "T": [0], "N": [0]}, code=code, kernel="ns::k<{B}, {E}>")
    def k(a, b, c, d, e, f, g, h, i, *, E):
        return kfarm.Launch(1, 1)

    a, d = Interfaced(np.zeros(4, np.float16)), Interfaced(np.zeros((), np.int32))
    rest = (-float("inf"), 0, 2**64 - 1, True, np.float32(0.5))
    k(a, None, a, d, *rest, E="__half")
    assert k.best_config["B"] == 2
    with pytest.raises(kfarm.ArgumentError, match="'a' has dtype float16.*takes float32"):
        k(a, None, a, d, *rest, E="float")
    with pytest.raises(kfarm.ArgumentError, match="'b' has dtype float16.*takes bfloat16"):
        k(a, a, a, d, *rest, E="__half")


@hosted
def test_any_layout_is_copied_in_row_major_order():
    whole = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
    spread = np.lib.stride_tricks.as_strided(whole, (3, 4), (2, 0))
    for view in (whole, whole.T, whole[1:, ::2, 1:4], whole[:, :0], whole[2:3, 1:2], spread):
        for array in (view, Interfaced(view), Exported(view)):
            file = io.BytesIO()
            describe("it", *reader_of(array).read(array, 0)).save(file, 0)
            assert file.getvalue() == view.tobytes()


@hosted
def test_a_launch_is_listed_by_the_params_that_it_depends_on():
    configs = [{"A": a, "B": b, "C": c} for a in (1, 2.5) for b in "xy" for c in (1, True)]
    shapes = [(ord(c["B"]), 1, 1, len(str(c["C"])), 1, 1, 0, 0, 0, 0, 0) for c in configs]
    rows = launch_table(configs, shapes)
    assert [list(row["when"]) for row in rows] == [["B", "C"]] * 4
    assert rows[3] == {
        "when": {"B": "y", "C": True},
        "grid": (121, 1, 1),
        "block": (4, 1, 1),
        "shared": 0,
    }
    assert [row["when"] for row in launch_table(configs, shapes[:1] * 8)] == [{}]
    # The reference has a grid of its own, and its block follows from C alone.
    reference = {"params": {"A": 7, "B": "z", "C": True}, "grid": 5}
    assert launch_table(configs, shapes, reference)[4:] == [
        {"when": {"B": "z", "C": True}, "block": [4, 1, 1]}
    ]
    assert launch_table(configs, shapes, {**reference, "grid": None}) == rows


@hosted
def test_ten_thousand_configs_each_have_their_own_launch():
    """All but three have too many threads, and so need no compile."""
    configs = [{"US": 10 + n % 7, "N": n} for n in range(10_000)]

    @kfarm.autotune(configs, code=SCRIPTED)
    def k(y, x, n, *, US, N):
        return kfarm.Launch(grid=N + 1, block=64 if N in (3, 7000, 9999) else 2000 + N)

    k(*vectors(), 64)
    assert k.best_config == {"US": 10, "N": 7000}
    assert [result.grid[0] for result in k.tuning.results] == list(range(1, 10_001))


@hosted
def test_a_forked_child_starts_afresh():
    k = doubler({"US": [10]})
    k(*vectors(), 64)
    pid = os.fork()
    y, x = vectors()
    k(y, x, 64)
    assert (y.host == 2 * x.host).all()
    if pid == 0:
        sys.exit(0)
    assert os.waitpid(pid, 0)[1] == 0
