"""What `kfarm precompile` and `kfarm doctor` tell a person, and their exit codes."""

import contextlib
import json
import os
import pty
import re
import signal

from fake_gpu import use_fake_gpu

PLAIN = "__global__ void k(int *x) { *x = N; }"
ENDLESS = """
template <int A, int B> struct Tree {
    static const int size = Tree<A - 1, 2 * B>::size + Tree<A - 1, 2 * B + 1>::size;
};
template <int B> struct Tree<0, B> { static const int size = 1; };
__global__ void k(int *x) { *x = Tree<N, 0>::size; }
"""
ARCH = ("--arch", "sm_90")


def test_summary_table_and_json(project):
    code = "__global__ void k(int *x) { __shared__ int s[N]; s[*x] = 1; *x = s[x[1]]; }"
    project.spec(code, params={"N": [64, 128], "F": [2.0], "B": [True], "S": ["int"]})
    done = project.run("precompile", *ARCH, "--table", "--workers", 1)
    summary = r"2 configs: 2 compiled, 0 shared, 0 cached, 0 failed in [\d.]+ s with 1 worker\n"
    assert re.fullmatch(summary, done.stderr)
    assert re.search(r"sm_90 +ok +\d+ +512 +0 +0 +0  N=128", done.stdout)
    (result,) = project.precompile("--set", "N=64")["results"]
    assert json.dumps(result["config"]) == '{"N": 64, "F": 2.0, "B": true, "S": "int"}'
    assert (result["origin"], result["shared_bytes"], result["spec"]) == (
        "cached",
        256,
        "kfarm.json",
    )
    with open("/dev/full", "w") as full:
        assert "stdout" in project.run("precompile", *ARCH, "--json", stdout=full, code=3).stderr


def test_errors_are_grouped_by_cause_and_warnings_come_once(project):
    project.write("limits.cuh", '\nstatic_assert(N != 1, "not one");')
    code = """#include "limits.cuh"
        static_assert(N < 3, "too big");
        __global__ void k(int *x) { int idle; *x = N; }"""
    project.spec(code, params={"N": [1, 2, 3, 4, 5]})
    for _ in ("cold", "warm"):
        text = project.run("precompile", *ARCH).stderr
        errors = [line for line in text.splitlines() if ": error: " in line]
        assert [os.path.basename(line.split(": ")[0]) for line in errors] == [
            "k.cu:2",
            "limits.cuh:2",
        ]
        assert "in 3 configs, such as N=3 for sm_90" in text
        assert "in 1 config: N=1 for sm_90" in text
        assert text.count("k.cu:3: warning") == 1


def test_an_error_in_a_toolkit_header_names_the_users_line(project):
    code = """#include <cuda/std/ratio>
        __global__ void k(int *x) {
            *x = cuda::std::ratio<1, N>::num;
        }"""
    project.spec(code, params={"N": [0]})
    text = project.run("precompile", *ARCH, code=1).stderr
    assert re.match(r"k\.cu:3: error: .*\n  inside /.*ratio:\d+\n", text)
    assert "kfarm.json: no config compiles" in text


def test_a_log_with_bad_bytes_gives_valid_json_and_no_escapes(project):
    project.spec(b"#error caf\xe9 \x1b[31m\n")
    done = project.run("precompile", *ARCH, "--json", code=1, errors="replace")
    assert "caf" in json.loads(done.stdout)["results"][0]["log"]
    assert "\ufffd" not in done.stdout
    assert "\x1b" not in done.stderr


def test_all_specs_are_read_before_any_work(project):
    project.spec(PLAIN, "a.json", params={"N": [1, 2]})
    project.spec(None, "b.json", params={"N": [3]})
    project.write("bad.json", "{")
    text = project.run("precompile", "a.json", "bad.json", "gone.json", *ARCH, code=2).stderr
    assert "bad.json" in text and "gone.json" in text
    out = project.precompile("a.json", "b.json", "--workers", 1)
    assert [result["spec"] for result in out["results"]] == ["a.json", "a.json", "b.json"]
    assert (out["summary"]["compiled"], out["summary"]["workers_started"]) == (3, 1)


