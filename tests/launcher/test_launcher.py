"""kfarm-cc against the compiler alone: the same files, messages and exit codes, and never stale."""

import base64
import ctypes
import json
import os
import pty
import re
import shutil
import subprocess
import time

import pytest

NVCC = shutil.which("nvcc")
LINE = ["gcc", "-c", "a.c", "-o", "a.o"]
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")
KERNEL = '#include "n.h"\nextern "C" __global__ void k(int *p) { *p = N; }\n'


class Launcher:
    def __init__(self, project):
        self.project, self.dir, self.write = project, project.dir, project.write
        self.program = str(project.build / "bin/kfarm-cc")
        self.tally = project.tmp / "tally"
        self.env = {**project.env, "KFARM_CACHE_DIR": str(project.cache)}

    def plain(self, line, cwd=None, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        merged = {**self.env, "KFARM_RUN_TALLY": str(self.tally), **(env or {})}
        return subprocess.run(list(map(str, line)), cwd=cwd or self.dir, env=merged, **options)

    def outcomes(self):
        words = self.tally.read_text().split() if self.tally.exists() else []
        self.tally.unlink(missing_ok=True)
        return sorted(words[::6])

    def __call__(self, line=LINE, **options):
        """Runs the line, and says what became of it."""
        self.done = self.plain([self.program, *line], **options)
        assert b"Sanitizer" not in (self.done.stderr or b"")
        return " ".join(self.outcomes()) or "passed"

    def check(self, line=LINE, files=("a.o",), **options):
        """Also compares all that it left with what the compiler alone leaves."""
        paths = [(options.get("cwd") or self.dir) / name for name in files]

        def take(done):
            left = [path.read_bytes() for path in paths]
            for path in paths:
                path.unlink()
            left = [
                text.replace(b"\\\n", b"").split() if path.suffix == ".d" else text
                for path, text in zip(paths, left)
            ]
            return done.returncode, done.stdout, done.stderr, left

        outcome = self(line, **options)
        assert take(self.done) == take(self.plain(line, **options))
        return outcome


@pytest.fixture
def cc(project):
    project.write("a.c", '#include "n.h"\nint n = N;\n')
    project.write("n.h", "#define N 1\n")
    return Launcher(project)


def test_a_hit_has_the_object_the_dependencies_and_the_warnings(cc):
    cc.write("n.h", "#define N 1\n#warning careful\n")
    for output, outcome in (("a.o", "compiled"), ("a.o", "cached"), ("b $c.o", "cached")):
        line = ["gcc", "-MD", "-MP", "-MF", "x.d", "-c", "a.c", "-o", output]
        assert cc.check(line, [output, "x.d"]) == outcome
        assert b"careful" in cc.done.stderr


def test_edits_miss_and_undoing_them_hits(cc):
    assert cc.check() == "compiled"
    cc.write("n.h", "#define N 2\n")
    assert cc.check() == "compiled"
    cc.write("n.h", '#include "m.h"\n')
    cc.write("m.h", "#define N 3\n")
    assert cc.check() == "compiled"
    cc.write("n.h", "#define N 1\n")
    assert cc.check() == "cached"
    assert cc.check([*LINE, "-Dn=m"]) == "compiled"


def test_an_edit_that_keeps_an_old_files_size_and_time_misses(cc):
    header = cc.dir / "n.h"
    before = header.stat()
    time.sleep(2.1)  # from then on its stamp stands for its bytes
    assert [cc(), cc()] == ["compiled", "cached"]
    header.write_text("#define N 2\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cc.check() == "compiled"


@pytest.mark.parametrize("name", ["first/sub/n.h", "missing/sub/n.h", "sub/n.h"])
def test_a_header_that_comes_to_shadow_another_misses(cc, name):
    cc.write("a.c", '#include "sub/n.h"\nint n = N;\n')
    cc.write("first/other.h", "")
    cc.write("last/sub/n.h", "#define N 1\n")
    line = [*LINE, "-Imissing", "-Ifirst", "-I", "last"]
    assert [cc(line), cc(line)] == ["compiled", "cached"]
    cc.write(name, "#define N 2\n")
    assert cc.check(line) == "compiled"


@pytest.mark.parametrize("folders", ["-Icurrent -isystem 1 -Ilast", "-I1 -Icurrent -Ilast"])
def test_a_link_that_was_dropped_as_a_second_name_of_a_folder_counts(cc, folders):
    cc.write("a.c", "#include <v.h>\nint n = N;\n")
    cc.write("1/other.h", "")
    cc.write("2/v.h", "#define N 2\n")
    cc.write("last/v.h", "#define N 3\n")
    for target, outcome in ("1", "compiled"), ("2", "compiled"), ("1", "cached"):
        (cc.dir / "current").unlink(missing_ok=True)
        (cc.dir / "current").symlink_to(target)
        assert cc.check(LINE + folders.split()) == outcome


def test_a_build_in_the_sources_folder_does_not_stand_for_one_outside_it(cc):
    cc.write("src/a.c", "#include <v.h>\nint n = N;\n")
    cc.write("defaults/v.h", "#define N 1\n")
    cc.write("out/v.h", "#define N 2\n")
    line = ["gcc", "-c", cc.dir / "src/a.c", f"-I{cc.dir}/src", "-I.", f"-I{cc.dir}/defaults"]
    assert [cc.check(line, cwd=cc.dir / name) for name in ("src", "out")] == ["compiled"] * 2


def test_only_variables_that_are_read_count(cc):
    cc.write("a.c", "#include <v.h>\nint n = N;\n")
    for number in "12":
        cc.write(f"{number}/v.h", f"#define N {number}\n")
        assert cc.check(env={"CPATH": number}) == "compiled"
    assert cc.check(env={"CPATH": "1", "UNRELATED": "x", "LANG": "C"}) == "cached"
    wrapper = cc.write("my-gcc", '#!/bin/sh\nexec gcc -Dn=$NAME "$@"\n')
    wrapper.chmod(0o755)
    outcomes = [cc.check([wrapper, *LINE[1:]], env={"CPATH": "1", "NAME": x}) for x in "aba"]
    assert outcomes == ["compiled", "compiled", "cached"]


@pytest.mark.parametrize("name", ["CUDA_HOME", "HOME", "FLAVOUR"])
def test_a_variable_counts_in_a_file_that_a_wrapper_takes_in(cc, name):
    cc.write("flags.sh", f'set -- -Dn=${name} "$@"\n')
    cc.write("my-gcc", '#!/bin/sh\n. ./flags.sh\nexec gcc "$@"\n').chmod(0o755)
    outcomes = [cc.check(["./my-gcc", *LINE[1:]], env={name: x}) for x in "aba"]
    assert outcomes == ["compiled", "compiled", "cached"]


def test_a_wrapper_in_another_language_is_not_cached(cc):
    code = 'BEGIN { exit system("gcc -c a.c -o a.o -Dn=" ENVIRON["NAME"]) }'
    cc.write("my-gcc", f"#!{shutil.which('awk')} -f\n{code}\n").chmod(0o755)
    assert [cc.check(["./my-gcc", "a.c", "-c"], env={"NAME": x}) for x in "aa"] == ["compiled"] * 2


def test_an_output_that_was_there_before_is_not_kept(cc):
    cc.write("a.o", "old")
    cc.write("my-gcc", '#!/bin/sh\nexec gcc -fsyntax-only "$@"\n').chmod(0o755)
    assert [cc(["./my-gcc", *LINE[1:]]) for _ in "12"] == ["compiled"] * 2


def test_a_compile_that_appends_to_a_file_does_so_each_time(cc):
    for _ in "12":
        assert cc(env={"DEPENDENCIES_OUTPUT": "all.d"}) == "compiled"
    assert (cc.dir / "all.d").read_text().count("n.h") >= 2


def test_another_assembler_on_the_path_misses(cc):
    assert cc() == "compiled"
    cc.write("bin/as", f'#!/bin/sh\nexec {shutil.which("as")} --defsym x=1 "$@"\n').chmod(0o755)
    assert cc.check(env={"PATH": f"{cc.dir}/bin:{os.environ['PATH']}"}) == "compiled"


def test_the_compiler_behind_a_link_of_its_name_counts(cc):
    """As ccache's links do, the first gcc on PATH runs the next."""
    cc.write("links/gcc", '#!/bin/sh\nPATH=${PATH#*:} exec gcc "$@"\n').chmod(0o755)
    wrapper = f'#!/bin/sh\nexec {shutil.which("gcc")} -Dn=%s "$@"\n'
    for name in "ab":
        cc.write(f"{name}/gcc", wrapper % name).chmod(0o755)
    envs = [{"PATH": f"{cc.dir}/links:{cc.dir}/{x}:{os.environ['PATH']}"} for x in "aba"]
    assert [cc.check(env=env) for env in envs] == ["compiled", "compiled", "cached"]


def test_a_program_that_was_sought_in_vain_is_on_another_path(cc):
    script = '#!/bin/sh\ncommand -v extra >&2 && set -- -Dn=m "$@"\nexec gcc "$@"\n'
    cc.write("my-gcc", script).chmod(0o755)
    cc.write("bin/extra", "#!/bin/sh\n").chmod(0o755)
    line = ["./my-gcc", *LINE[1:]]
    assert [cc.check(line), cc.check(line)] == ["compiled", "cached"]
    assert cc.check(line, env={"PATH": f"{cc.dir}/bin:{os.environ['PATH']}"}) == "compiled"


@pytest.mark.parametrize("value", ["__DATE__", "JOIN(__TI, ME__)", "__TIMESTAMP__"])
def test_the_clock_is_never_cached(cc, value):
    cc.write("a.c", f"#define JOIN(a, b) a##b\nchar when[] = {value};\n")
    assert [cc(), cc()] == ["compiled", "compiled"]


@pytest.mark.parametrize(
    "code, flags, outcome",
    [
        ("#warning here\n", [], "cached"),
        ("int size = sizeof __FILE__;\n", [], "compiled"),
        ("const char *f(void) { return __builtin_FILE(); }\n", [], "compiled"),
        ("", ["-g"], "compiled"),
    ],
)
def test_a_moved_project_hits_unless_its_path_is_in_the_result(cc, code, flags, outcome):
    cc.write("one/src/a.c", "#include <n.h>\nint n = N;\n" + code)
    cc.write("one/include/n.h", "#define N 1\n")
    for name, expected in (("one", "compiled"), ("another", outcome)):
        root = (cc.dir / "one").rename(cc.dir / name)
        line = ["gcc", "-MMD", f"-I{root}/include", "-c", root / "src/a.c", "-o", root / "a.o"]
        assert cc.check(line + flags, ["a.o", "a.d"], cwd=root) == expected


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-mtune=native"),
        ("gcc", "@flags"),
        ("gcc", "-fprofile-arcs"),
        ("gcc", "-fdirectives-only"),
        pytest.param("clang", "--config ./clang.cfg", marks=needs_clang),
        pytest.param("CCC_OVERRIDE_OPTIONS='#+-mtune=native' clang", "", marks=needs_clang),
    ],
)
def test_a_wrapper_does_not_hide_an_option_that_is_not_cached(cc, compiler, flags):
    cc.write("flags", "-mtune=native")
    cc.write("clang.cfg", "# for this machine\n-mtune=native\n")
    cc.write("my-gcc", f'#!/bin/sh\n{compiler} {flags} "$@"\n').chmod(0o755)
    assert [cc(["./my-gcc", *LINE[1:]]) for _ in "12"] == ["compiled"] * 2


