"""`kfarm init`, and the schema that its specs name."""

import json
import re

import jsonschema
import pytest

NO_NVCC = {"KFARM_NVCC": "none"}


@pytest.fixture
def schema(project):
    return json.loads((project.build / "share/kfarm/spec.schema.json").read_text())


def init(project, source, *args):
    project.write("k.cu", source)
    done = project.run("init", "k.cu", *args, "--force", env=NO_NVCC)
    spec = json.loads((project.dir / "kfarm.json").read_text())
    with open(spec["$schema"]) as file:
        jsonschema.validate(spec, json.load(file))
    return spec, done.stderr


def dtypes(spec):
    return {arg["name"]: arg["dtype"] for arg in spec["args"]}


def test_types_come_from_the_compiler_and_the_spec_builds(project):
    project.write(
        "inc/t.h", "#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif"
    )
    source = """\ufeff#include <t.h>\r
        // __global__ void commented(int a) {}
        #if 0
        __global__ void disabled(int a) {}
        #endif
        __global__ void declared(int a);
        namespace a::b { static __global__ void __launch_bounds__(64 * 2)
        k(real *__restrict__ y, const float4 *in, unsigned long long len, real, short if_[]) {} }
        __global__ void second(void) {}"""
    spec, messages = init(project, source, "-Iinc", "-D", "WIDE")
    assert (spec["kernel"], spec["block"]) == ("a::b::k", [128])
    assert dtypes(spec) == {"y": "f64", "in": "float4", "len": "u64", "arg3": "f64", "if_": "i16"}
    assert [arg.get("role") for arg in spec["args"][:2]] == ["inout", None]
    assert "name another if you want it: second\n" in messages
    report = project.precompile()
    assert report["summary"]["compiled"] == 1
    assert "todo: the spec is a draft" in report["stderr"]
    assert "args" not in init(project, source, "second", "-Iinc")[0]


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize("end", ["", "\n"])
def test_lines_may_end_in_carriage_returns(project, in_header, end):
    source = "// old\r#ifndef TILE\r#define TILE \\\r 8\r#endif\r"
    source += "__global__ void k(float *y) { y[0] = TILE; }\r" + end
    project.write("k.h", source)
    spec, messages = init(project, '#include "k.h"\n' if in_header else source)
    assert (spec["params"], dtypes(spec)) == ({"TILE": [8]}, {"y": "f32"})
    assert project.precompile(env=NO_NVCC)["summary"]["failed"] == 0


def test_a_constant_in_a_dead_branch_is_no_knob(project):
    source = """#ifdef WIDE
        #define TILE 16
        #endif
        __global__ void k(int *y) {
        #ifdef WIDE
            *y = TILE;
        #endif
        }"""
    assert "constants" not in init(project, source)[0]
    assert init(project, source, "-DWIDE")[0]["constants"] == ["TILE"]


def test_knobs_take_the_sources_values(project):
    source = """
        #ifndef DEPTH
        #define DEPTH 3
        #endif
        #define TILE 16
        #define WARPSIZE 32
        constexpr int AREA = TILE * TILE;
        template <typename T, const int THREADS, bool FAST = true, int REST = THREADS / 2>
        __global__ void k(T *y) { *y = AREA + DEPTH + WARPSIZE + UNROLL; }
        template <int N> __device__ auto generic() { return &k<float, N>; }
        constexpr unsigned COUNT = (1u << 9) / 2;
        __device__ auto chosen() { return &k<double, COUNT>; }"""
    spec, _ = init(project, source)
    assert spec["kernel"] == "k<{T}, {THREADS}, {FAST}>"
    values = {"T": "double", "THREADS": 256, "FAST": True, "TILE": 16, "DEPTH": 3, "UNROLL": 4}
    assert spec["params"] == {name: [value] for name, value in values.items()}
    assert (spec["constants"], spec["block"], dtypes(spec)) == (["TILE"], ["THREADS"], {"y": "T"})
    assert spec["todo"][0].endswith("the source gives none for UNROLL")
    assert project.precompile()["summary"]["compiled"] == 1
    assert init(project, source, "k<int, 64>")[0]["params"]["THREADS"] == [64]


