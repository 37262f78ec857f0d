"""Triton's compiles under `kfarm run`: what is reused, what is not, and what goes wrong."""

import sys

import pytest

pytest.importorskip("triton")

from triton_programs import Program  # noqa: E402

SWEEP = """
kernel = triton.autotune(blocks(32, 64, 128), key=["n"])(make_scale(3))
call(kernel)
print(kernel.best_config.kwargs)
"""
CUBINS = """
import hashlib
with compiles() as seen:
    call(kernel)
print(*sorted(hashlib.sha256(cubin).hexdigest() for cubin in seen.hits + seen.misses))
"""


def test_workers_build_the_same_binaries_from_any_kind_of_value(project):
    project.write(
        "helpers.py",
        "import triton, triton.language as tl\nOFFSET = tl.constexpr(1.5)\n"
        "@triton.jit\ndef shift(x, BY: tl.constexpr = OFFSET):\n    return x + BY\n",
    )
    code = """
import collections, enum, helpers
from triton.language.extra import libdevice
Pair = collections.namedtuple("Pair", "low high")
Mode = enum.IntEnum("Mode", "PLAIN EXP")
KIND, y = tl.float16, object()

def make(limit):
    @triton.autotune(blocks(32, 64), key=[])
    @triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
    @triton.jit(repr=lambda of: f"mixed_{of.constants['BLOCK']}", do_not_specialize=["n"])
    def mixed(y, x, n: tl.int64, BLOCK: tl.constexpr, EVEN: tl.constexpr, pair=Pair(2, 1),
              MODE: tl.constexpr = Mode.EXP, AFTER: tl.constexpr = helpers.shift):
        at = tl.arange(0, BLOCK) + pair.low
        value = tl.minimum(tl.load(x + at, at < n), limit) + helpers.OFFSET
        if MODE == 2:
            value = libdevice.exp(value)
        tl.store(y + at, AFTER(value).to(KIND))
    return mixed

kernel = make(tl.constexpr(float("inf")))
"""
    program = Program(project, code + CUBINS)
    done = program.run()
    assert done.counts == (2, 0, 0, 0, 2) and done.summary["fallbacks"] == 0, done.stderr
    assert done.stdout == program.alone().stdout != "\n"


def test_configs_that_are_one_program_are_compiled_and_timed_once(project):
    code = """
configs = [triton.Config({"BLOCK": 64}, num_stages=stages) for stages in (1, 2, 3)]
kernel = triton.autotune(configs, key=[])(make_scale(3))
"""
    asked = (
        "print([call(kernel.fn, BLOCK=64, num_stages=s).metadata.num_stages for s in (1, 2, 3)])"
    )
    program = Program(project, code + CUBINS + asked)
    done, (cubins, stages) = program.run(), program.alone().stdout.splitlines()
    assert done.counts == (1, 2, 0, 0, 1)
    assert set(done.stdout.splitlines()[0].split()) == set(cubins.split())
    assert done.stdout.splitlines()[1] == stages == "[1, 2, 3]"


def test_a_value_that_tritons_key_misses_is_never_stale(project):
    """Triton alone answers the second run from its cache, with the first run's constant."""
    code = """
import settings
@triton.jit
def fill(y, x, n, BLOCK: tl.constexpr):
    tl.store(y + tl.arange(0, BLOCK), settings.VALUE)
print("4.321" in call(fill, BLOCK=32).asm["ttir"])
"""
    program = Program(project, code)
    env = {"TRITON_CACHE_DIR": project.dir / "kept", "PYTHONDONTWRITEBYTECODE": "1"}
    for value, compiled in (1234, 1), (4321, 1), (1234, 0):
        project.write("settings.py", f"import triton.language as tl\nVALUE = tl.constexpr({value})")
        done = program.run(**env)
        assert (done.stdout, done.counts[0]) == (f"{value == 4321}\n", compiled)