def copies(cc):
    """The folder "one", and a copy of it whose path has another length."""
    return [cc.dir / "one", shutil.copytree(cc.dir / "one", cc.dir / "another", symlinks=True)]


@pytest.mark.parametrize(
    "command, outcome",
    [
        ("gcc -flto -frandom-seed=1", "compiled"),
        ("gcc", "cached"),
        pytest.param("clang -funique-internal-linkage-names", "compiled", marks=needs_clang),
        pytest.param("clang -fno-integrated-cc1", "cached", marks=needs_clang),
    ],
)
def test_a_path_counts_where_the_output_does_not_spell_it(cc, command, outcome):
    cc.write("one/a.c", "static int f(void) { return 1; }\nint g(void) { return f(); }\n")
    cc.write("my-cc", f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)
    lines = [["./my-cc", "-c", root / "a.c"] for root in copies(cc)]
    assert [cc.check(line) for line in lines] == ["compiled", outcome]


def test_a_variable_named_source_location_asks_for_no_path(cc):
    cc.write("one/a.c", "int f(int source_location) { return source_location; }\n")
    lines = [["gcc", "-c", root / "a.c"] for root in copies(cc)]
    assert [cc.check(line) for line in lines] == ["compiled", "cached"]


@pytest.mark.large
@needs_nvcc
@pytest.mark.parametrize(
    "value, outcome",
    [
        ("size(__builtin_FILE())", "compiled"),
        ("size(cuda::std::source_location::current().file_name())", "compiled"),
        ("1", "cached"),
    ],
)
def test_a_cubin_that_is_worked_out_from_its_path_does_not_move(cc, value, outcome):
    code = f"""#include <cuda/std/source_location>
        constexpr int size(const char *text) {{ return *text ? 1 + size(text + 1) : 0; }}
        constexpr int n = {value};
        __global__ void k(int *p) {{ *p = n; }}"""
    cc.write("one/k.cu", code)
    lines = [[NVCC, "-cubin", root / "k.cu", "-o", "a.o"] for root in copies(cc)]
    assert [cc(lines[0]), cc.check(lines[1])] == ["compiled", outcome]


