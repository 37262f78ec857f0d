"""Options, sources and constants as params; params that the source never sees; and -D."""

import json

import pytest
from artifacts import exported
from module_cases import needs_nvcc

DIVIDE = "__global__ void k(float *y) { y[0] /= y[1]; }"


def images(report):
    assert report["summary"]["failed"] == 0
    return [exported(result["artifact"], "kfarm_image") for result in report["results"]]


def test_each_config_has_its_own_options(project):
    project.spec(DIVIDE, options=["{O}"], params={"O": ["--use_fast_math", ""]})
    varied = images(project.precompile("--workers", "1"))
    assert project.precompile()["summary"]["cached"] == 2
    project.spec(options=["--use_fast_math"])
    fast = images(project.precompile())
    project.spec()
    assert varied == fast + images(project.precompile())
    assert varied[0] != varied[1]


def test_braces_that_name_no_param_are_text(project):
    code = "constexpr int a[] = L; static_assert(a[1] == 2 && V == R + 1);" + DIVIDE
    project.spec(code, options=["-DL={1,2}", "-D", "V={R + 1}"], params={"R": [1, 2]})
    assert len(images(project.precompile())) == 2


@pytest.mark.parametrize("option", ["-I{O}", "-arch={O}", "-{O}"])
def test_an_option_that_all_configs_share_cannot_vary(project, option):
    project.spec(DIVIDE, options=[option], params={"O": ["lineinfo"]})
    messages = project.run("precompile", "--arch", "sm_90", code=2).stderr
    assert "must be the same for every config" in messages


@needs_nvcc
def test_a_modules_flag_can_vary(project):
    project.write("k.cu", "static_assert(V == 2 * R);")
    spec = {"module": "m", "sources": ["k.cu"], "cuda_flags": ["-DV={2 * R}"], "params": {"R": [3]}}
    project.write("kfarm.json", json.dumps(spec))
    assert project.precompile()["summary"]["compiled"] == 1


def test_each_config_depends_on_its_own_source(project):
    project.write("v1.cu", "__global__ void k(int *y) { *y = 1; }")
    project.write("v2.cu", "__global__ void k(int *y) { *y = 2; }")
    project.spec(source="v{V}.cu", params={"V": [1, 2]})
    assert len(set(images(project.precompile()))) == 2
    assert project.precompile("--set", "V=2")["summary"]["cached"] == 1
    project.write("v2.cu", "__global__ void k(int *y) { *y = 3; }")
    summary = project.precompile()["summary"]
    assert (summary["cached"], summary["compiled"]) == (1, 1)


def test_params_set_the_sources_own_constants(project):
    code = """
        #define A \\
            1 // a comment
        template <const int B = 5> constexpr int keep(const int C = 6) { return B + C; }
        const int B = keep<1>(2), C = (1,
            2), D = 4;
        static_assert(A == 10 && B == 20 && C == 30 && D == 4 && keep() == 11 && __LINE__ == 7);
    """
    params = {"A": [10], "B": [20], "C": [30]}
    project.spec(code + DIVIDE, params=params, constants=list(params))
    assert len(images(project.precompile())) == 1
    project.spec(params={"E": [1]}, constants=["E"])
    assert "no `#define E`" in project.run("precompile", "--arch", "sm_90", code=2).stderr


@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_a_header_that_takes_a_constants_place_is_an_error(project, compiler):
    project.write("settings.h", "#define TILE 16\n")
    code = '#include "settings.h"\n#ifndef TILE\n#define TILE 32\n#endif\n' + DIVIDE
    project.spec(code, compiler=compiler, params={"TILE": [16, 8]}, constants=["TILE"])
    same, other = project.precompile(code=None)["results"]
    assert (same["status"], other["status"]) == ("ok", "compile_error")
    assert "a header or an option defines TILE" in other["log"]


