"""Edits that leave the winner's binary alone, and still put a stored winner out of date."""

import json

import entry_cases
import kfarm
import pytest
from fake_gpu import scripted_source, use_fake_gpu
from module_cases import needs_nvcc
from python_host import hosted
from tune_cases import ARGS, tune, winner, write_spec

LAUNCH = {"grid": [1], "block": [64]}


@pytest.fixture(autouse=True)
def fake_gpu(project):
    use_fake_gpu(project)


@pytest.mark.parametrize("asked", [[], ["--set", "n=128"]])
def test_an_edit_to_a_file_that_only_a_loser_reads(project, asked):
    for version, us in [(1, 20), (2, 30)]:
        project.write(f"us{version}.h", f"#define US {us}\n")
        source = f'#include "us{version}.h"\n{scripted_source(FAKE_ONLY=1)}'
        project.write(f"v{version}.cu", source)
    space = {"params": {"V": [1, 2]}, "problems": {"n": [64]}, "key": []}
    project.spec(source="v{V}.cu", args=ARGS, **space, **LAUNCH)
    tune(project)
    assert winner(project.json("best", *asked)) == {"V": 1}
    project.write("us2.h", "#define US 10\n")
    assert "out of date" in project.run("best", *asked, code=1).stderr
    tune(project)
    assert winner(project.json("best", *asked)) == {"V": 2}


@pytest.mark.parametrize("kind", ["kernel", pytest.param("module", marks=needs_nvcc)])
@pytest.mark.parametrize("was", ["#define US 30", "#error not yet"])
def test_an_edit_to_a_losers_header_that_only_the_compiler_can_name(project, kind, was):
    project.write("inc/us1.h", "#define US 20\n")
    project.write("inc/us2.h", was + "\n")
    head = "#define QUOTE(x) #x\n#define NAME(v) QUOTE(us##v.h)\n#define OF(v) NAME(v)\n"
    head += "#include OF(V)\n"
    space = {"params": {"V": [1, 2]}, "problems": {"n": [64]}, "key": []}
    if kind == "kernel":
        project.spec(
            head + scripted_source(FAKE_ONLY=1), include=["inc"], args=ARGS, **space, **LAUNCH
        )
    else:
        write_module(project, head, cxx_flags=["-Iinc"], **space)
    project.run("tune", code=None)
    assert (
        winner(project.json("best")) == winner(project.json("best", "--set", "n=128")) == {"V": 1}
    )
    project.write("inc/us2.h", "#define US 10\n")
    for asked in [], ["--set", "n=128"]:
        assert "out of date" in project.run("best", *asked, code=1).stderr
    tune(project)
    assert winner(project.json("best", "--set", "n=128")) == {"V": 2}


@needs_nvcc
def test_an_edit_to_a_losers_header_while_a_module_is_tuned(project):
    project.write("us2.h", "#define US 30\n")
    head = '#if V == 1\n#define US 20\n#else\n#include "us2.h"\n#endif\n'
    write_module(project, head, params={"V": [1, 2]}, problems={"n": [64]})
    edit = f"if (V == 2) system(\"echo '#define US 10' >{project.dir}/us2.h\");"
    source = (project.dir / "m.c").read_text()
    start = "int run(const kfarm_call *call) {"
    project.write("m.c", source.replace(start, start + edit))
    assert winner(tune(project)) == {"V": 1}
    assert "out of date" in project.run("best", code=1).stderr


def write_module(project, head, **fields):
    """A module whose time is the macro US."""
    project.write("m.c", head + "#define SLOWER US\n" + entry_cases.SOURCE)
    y, x, does, us = entry_cases.ARGS
    args = [y, x, {**does, "value": 0}, {**us, "value": 1}]
    spec = {"module": "m", "sources": ["m.c"], "entry": "run", "args": args, **fields}
    project.write("kfarm.json", json.dumps(spec))


def test_a_param_that_the_source_no_longer_sees(project):
    write_spec(project, {"US": [20, 10]}, key=[])
    tune(project)
    spec = json.loads((project.dir / "kfarm.json").read_text())
    project.write("kfarm.json", json.dumps({**spec, "runtime": ["US"]}))
    assert "out of date" in project.run("best", "--set", "n=128", code=1).stderr


@hosted
def test_a_spec_in_memory_shares_a_winner_only_with_the_same_kernels_and_options():
    def spec(n, second="k", option="-DUS={T}"):
        steps = [{"kernel": name, "pass": ["y", "x", "n"], **LAUNCH} for name in ("k", second)]
        space = {"params": {"T": [20, 10]}, "problems": {"n": [n]}, "key": []}
        code = scripted_source(FAKE_ONLY=1)
        return {"code": code, "pipeline": steps, "options": [option], "args": ARGS, **space}

    with kfarm.Farm() as farm:
        farm.tune(spec(64))
        assert farm.recall(spec(128)).best.config == {"T": 10}
        assert not farm.recall(spec(128, second="reference")).winners
        assert not farm.recall(spec(128, option="-DUS={30 - T}")).winners