@pytest.mark.large
@needs_nvcc
@pytest.mark.parametrize("side, outcome", [("__host__", "cached"), ("__global__", "compiled")])
def test_a_new_glibcs_assert_ties_a_cubin_only_if_its_path_is_there(cc, side, outcome):
    code = f"""#include <assert.h>
        #define FAIL __assert_fail ("no", __builtin_FILE (), __builtin_LINE (), \\
            __extension__ __PRETTY_FUNCTION__)
        {side} void check(int *p) {{ if (!p) FAIL; }}
        __global__ void k(int *p) {{ *p = 1; }}"""
    cc.write("one/k.cu", code)
    lines = [[NVCC, "-cubin", root / "k.cu", "-o", "a.o"] for root in copies(cc)]
    assert [cc(lines[0]), cc.check(lines[1])] == ["compiled", outcome]


@pytest.mark.parametrize("code, flags", [("char at[] = __FILE__;", []), ("", ["-MD"])])
def test_the_name_that_a_link_leads_to_counts_where_it_shows(cc, code, flags):
    """GCC names a system header by its real path, if that is shorter."""
    cc.write("a.c", "#include <v.h>\n")
    link = cc.dir / ("long" * 60)
    for name, outcome in ("1", "compiled"), ("2", "compiled"), ("1", "cached"):
        cc.write(f"../{name}/v.h", code)
        link.unlink(missing_ok=True)
        link.symlink_to(f"../{name}")
        line = [*LINE, *flags, "-isystem", link.name]
        assert cc.check(line, ["a.o", "a.d"] if flags else ["a.o"]) == outcome


