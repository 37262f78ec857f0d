"""The less direct ways in which a module's build comes to depend on something."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import store_cases
from module_cases import archive, build, host_compiler, module, needs_nvcc, script, shared, values
from store_cases import entries

pytestmark = [needs_nvcc, pytest.mark.slow]

GXX = shutil.which("g++")
CPU_FILE = Path("/sys/devices/system/cpu/modalias")
OUTSIDE = "int outside(void);\nint value(void) { return outside(); }\n"


def on_path(project, *folders):
    return {"PATH": ":".join([*map(str, folders), project.env["PATH"]])}


@pytest.mark.parametrize("wrapper", ["script", "link"])
def test_a_wrapper_finds_another_compiler_on_path(project, wrapper):
    module(project, {"a.c": "int value(void) { return H; }\n"})
    if wrapper == "script":
        outer = script(project, "site-compiler", 'exec g++ "$@"')
    else:  # as ccache's links do, it runs the next program of its own name
        real = script(project, "cache", 'PATH=${PATH#*:} exec "${0##*/}" "$@"')
        outer = project.dir.parent / "g++"
        outer.symlink_to(real)
    project.env["KFARM_HOST_COMPILER"] = str(outer)
    first = [outer.parent]
    for number, built in (1, 1), (2, 1), (1, 0):
        inner = project.write(f"../{number}/g++", f'#!/bin/sh\nexec {GXX} -DH={number} "$@"\n')
        inner.chmod(0o755)
        folders = [*(first if wrapper == "link" else []), inner.resolve().parent]
        assert build(project, env=on_path(project, *folders)) == (built, built, [number])


@pytest.mark.parametrize(
    "folders",
    [{"include": ["1", "current", "last"]}, {"cxx_flags": ["-I1", "-Icurrent", "-Ilast"]}],
)
def test_a_link_that_was_dropped_as_a_second_name_of_a_folder_counts(project, folders):
    project.write("1/other.h", "")
    project.write("2/v.h", "#define V 2\n")
    project.write("last/v.h", "#define V 3\n")
    module(project, {"a.c": "#include <v.h>\nint value(void) { return V; }\n"}, **folders)
    for target, built, value in ("1", 1, 3), ("2", 1, 2), ("1", 0, 3):
        (project.dir / "current").unlink(missing_ok=True)
        (project.dir / "current").symlink_to(target)
        assert build(project) == (built, built, [value])


@pytest.mark.skipif(not shutil.which("ld.gold"), reason="needs ld.gold")
def test_a_linker_appears_earlier_on_path(project):
    module(project, {"a.c": OUTSIDE}, link_flags=["-fuse-ld=gold", "-Lfirst", "-lout"])
    archive(project, project.dir / "first/libout.a", 1)
    archive(project, project.dir / "second/libout.a", 2)
    env = on_path(project, script(project, "unrelated", "").parent)
    assert build(project, env=env) == (1, 1, [1])
    script(project, "ld.gold", f'exec {shutil.which("ld.gold")} -Lsecond "$@"')
    assert build(project, env=env) == (0, 1, [2])


def test_another_path_leads_to_another_program(project):
    module(project, {"a.c": "int value(void) { return H; }\n"})
    host_compiler(project, before='set -- $(site-flags) "$@"')
    for number, built in (1, 1), (2, 1), (1, 0):
        helper = project.write(f"../{number}/site-flags", f"#!/bin/sh\necho -DH={number}\n")
        helper.chmod(0o755)
        env = on_path(project, helper.resolve().parent)
        assert build(project, env=env) == (built, built, [number])


def test_ld_library_path_counts_by_the_libraries_that_it_supplies(project):
    module(project, {"a.c": "int value(void) { return H; }\n"})
    for number in 1, 2:
        shared(project, project.tmp / f"{number}/libsite.so", number)
    main = '#include <stdio.h>\nint outside(void);\nint main(void) { printf("%d", outside()); }\n'
    helper = project.tmp / "helper"
    command = ["gcc", project.write("../main.c", main), f"-L{project.tmp}/1", "-lsite"]
    subprocess.run([*command, "-o", helper], check=True)
    host_compiler(project, before=f'set -- -DH=$({helper}) "$@"')
    for folders, built, number in ("1", 1, 1), ("21", 1, 2), ("312", 0, 1):
        env = {"LD_LIBRARY_PATH": ":".join(f"{project.tmp}/{name}" for name in folders)}
        assert build(project, env=env) == (built, built, [number])


@pytest.mark.parametrize("way", ["spec", "root", "own cwd"])
def test_files_that_are_read_through_proc(project, way):
    through = f"/proc/{os.getpid()}/root{project.dir}"
    folder = {"spec": "inc", "root": f"{through}/inc", "own cwd": "/proc/self/cwd/inc"}[way]
    code = "#include <h.h>\nint value(void) { return H; }\n"
    spec = module(project, {"a.c": code}, include=[folder])
    spec = f"{through}/kfarm.json" if way == "spec" else spec
    project.write("../inc/h.h", "#define H 1\n")  # in kfarm's own working folder
    for number, built in (1, 1), (2, 1), (2, 0):
        project.write("inc/h.h", f"#define H {number}\n")
        assert build(project, spec, cwd=project.dir.parent) == (built, built, [number])


@pytest.mark.skipif(not CPU_FILE.exists(), reason="needs the kernel's description of the CPU")
@pytest.mark.parametrize(
    "way, option",
    [("@file", "arch"), ("wrapper", "arch"), ("none", "arch"), ("@file", "tune"), ("spec", "tune")],
)
def test_code_for_the_native_cpu_is_tied_to_that_cpu(project, way, option):
    flag = f"-m{option if platform.machine() == 'x86_64' or option == 'tune' else 'cpu'}=native"
    project.write("flags", flag if way == "@file" else "-O2")
    flags = [flag if way == "spec" else "@flags"]
    module(project, {"a.c": "int value(void) { return 1; }\n"}, cxx_flags=flags)
    if way == "wrapper":
        host_compiler(project, before=f'set -- {flag} "$@"')
    assert build(project) == (1, 1, [1])
    assert build(project) == (0, 0, [1])
    lists = [path.read_bytes() for path in store_cases.files(project.cache, "v1/inputs/**/*")]
    assert [bytes(CPU_FILE) in text for text in lists] == [way != "none"] * 2


@pytest.mark.parametrize("way", ["CPATH", "-I", "@file", "-isystem"])
def test_a_copy_does_not_stand_for_a_file_that_is_found_from_outside(project, way):
    header, above = project.dir / "h.h", project.dir.parent
    name, flags = "project/h.h", [f"-I{above}"]
    if way == "CPATH":
        project.env["CPATH"], flags = str(above), []
    elif way == "@file":
        project.write("flags", flags.pop())
        flags = ["@flags"]
    elif way == "-isystem":
        name, flags = "h.h", ["-isystem", str(project.dir)]
    code = f"#include <{name}>\nint value(void) {{ return H; }}\n"
    module(project, {"a.c": code, "h.h": "#define H 1\n"}, cxx_flags=flags)
    assert build(project) == (1, 1, [1])
    project.dir = Path(shutil.copytree(project.dir, project.dir.with_name("copy")))
    header.write_text("#define H 2\n")
    assert build(project) == (1, 1, [2])


def test_a_search_folder_above_the_project_does_not_keep_it_from_moving(project):
    module(project, {"a.c": "int value(void) { return 1; }\n"})
    project.env["CPATH"] = str(project.dir.parent)
    assert build(project) == (1, 1, [1])
    project.dir = project.dir.rename(project.dir.with_name("moved"))
    assert build(project) == (0, 0, [1])


def test_a_copy_does_not_stand_for_the_members_of_a_thin_archive(project):
    def write_member(number):
        archive(project, project.tmp / "unused.a", number)
        shutil.copy(project.tmp / "member.o", member)

    member = project.dir / "member.o"
    module(project, {"a.c": OUTSIDE}, link_flags=["libthin.a"])
    write_member(1)
    subprocess.run(["ar", "rcsT", project.dir / "libthin.a", member], check=True)
    assert build(project) == (1, 1, [1])
    project.dir = Path(shutil.copytree(project.dir, project.dir.with_name("copy")))
    write_member(2)
    assert build(project) == (0, 1, [2])


def test_a_link_to_a_system_folder_is_changed_during_the_run(project):
    link = project.dir.parent / "the-current-version"
    for number in 1, 2:
        project.write(f"../{number}/h.h", f"#define H {number}\n")
    link.symlink_to("1")
    code = "#include <h.h>\nint value(void) { return H + N; }\n"
    module(project, {"a.c": code}, params={"N": [10, 20]}, cxx_flags=["-isystem", str(link)])
    first, second = (f"mkdir {project.tmp}/{name} 2>/dev/null" for name in ("first", "second"))
    host_compiler(project, before=f"{first} || ! {second} || LD_PRELOAD= ln -sfn 2 {link}")
    project.precompile("--workers=1")
    link.unlink()
    link.symlink_to("1")
    assert values(project.precompile()) == [11, 21]


def test_a_param_reaches_through_a_variable_of_nvcc(project):
    code = "#if WIDE\nint value = 2;\n#else\nint value = 1;\n#endif\n"
    module(project, {"a.cu": code}, params={"N": [0, 1]})
    # Preprocessing alone shows what nvcc would be given, in a fraction of its time.
    fake = "for a; do case $a in -Xcompiler=@*) o=${a#*=};; *.cu) s=$a;; esac; out=$a; done\n"
    fake += f"exec {GXX} -D__CUDACC__ $o $NVCC_APPEND_FLAGS -c -x c $s -o $out"
    project.env.update(KFARM_NVCC=str(script(project, "nvcc", fake)), NVCC_APPEND_FLAGS="-DWIDE=N")
    assert len({result["binary"] for result in project.precompile()["results"]}) == 2


@pytest.fixture
def wheel(project):
    """The library folder of a toolkit that has no names without a version, as NVIDIA's wheels."""
    root = project.dir.parent / "wheel"
    shared(project, root / "lib/libcudart.so.13", 0)
    project.write("../wheel/include/cuda_runtime.h", "")
    project.write("../wheel/include/cuda_fp16.h", "")
    project.write("../wheel/bin/nvcc", "#!/bin/sh\n").chmod(0o755)
    project.env["KFARM_NVCC"] = str(root / "bin/nvcc")
    return root / "lib"