def test_each_miss_and_timeout_is_named(project):
    project.spec(ENDLESS, params={"N": [1, 29]})
    text = project.run("precompile", *ARCH, "--cache-only", code=1).stderr
    assert "missing: N=1 for sm_90" in text and "missing: N=29 for sm_90" in text
    text = project.run("precompile", *ARCH, "--set", "N=29", "--timeout", "200ms", code=1).stderr
    assert "kfarm.json: timeout: N=29 for sm_90" in text


def test_a_terminal_gets_a_bar_and_ctrl_c_keeps_finished_work(project):
    project.spec(ENDLESS, params={"N": [1, 29]})
    ours, theirs = pty.openpty()
    args = ("precompile", *ARCH, "--workers", 2, "--timeout", 30, "--json")
    with project.start(*args, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        screen = b""
        while b"] 1/2" not in screen:
            screen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # how a terminal ends
            while more := os.read(ours, 4096):
                screen += more
        results = json.load(process.stdout)["results"]
    os.close(ours)
    assert process.returncode == -signal.SIGINT
    assert screen.endswith(b"\r\x1b[Kkfarm: interrupted with 1 of 2 configs built\r\n")
    assert [result["status"] for result in results] == ["ok", "cancelled"]
    assert project.precompile("--set", "N=1")["summary"]["cached"] == 1


def test_no_home_matters_only_when_the_cache_is_needed(project):
    project.spec(PLAIN, params={"N": [1]})
    env = {"HOME": None, "KFARM_CACHE_DIR": None}
    assert "--cache-dir" in project.run("precompile", *ARCH, env=env, code=3).stderr
    assert project.precompile("--no-cache", env=env)["summary"]["compiled"] == 1
    assert project.run("config", "cache_dir", env=env).stdout == "\n"


def test_doctor(project):
    checks = project.json("doctor", "--driver", project.dir / "absent.so")
    assert re.fullmatch(r"1\d\.\d+", checks["nvrtc_version"]["found"])
    assert "sm_90" in checks["architectures"]["found"].split(",")
    assert checks["headers"]["state"] == checks["cache"]["state"] == "ok"
    assert checks["gpu"]["state"] == "warning" and "--arch" in checks["gpu"]["advice"]
    assert not project.cache.exists()

    fake = project.build / "tests/fake-gpu.so"
    checks = project.json("doctor", "--driver", fake, "--nvml", fake, "--nvrtc", "none", code=3)
    assert checks["nvrtc"]["state"] == "missing"
    assert checks["gpu_arch"]["found"] == "sm_90"
    assert "failed: nvrtc" in checks["stderr"]


def test_a_kernel_that_is_not_in_the_source_is_blamed_on_the_spec(project):
    project.spec(PLAIN, kernel="other", params={"N": [1]})
    said = project.run("precompile", *ARCH, code=1).stderr
    assert "in the spec's name for the kernel, other" in said and "__nv" not in said


def test_a_path_that_leads_nowhere_is_not_passed_over_in_silence(project):
    project.spec(PLAIN, params={"N": [1]})
    assert "there is no cache at" in project.run("cache", "verify").stderr
    for flag in ("--override-dir", "--nvrtc", "--cuda-home"):
        done = project.run("status", *ARCH, flag, "nowhere", env={"KFARM_NVRTC": None})
        assert "warning" in done.stderr and flag in done.stderr
    assert project.run("status", *ARCH, "--nvrtc", "none").stderr == ""


def test_a_data_file_that_is_a_folder_is_refused_with_its_place(project):
    use_fake_gpu(project)
    args = [{"name": "x", "dtype": "i32", "shape": [1], "file": "."}]
    project.spec(PLAIN, args=args, grid=1, block=1)
    assert "args[0].file" in project.run("tune", code=2).stderr