@pytest.mark.large
@needs_nvcc
@pytest.mark.parametrize("is_absolute", [False, True])
def test_nvccs_object_hits_from_another_folder(cc, is_absolute):
    cc.write("one/k.cu", KERNEL)
    cc.write("one/n.h", "#define N 1\n")
    for root, outcome in zip(copies(cc), ["compiled", "cached"]):
        assert cc([NVCC, "-c", root / "k.cu" if is_absolute else "k.cu"], cwd=root) == outcome


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs_clang)])
def test_pragma_once_tells_a_link_from_a_copy(cc, compiler):
    """clang goes by the inode. GCC also takes a copy with the same time for the same file."""
    cc.write("a.c", 'int n = 0\n#include "n.h"\n#include "m.h"\n;\n')
    first, second = cc.write("n.h", "#pragma once\n+1\n"), cc.dir / "m.h"
    os.utime(first, (1, 1))
    outcomes = []
    for make in os.symlink, shutil.copy, shutil.copy2, os.link, shutil.copy:
        second.unlink(missing_ok=True)
        make(first, second)
        outcomes.append(cc.check([compiler, *LINE[1:]]))
    assert outcomes == ["compiled"] * 3 + ["cached"] * 2


def test_the_times_that_an_installer_gave_equal_headers_do_not_count(cc):
    cc.write("a.c", "#include <p.h>\n#include <q.h>\n")
    paths = [cc.write(f"site-packages/{name}.h", "#pragma once\n") for name in "pq"]
    for seconds, outcome in (1, "compiled"), (2, "cached"):
        os.utime(paths[0], (1, 1))
        os.utime(paths[1], (seconds, seconds))
        assert cc.check([*LINE, f"-I{cc.dir}/site-packages"]) == outcome


