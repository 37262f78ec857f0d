"""The adapter, with the real Kernel Tuner and NVRTC. Only its GPU is a stand-in."""

import importlib.util
import logging.handlers
import types
from pathlib import Path

import kfarm.kernel_tuner
import pytest
from kernel_tuner_cases import SOURCE, tune_add
from kfarm.kernel_tuner._request import Unserved, split_options, split_source
from python_host import hosted


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def use_stand_in(backend, loaded):
    """Leaves the back end its own `compile`, and nothing that needs a GPU."""
    from kernel_tuner.observers.observer import BenchmarkObserver

    class Clock(BenchmarkObserver):
        def get_results(self):
            return {"time": float(len(loaded))}

    def start(self, compiler_options=None, **_):
        vars(self).update(cc="90", max_threads=1024, name="Stand-in", env={}, observers=[Clock()])
        self.compiler_options = compiler_options or []

    backend.__init__ = start
    backend.ready_argument_list = lambda _, arguments: arguments
    idle = "start_event stop_event kernel_finished synchronize run_kernel copy_constant_memory_args"
    for name in [*idle.split(), "__del__"]:
        setattr(backend, name, lambda *_: True)


def nvcuda_stand_in():
    """Returns the list of the images that get loaded."""
    from kernel_tuner.backends import nvcuda

    loaded, success = [], nvcuda.driver.CUresult.CUDA_SUCCESS
    nvcuda.driver = types.SimpleNamespace(
        CUresult=nvcuda.driver.CUresult,
        CUfunction_attribute=nvcuda.driver.CUfunction_attribute,
        cuModuleLoadData=lambda image: (success, loaded.append(bytes(image))),
        cuModuleGetFunction=lambda _, name: (success, name),
        cuFuncGetAttribute=lambda *_: (success, 32),
    )
    use_stand_in(nvcuda.CudaFunctions, loaded)
    return loaded


def plain_cubin(source):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"CUDAProgram", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, b"add")
    nvrtc.nvrtcCompileProgram(program, 2, [b"--std=c++11", b"-arch=sm_90"])
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin


def machine_code(cubin):
    """The executable sections."""
    import struct

    (table,), (count,) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<H", cubin, 60)
    headers = [struct.unpack_from("<8xQ8xQQ", cubin, table + 64 * i) for i in range(count)]
    return [cubin[at : at + size] for flags, at, size in headers if flags & 4]


def listen():
    handler = logging.handlers.BufferingHandler(100)
    logging.getLogger("kfarm").addHandler(handler)
    return lambda: "\n".join(record.getMessage() for record in handler.buffer)


@pytest.mark.slow
@needs("kernel_tuner", "cuda")
@hosted
def test_each_config_gets_its_own_binary_or_kernel_tuners_own_compiler():
    loaded, notices = nvcuda_stand_in(), listen()
    adapter = kfarm.kernel_tuner.install(workers=2)
    counts = adapter.counts

    outcomes = tune_add(lang="nvcuda")
    assert (len(outcomes), set(outcomes.values())) == (8, {"float"})
    plain = [
        plain_cubin(f"#define block_size_x {b}\n#define SHARED 128\n{SOURCE}") for b in (64, 128)
    ]
    assert machine_code(plain[0]) != machine_code(plain[1])
    # The first config runs twice, to warm up.
    cubins = [machine_code(image) for image in loaded if image.startswith(b"\x7fELF")]
    assert cubins == [machine_code(plain[i]) for i in (0, 0, 0, 1, 1)]
    # Whether a large tile fits is for the driver to say.
    assert (counts.own, counts.served, notices().count("shared memory")) == (4, 5, 1)

    before = counts.compiled
    small = {"block_size_x": [64, 128], "SHARED": [128]}
    tune_add(lambda p: SOURCE.replace("SHARED", str(p["SHARED"] + 1)), small, lang="nvcuda")
    assert counts.compiled == before + 2
    many = {"block_size_x": list(range(1, 100)), "SHARED": [256]}
    tune_add(params=many, strategy="random_sample", strategy_options={"max_fevals": 3})
    assert (counts.compiled, counts.own) == (before + 5, 4)

    Path("extra.cu").write_text("")
    for options, words in [
        ({"compiler_options": ["-maxrregcount=32"]}, "-maxrregcount=32"),
        ({"compiler_options": ["-arch=compute_80"]}, "architecture 80"),
        ({"source": [SOURCE, "extra.cu"]}, "several source files"),
    ]:
        before = counts.own
        assert set(tune_add(params=small, lang="nvcuda", **options).values()) == {"float"}
        assert counts.own == before + 3 and notices().count(words) == 1
        assert not loaded[-1].startswith(b"\x7fELF")

    with pytest.raises(RuntimeError, match="NVRTC error"):
        tune_add(SOURCE + "nonsense", small, lang="nvcuda")
    adapter.uninstall()
    before = counts.served
    tune_add(params=small, lang="nvcuda")
    assert counts.served == before


@pytest.mark.slow
@needs("kernel_tuner", "cupy")
@hosted
def test_cupy_gets_the_cubins_that_it_would_have_made():
    from cupy.cuda import compiler
    from kernel_tuner.backends import cupy as backend

    loaded = []

    def raw_module(code, options, name_expressions):
        program = compiler._NVRTCProgram(code, name_expressions=name_expressions, method="cubin")
        cubin, names = program.compile((*options, "-ftz=true", "-arch=sm_90"), None)
        loaded.append((machine_code(cubin), names))
        return types.SimpleNamespace(get_function=lambda _: types.SimpleNamespace(num_regs=32))

    backend.cp = types.SimpleNamespace(RawModule=raw_module)
    use_stand_in(backend.CupyFunctions, loaded)
    usual = tune_add(lang="cupy")
    with kfarm.kernel_tuner.install() as adapter:
        assert tune_add(lang="cupy") == usual
    assert loaded[:5] == loaded[5:]
    assert (adapter.counts.served, adapter.counts.own) == (9, 0)


def test_only_plain_defines_become_params():
    unroll = "constexpr int loop_unroll_factor_i = 2;\n"
    assert split_source(f"#define A 1\n{unroll}#define B x y\n#line 1\nbody", []) == (
        {"A": "1", "B": "x y"},
        f"{unroll}#line 1\nbody",
    )
    for source, options in [
        ("#define A 1\\\n#define B 2\n#line 1\nbody", []),
        ("#define A 1\n#define A 2\n#line 1\nbody", []),
        ("#define A(x) x\n#line 1\nbody", []),
        ("#define A 1\n// #line 1\nbody", []),
        ("#define A 1\nint x;\n#line 1\nbody", []),
        ("#define A 1\n", []),
        ("#define A 1\n#line 1\nbody", ["-D", "A=2"]),
    ]:
        assert split_source(source, options) == ({}, source)


def test_options_that_would_give_another_binary_are_refused():
    given = ["-maxrregcount=32", "--gpu-architecture=compute_90a", "--include-path=x"]
    assert split_options(given, "90", ptx=False) == ("sm_90a", [given[0], given[2]])
    for options in (given, ["-arch=sm_90", "-rdc=true"], ["-arch", "sm_90"], []):
        with pytest.raises(Unserved):
            split_options(options, "90", ptx=True)