def test_a_missing_library_is_installed_as_a_wheel(project, wheel):
    module(project, {"a.c": OUTSIDE}, link_flags=["-lwheeled"])
    assert "cannot find -lwheeled" in project.precompile(code=1)["stderr"]
    shared(project, wheel / "libwheeled.so.12", 1)
    assert build(project) == (0, 1, [1])


def test_the_device_linker_is_shown_a_wheels_runtime(project, wheel):
    module(project, {"a.cu": "int value(void) { return 1; }\n"}, device_link=True)
    archive(project, wheel / "libcudadevrt.a", 0)
    fake = f"""#!/bin/sh
        for a; do case $a in -L*) l=${{a#-L}};; *.0.o) cat "$a" >/dev/null;; esac; out=$a; done
        case "$*" in *-dlink*) ;; *) exec {GXX} -c -x c a.cu -o $out;; esac
        cat "$l/libcudadevrt.a" >/dev/null && exec {GXX} -c -x c /dev/null -o $out
    """
    project.write("../wheel/bin/nvcc", fake)
    assert build(project) == (1, 1, [1])


@pytest.mark.parametrize("flags", [["-Lown", "-lboth"], ["-lboth", "-L", "own"]])
def test_a_library_of_your_own_comes_before_a_wheels(project, wheel, flags):
    module(project, {"a.c": OUTSIDE}, link_flags=flags)
    shared(project, wheel / "libboth.so.13", 1)
    assert build(project) == (1, 1, [1])
    archive(project, project.dir / "own/libboth.a", 2)
    assert build(project) == (0, 1, [2])