@pytest.mark.parametrize(
    "script", ['exec gcc -I$TOP/inc "$@"', 'exec gcc -I$(pwd)/inc "$@"', 'exec mine "$@"']
)
def test_a_copy_does_not_stand_for_what_a_wrapper_finds_by_itself(cc, script):
    cc.write("one/a.c", "#include <v.h>\nint n = N;\n")
    cc.write("one/inc/v.h", "#define N 1\n")
    cc.write("one/bin/mine", '#!/bin/sh\nexec gcc -I${0%/bin/*}/inc "$@"\n').chmod(0o755)
    wrapper = cc.write("tools/my-gcc", f"#!/bin/sh\n{script}\n")
    wrapper.chmod(0o755)
    one, another = copies(cc)
    source = cc.write("outside/a.c", "#include <v.h>\nint n = N;\n")
    env = {"TOP": str(one), "PATH": f"{one}/bin:{os.environ['PATH']}"}
    for root in one, another:
        line = [wrapper, "-c", source if "pwd" in script else root / "a.c", "-o", root / "a.o"]
        assert [cc.check(line, cwd=root, env=env) for _ in "12"] == ["compiled", "cached"]
        cc.write("another/inc/v.h" if "pwd" in script else "one/inc/v.h", "#define N 2\n")


@pytest.mark.parametrize("link", ["my-gcc", "current"])
def test_a_link_that_a_wrapper_follows_counts(cc, link):
    start = "$0" if link == "my-gcc" else "current/my-gcc"
    script = f'#!/bin/sh\nexec gcc -I"$(dirname "$(readlink -f {start})")" "$@"\n'
    cc.write("a.c", "#include <v.h>\nint n = N;\n")
    for name in "12":
        cc.write(f"{name}/v.h", f"#define N {name}\n")
        cc.write(f"{name}/my-gcc", script).chmod(0o755)
    cc.write("my-gcc", script).chmod(0o755)
    for name, outcome in ("1", "compiled"), ("2", "compiled"), ("1", "cached"):
        (cc.dir / link).unlink(missing_ok=True)
        (cc.dir / link).symlink_to(f"{name}/my-gcc" if link == "my-gcc" else name)
        assert cc.check(["./my-gcc", *LINE[1:]]) == outcome


@needs_clang
def test_an_object_that_holds_its_own_name_is_not_given_another(cc):
    for name in "a.o", "b.o":
        cc.check(["clang", "-frecord-command-line", "-c", "a.c", "-o", name], [name])


def test_a_header_named_by_its_whole_path_does_not_move(cc):
    cc.write("one/a.c", f'#include "{cc.dir}/one/n.h"\nint n = N;\n')
    cc.write("one/n.h", "#define N 1\n")
    shutil.copytree(cc.dir / "one", cc.dir / "two")
    assert cc(["gcc", "-c", cc.dir / "one/a.c"]) == "compiled"
    cc.write("one/n.h", "#define N 2\n")
    assert cc.check(["gcc", "-c", cc.dir / "two/a.c"]) == "compiled"


def test_a_file_that_changes_during_the_compile_is_not_kept(cc):
    wrapper = cc.write("my-gcc", '#!/bin/sh\ngcc "$@"\necho "#define N 2" >>n.h\n')
    wrapper.chmod(0o755)
    cc([wrapper, *LINE[1:]], env={"KFARM_LOG_LEVEL": "info"})
    assert b"n.h changed while the compiler ran" in cc.done.stderr


