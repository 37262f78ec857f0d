"""An edit that changes only comments runs no optimizer, and no other edit is taken for one."""

import pytest
from artifacts import counts, marked, marks, toolkit_with

TEMPLATE = '#include "v.h"\ntemplate <int N> __global__ void k(int *x) { x[N] = V; }\n'
TWO = {"kernel": "k<{N}>", "params": {"N": [1, 2]}}


def build(project, *args, **options):
    return project.precompile("--workers", 1, *args, **options)


def binaries(output):
    return [result["binary"] for result in output["results"]]


def test_comments_in_the_source_and_its_headers(project):
    project.write("v.h", "#define V 1\n")
    project.spec(TEMPLATE, **TWO)
    first = build(project)
    for name, text in [
        ("k.cu", "// a new line\n" + TEMPLATE.replace("= V", "= /* two\nlines */ V")),
        ("v.h", "/* why */\n#define V 1 // one"),
    ]:
        project.write(name, text)
        output = build(project)
        assert counts(output) == (0, 2, 0, 0) and binaries(output) == binaries(first)
        assert not any(r["fingerprint_us"] or r["compile_us"] for r in output["results"])
        assert counts(build(project)) == (0, 0, 2, 0)
    project.run("cache", "verify")
    project.write("v.h", "/* why */\n#define V 2 // one")
    assert counts(build(project)) == (2, 0, 0, 0)


def test_a_warning_gets_its_new_line(project):
    source = "template <int N> __global__ void k() { int unused; }"
    project.spec(source, **TWO)
    build(project)
    project.write("k.cu", f"// moved\n{source} // quoted")
    output = build(project)
    assert counts(output) == (0, 2, 0, 0)
    assert all("k.cu(2)" in r["log"] and "// quoted" in r["log"] for r in output["results"])


@pytest.mark.parametrize(
    "source, message",
    [
        ("k(int *x) { int v[4] = {}; atomicAdd(&v[*x], 1); *x = v[1]; }", "atomic on local"),
        ("k(Big) {}", "parameter space"),
        ("k(int *x) { int unused; __shared__ Big s[9]; *x = s[*x].a[0]++; }", "too much shared"),
    ],
    ids=["optimizer's warning", "optimizer's error", "assembler's error"],
)
def test_a_log_from_after_the_front_end_gets_its_new_line(project, source, message):
    source = f"struct Big {{ char a[40000]; }}; __global__ void {source}"
    project.spec(source)
    (before,) = build(project, code=None)["results"]
    project.write("k.cu", "// moved\n" + source)
    (after,) = build(project, code=None)["results"]
    assert message in before["log"] and "k.cu(1)" in before["log"]
    assert after["log"] == before["log"].replace("k.cu(1)", "k.cu(2)")


def test_a_comment_that_the_compiler_obeys(project):
    source = "__device__ int f(int a) { if (a) return 1; /*%s*/ } __global__ void k() {}"
    project.spec(source % "NOTREACHED")
    assert not build(project)["results"][0]["log"]
    project.write("k.cu", source % "unreached.")
    assert "missing return" in build(project)["results"][0]["log"]


@pytest.mark.parametrize(
    "expression, before, params",
    [
        ("__LINE__", "", {}),
        ("CAT(__LI, NE__)", "#define CAT(a, b) a##b", {}),
        ("WHERE(HERE)", "#include <tool.h>", {}),
        ("where()", "#include <tool.h>", {}),
        ("P", "", {"P": ["__LINE__"]}),
    ],
)
def test_a_line_number_that_matters_is_not_kept(project, expression, before, params):
    default = "__device__ constexpr int where(int line = __builtin_LINE()) { return line; }\n"
    macros = "#define AT_HERE __LINE__\n#define WHERE(what) AT_##what\n"
    env = toolkit_with(project, default if expression == "where()" else macros)
    source = marked(expression, before)
    project.spec(source, params=params)
    (line,) = marks(build(project, env=env))
    project.write("k.cu", "// one more\n" + source)
    assert marks(build(project, env=env)) == [line + 1]


def test_an_assert_is_kept_only_while_it_stays_in_place(project):
    source = "template <int N> __global__ void k(int *x) { assert(x[N]); }"
    project.spec(source, **TWO)
    first = binaries(build(project))
    project.write("k.cu", source + " // after")
    assert counts(build(project)) == (0, 2, 0, 0)
    project.write("k.cu", "// before\n" + source)
    assert not set(binaries(build(project))) & set(first)


@pytest.mark.parametrize(
    "before, after",
    [
        ('constexpr int V = sizeof("// a");', 'constexpr int V = sizeof("// ab");'),
        ('constexpr int V = sizeof(R"(" // a\n)");', 'constexpr int V = sizeof(R"(" // ab\n)");'),
        ("constexpr int V = 1 /* *\\\n/ + 1 /* */;", "constexpr int V = 1 /* *\\\n/ + 2 /* */;"),
        ("constexpr int V = 1 // \\\n+ 1\n;", "constexpr int V = 1 //\n+ 1\n;"),
        (
            "#line 9 /*\n*/\nconstexpr int V = __LINE__;",
            "#line 9 /**/\n\nconstexpr int V = __LINE__;",
        ),
        (
            "#define S(x) #x\nconstexpr int V = sizeof(S(a+b));",
            "#define S(x) #x\nconstexpr int V = sizeof(S(a/**/+b));",
        ),
    ],
)
def test_what_only_looks_like_a_comment_edit(project, before, after):
    project.spec(marked("V", before))
    (value,) = marks(build(project))
    project.write("k.cu", marked("V", after))
    assert marks(build(project)) == [value + 1]


def test_a_toolkit_header_must_be_unchanged(project):
    env = toolkit_with(project, "#define V 1\n")
    project.spec(marked("V", "#include <tool.h>"))
    build(project, env=env)
    project.write("../toolkit/include/tool.h", "#define V 2\n")
    project.write("k.cu", marked("V", "#include <tool.h> // why"))
    assert marks(build(project, env=env)) == [2]


@pytest.mark.parametrize("args, options", [(["--line-info"], []), ([], ["-lineinfo "])])
def test_line_info_is_built_anew(project, args, options):
    project.spec("__global__ void k(int *x) { x[0] = 1; }", options=options)
    build(project, *args)
    project.write("k.cu", "// moved\n__global__ void k(int *x) { x[0] = 1; }")
    assert counts(build(project, *args)) == (1, 0, 0, 0)
