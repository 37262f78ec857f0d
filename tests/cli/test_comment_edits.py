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


def test_line_info_is_built_anew(project):
    project.spec("__global__ void k(int *x) { x[0] = 1; }")
    build(project, "--line-info")
    project.write("k.cu", "// moved\n__global__ void k(int *x) { x[0] = 1; }")
    assert counts(build(project, "--line-info")) == (1, 0, 0, 0)