@pytest.mark.parametrize("command", ["ln -f a.o b.o", "ln -sf a.o b.o", "mv $TMPDIR/x b.o"])
def test_a_file_that_is_made_without_being_opened_counts_as_written(cc, command):
    cc.write("my-gcc", f'#!/bin/sh\ngcc "$@"\n: >$TMPDIR/x\n{command}\n').chmod(0o755)
    for _ in "12":
        assert cc(["./my-gcc", *LINE[1:]], env={"TMPDIR": str(cc.project.tmp)}) == "compiled"
        for name in "a.o", "b.o":
            (cc.dir / name).unlink(missing_ok=True)


def test_an_option_that_writes_another_file_is_not_cached(cc):
    line = [*LINE, "-Wa,-al=a.lst"]
    assert [cc(line), cc(line)] == ["compiled", "compiled"]


@pytest.mark.parametrize(
    "words",
    [
        "--version",
        "-E a.c",
        "-c a.c -MF",
        "-c a.c -I",
        "-c a.c -Wp,-fprofile-arcs",
        "-c a.c a.c",
        "-c a.c -march=native",
        "-c a.c -o /dev/null",
        "-c no.c",
    ],
)
def test_other_lines_go_to_the_compiler(cc, words):
    assert cc.check(["gcc", *words.split()], files=()) == "passed"


def test_failures_are_the_compilers_own(cc):
    assert cc() == "compiled"
    cc(["gcc", "-c", "a.c", "-o", "nowhere/a.o"])
    assert cc.done.returncode == 1 and b"nowhere/a.o" in cc.done.stderr
    cc.write("n.h", "#error no\n")
    assert cc.check(files=()) == "failed"
    cc(["no-such-gcc", *LINE[1:]])
    assert cc.done.returncode == 127


def test_a_terminal_gets_the_compilers_colours(cc):
    cc.write("n.h", "#define N 1\n#warning careful\n")
    assert cc(env={"TERM": "xterm"}) == "compiled"
    ours, theirs = pty.openpty()
    for outcome in ("compiled", "cached"):
        assert cc(env={"TERM": "xterm"}, stderr=theirs) == outcome
        assert b"\x1b[" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)


def test_ranks_compile_a_line_once(cc):
    ranks = "".join(f"{cc.program} gcc -c a.c -o {rank}.o & " for rank in range(4))
    cc.plain(["sh", "-c", ranks + "wait"])
    assert cc.outcomes() == ["cached"] * 3 + ["compiled"]
    assert len({(cc.dir / f"{rank}.o").read_bytes() for rank in range(4)}) == 1


def test_a_prebuilt_cache_does_not_hide_later_results(cc):
    assert cc() == "compiled"
    layered = {"KFARM_PREBUILT": str(cc.project.cache), "KFARM_CACHE_DIR": str(cc.dir / "upper")}
    assert cc(env=layered) == "cached"
    cc.write("m.h", "#define N 2\n")
    cc.write("n.h", '#include "m.h"\n')
    assert [cc(env=layered), cc(env=layered)] == ["compiled", "cached"]


def test_run_sets_the_variables_that_the_user_has_not(cc):
    unset = {"CXX": None, "PYTORCH_NVCC": "mine"}
    out = cc.project.run("run", "--", "env", env=unset).stdout
    seen = dict(line.split("=", 1) for line in out.splitlines() if "=" in line)
    assert seen["PYTORCH_NVCC"] == "mine"
    for name in ("FLASHINFER_NVCC", "FLASHINFER_CXX", "CMAKE_CUDA_COMPILER"):
        assert os.path.samefile(seen[f"{name}_LAUNCHER"], cc.program)
    assert seen["CXX"].endswith("/g++")  # Inductor chooses its flags by the name
    assert os.access(seen["DG_JIT_NVCC_COMPILER"], os.X_OK)
    build = ["sh", "-c", "$CMAKE_CXX_COMPILER_LAUNCHER $CXX -c a.c"]
    refused = cc.project.run("run", "--cache-only", "--", *build, env=unset, code=1)
    assert "forbids compiling a.c" in refused.stderr and not (cc.dir / "a.o").exists()
    for outcome in ("compiled", "cached"):
        cc.project.run("run", "--summary", "s.json", "--", *build, env=unset)
        summary = json.loads((cc.dir / "s.json").read_text())
        assert summary[outcome] == summary["compiled"] + summary["cached"] == 1