@pytest.mark.parametrize(
    "mishap",
    [
        'rm -f "$TMPDIR"/*.o',
        'rm -rf "$TMPDIR"',
        "echo 'ld: error while loading shared libraries: libbfd.so: failed to map segment'; "
        "echo 'collect2: error: ld returned 127 exit status'; exit 1",
        "echo 'ld: libx.a: Stale file handle'; echo 'collect2: error: ld returned 1'; exit 1",
    ],
    ids=["objects", "folder", "loader", "nfs"],
)
def test_a_mishap_of_the_link_is_not_remembered(project, mishap):
    module(project, {"a.c": "int value(void) { return 1; }\n"})
    once = f"mkdir {project.tmp}/once 2>/dev/null"
    glance = 'for a; do case $a in *.0.o) cat "$a" >/dev/null;; esac; done'
    text = f'case " $* " in *" -shared "*) if {once}; then {glance}; {mishap}; fi;; esac\n'
    project.env["KFARM_HOST_COMPILER"] = str(script(project, "g++", f'{text}exec {GXX} "$@"'))
    assert project.precompile(code=1)["results"][0]["status"] == "crashed"
    assert build(project) == (0, 1, [1])


def test_a_linker_that_cannot_be_watched_is_refused_after_a_device_link(project):
    module(project, {"a.cu": "static int x;\n"}, device_link=True)
    fake = 'for a; do case $a in *.cu|*.0.o) cat "$a" >/dev/null;; esac; out=$a; done\n'
    fake += 'case "$*" in *.cu*) s=$PWD/a.cu;; *) s=/dev/null;; esac\n'
    project.env["KFARM_NVCC"] = str(script(project, "nvcc", f"{fake}{GXX} -c -x c $s -o $out"))
    text = f'case " $* " in *" -shared "*) unset LD_PRELOAD;; esac\nexec {GXX} "$@"'
    project.env["KFARM_HOST_COMPILER"] = str(script(project, "g++", text))
    assert "which files the linker" in project.run("precompile", "--arch=sm_90", code=3).stderr
    assert len(entries(project)) == 1