def test_structs_tensor_maps_and_textures_are_passed(project):
    source = """
        struct alignas(64) CUtensorMap { __device__ void f() {} };
        typedef struct { const float *a, *b; int sizes[2]; } Inputs;
        struct Job { Inputs in; __device__ int f() { return n; } static const int C = 1; long n; };
        __global__ void k(Job job, const __grid_constant__ CUtensorMap m, cudaTextureObject_t t) {}
    """
    spec, _ = init(project, source)
    assert spec["pass"] == [
        {"in": {"a": "a", "b": "b", "sizes": {}}, "n": "n"},
        {"tensor_map": "m", "box": [16, 16]},
        {"texture": "t"},
    ]
    assert dtypes(spec)["n"] == "i64"
    assert any(item.startswith("pass[0].in.sizes:") for item in spec["todo"])
    assert project.precompile()["summary"]["compiled"] == 1
    hidden = "struct S {\n#ifdef NO\nint a;\n#endif\nint b; };\n__global__ void k(S s, short n) {}"
    spec, _ = init(project, hidden)
    assert (spec["pass"], dtypes(spec)) == ([{}, "n"], {"n": "i16"})


def test_a_kernel_that_a_macro_defines(project):
    source = "#define MAKE(name) __global__ void name(short *y, bool b) {}\nMAKE(k)"
    assert dtypes(init(project, source, "k")[0]) == {"arg0": "i16", "arg1": "bool"}


def test_a_file_that_does_not_compile_still_gets_a_spec(project):
    spec, messages = init(project, '#include "gone.h"\n__global__ void k(half *y) {}')
    assert "gone.h" in messages
    assert "gone.h" in spec["todo"][0]
    assert dtypes(spec) == {"y": "f16"}


@pytest.mark.parametrize(
    ("source", "args", "words"),
    [
        ("", ["k.cu"], "if a macro defines the kernel, name it"),
        ("__global__\xa0void k() {}", ["k.cu"], "k.cu(1): error: unrecognized token"),
        ("} struct { template < __global__ ( = const a =", ["k.cu"], "found no __global__"),
        ("", ["gone.cu"], "gone.cu"),
        ("__global__ void k() {}", ["k.cu", "j"], "no kernel named j in k.cu, which has k"),
        ("__global__ void k() {}", ["k.cu", "k<1"], "not a kernel's name"),
        ("__global__ void k() {}", ["k.cu", "--output", "k.cu", "--force"], "it is the source"),
    ],
)
def test_bad_input_writes_nothing(project, source, args, words):
    project.write("k.cu", source)
    assert words in project.run("init", *args, code=2, env=NO_NVCC).stderr
    assert not (project.dir / "kfarm.json").exists()
    assert (project.dir / "k.cu").read_text() == source


def test_a_spec_is_not_replaced_unasked(project):
    project.write("k.cu", "__global__ void k() {}")
    project.write("kfarm.json", "mine")
    assert "--force" in project.run("init", "k.cu", code=2).stderr
    assert (project.dir / "kfarm.json").read_text() == "mine"
    (project.dir / "specs").mkdir()
    project.run("init", "k.cu", "--output", "specs/k.json")
    assert project.precompile("specs/k.json")["summary"]["failed"] == 0


def test_the_schema_has_the_keys_that_specs_have(project, schema):
    def keys(file, *lists):
        text = (project.root / "farm/spec" / file).read_text()
        found = [re.search(rf"\b{name}\[\] =\s+{{(.*?)}}", text, re.S)[1] for name in lists]
        return {"description", *re.findall(r'"(.*?)"', " ".join(found))}

    top = schema["properties"]
    assert set(top) == keys("native.c", "spec_keys", "module_keys")
    reference = keys("native.c", "reference_keys", "module_reference_keys")
    assert set(top["reference"]["properties"]) == reference
    assert set(top["pipeline"]["items"]["properties"]) == keys("steps.c", "step_keys")
    assert set(schema["$defs"]["arg"]["properties"]) == keys("native_args.c", "arg_keys")


def test_the_schema_takes_the_examples_and_not_a_misspelling(project, schema):
    paths = list(project.root.glob("examples/*/kfarm.json"))
    assert paths
    for path in paths:
        jsonschema.validate(json.loads(path.read_text()), schema)
    for bad in [{"kernal": "k"}, {"compiler": "clang"}, {"args": [{"name": "x"}]}]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(bad, schema)