def replay_and_bundle(cc, line):
    """Records the line, replays it with the folder "gen" gone, and leaves a fresh node's cache."""
    project, gen = cc.project, cc.dir / "gen"
    project.run("run", "--record", "r.rec", "--", cc.program, *line)
    gen.rename(cc.dir / "away")
    shutil.rmtree(project.cache)
    assert project.json("bundle", "export", "b.kfb", "r.rec")
    assert project.json("precompile", "r.rec")["summary"]["cached"] == 1
    assert not gen.exists()
    shutil.rmtree(project.cache)
    project.run("bundle", "import", "b.kfb")
    (cc.dir / "away").rename(gen)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_recording_carries_generated_sources_under_their_own_paths(cc, is_absolute):
    cc.write("gen/g.c", '#include "sub/../g.h"\n#include <stddef.h>\nchar at[] = __FILE__;\n')
    cc.write("gen/g.h", "#warning careful\n")
    cc.write("gen/sub/unread.h", "")
    gen = f"{cc.dir}/gen" if is_absolute else "gen"
    line = ["gcc", "-g", "-MD", f"-I{gen}/sub", "-c", f"{gen}/g.c", "-o", "g.o"]
    replay_and_bundle(cc, line)
    assert cc.check(line, ["g.o", "g.d"]) == "cached"


def test_a_replay_follows_an_upgraded_package(cc):
    cc.write("site-packages/p.h", "#define N 1\n")
    cc.write("a.c", "#include <p.h>\nint n = N;\n")
    line = [*LINE, f"-I{cc.dir}/site-packages"]
    cc.project.run("run", "--record", "r.rec", "--", cc.program, *line)
    cc.write("site-packages/p.h", '#include "q.h"\n')
    for number in "23":
        cc.write("site-packages/q.h", f"#define N {number}\n")
        assert cc.project.json("precompile", "r.rec")["summary"]["compiled"] == 1
        assert cc.check(line) == "cached"


def recorded_bytes(path):
    """All that a recording holds, with its packed members unpacked."""
    zstd = ctypes.CDLL("libzstd.so.1")
    held = path.read_bytes()
    for text in re.findall(rb'"(KLUv/[^"]*)"', held):  # zstd's mark in base64
        packed, room = base64.b64decode(text), ctypes.create_string_buffer(1 << 20)
        size = ctypes.c_size_t
        count = zstd.ZSTD_decompress(room, size(len(room)), packed, size(len(packed)))
        held += room.raw[:count]
    return held


def test_a_recording_holds_no_secret(cc):
    cc.write("my-gcc", '#!/bin/sh\n: $TOKEN\nexec gcc "$@"\n').chmod(0o755)
    line = [cc.program, "./my-gcc", *LINE[1:]]
    cc.project.run("run", "--record", "r.rec", "--", *line, env={"TOKEN": "hunter2"})
    held = recorded_bytes(cc.dir / "r.rec")
    assert b"#define N 1" in held and b"hunter2" not in held


@pytest.mark.slow
@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_nvcc_is_replayed_and_hits_from_another_folder(cc):
    cc.write("gen/k.cu", KERNEL)
    cc.write("gen/n.h", "#define N 1\n")

    def line(folder):
        return [NVCC, "-cubin", "-arch=sm_90", "-MD", "-MF", "k.d", cc.dir / folder / "k.cu"]

    replay_and_bundle(cc, line("gen"))
    (cc.dir / "gen").rename(cc.dir / "moved")
    assert cc.check([*line("moved"), "-o", "a b.cubin"], ["a b.cubin", "k.d"]) == "cached"
    cc.write("moved/n.h", "#define N 2\n")
    assert cc(line("moved"), env={"KFARM_CACHE_ONLY": "1"}) == "missing"