@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
@pytest.mark.parametrize("definition", ["#define TILE 8", "constexpr int TILE = 8;"])
def test_a_constant_that_is_only_in_a_dead_branch_is_an_error(project, compiler, definition):
    code = f"""#ifdef WIDE
        #if 1
        {definition}
        #endif
        const int STEP = 1;
        #else
        enum {{ TILE = 32 }};
        const int STEP = 2;
        #endif // a comment
        static_assert(__LINE__ == 10);
        __global__ void k(int *y) {{ *y = TILE + STEP; }}"""
    spec = {"params": {"TILE": [16], "STEP": [1]}, "constants": ["TILE", "STEP"]}
    project.spec(code, compiler=compiler, **spec)
    (dead,) = project.precompile(code=None)["results"]
    assert "skips every definition of TILE" in dead["log"] and "assert" not in dead["log"]
    project.spec(code, compiler=compiler, options=["-DWIDE"], **spec)
    assert len(images(project.precompile())) == 1


@pytest.mark.parametrize(
    "head, options",
    [
        ("#if STAGED", []),
        ("#define DEPTH (2 * STAGED)\n#define IS_DEEP (DEPTH > 1)\n#if IS_DEEP", []),
        ("#if STAGED\n#define IS_DEEP\n#endif\n#ifdef IS_DEEP", []),
        ("#define IS_DEEP\n#if !STAGED\n#undef IS_DEEP\n#endif\n#ifdef IS_DEEP", []),
        ("#if DEPTH", ["-DDEPTH={2 * STAGED}"]),
    ],
)
def test_a_param_may_switch_a_constant_off(project, head, options):
    code = head + "\nconstexpr int TILE = 8;\n#endif\n" + DIVIDE
    params = {"STAGED": [0, 1], "TILE": [16]}
    project.spec(code, params=params, constants=["TILE"], options=options)
    assert len(images(project.precompile())) == 2


def test_an_empty_value_takes_its_option_with_it(project):
    options = ["-Xptxas", "{P}", "-DV={len(P)}"]
    project.spec("static_assert(V < 4);" + DIVIDE, options=options, params={"P": ["", "-O1"]})
    assert len(images(project.precompile())) == 2


def test_a_runtime_param_is_no_macro(project):
    project.spec("__global__ void k(int n) {}", params={"n": [1, 2]}, runtime=["n"], block=["n"])
    summary = project.precompile()["summary"]
    assert (summary["compiled"], summary["shared"]) == (1, 1)


def test_macros_from_the_command_line(project):
    project.spec("static_assert(X == 4 && Y == 1);" + DIVIDE, params={"B": [1]})
    assert len(images(project.precompile("-DX=4", "-D", "Y"))) == 1
    assert "use --set" in project.run("precompile", "-DB=2", code=2).stderr
    assert "expected NAME" in project.run("precompile", "-D=2", code=2).stderr


def test_nvrtc_has_bit_and_concepts(project):
    code = """#include <bit>
        #include <concepts>
        #include <memory.h>
        template <std::floating_point T> __global__ void k(T *y) { *y = std::bit_cast<T>(1); }"""
    project.spec(code, kernel="k<float>", options=["-std=c++20"], compiler="nvrtc")
    assert len(images(project.precompile())) == 1


def test_nvrtc_gets_the_names_that_nvcc_has_without_an_include(project):
    code = """#if OWN
        typedef unsigned long long ulong;
        #define INFINITY 1e30f
        #endif
        template <int N> __global__ void k(float *y, ulong n) {
            cudaGridDependencySynchronize();
            y[n] = N * INFINITY;
            cudaTriggerProgrammaticLaunchCompletion();
        }"""
    project.spec(code, kernel="k<{N}>", params={"OWN": [0, 1], "N": [1]}, compiler="nvrtc")
    report = project.precompile("--workers", "1")
    assert len(set(images(report))) == 2
    assert [result["symbol"][-1] for result in report["results"]] == ["m", "y"]