def test_a_value_that_no_file_holds_is_never_stale(project):
    """It is reached through a class's member, a method, and a module that is used as a value."""
    project.write(
        "settings.py",
        "import os, triton.language as tl\n"
        "VALUE, ZERO = tl.constexpr(int(os.environ['VALUE'])), tl.constexpr(0)\n",
    )
    project.write(
        "classes.py",
        "import settings, triton\nclass Plain:\n    VALUE = settings.VALUE\n"
        "class Methods:\n    @triton.jit\n    def value():\n        return settings.VALUE + 0\n",
    )
    values = ["classes.Plain.VALUE", "classes.Methods.value()"]
    values.append("getattr(settings, 'VALUE') + settings.ZERO")
    kernel = """
@triton.jit
def fill(y, x, n, BLOCK: tl.constexpr):
    tl.store(y + tl.arange(0, BLOCK), {})
print("4.321" in call(fill, BLOCK=32).asm["ttir"])
"""
    program = Program(project, "import classes, settings\n" + "".join(map(kernel.format, values)))
    for value, cached in (1234, 0), (4321, 0), (1234, 2):
        done = program.run(VALUE=str(value))
        assert (done.stdout, done.counts[2]) == (f"{value == 4321}\n" * 3, cached)


def test_what_tritons_cache_confuses_is_not_taken_over(project):
    """For each of these kernels, Triton's key is the same whichever function it computes."""
    helper = (
        "import triton, triton.language as tl\n@triton.jit\ndef helper(x):\n    return tl.{}(x)"
    )
    code = """
import enum, re, picked
from triton.language.extra import libdevice
name = os.environ["NAME"]
library = libdevice if name == "sin" else tl.math
ALIAS = getattr(tl, name)
Mode = enum.Enum("Mode", {"ONLY": name})
"""
    kernel = """
@triton.jit
def apply(y, x, n, BLOCK: tl.constexpr, GIVEN: tl.constexpr):
    v = tl.load(x)
    tl.store(y, {})
print(re.findall(r"(?:math\\.|__nv_)\\w+", call(apply, BLOCK=32, GIVEN={}).asm["ttir"]))
"""
    cases = [("ALIAS(v)", 0), ("library.exp(v)", 0), ("GIVEN[0](v)", "(picked.helper,)")]
    cases += [("tl.sin(v) if GIVEN.value.value == 'sin' else tl.cos(v)", "Mode.ONLY")]
    program = Program(project, code + "".join(kernel.format(*case) for case in cases))
    env = {"TRITON_CACHE_DIR": project.dir / "kept", "PYTHONDONTWRITEBYTECODE": "1"}
    for name in ("sin", "cos"):
        project.write("picked.py", helper.format(name))
        found = program.run(NAME=name, **env).stdout.split()
        exp = "__nv_expf" if name == "sin" else "math.exp"
        assert found == [str([op]) for op in (f"math.{name}", exp, *[f"math.{name}"] * 2)]


@pytest.mark.parametrize("kernel", ["fill", "triton.autotune(blocks(32, 64), [])(fill)"])
def test_a_kernel_that_triton_cannot_hash_is_refused(project, kernel):
    """Asked a second time, Triton would give a key that is the same for any text."""
    code = f"""
def plain(): return 1
@triton.jit
def helper(): return plain()
@triton.jit
def fill(y, x, n, BLOCK: tl.constexpr = 32):
    tl.store(y, helper())
call({kernel})
"""
    assert "Unsupported function referenced" in Program(project, code).run(code=1).stderr


def test_what_triton_has_cached_is_taken_over(project):
    program, kept = Program(project, SWEEP), str(project.dir / "kept")
    assert program.alone(TRITON_CACHE_DIR=kept).returncode == 0
    assert program.run(TRITON_CACHE_DIR=kept).counts == (0, 0, 3, 0, 3)
    assert program.run("--cache-only").counts == (0, 0, 1, 0, 0)


def test_the_programs_hooks_and_cache_manager_are_used(project):
    project.write(
        "manager.py",
        "from triton.runtime.cache import FileCacheManager\nclass Own(FileCacheManager):\n"
        "    def put_group(self, name, group):\n"
        "        print('stored', name)\n        return super().put_group(name, group)\n",
    )
    hooks = """
triton.knobs.runtime.jit_cache_hook = lambda **_: print("before")
triton.knobs.runtime.jit_post_compile_hook = lambda **_: print("after")
triton.knobs.compilation.listener = lambda **_: print("heard")
"""
    program = Program(project, hooks + SWEEP)
    done = program.run(TRITON_CACHE_MANAGER="manager:Own")
    assert done.counts == (3, 0, 0, 0, 3)
    alone = program.alone(TRITON_CACHE_MANAGER="manager:Own")
    assert sorted(done.stdout.splitlines()) == sorted(alone.stdout.splitlines())