STATIC = """template <class T> struct table { static int &own() { static int n = N; return n; } };
int *volatile kept;
extern "C" int value() { return *(kept = &table<int>::own()); }
"""


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_clang_behind_a_link_to_a_wrapper(project):
    link = project.dir.parent / "clang++"
    link.symlink_to(script(project, "cache", f'exec {shutil.which("clang++")} "$@"'))
    project.env["KFARM_HOST_COMPILER"] = str(link)
    files = {"a.cpp": "#include <sub/h.h>\n" + STATIC, "second/sub/h.h": "#define N M\n"}
    module(project, files, params={"M": [1, 2]}, include=["first", "second"])
    assert build(project) == (2, 2, [1, 2])
    project.write("first/sub/h.h", "#define N 3\n")
    assert build(project) == (1, 2, [3, 3])
    project.write("first/sub/h.h", '#include "absent.h"\n')
    assert 'missing header: "absent.h"' in project.precompile(code=1)["stderr"]


def hidden_param(project, numbers):
    """N reaches a.c only through a header that the flags lead to."""
    files = {"a.c": "#include <h.h>\nint value(void) { return H; }\n"}
    files["hidden/h.h"] = "#ifndef N\n#define N 0\n#endif\n#define H N\n"
    module(project, files, params={"N": numbers}, cxx_flags=["-Ihidden"])


def test_a_param_that_the_plan_missed_does_not_leave_compiles_to_the_links(project):
    hidden_param(project, [1, 2, 3])
    out = project.precompile(env={"KFARM_LOG_LEVEL": "debug"})
    assert values(out) == [1, 2, 3]
    assert sorted(re.findall(r"a\.c N=(\d) for", out["stderr"])) == ["1", "2", "3"]


@pytest.mark.parametrize("bad", [1, 3])
def test_such_a_params_crash_costs_its_config_alone(project, bad):
    hidden_param(project, [1, 2, 3])
    host_compiler(project, before=f'case "$*" in *N={bad}*) kill -SEGV $$;; esac')
    statuses = [result["status"] for result in project.precompile(code=None)["results"]]
    assert statuses == ["crashed" if number == bad else "ok" for number in (1, 2, 3)]
