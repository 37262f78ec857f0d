"""Modules with CUDA sources, through the real nvcc."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from module_cases import build, host_compiler, module, needs_nvcc, script, values, work

pytestmark = needs_nvcc

LINKED = {
    "kernel.cu": """
        #include "shared.h"
        __device__ int helper(int x);
        __global__ void kernel(int *x) { *x = helper(N); }
        extern "C" int from_kernel() { return N + SHARED; }
        #ifndef __CUDA_ARCH__
        #include "host_only.h"
        #elif __CUDA_ARCH__ == 800
        #include "sm80_only.h"
        #endif
    """,
    "helper.cu": "__device__ int helper(int x) { return x + 1; }\n",
    "glue.cpp": """
        #include <shared.h>
        #include <string>
        extern "C" int from_kernel(), from_c();
        extern "C" int value() { return from_kernel() + from_c() + std::stoi("0") * SHARED; }
    """,
    "plain.c": "int from_c(void) { int class = 100; return class; }\n",
    "inc/shared.h": '#include "deep/deep.h"\n',
    "inc/deep/deep.h": "#define SHARED 10\n",
    "host_only.h": "",
    "sm80_only.h": "",
}


@pytest.mark.large
def test_each_kind_of_edit_rebuilds_only_what_it_reaches(project):
    fields = {"include": ["inc"], "device_link": True, "runtime": ["R"]}
    module(project, LINKED, params={"N": [1, 2], "R": [0, 1]}, **fields)
    assert build(project) == (5, 2, [111, 111, 112, 112])
    assert build(project)[:2] == (0, 0)

    def edit(**changes):
        fields.update(changes)
        module(project, {}, **{"sources": list(LINKED)[:4], **fields})

    edit(params={"N": [1, 3], "R": [5]})
    assert build(project) == (1, 1, [111, 113])
    project.write("plain.c", "int from_c(void) { return 200; }\n")
    assert build(project) == (1, 2, [211, 213])
    edit(params={"N": [1], "R": [5]})
    project.write("helper.cu", "__device__ int helper(int x) { return x + 2; }\n")
    assert build(project) == (1, 1, [211])
    project.write("inc/deep/deep.h", "#define SHARED 20\n")
    assert build(project) == (2, 1, [221])
    project.write("host_only.h", "int only_the_host_pass_sees_this;\n")
    assert build(project) == (1, 1, [221])
    project.write("sm80_only.h", "#error only for sm_80\n")
    assert build(project)[:2] == (0, 0)
    project.write("shared.h", "#define SHARED 30\n")  # shadows for "", and not for <>
    assert build(project) == (1, 1, [231])
    edit(cxx_flags=["-std=c++20"])
    assert build(project) == (2, 1, [231])
    edit(link_flags=["-lm"])
    assert build(project) == (0, 1, [231])

    for path in project.dir.rglob("*"):
        path.touch()
    project.dir = project.dir.rename(project.dir.with_name("moved"))
    project.cache = project.cache.rename(project.cache.with_name("moved-cache"))
    assert build(project) == (0, 0, [231])

    edit(device_link=False, sources=["kernel.cu"])
    assert "helper" in project.precompile(code=1)["results"][0]["log"]
    edit(device_link=True)
    log = project.precompile(code=1)["results"][0]["log"]
    assert re.match("error: the link failed: Undefined reference to .*helper", log)
    assert not list(project.tmp.glob("kfarm-worker*"))


@pytest.mark.large
def test_architectures_share_a_library_and_each_ones_headers_count(project):
    code = """
        #if __CUDA_ARCH__ == 800
        #include "sm80.h"
        #endif
        __global__ void k(int *x) { __shared__ int s[64]; s[*x] = 1; __syncthreads(); *x = s[1]; }
        extern "C" int value() { int archs[] = {__CUDA_ARCH_LIST__}; return archs[0] + archs[1]; }
    """
    module(project, {"k.cu": code, "sm80.h": ""}, arch=["sm_80", "sm_90a"])
    out = project.precompile(arch="sm_75")
    (result,) = out["results"]
    assert (result["arch"], result["shared_bytes"], result["log"]) == ("sm_80,sm_90a", 256, "")
    assert result["registers"] > 0
    assert values(out) == [1700]
    assert project.json("status")["specs"][0]["compiled"] == 1
    project.write("sm80.h", '#include "absent.h"\n')
    done = project.run("precompile", code=1)
    assert 'sm80.h:1: error: missing header: "absent.h" is in no include folder' in done.stderr


@pytest.mark.large
def test_names_and_values_stay_text(project):
    odd = "a b,$(touch hacked)`touch hacked`'\";&é"
    project.dir = project.dir.rename(project.dir.with_name(f"project {odd}"))
    code = """
        #include <cstring>
        #include "h.h"
        __global__ void k(char *x) { *x = TEXT[0]; }
        extern "C" int value() { return strlen(TEXT) * 100 + strlen(FLAG) + H; }
        extern "C" int file_name() { return strlen(__FILE__); }
    """
    text = "$(touch hacked), `x` 'y'"
    module(
        project,
        {f"{odd}.cu": code, f"{odd}/h.h": "#define H 0\n"},
        module=odd,
        include=[odd],
        params={"TEXT": [f'"{text}"']},
        cuda_flags=['-DFLAG="a, $b"'],
    )
    out = project.precompile()
    assert values(out) == [len(text) * 100 + 5]
    assert values(out, "file_name") == [len(f"{odd}.cu".encode())]
    assert not list(project.dir.parent.rglob("hacked"))
    assert build(project)[:2] == (0, 0)

    unsafe = project.tmp / "a $b"
    unsafe.mkdir()
    done = project.run("precompile", "--arch=sm_80", env={"TMPDIR": unsafe}, code=3)
    assert "set TMPDIR" in done.stderr


@pytest.mark.large
def test_presets_and_the_variables_of_nvcc(project):
    code = """
        __global__ void k(int *x) { *x = 1; }
        #ifndef EXTRA
        #define EXTRA 0
        #endif
        extern "C" int value() {
        #if defined(__CUDACC_DEBUG__) && !defined(NDEBUG)
            return 1;
        #endif
            return EXTRA;
        }
    """
    module(project, {"k.cu": code})
    release = project.precompile()
    lines = project.precompile("--line-info")
    assert values(release) == values(lines) == [0]
    assert work(lines) == (1, 1)
    assert release["results"][0]["binary"] != lines["results"][0]["binary"]
    assert build(project, env={"NVCC_APPEND_FLAGS": "-DEXTRA=7"}) == (1, 1, [7])
    module(project, {"k.cu": code}, preset="debug")
    debug = project.precompile()
    assert values(debug) == [1]
    assert b".debug_info" in open(debug["results"][0]["artifact"], "rb").read()
    assert b".debug_info" not in open(release["results"][0]["artifact"], "rb").read()


def test_flags_that_nvcc_refuses_stop_the_run_once(project):
    files = {"k.cu": "int x = N;\n"}
    module(project, files, params={"N": [1, 2, 3]})
    done = project.run("precompile", "--arch=sm_999", code=2)
    assert done.stderr.count("Unsupported gpu architecture") == 1
    module(project, files, params={"N": [1, 2, 3]}, cuda_flags=["--no-such-flag"])
    assert "--no-such-flag" in project.run("precompile", "--arch=sm_90", code=2).stderr
    assert not list(project.cache.glob("v1/entries/*/*"))


def test_a_step_of_nvcc_that_is_killed_is_not_a_compile_error(project):
    module(project, {"k.cu": "int x;\n"})
    real = shutil.which("g++")
    killed = script(
        project, "g++", f'case "$*" in *__CUDACC__*) kill -9 $$;; esac\nexec {real} "$@"'
    )
    (result,) = project.precompile("--host-compiler", killed, code=1)["results"]
    assert result["status"] == "crashed"
    assert result["log"].startswith("the compiler of k.cu was killed, probably for lack of memory")
    assert not list(project.cache.glob("v1/entries/*/*"))


@pytest.mark.slow
def test_the_example(project):
    spec = project.root / "examples/module/kfarm.json"
    out = project.precompile(spec, "--set=BLOCK=128", "--set=UNROLL=4")
    assert (out["summary"]["configs"], *work(out)) == (6, 4, 2)
    assert {(result["symbol"], result["log"]) for result in out["results"]} == {("run", "")}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clangd"), reason="needs clangd")
def test_clangd_reads_the_compile_commands(project):
    shutil.copytree(project.root / "examples/module", project.dir, dirs_exist_ok=True)
    project.run("compile-commands", "--set=BLOCK=256")
    entries = json.loads((project.dir / "compile_commands.json").read_text())
    names = [entry["file"].rpartition("/")[2] for entry in entries]
    assert names == ["row_sum.cu", "entry.cpp", "plan.c", "reference.cu"]

    def errors(name):
        command = ["clangd", f"--check={name}", "--check-lines=1"]
        done = subprocess.run(command, cwd=project.dir, capture_output=True, text=True)
        assert "Compile command from CDB" in done.stderr
        return re.findall(r"^E\[.*?\] (.*)", done.stderr, re.MULTILINE)

    assert errors("entry.cpp") == errors("plan.c") == []
    with open(project.dir / "row_sum.cu", "a") as source:
        source.write("static_assert(BLOCK == 256);\n__global__ void bad() { nowhere(); }\n")
    (error,) = errors("row_sum.cu")
    assert "nowhere" in error


def test_compile_commands_refuses_what_it_cannot_do(project):
    spec = module(project, {"a.c": ""})
    before = spec.read_text()
    assert "will not write over" in project.run("compile-commands", "--output", spec, code=2).stderr
    assert spec.read_text() == before
    assert len(json.loads(project.run("compile-commands", "--output=-").stdout)) == 1
    assert "--nvcc" in project.run("compile-commands", "--nvcc=none", code=3).stderr
    project.spec("")
    assert "a kernel's spec" in project.run("compile-commands", code=2).stderr
    assert not (project.dir / "compile_commands.json").exists()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sources": None}, "sources: missing"),
        ({"sources": []}, "expected 1 to 4096 sources"),
        ({"sources": ["a.c", "a.c"]}, "sources[1]: "),
        ({"sources": ["gone.cu"]}, "cannot read"),
        ({"sources": ["a.h"]}, "does not end in .cu"),
        ({"module": None}, "module: missing"),
        ({"module": "a/b"}, "with no /"),
        ({"grid": [1]}, "unknown key 'grid'"),
        ({"preset": "relase"}, "did you mean 'release'"),
        ({"device_link": "yes"}, "true or false"),
        ({"arch": ["hopper"]}, "arch[0]: 'hopper' is not an architecture"),
        ({"entry": "a b"}, "not a C identifier"),
        ({"params": {"N": [1]}, "runtime": ["M"]}, "no param is named 'M'"),
        ({"cuda_flags": ["-O2", "-Xptxas=$(id)"]}, "cuda_flags[1]: '-Xptxas=$(id)' would be read"),
        ({"cuda_flags": ["-Xcompiler", "-a;b"]}, "the shell"),
        ({"cuda_flags": ["-arch=sm_90"]}, "names an architecture"),
        ({"cuda_flags": ["-rdc=true"]}, "device_link"),
        ({"cxx_flags": ["-I"]}, "needs a value"),
        ({"cxx_flags": ["-march=native"]}, "name the CPU"),
        ({"link_flags": ["-o", "x"]}, "kfarm decides"),
        ({"reference": {}}, "reference.entry: missing"),
        ({"args": [{"name": "x", "dtype": "i32", "value": 1, "symbol": "x"}]}, "args[0].symbol"),
    ],
)
def test_bad_specs(project, fields, message):
    module(project, {"a.c": ""}, **fields)
    assert message in project.run("precompile", "--arch=sm_90", code=2).stderr


@pytest.mark.parametrize(
    ("variable", "nvcc", "host"),
    [
        ("CUDA_HOME", "bin/nvcc", None),
        ("CONDA_PREFIX", "bin/nvcc", "bin/x86_64-conda-linux-gnu-g++"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/bin/nvcc", None),
    ],
)
def test_nvcc_is_found_in_each_layout(project, variable, nvcc, host):
    for name in filter(None, [nvcc, host]):
        project.write(name, "#!/bin/sh\n").chmod(0o755)
    places = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "KFARM_CUDA_HOME"]
    checks = project.json("doctor", env={**dict.fromkeys(places), variable: project.dir}, code=None)
    assert checks["nvcc"]["found"] == str(project.dir / nvcc)
    assert checks["host_compiler"]["found"] == str(
        project.dir / host if host else shutil.which("g++")
    )


def test_without_a_compiler(project):
    module(project, {"a.c": ""})
    for flag, message in ("--nvcc=none", "is 'none'"), ("--host-compiler=no++", "install g++"):
        assert message in project.run("precompile", "--arch=sm_90", flag, code=3).stderr
    assert project.json("doctor", "--nvcc=none")["nvcc"]["state"] == "warning"


MAPPER = """
import ctypes, mmap, re
call = ctypes.CDLL(None).mmap
call.restype = ctypes.c_size_t
at = call(None, ctypes.c_size_t(8 << 20), 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, None)
for start, end, flags in re.findall(
    r"^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read(), re.M | re.S
):
    if int(start, 16) <= at < int(end, 16):
        print(flags)
"""


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no huge pages here"
)
def test_a_compiler_that_maps_its_own_heap_gets_huge_pages(project):
    module(project, {"a.cpp": 'extern "C" int entry() { return 1; }'})
    mapper, flags = project.write("mapper.py", MAPPER), project.tmp / "flags"
    host_compiler(project, before=f"{sys.executable} {mapper} >{flags}")
    project.precompile()
    assert "hg" in flags.read_text().split()