def test_forked_and_spawned_children_and_threads_are_served(project):
    code = """
import multiprocessing, threading

def work(factor):
    call(triton.autotune(blocks(32, 64), key=[])(make_scale(factor)))

if __name__ == "__main__":
    thread = threading.Thread(target=work, args=(2,))
    thread.start(), thread.join()
    for method, factor in ("fork", 3), ("spawn", 2):
        child = multiprocessing.get_context(method).Process(target=work, args=(factor,))
        child.start(), child.join()
        assert child.exitcode == 0
"""
    done = Program(project, code).run()
    assert done.counts == (4, 0, 1, 0, 4) and done.summary["winners_reused"] == 1


def test_install_serves_kernels_that_are_already_defined(project):
    code = SWEEP.replace(
        "call(kernel)", "import kfarm.triton\nkfarm.triton.install()\ncall(kernel)"
    )
    program = Program(project, code)
    env = {
        "PYTHONPATH": f"{project.root}/python:{project.env['PYTHONPATH']}",
        "KFARM_LIBRARY": str(project.build / "lib/libkfarm.so.0"),
        "KFARM_CACHE_DIR": str(project.cache),
    }
    assert program.alone(**env).stdout == "{'BLOCK': 64}\n"
    assert program.run("--cache-only").counts == (0, 0, 1, 0, 0)


def test_cache_only_names_the_compile(project):
    done = Program(project, SWEEP).run("--cache-only", code=1)
    assert "forbids compiling scale (BLOCK=32 " in done.stderr
    assert done.counts == (0, 0, 0, 0, 0) and done.summary["missing"] == 1


BREAKAGES = {
    "a broken cache": ("", {"KFARM_CACHE_DIR": "program.py/cache"}, "without the cache"),
    "no worker starts": ("import sys; sys.executable = '/bin/false'", {}, "without workers"),
    "workers die": (
        "os.environ['TRITON_PTXAS_PATH'] = os.path.abspath('ptxas')",
        {},
        "its worker failed",
    ),
    "a patched Triton": (
        "arange = tl.arange\ntl.arange = tl.core.builtin(lambda *a, _semantic: "
        "arange(*a, _semantic=_semantic))",
        {},
        "has replaced triton.language.arange",
    ),
    "a debugging aid": ("", {"TRITON_ALWAYS_COMPILE": "1"}, "TRITON_ALWAYS_COMPILE is set"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_trouble_falls_back_to_triton_with_one_notice(project, breakage):
    import triton

    code, env, notice = BREAKAGES[breakage]
    kill = '[ -z "$KFARM_POOL_PID" ] || [ "$1" = --version ] || kill -SEGV $PPID'
    ptxas = f'#!/bin/sh\n{kill}\nexec {triton.knobs.nvidia.ptxas.path} "$@"\n'
    project.write("ptxas", ptxas).chmod(0o755)
    done = Program(project, code + SWEEP.replace("32, 64, 128", "32, 64")).run(**env)
    assert done.stdout == "{'BLOCK': 64}\n" and done.stderr.count(notice) == 1, done.stderr


def test_eight_ranks_compile_each_kernel_once_and_agree(project):
    """Each rank's benchmark favours its own config, and all start their sweeps together."""
    code = """
import sys, time
open(f"ready-{sys.argv[1]}", "w").close()
while sum(name.startswith("ready-") for name in os.listdir()) < 8:
    time.sleep(0.05)
kernel = triton.autotune(blocks(16, 32, 64, 128), key=[])(make_scale(3))
call(kernel)
call(make_scale(5), BLOCK=32)
os.write(1, b"%d " % kernel.best_config.kwargs["BLOCK"])
"""
    program = Program(project, code)
    ranks = 'for n in 1 2 4 8 16 32 64 128; do FASTEST=$n "$@" $n & done; wait'
    done = program.run(
        "--workers", 1, command=("sh", "-c", ranks, "sh", sys.executable, program.path)
    )
    winners = done.stdout.split()
    assert len(winners) == 8 and len(set(winners)) == 1, done.stderr
    assert done.summary["compiled"] == 5 and done.summary["fallbacks"] == 0
